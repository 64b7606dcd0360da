//! What happens to a job when one of Outlast's own processes is killed.

use std::process::Stdio;

use serde_json::json;

use crate::harness::{Running, World, assert_fields, drain, until};

#[test]
fn a_job_that_ends_with_no_daemon_keeps_its_real_exit_code() {
    let world = World::new();
    let job = world.start("-- JOB live main mark runs print before await go print after exit 42");
    world.kill_daemon();
    until("the daemon is gone", || !world.has_daemon());
    assert!(world.is_alive("main"));
    world.open("go");
    until("the job has ended", || !world.is_alive("main"));
    assert_fields(&world.ended(&job), json!({"exit_code": 42, "output": "before\nafter\n"}));
    assert_fields(&world.only_notice(), json!({"job": job, "exit_code": 42}));
    assert_eq!(world.marks("runs"), 1);
}

#[test]
fn the_next_daemon_can_cancel_a_job_of_a_killed_one() {
    let world = World::new();
    let job = world.start("-- JOB live main await never");
    world.kill_daemon();
    until("the daemon is gone", || !world.has_daemon());
    assert_fields(&world.show(&job), json!({"state": "running"}));
    assert!(world.is_alive("main"));
    world.run(&format!("cancel {job}")).exits(0);
    assert!(!world.is_alive("main"));
}

#[test]
fn run_rides_out_a_killed_daemon() {
    let world = World::new();
    let mut command =
        world.command("run -- JOB print before mark runs await go print after exit 9");
    let mut run = Running(command.stdout(Stdio::piped()).spawn().unwrap());
    world.await_file("runs");
    let killed = world.kill_daemon();
    until("there is a new daemon", || world.json("status")["pid"] != killed);
    world.open("go");
    assert_eq!(drain(run.0.stdout.take().unwrap()), "before\nafter\n");
    assert_eq!(run.exit_code(), Some(9));
    assert_eq!(world.marks("runs"), 1);
}

#[test]
fn the_job_of_a_killed_run_goes_on_and_gives_a_notice() {
    let world = World::new();
    // This `run` also starts the daemon, which must outlive it.
    let mut command = world.command("run --name build -- JOB live main await go exit 6");
    let run = Running(command.spawn().unwrap());
    world.await_file("main");
    drop(run);
    until("the job is in the background", || world.show("build")["background"] == true);
    world.open("go");
    world.ended("build");
    assert_fields(&world.only_notice(), json!({"exit_code": 6}));
}

#[test]
fn a_timeout_holds_with_no_daemon() {
    let world = World::new();
    // The job's clock starts with its launch, so a daemon that is slow to start takes none of it.
    world.run("status").exits(0);
    let job = world.start("--timeout 5s -- JOB live main child child await never");
    world.kill_daemon();
    until("the job's processes are gone", || !world.is_alive("main") && !world.is_alive("child"));
    assert!(!world.has_daemon());
    assert_fields(&world.ended(&job), json!({"state": "timed_out"}));
    world.run(&format!("wait {job}")).exits(124);
}

#[test]
fn the_job_of_a_killed_keeper_is_stopped_and_reported_as_interrupted() {
    let world = World::new();
    let job = world.start("-- JOB child child live main await never");
    world.kill_parent_of("main");
    assert_fields(&world.ended(&job), json!({"state": "interrupted", "exit_code": null}));
    assert_eq!(["main", "child"].map(|name| world.is_alive(name)), [false; 2]);
    assert_fields(&world.only_notice(), json!({"job": job, "state": "interrupted"}));
}
