//! Jobs outlast a daemon that is killed.

use crate::harness::*;

#[test]
fn a_job_keeps_its_output_and_exit_code_through_restarts_before_and_after_its_exit() {
    let world = World::new();
    let (first, second) = (gate("first"), gate("second"));
    let job =
        world.start(&format!("echo $$ >> pid; echo 1; {first}; echo 2; {second}; echo 3; exit 7"));
    let pid = world.pid_in("pid");
    world.kill_daemon();
    world.open("first");
    assert_fields!(world.json(&["status"]), {"running": 1, "recovered": 1});
    world.kill_daemon();
    world.open("second");
    until("the job has exited", || !is_alive(pid));
    assert_fields!(world.only_notice(), {"job": job, "state": "failed", "exit_code": 7});
    world.run(&["logs", &job]).prints("1\n2\n3\n");
    assert_eq!(world.pid_in("pid"), pid);
}

#[test]
fn a_run_whose_daemon_dies_as_the_job_starts_runs_once_and_gets_its_result() {
    let world = World::new();
    let script = format!("kill -9 {}; echo ran >> runs; echo out; exit 7", world.daemon());
    world.run(&["run", "--", &script]).exits(7).prints("out\n");
    assert_eq!(world.read("runs"), "ran\n");
    assert!(world.inbox().is_empty());
}

#[test]
fn attached_verbs_ride_out_a_restart_without_repeating_output() {
    let world = World::new();
    let run = world.spawn(&["run", "--", &format!("echo 1; {}; echo 2; exit 7", gate("go"))]);
    run.await_output("1");
    let (logs, wait) = (world.spawn(&["logs", "--follow"]), world.spawn(&["wait", "--peek"]));
    logs.await_output("1");
    world.kill_daemon();
    world.daemon();
    world.open("go");
    run.finish().exits(7).prints("1\n2\n");
    logs.finish().exits(0).prints("1\n2\n");
    wait.finish().exits(7);
    assert!(world.inbox().is_empty());
}

#[test]
fn a_job_that_exited_in_time_has_succeeded_though_the_restart_is_past_its_deadline() {
    let world = World::new();
    let script = format!("echo $$ > pid; {}", gate("go"));
    world.run(&["start", "--timeout", "2s", "--", &script]).exits(0);
    // A later job with the same timeout is the clock: its end shows that the deadline has passed.
    let clock = "echo $$ > clock; exec sleep 300";
    world.run(&["start", "--session", "clock", "--timeout", "2s", "--", clock]).exits(0);
    let clock = world.pid_in("clock");
    world.kill_daemon();
    world.open("go");
    until("the deadline has passed", || !is_alive(clock));
    assert_fields!(world.only_notice(), {"state": "succeeded", "exit_code": 0});
    world.run(&["wait", "--session", "clock"]).exits(124);
}

#[test]
fn a_cancel_is_finished_after_a_crash_in_its_middle() {
    let world = World::new();
    let daemon = world.daemon();
    let script = format!("trap 'kill -9 {daemon}; exit 0' TERM; echo $$ > pid; {}", gate("never"));
    let job = world.start(&script);
    let pid = world.pid_in("pid");
    world.run(&["cancel", &job, "--session", "other"]).exits(0);
    until("the job has killed the daemon", || !is_alive(daemon));
    assert_fields!(world.only_notice(), {"state": "cancelled"});
    assert!(!is_alive(pid));
}

#[test]
fn a_notice_comes_though_the_shell_plugin_is_no_longer_listed() {
    let world = World::new();
    let job = world.start(&format!("{}; exit 7", gate("go")));
    world.configure("plugins = []");
    world.kill_daemon();
    world.run(&["run", "--", "true"]).exits(125).says("unknown tool \"shell\"");
    world.open("go");
    assert_fields!(world.only_notice(), {"job": job, "exit_code": 7});
}

#[test]
fn a_run_still_detaches_by_its_clock_after_a_restart() {
    let world = World::new();
    let script = format!("kill -9 {}; {}", world.daemon(), gate("never"));
    let run = world.run(&["run", "--json", "--background-after", "2s", "--", &script]);
    assert_fields!(run.json(), {"state": "running", "background": true});
}

#[test]
fn a_barred_call_is_still_barred_after_a_restart() {
    let world = World::new();
    world.configure("[tool.shell]\nallow_background = false");
    let run = world.spawn(&["run", "--", &format!("echo up; {}", gate("go"))]);
    run.await_output("up");
    world.kill_daemon();
    until("its caller is back", || world.json(&["show"])["background"] == false);
    let job = world.json(&["show"])["id"].as_str().unwrap().to_owned();
    let (status, refusal) = world.http(&format!("POST /v1/jobs/{job}/detach"), "");
    assert_eq!(status, 409, "{refusal}");
    world.open("go");
    run.finish().exits(0);
}
