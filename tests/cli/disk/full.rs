//! The daemon's disk fills up, and later has room again.

use std::fs;

use serde_json::{Value, json};

use super::volume::Volume;
use crate::harness::*;

const CAUSE: &str = "No space left on device";

/// A world whose state is on a small filesystem. Bound in this order, the world is dropped first.
fn small_world() -> (Volume, World) {
    let (volume, mut world) = (Volume::new(32), World::new());
    world.state = volume.path("state");
    (volume, world)
}

/// Launches until one is refused. Gives the others.
fn launch_until_refused(world: &World) -> Vec<String> {
    let mut launched = Vec::new();
    loop {
        let ran = world.run(&["start", "--session", "filling", "--", "echo >> runs"]);
        if ran.code != Some(0) {
            let ran = ran.exits(125).says(CAUSE);
            assert!(!ran.stderr.contains("Os {"), "{ran:#?}");
            return launched;
        }
        launched.push(ran.stdout.trim_end().into());
    }
}

fn jobs(world: &World, session: &str) -> Vec<Value> {
    serde_json::from_value(world.json(&["list", "--all", "--session", session])).unwrap()
}

fn notice_of(world: &World, job: &str) -> Value {
    world.ended(job);
    let notices = world.inbox().into_iter().filter(|notice| notice["job"] == job);
    let [notice] = notices.collect::<Vec<_>>().try_into().expect("exactly one notice");
    notice
}

#[test]
#[ignore = "needs root: run tests/disk"]
fn endings_wait_for_room_and_then_come_once_with_no_restart() {
    let (volume, world) = small_world();
    let daemon = world.daemon();
    let failing = world.start(&format!("echo $$ > failing; {}; seq 100000; exit 7", gate("go")));
    let endless = world.start(&format!("echo $$ > endless; {}", gate("never")));
    let pids = ["failing", "endless"].map(|name| world.pid_in(name));
    volume.fill(0);
    launch_until_refused(&world);

    world.open("go");
    let cancel = world.spawn(&["cancel", &endless, "--session", "other"]);
    until("both are gone", || !pids.into_iter().any(is_alive));
    world.run(&["start", "--", "echo ran > refused"]).exits(125).says(CAUSE);
    world.run(&["wait", &failing, "--timeout", "1s"]).exits(75);
    let endings = jobs(&world, World::SESSION).into_iter().map(|job| job["ended_at"].clone());
    assert_eq!(endings.collect::<Vec<_>>(), [Value::Null, Value::Null]);
    assert!(world.inbox().is_empty());
    world.run(&["prune"]).exits(0);

    volume.free();
    cancel.finish().exits(0);
    let notice = notice_of(&world, &failing);
    assert_fields!(notice, {"state": "failed", "exit_code": 7});
    let text = notice["text"].as_str().unwrap();
    assert!(text.contains(&format!("of its output was lost: {CAUSE}")), "{text}");
    assert_fields!(notice_of(&world, &endless), {"state": "cancelled"});
    world.run(&["run", "--", "echo again"]).exits(0).prints("again\n");
    assert_eq!(world.daemon(), daemon);

    world.kill_daemon();
    assert_eq!((world.inbox().len(), jobs(&world, World::SESSION).len()), (2, 3));
    assert_eq!(world.read("refused"), "");
}

#[test]
#[ignore = "needs root: run tests/disk"]
fn a_large_result_waits_for_room_and_holds_up_no_other_job() {
    let (volume, world) = small_world();
    world.run(&["run", "--", "true"]).exits(0);
    volume.fill(3 << 19);
    let code = "return 'x'.repeat(1000000)";
    let input = json!({"code": code}).to_string();
    let job = world.json(&["call", "--background", "execute", &input])["id"].clone();
    let job = job.as_str().unwrap();
    world.run(&["wait", job, "--timeout", "3s"]).exits(75);
    world.run(&["run", "--", "echo small"]).exits(0).prints("small\n");

    volume.free();
    assert_fields!(notice_of(&world, job), {"state": "succeeded"});
    world.kill_daemon();
    assert_eq!(world.json(&["show", job])["result"]["text"].as_str().unwrap().len(), 1_000_000);
}

#[test]
#[ignore = "needs root: run tests/disk"]
fn pruning_makes_room_on_a_full_disk() {
    let (volume, world) = small_world();
    world.run(&["run", "--", "seq 600000"]).exits(0);
    // A read commits the acknowledgement of that run, which would otherwise race the filling.
    assert!(world.inbox().is_empty());
    volume.fill(0);
    launch_until_refused(&world);
    let pruned = world.json(&["prune", "--max-age", "0"]);
    assert!(pruned["freed_bytes"].as_u64().unwrap() > 4_000_000, "{pruned}");
    assert!(jobs(&world, World::SESSION).is_empty());
    world.run(&["run", "--", "echo again"]).exits(0).prints("again\n");
}

#[test]
#[ignore = "needs root: run tests/disk"]
fn a_daemon_starts_on_a_full_disk_to_cancel_and_prune() {
    let (volume, world) = small_world();
    world.run(&["run", "--", "seq 900000"]).exits(0);
    let endless = world.start(&gate("never"));
    let failing = world.start(&format!("echo $$ > pid; {}; exit 7", gate("go")));
    let pid = world.pid_in("pid");
    volume.fill(0);
    launch_until_refused(&world);
    world.kill_daemon();
    volume.fill(0);
    world.open("go");
    until("the job has exited", || !is_alive(pid));

    assert_fields!(notice_of(&world, &failing), {"state": "failed", "exit_code": 7});
    world.run(&["cancel", &endless, "--session", "other"]).exits(0);
    assert_fields!(notice_of(&world, &endless), {"state": "cancelled"});
    let pruned = world.json(&["prune", "--max-age", "0"]);
    assert!(pruned["freed_bytes"].as_u64().unwrap() > 6_000_000, "{pruned}");
    world.run(&["run", "--", "echo again"]).exits(0).prints("again\n");
    assert!(world.state.join("store.reserve").exists());
}

#[test]
#[ignore = "needs root: run tests/disk"]
fn a_keeper_holds_its_ending_while_the_disk_is_full_and_no_daemon_can_start() {
    let (volume, world) = small_world();
    let job = world.start(&format!("echo $$ > pid; {}; exit 7", gate("go")));
    let pid = world.pid_in("pid");
    world.kill_daemon();
    // As when something else takes the room the moment it is given up.
    fs::remove_file(world.state.join("store.reserve")).unwrap();
    volume.fill(0);
    world.open("go");
    until("the job has exited", || !is_alive(pid));
    world.run(&["status"]).exits(125).says(CAUSE);
    volume.free();
    assert_fields!(world.only_notice(), {"job": job, "state": "failed", "exit_code": 7});
}

#[test]
#[ignore = "needs root: run tests/disk"]
fn restarts_with_any_amount_of_room_lose_nothing_and_find_no_damage() {
    let (volume, world) = small_world();
    let mut launched = Vec::new();
    for spare in 0..12 {
        launched.push(world.start("true"));
        world.ended(launched.last().unwrap());
        world.kill_daemon();
        volume.fill(spare * (96 << 10));
        assert_eq!(world.inbox().len(), launched.len());
        volume.free();
    }
}

#[test]
#[ignore = "needs root: run tests/disk"]
fn a_disk_that_fills_again_and_again_loses_no_launch_and_keeps_no_refused_one() {
    let (volume, world) = small_world();
    // So that sled itself runs out of room, at a different point each time.
    Running::new(world.command(&["status"]).env("OUTLAST_BLIND_TO_ROOM", "1")).finish().exits(0);
    let (daemon, mut launched) = (world.daemon(), Vec::new());
    for spare in 0..12 {
        volume.fill(spare * (12 << 10));
        launched.extend(launch_until_refused(&world));
        volume.free();
        world.run(&["run", "--", "true"]).exits(0);
    }
    let succeeded = launched.iter().filter(|job| world.ended(job)["state"] == "succeeded").count();
    assert!(succeeded > 0);
    assert_eq!(world.daemon(), daemon);
    world.kill_daemon();
    let notices = world.json(&["inbox", "--session", "filling"]);
    let notices = notices.as_array().unwrap().iter();
    let mut noticed: Vec<_> = notices.map(|notice| notice["job"].as_str().unwrap()).collect();
    noticed.sort();
    launched.sort();
    assert_eq!(noticed, launched);
    assert_eq!(world.read("runs").len(), succeeded);
}
