//! Running a job, and hearing of its ending once.

use std::fs;

use outlast_platform_tests::{IS_WINDOWS, SHELL};
use serde_json::json;

use crate::harness::{World, assert_fields, finish, test_job, until};

#[test]
fn run_prints_the_output_and_exits_as_the_job_did() {
    let world = World::new();
    world.run("run -- JOB print out complain err exit 7").exits(7).prints("out\nerr\n");
    world.run("run -- JOB print fine").exits(0).prints("fine\n");
    assert_eq!(world.inbox().len(), 0);
}

#[test]
fn a_background_job_gives_one_notice() {
    let world = World::new();
    let job = world.start("-- JOB await go print finished exit 3");
    assert_fields(&world.show(&job), json!({"state": "running", "background": true}));
    assert_eq!(world.inbox().len(), 0);
    world.open("go");
    world.run("inbox --wait 1m").exits(0).mentions("finished");
    assert_fields(&world.only_notice(), json!({"job": job, "state": "failed", "exit_code": 3}));
    world.run("inbox --ack").exits(0).mentions(&job);
    assert_eq!(world.inbox().len(), 0);
}

#[test]
fn wait_gives_the_result_in_place_of_the_notice() {
    let world = World::new();
    let job = world.start("-- JOB await go print finished exit 3");
    world.run(&format!("wait {job} --timeout 10ms")).exits(75);
    world.open("go");
    world.run(&format!("wait {job}")).exits(3).mentions("finished");
    assert_eq!(world.inbox().len(), 0);
}

#[test]
fn a_slow_run_moves_to_the_background() {
    let world = World::new();
    world.run("run --name slow --background-after 100ms -- JOB await go print late").exits(75);
    world.open("go");
    assert_fields(&world.ended("slow"), json!({"state": "succeeded", "output": "late\n"}));
    assert_fields(&world.only_notice(), json!({"state": "succeeded"}));
}

#[test]
fn a_missing_program_is_named() {
    let world = World::new();
    world.run("--json run -- no-such-program at all").exits(127).mentions("no-such-program");
}

#[test]
fn a_script_runs_in_the_default_shell() {
    let world = World::new();
    finish(world.command("run --").arg("echo one two")).exits(0).mentions("one");
    finish(world.command("run --").arg("exit 3")).exits(3);
}

#[test]
fn a_script_reaches_the_configured_shell_with_its_quotes() {
    let world = World::new();
    world.configure(&format!("[shell]\nprogram = '{SHELL}'"));
    let script = format!(r#""{0}" print "a  b" && "{0}" print "c & d" exit 4"#, test_job());
    finish(world.command("run --").arg(script)).exits(4).prints("a  b\nc & d\n");
}

#[test]
fn arguments_arrive_as_they_were_given() {
    let world = World::new();
    let arguments = [
        "",
        "two  words",
        r#"say "hi""#,
        r#"\"quoted\\""#,
        r"C:\with space\",
        r"\\host\share",
        "it's",
        "%PATH% $HOME ^ & | > *",
        "tab\tand\nnewline",
        "naïve 日本語 🦀",
    ];
    let ran = finish(world.command("run -- JOB arguments").args(arguments)).exits(0);
    assert_eq!(ran.json(), json!(arguments));
}

#[test]
fn a_job_has_its_callers_variables_and_directory() {
    let world = World::new();
    finish(world.command("status").env("FIRST", "the daemon's")).exits(0);
    let mut run =
        world.command("run --env GIVEN=a=b -- JOB variable FIRST variable OWN variable GIVEN");
    finish(run.env("OWN", "größe")).exits(0).prints("null\n\"größe\"\n\"a=b\"\n");

    let folder = world.path("my földer");
    fs::create_dir(&folder).unwrap();
    let said = finish(world.command("run -- JOB directory").current_dir(&folder)).exits(0).json();
    let said = said.as_str().unwrap();
    assert_eq!(fs::canonicalize(said).unwrap(), fs::canonicalize(folder).unwrap());
    // Many programs on Windows, cmd among them, cannot work in a directory of this form.
    assert!(!said.starts_with(r"\\?\"), "{said}");
}

#[test]
fn a_job_outlasts_a_rebuild_of_its_plugin() {
    let world = World::new();
    let job = world.start("-- JOB live main mark runs print before await go print after exit 5");
    world.await_file("runs");
    world.configure(&format!("[shell]\nprogram = '{}'", test_job()));
    // Only the new plugin's shell understands this.
    finish(world.command("run --").arg("variable NONE")).exits(0).prints("null\n");
    assert!(world.is_alive("main"));
    world.open("go");
    assert_fields(&world.ended(&job), json!({"exit_code": 5, "output": "before\nafter\n"}));
    assert_fields(&world.only_notice(), json!({"job": job, "exit_code": 5}));
    assert_eq!(world.marks("runs"), 1);
}

#[test]
fn a_queue_runs_one_job_at_a_time() {
    let world = World::new();
    world.start("--queue heavy -- JOB mark first await go");
    let second = world.start("--queue heavy -- JOB mark second");
    world.await_file("first");
    assert_fields(&world.show(&second), json!({"state": "waiting"}));
    assert_eq!(world.marks("second"), 0);
    world.open("go");
    world.run(&format!("wait {second}")).exits(0);
    assert_eq!(world.marks("second"), 1);
}

#[test]
fn a_job_runs_after_another_only_if_that_succeeds() {
    let world = World::new();
    let build = world.start("-- JOB await go");
    let test = world.start(&format!("--after {build} -- JOB mark tested exit 1"));
    let deploy = world.start(&format!("--after {test} -- JOB mark deployed"));
    assert_fields(&world.show(&test), json!({"state": "waiting"}));
    world.open("go");
    assert_fields(&world.ended(&deploy), json!({"state": "cancelled", "never_ran": true}));
    assert_eq!([world.marks("tested"), world.marks("deployed")], [1, 0]);
}

#[test]
fn a_job_is_ready_when_it_prints_the_pattern() {
    let world = World::new();
    let job = world.start("--ready-pattern ^listening -- JOB await go print listening await never");
    assert_fields(&world.show(&job), json!({"ready": false}));
    world.open("go");
    until("a notice comes", || !world.inbox().is_empty());
    assert_fields(&world.only_notice(), json!({"job": job, "kind": "ready"}));

    let job = world.start("--wait-ready --ready-pattern up -- JOB print up await never");
    assert_fields(&world.show(&job), json!({"state": "running", "ready": true}));
}

#[test]
fn a_remote_job_is_refused_by_name_on_windows() {
    let world = World::new();
    let refused = world.run("run --on gpu -- JOB mark runs").exits(125);
    match IS_WINDOWS {
        true => refused.complains("Windows").complains("--on"),
        // Elsewhere it gets as far as the config, which has no such remote.
        false => refused.complains("gpu"),
    };
    assert_eq!(world.marks("runs"), 0);
}
