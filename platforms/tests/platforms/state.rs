//! The state directory, and its one daemon.

use std::{path::Path, thread};

use serde_json::json;

use crate::harness::{World, assert_fields, until};

#[test]
fn the_default_state_directory_is_where_the_system_keeps_such_things() {
    let world = World::with_default_state();
    world.run("run -- JOB print hi").exits(0).prints("hi\n");
    assert!(world.state.join("daemon.log").is_file());
}

#[test]
fn clients_that_start_together_share_one_daemon() {
    let world = World::new();
    let pids = thread::scope(|scope| {
        let clients = [(); 4].map(|()| scope.spawn(|| world.json("status")["pid"].as_u64()));
        clients.map(|client| client.join().unwrap().unwrap())
    });
    assert_eq!(pids, [pids[0]; 4]);
}

#[test]
fn a_state_path_may_be_longer_than_a_sockets_address() {
    check_state_path(2);
}

#[test]
fn a_state_path_may_be_longer_than_the_260_characters_of_older_windows() {
    check_state_path(6);
}

fn check_state_path(folders: usize) {
    let name = "a long földer name that goes on and on and on, and on";
    let world = World::with_state(&vec![name; folders].join("/"));
    let job = world.start("--stdin -- JOB read exit 3");
    world.kill_daemon();
    until("the daemon is gone", || !world.has_daemon());
    world.run(&format!("send {job} hello")).exits(0);
    world.run(&format!("wait {job}")).exits(3).mentions("read hello");
}

#[test]
fn prune_removes_a_finished_job_with_its_files_and_spares_a_running_one() {
    let world = World::new();
    let running = world.start("-- JOB await go print kept");
    world.run("run --name old -- JOB print old").exits(0);
    let old = world.show("old");
    let log = Path::new(old["log_path"].as_str().unwrap());
    assert!(log.is_file());
    assert_fields(&world.json("prune --max-age 0"), json!({"removed": 1}));
    assert!(!log.exists());
    world.run(&format!("show {}", old["id"].as_str().unwrap())).exits(125);
    world.open("go");
    world.run(&format!("wait {running}")).exits(0).mentions("kept");
}
