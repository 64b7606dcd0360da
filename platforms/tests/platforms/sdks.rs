//! The Python and TypeScript SDKs, through the puppets that `tests/sdk/README.md` describes. That suite
//! has many more scenarios, and runs only on Unix.
//!
//! `OUTLAST_PYTHON` names a Python that has httpx, and `OUTLAST_NODE` a Node. Build `sdk/node` first.

use std::{
    env, fs,
    path::{self, PathBuf},
    process::Command,
};

use outlast_platform_tests::IS_WINDOWS;
use serde_json::{Value, json};

use crate::harness::{Peer, World, assert_fields, outlast, test_job};

fn source(path: &str) -> PathBuf {
    path::absolute(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap().join(path)
}

fn puppet(world: &World, variable: &str, script: &str) -> Command {
    let program = env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"));
    let mut command = world.program(program);
    command.arg(source("tests/sdk/puppets").join(script)).env("OUTLAST_BIN", outlast());
    command.env("PYTHONPATH", source("sdk/python/src")).env("PYTHONUTF8", "1");
    command
}

#[track_caller]
fn ok(puppet: &mut Peer, mut command: Value) -> Value {
    command["id"] = 1.into();
    let reply = puppet.ask(command);
    reply.get("ok").unwrap_or_else(|| panic!("{reply:#}")).clone()
}

/// Checks that the next batch is this job's notice alone, and acknowledges it.
#[track_caller]
fn expect_notice(puppet: &mut Peer, job: &Value, state: &str) {
    let batch = ok(puppet, json!({"do": "next_batch"}));
    let [notice] = &batch["notices"].as_array().unwrap()[..] else { panic!("{batch:#}") };
    assert_fields(notice, json!({"job": job["job"]["id"], "state": state}));
    ok(puppet, json!({"do": "ack"}));
}

fn check(variable: &str, script: &str) {
    let world = World::with_default_state();
    let puppet = &mut Peer::new(&mut puppet(&world, variable, script));

    // The first call starts a daemon, in the directory where the command line looks for one.
    let call = ok(puppet, json!({"do": "call", "tool": "shell", "input": {"command": "echo hi"}}));
    assert_eq!(call["text"].as_str().map(str::trim), Some("hi"));
    assert!(world.has_daemon());

    // A request and a reply that are larger than a pipe's buffer.
    let steps = json!([{"write": "größe\n".repeat(30_000)}]);
    let large = ok(puppet, json!({"do": "spawn", "tool": "large", "steps": steps}));
    assert_fields(&large["job"], json!({"state": "succeeded"}));
    let logs = ok(puppet, json!({"do": "logs", "job": large["job"]["id"]}));
    assert_eq!(logs["text"].as_str().unwrap().matches("größe").count(), 30_000);

    // A job and some work of the SDK's own both ride out a killed daemon.
    world.configure(&format!("[shell]\nprogram = '{}'", test_job()));
    let input = json!({"command": "await end-job exit 3"});
    let job =
        ok(puppet, json!({"do": "call", "tool": "shell", "input": input, "background": true}));
    let steps = json!([{"gate": world.path("end-work")}, {"return": "done"}]);
    let work =
        ok(puppet, json!({"do": "spawn", "tool": "work", "steps": steps, "background": true}));
    world.kill_daemon();
    world.open("end-job");
    expect_notice(puppet, &job, "failed");

    // The new daemon has another pipe on Windows. A cancel reaches the work only if its lease found that.
    world.run(&format!("cancel {}", work["job"]["id"].as_str().unwrap())).exits(0);
    world.await_file("end-work.stopped");
}

fn check_without_a_daemon(variable: &str, script: &str) {
    let (world, other) = (World::new(), World::new());
    world.run("status").exits(0);
    world.run("stop").exits(0);
    if IS_WINDOWS {
        // As after a power cut: the file is still there, and someone else has the pipe that it names.
        other.run("status").exits(0);
        let name = fs::read(other.state.join("daemon.sock")).unwrap();
        fs::write(world.state.join("daemon.sock"), name).unwrap();
    }
    let mut puppet = Peer::new(puppet(&world, variable, script).env("OUTLAST_NO_AUTOSTART", "1"));
    let call = json!({"id": 1, "do": "call", "tool": "shell", "input": {"command": "echo hi"}});
    let reply = puppet.ask(call);
    assert!(reply["error"]["message"].to_string().contains("no daemon"), "{reply:#}");
    if IS_WINDOWS {
        fs::remove_file(world.state.join("daemon.sock")).unwrap();
    }
}

#[test]
#[ignore = "needs Python; tests/platforms runs it"]
fn the_python_sdk_finds_a_daemon_and_rides_out_its_death() {
    check("OUTLAST_PYTHON", "python.py");
    check_without_a_daemon("OUTLAST_PYTHON", "python.py");
}

#[test]
#[ignore = "needs Node; tests/platforms runs it"]
fn the_typescript_sdk_finds_a_daemon_and_rides_out_its_death() {
    check("OUTLAST_NODE", "node.mjs");
    check_without_a_daemon("OUTLAST_NODE", "node.mjs");
}
