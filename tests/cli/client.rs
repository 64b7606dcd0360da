//! The blocking client, against a real daemon.

use std::{
    io::{BufRead as _, BufReader, Read as _, Write as _},
    os::unix::net::UnixListener,
    thread,
    time::{Duration, Instant},
};

use outlast_client::{Client, Error, Home, Program, Update};
use outlast_protocol::{
    JobId,
    wire::{CallRequest, Settled},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

fn client(world: &World) -> Client {
    let client = Client::new(Home::prepare(&world.state).unwrap(), World::SESSION.parse().unwrap());
    client.autostart(Program::At(env!("CARGO_BIN_EXE_outlast").into()))
}

fn shell(world: &World, command: &str) -> CallRequest {
    let input = json!({"command": command, "workdir": world.path("")});
    CallRequest { tool: "shell".into(), input: Some(input), ..CallRequest::default() }
}

#[test]
fn it_starts_a_daemon_only_if_it_has_a_program_and_names_each_failure() {
    let world = World::new();
    let client = client(&world);
    assert!(matches!(client.without_autostart().status(), Err(Error::NoDaemon(_))));
    let missing = client.clone().autostart(Program::At(world.path("nothing")));
    assert!(matches!(missing.status(), Err(Error::Io { .. })));
    world.configure("nonsense = 1");
    assert!(matches!(client.status(), Err(Error::CannotStart(why)) if why.contains("nonsense")));
    world.configure("");
    assert_eq!(client.status().unwrap().pid, world.daemon());
    assert_eq!(client.show("nobody").unwrap_err().code(), Some("unknown_job"));
}

#[test]
fn a_call_its_log_and_its_updates_ride_out_a_killed_daemon() {
    let world = World::new();
    let client = client(&world);
    let script = format!("echo ran >> runs; echo one; {}; seq 100000; exit 3", gate("go"));
    let launch = client.call(shell(&world, &script)).unwrap();
    let (mut log, mut updates) = (client.log(launch.job.id).follow(), client.updates(None));
    assert_eq!(log.read().unwrap().unwrap(), b"one\n");
    assert!(matches!(updates.read().unwrap(), Update::Listed(jobs) if jobs.len() == 1));

    world.kill_daemon();
    while !matches!(updates.read().unwrap(), Update::Listed(_)) {}
    world.open("go");
    let rest: Vec<u8> = std::iter::from_fn(|| log.read().unwrap()).flatten().collect();
    assert!(rest == (1..=100_000).map(|n| format!("{n}\n")).collect::<String>().as_bytes());
    let settled = launch.settle().unwrap().ack().unwrap();
    assert!(matches!(settled, Settled::Finished(report) if report.job.exit_code == Some(3)));
    assert_eq!((world.read("runs"), world.inbox()), ("ran\n".into(), vec![]));
}

#[test]
fn another_thread_can_close_a_call_which_then_moves_to_the_background() {
    let world = World::new();
    let (client, closer) = client(&world).closable().unwrap();
    let launch = client.call(shell(&world, &gate("go"))).unwrap();
    let settling = thread::spawn(|| launch.settle().err());
    assert_eq!(world.json(&["show"])["background"], false);
    closer.close();
    assert!(matches!(settling.join().unwrap(), Some(Error::Closed)));
    until("it is detached", || world.json(&["show"])["background"] == true);
    assert!(matches!(client.status(), Err(Error::Closed)));
}

#[test]
fn a_deadline_ends_a_request_to_a_stalled_daemon_and_one_for_a_slow_job() {
    let world = World::new();
    let job: JobId = world.start(&gate("go")).parse().unwrap();
    let hasty = || client(&world).deadline(Instant::now() + Duration::from_millis(50));
    assert!(matches!(hasty().wait(job, None, false), Err(Error::TimedOut(_))));

    let daemon = world.daemon();
    signal(daemon, Signal::STOP);
    // The second request is larger than the socket's buffer, so it stalls while it is being
    // written.
    let (read, write) = (hasty().status(), hasty().call(shell(&world, &"x".repeat(1 << 20))));
    signal(daemon, Signal::CONT);
    assert!(matches!((read, write), (Err(Error::TimedOut(_)), Err(Error::TimedOut(_)))));
}

#[test]
fn a_claim_withholds_its_notice_until_it_is_dropped_and_knows_when_its_daemon_is_gone() {
    let world = World::new();
    let (client, job) = (client(&world), world.start("true").parse().unwrap());
    let notice = world.only_notice();
    let held = client.wait(job, None, false).unwrap();
    assert!(world.inbox().is_empty() && !held.claim.has_lapsed());
    drop(held);
    assert_eq!(world.only_notice(), notice);

    let held = client.wait(job, None, false).unwrap();
    world.kill_daemon();
    assert!(held.claim.has_lapsed());
    held.ack().unwrap();
    assert!(world.inbox().is_empty());
}

#[test]
fn a_daemon_that_knows_only_the_first_fields_of_a_call_is_sent_those() {
    let (world, old) = (World::new(), tempfile::tempdir().unwrap());
    let job = world.json(&["start", "--", "true"]);
    let home = Home::prepare(old.path()).unwrap();
    let listener = UnixListener::bind(&home.socket).unwrap();
    let message = "the body is not the JSON that this route takes: unknown field `retry_key`";
    let refusal = json!({"error": {"code": "invalid", "message": message}});
    let daemon = thread::spawn(move || {
        [(400, refusal), (200, json!({"launched": job}))].map(|(status, reply)| {
            let mut connection = BufReader::new(listener.accept().unwrap().0);
            let head = connection.by_ref().lines().map(Result::unwrap);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            let call =
                serde_json::Deserializer::from_reader(&mut connection).into_iter::<Value>().next();
            let length = reply.to_string().len() + 1;
            let response =
                format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n{reply}\n");
            connection.get_mut().write_all(response.as_bytes()).unwrap();
            call.unwrap().unwrap()
        })
    });
    let call = json!({"tool": "any", "by_task": true, "detach_within": "50s"});
    let client = Client::new(home, World::SESSION.parse().unwrap());
    client.call(serde_json::from_value(call).unwrap()).unwrap();
    let [first, second] = daemon.join().unwrap();
    assert!(first["retry_key"].is_string() && first["detach_within"].is_string(), "{first}");
    assert_eq!(second, json!({"tool": "any", "key": first["retry_key"], "call_id": "mcp-task"}));
}
