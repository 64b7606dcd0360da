//! A state directory that is copied, moved, deleted, restored, or has lost its socket.

use std::{fs, process::Command};

use rustix::process::Signal;

use crate::harness::*;

fn copy(world: &World, to: &str) {
    let copied = Command::new("cp").arg("-a").args([&world.state, &world.path(to)]).status();
    assert!(copied.unwrap().success());
}

fn on(world: &World, directory: &str, args: &[&str]) -> Ran {
    Running::new(world.command(args).env("OUTLAST_DIR", world.path(directory))).finish()
}

#[test]
fn a_copy_of_the_state_directory_stops_nothing_and_names_what_runs() {
    // A keeper of the first release does not record which state directory it belongs to.
    for notes_directory in [true, false] {
        let world = World::new();
        let job = world.start(&format!("echo $$ > pid; {}; exit 7", gate("go")));
        let left = world.start(&format!("({}) & echo $! > left", gate("go")));
        let pids = [world.pid_in("pid"), world.pid_in("left")];
        world.run(&["wait", &left]).exits(0);
        world.run(&["stop"]).exits(0);
        copy(&world, "copy");
        for job in [&job, &left].into_iter().filter(|_| !notes_directory) {
            let path = world.path(&format!("copy/jobs/{job}/process.json"));
            let mut record: serde_json::Value =
                serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            record
                .as_object_mut()
                .unwrap()
                .retain(|name, _| !["directory", "namespace"].contains(&&**name));
            fs::write(path, record.to_string()).unwrap();
        }

        let copied = on(&world, "copy", &["wait", "--json", &job]).json();
        on(&world, "copy", &["cancel", &left]);
        on(&world, "copy", &["stop", "--cancel-jobs"]);
        assert_fields!(copied, {"state": "interrupted"});
        assert!(
            copied["error"].as_str().unwrap().contains(&format!("(pid {})", pids[0])),
            "{copied}"
        );
        assert_eq!(pids.map(is_alive), [true; 2]);
        world.open("go");
        assert_fields!(world.ended(&job), {"exit_code": 7});
    }
}

#[test]
fn a_job_that_ends_in_a_moved_directory_keeps_its_exit_code() {
    let mut world = World::new();
    let job = world.start(&format!("echo $$ > pid; {}; echo last; exit 7", gate("go")));
    let pid = world.pid_in("pid");
    world.run(&["stop"]).exits(0);
    fs::rename(&world.state, world.path("moved")).unwrap();
    let moved = world.path("moved");
    let old = std::mem::replace(&mut world.state, moved);
    world.open("go");
    until("the job is over", || !is_alive(pid));
    world.run(&["wait", &job]).exits(7);
    world.run(&["logs", &job]).prints("last\n");
    assert!(!old.exists());
}

#[test]
fn a_daemon_whose_directory_is_moved_gives_way_to_one_at_the_new_place() {
    let mut world = World::new();
    let job = world.start(&format!("{}; exit 7", gate("go")));
    let (daemon, moved) = (world.daemon(), world.path("moved"));
    fs::rename(&world.state, &moved).unwrap();
    let old = std::mem::replace(&mut world.state, moved);
    world.run(&["run", "--", "echo hi"]).exits(0).prints("hi\n");
    until("the first daemon has exited", || !is_alive(daemon));
    world.open("go");
    world.run(&["wait", &job]).exits(7);
    assert!(!old.exists());
}

#[test]
fn a_daemon_whose_directory_is_deleted_exits_and_leaves_the_next_ones_files_alone() {
    let world = World::new();
    world.start(&format!("echo $$ > pid; {}", gate("old")));
    let (daemon, pid) = (world.daemon(), world.pid_in("pid"));
    // So that it learns of the old job's ending and of its directory at the same moment.
    signal(daemon, Signal::STOP);
    fs::remove_dir_all(&world.state).unwrap();
    let job = world.start(&format!("echo kept; {}; exit 7", gate("new")));
    world.open("old");
    until("the old job is over", || !is_alive(pid));
    signal(daemon, Signal::CONT);
    until("the first daemon has exited", || !is_alive(daemon));

    world.open("new");
    world.run(&["wait", &job]).exits(7);
    world.run(&["logs", &job]).prints("kept\n");
    assert!(!world.read("state/daemon.log").contains("removed"));
}

#[test]
fn a_call_does_not_run_again_in_a_directory_that_is_deleted_or_restored_under_it() {
    for is_restored in [false, true] {
        let world = World::new();
        world.run(&["run", "--", "true"]).exits(0);
        world.run(&["stop"]).exits(0);
        copy(&world, "backup");
        let client =
            world.spawn(&["run", "--", &format!("echo ran | tee -a runs; {}", gate("go"))]);
        client.await_output("ran");
        let daemon = world.daemon();
        signal(daemon, Signal::STOP);
        fs::remove_dir_all(&world.state).unwrap();
        if is_restored {
            fs::rename(world.path("backup"), &world.state).unwrap();
        }
        signal(daemon, Signal::CONT);
        client.finish().exits(125).says("was moved, deleted or replaced");
        assert_eq!(world.read("runs"), "ran\n");
        world.run(&["run", "--", "echo hi"]).exits(0).prints("hi\n");
    }
}

#[test]
fn a_socket_that_is_removed_comes_back() {
    let world = World::new();
    let (daemon, socket) = (world.daemon(), world.state.join("daemon.sock"));
    fs::remove_file(&socket).unwrap();
    assert_eq!(world.daemon(), daemon);

    fs::remove_file(&socket).unwrap();
    let mut list = world.command(&["list"]);
    Running::new(list.env("OUTLAST_NO_AUTOSTART", "1")).finish().exits(0);

    fs::remove_file(&socket).unwrap();
    world.run(&["stop"]).exits(0);
    assert!(!is_alive(daemon));
}
