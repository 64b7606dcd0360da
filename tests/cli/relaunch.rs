//! `outlast restart`, and `--grace`.

use std::{fs, net::TcpListener};

use serde_json::json;

use crate::harness::*;

#[test]
fn a_restart_keeps_the_jobs_session_name_directory_and_options() {
    let world = World::new();
    fs::create_dir(world.path("web")).unwrap();
    let options = ["--name", "web", "--cwd", "web", "--ready-pattern", "^up", "--queue", "q"];
    let argv = ["sh", "-c", "echo $$ >> pids; echo up \"$1\" $MODE; exec sleep 600", "-", "a b"];
    let old = world.json(&[&["start", "--wait-ready"], &options[..], &["--"], &argv].concat());
    world.json(&["inbox", "--ack"]);
    world.kill_daemon();

    let mut restart = world.command(&["--json", "restart", "web", "--wait-ready"]);
    let new = Running::new(restart.env("MODE", "new")).finish().exits(0).json();
    assert_fields!(new, {"name": "web", "ready": true, "cwd": old["cwd"], "queue": "q"});
    world.run(&["logs", "web"]).prints("up a b new\n");
    assert!(!is_alive(world.read("web/pids").lines().next().unwrap().parse().unwrap()));
    assert_fields!(world.only_notice(), {"job": new["id"], "kind": "ready"});

    // Another session's restart leaves this one a notice of the stop, and the new job.
    let id = new["id"].as_str().unwrap();
    assert_fields!(world.json(&["restart", "--session", "person", id]), {"session": World::SESSION});
    assert!(world.inbox().iter().any(|it| it["job"] == id && it["state"] == "cancelled"));
}

#[test]
fn a_restart_of_a_job_that_failed_keeps_its_notice_and_its_timeout() {
    let world = World::new();
    let old = world.json(&["start", "--timeout", "100ms", "sleep 600"]);
    world.only_notice();
    let new = world.json(&["restart", old["id"].as_str().unwrap()]);
    assert_fields!(world.ended(new["id"].as_str().unwrap()), {"state": "timed_out"});
    assert_eq!(world.inbox().len(), 2);
}

#[test]
fn a_job_that_ended_while_it_waited_can_be_restarted() {
    let world = World::new();
    world.json(&["start", "--name", "build", &format!("{}; test -e mended", gate("go"))]);
    let pack = ["start", "--name", "pack", "--after", "build", "--ready-pattern", "packed"];
    world.json(&[&pack[..], &["echo packed; sleep 600"]].concat());
    world.open("go");
    assert_fields!(world.ended("pack"), {"state": "cancelled", "never_ran": true});

    world.open("mended");
    world.json(&["restart", "build"]);
    assert_fields!(world.json(&["restart", "pack", "--wait-ready"]), {"ready": true});
}

#[test]
fn a_server_gets_its_port_back() {
    let (world, port) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr());
    let port = port.unwrap().port().to_string();
    let server = format!(
        "perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => q(127.0.0.1:{port}), \
         Listen => 9, ReuseAddr => 1) or die; sleep 600'"
    );
    world.json(&["start", "--name", "web", "--ready-port", &port, "--wait-ready", &server]);
    assert_fields!(world.json(&["restart", "web", "--wait-ready"]), {"ready": true});
}

#[test]
fn a_restart_that_is_refused_stops_nothing() {
    let world = World::new();
    let script = "echo $TOKEN; exec sleep 600";
    let old = world.json(&["start", "--name", "web", "--env", "TOKEN=one", script]);
    let again = ["restart", "web", "--env", "TOKEN=two"];
    world.run(&["restart", "web"]).exits(125).says("give TOKEN again, with --env");
    world.run(&[&again[..], &["--wait-ready"]].concat()).exits(125).says("no ready pattern");
    let reload = |config| {
        world.configure(config);
        world.run(&["reload"]).exits(0);
    };
    reload("[tool.shell]\npermission = 'deny'");
    world.run(&again).exits(125).says("may not run");
    reload("[tool.shell]\npermission = 'ask'");
    let denied = world.json(&again);
    let question = world.only_notice();
    assert!(question["text"].as_str().unwrap().contains(script), "{question}");
    world.run(&["answer", question["id"].as_str().unwrap(), "deny"]).exits(0);
    world.ended(denied["id"].as_str().unwrap());
    assert_fields!(world.json(&["show", "web"]), {"id": old["id"], "state": "running"});

    reload("");
    world.json(&again);
    until("it has the new value", || world.run(&["logs", "web"]).stdout == "two\n");
}

#[test]
fn the_jobs_tool_and_http_restart_too() {
    let world = World::new();
    world.json(&["start", "--name", "web", "echo $$ >> pids; exec sleep 600"]);
    let await_runs = |count| until("it runs", || world.read("pids").lines().count() == count);
    await_runs(1);
    let input = json!({"action": "restart", "id": "web"}).to_string();
    let told = world.run(&["call", "jobs", &input]).exits(0).stdout;
    await_runs(2);
    assert!(told.contains(world.json(&["show", "web"])["id"].as_str().unwrap()), "{told}");
    let (status, new) = world.http("POST /v1/jobs/web/restart?session=test", "");
    assert_eq!((status, &new["name"]), (200, &json!("web")), "{new}");
    await_runs(3);
    assert!(world.inbox().is_empty());
}

#[test]
fn a_job_has_its_own_grace_through_a_crash() {
    let world = World::new();
    // This job takes longer to stop than a host would wait with the default grace period.
    let slow = "trap 'sleep 8; echo saved; exit' TERM; echo up; sleep 600 & wait";
    let deaf = "trap '' TERM; echo up; sleep 600";
    let [slow, deaf] = [("1m", slow), ("0", deaf)].map(|(grace, script)| {
        let job = world.json(&[
            "start",
            "--grace",
            grace,
            "--ready-pattern",
            "up",
            "--wait-ready",
            script,
        ]);
        job["id"].as_str().unwrap().to_owned()
    });
    world.run(&["cancel", &deaf]).exits(0);
    assert_fields!(world.ended(&deaf), {"output": "up\n", "signal": 9});
    world.kill_daemon();
    world.run(&["cancel", &slow]).exits(0);
    assert_fields!(world.ended(&slow), {"output": "up\nsaved\n", "stop_confirmed": true});
}
