//! `outlast call` and `outlast tools`.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{World, assert_fields, gate};

#[test]
fn a_call_prints_its_result_and_exits_as_it_ended() {
    let world = World::new();
    world.run(&["call", "shell", r#"{"command": "echo hi"}"#]).exits(0).prints("hi\n");
    let job = world.json(&["call", "jobs", r#"{"action": "list"}"#]);
    assert_fields!(job, {"tool": "jobs", "state": "succeeded", "background": false});
    assert!(job["result"]["text"].is_string(), "{job}");
    world.run(&["call", "shell", r#"{"command": "exit 7"}"#]).exits(7);
    world.run(&["call", "jobs", r#"{"action": "output", "job": "nothing"}"#]).exits(1);
    for clock in ["--timeout", "--idle-timeout"] {
        world.run(&["call", "shell", r#"{"command": "sleep 300"}"#, clock, "50ms"]).exits(124);
    }
    assert!(world.inbox().is_empty());
}

#[test]
fn a_call_in_the_background_is_told_in_one_notice() {
    let input = json!({"command": gate("go")}).to_string();
    for (flag, code) in [("--background", 0), ("--background-after=10ms", 75)] {
        let world = World::new();
        let job = world.run(&["call", "--json", "shell", &input, flag]).exits(code).json();
        assert_fields!(job, {"state": "running", "background": true});
        world.open("go");
        assert_fields!(world.only_notice(), {"job": job["id"], "state": "succeeded"});
    }
}

#[test]
fn signals_cancel_or_detach_a_call() {
    let input = json!({"command": format!("echo $$ > pid; {}", gate("never"))}).to_string();
    for (signal, code) in [(Signal::INT, 130), (Signal::HUP, 75)] {
        let world = World::new();
        let call = world.spawn(&["call", "shell", &input]);
        world.pid_in("pid");
        call.signal(signal);
        call.finish().exits(code);
    }
}

#[test]
fn a_wrong_call_names_its_cause_and_makes_no_job() {
    let world = World::new();
    world.run(&["call", "shell", "{command}"]).exits(2).says("line 1 column 2");
    world.run(&["call", "shel"]).exits(125).says("shell");
    world.run(&["call", "shell", r#"{"comand": "true"}"#]).exits(125).says("comand");
    assert_eq!(world.json(&["list", "--all"]), json!([]));
}

#[test]
fn tools_lists_what_is_active() {
    let world = World::new();
    world.configure("plugins = ['jobs']");
    let tools = world.json(&["tools"]);
    assert_eq!((tools[0]["name"].as_str(), tools.get(1)), (Some("jobs"), None));
    assert!(tools[0]["input_schema"]["properties"]["action"].is_object(), "{tools}");
    let table = world.run(&["tools"]).exits(0).stdout;
    assert!(table.contains("\njobs  Shows and controls your background jobs.  action "), "{table}");
}
