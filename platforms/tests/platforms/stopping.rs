//! Stopping all of a job's processes, and only those.

use serde_json::json;

use crate::harness::{World, assert_fields, until};

#[test]
fn cancel_stops_the_whole_tree_and_no_other_job() {
    let world = World::new();
    world.start("-- JOB live other await never");
    let steps = "live main child child child-apart apart orphan orphan mark grown await never";
    let job = world.start(&format!("--grace 200ms -- JOB {steps}"));
    let tree = ["main", "child", "apart", "orphan"];
    world.await_file("grown");
    assert_eq!(tree.map(|name| world.is_alive(name)), [true; 4]);
    world.run(&format!("cancel {job}")).exits(0);
    assert_eq!(tree.map(|name| world.is_alive(name)), [false; 4]);
    assert_fields(&world.show(&job), json!({"state": "cancelled", "stop_confirmed": true}));
    assert!(world.is_alive("other"));
}

#[test]
fn a_job_that_times_out_exits_124() {
    let world = World::new();
    world.run("run --timeout 200ms -- JOB await never").exits(124);
    world.run("run --idle-timeout 200ms -- JOB await never").exits(124);
}

#[test]
fn leftovers_live_on_until_they_are_cancelled() {
    let world = World::new();
    let job = world.start("-- JOB child server print started");
    let ended = world.ended(&job);
    assert_fields(&ended, json!({"state": "succeeded"}));
    let [leftover] = &ended["leftovers"].as_array().unwrap()[..] else { panic!("{ended:#}") };
    assert!(leftover["command"].as_str().unwrap().contains("test-job"), "{leftover}");
    assert!(world.is_alive("server"));
    world.run(&format!("cancel {job}")).exits(0);
    assert!(!world.is_alive("server"));
    assert_fields(&world.show(&job), json!({"state": "succeeded"}));
}

#[test]
fn kill_leftovers_stops_them_with_the_job() {
    let world = World::new();
    world.run("run --kill-leftovers -- JOB child server exit 3").exits(3);
    assert!(!world.is_alive("server"));
}

#[test]
fn stop_leaves_jobs_running_unless_it_is_told_to_cancel_them() {
    let world = World::new();
    let job = world.start("-- JOB live main await never");
    world.run("stop").exits(0);
    assert!(!world.has_daemon() && world.is_alive("main"));
    assert_fields(&world.show(&job), json!({"state": "running"}));
    world.run("stop --cancel-jobs").exits(0);
    assert!(!world.is_alive("main"));
}

#[test]
fn restart_stops_a_job_and_runs_it_again() {
    let world = World::new();
    let old = world.start("--name web -- JOB mark runs await never");
    until("it has run", || world.marks("runs") == 1);
    world.run("restart web").exits(0);
    assert_fields(&world.show(&old), json!({"state": "cancelled"}));
    until("it has run again", || world.marks("runs") == 2);
}
