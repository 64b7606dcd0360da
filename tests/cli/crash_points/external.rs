//! The daemon dies at each step of an external job. Its owner only repeats what was cut off.

use std::io::Read as _;

use outlast_storage::CrashPoint::{self, *};
use serde_json::{Value, json};

use crate::harness::*;

const TOKEN: &str = "0123456789abcdef";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Path {
    Foreground,
    Background,
    Detached,
    Cancelled,
}

struct Owner {
    world: World,
    socket: String,
    /// The daemon that has not crashed yet, and its crash point.
    doomed: Option<(Running, CrashPoint)>,
}

impl Owner {
    fn new(point: CrashPoint) -> Self {
        let world = World::new();
        let doomed =
            Running::new(world.command(&["serve"]).env("OUTLAST_CRASH_AT", format!("{point:?}")));
        doomed.await_remark("serving on");
        let socket = world.json(&["status"])["socket"].as_str().unwrap().into();
        Self { world, socket, doomed: Some((doomed, point)) }
    }

    fn post(&mut self, route: &str, body: Value) -> Value {
        let mut reply = String::new();
        let mut stream =
            World::request_at(&self.socket, &format!("POST /v1/{route}"), &body.to_string());
        let _ = stream.read_to_string(&mut reply);
        let Some((head, answer)) = reply.split_once("\r\n\r\n") else {
            self.replace_the_daemon();
            return self.post(route, body);
        };
        assert!(head[9..].starts_with("20"), "{reply}");
        serde_json::from_str(answer).unwrap_or_default()
    }

    fn replace_the_daemon(&mut self) {
        let (daemon, point) = self.doomed.take().expect("only one daemon dies");
        daemon.finish().says(&format!("crashing at {point:?}\n"));
        self.world.daemon();
    }
}

fn trial(path: Path, point: CrashPoint) {
    eprintln!("{path:?}, with a crash at {point:?}");
    let mut owner = Owner::new(point);
    let background = matches!(path, Path::Background | Path::Cancelled);
    let registered = owner.post(
        "sessions/test/external",
        json!({"tool": "index", "token": TOKEN, "background": background}),
    );
    assert_fields!(registered, {"token": TOKEN});
    let id = registered["job"]["id"].as_str().unwrap();
    let renewal = json!({"token": TOKEN, "output": "one\n", "output_offset": 0});
    owner.post(&format!("external/{id}/renew"), renewal);

    if path == Path::Detached {
        owner.post(&format!("jobs/{id}/detach"), json!({}));
    }
    let cancel = (path == Path::Cancelled).then(|| {
        let cancel = World::request_at(&owner.socket, &format!("POST /v1/jobs/{id}/cancel"), "");
        if matches!(point, BeforeStop | AfterStop) {
            owner.replace_the_daemon();
        }
        // If the stop was stored before the crash, it does not have to be requested again.
        let cancel = match point {
            BeforeStop => {
                World::request_at(&owner.socket, &format!("POST /v1/jobs/{id}/cancel"), "")
            }
            _ => cancel,
        };
        let told = json!({"token": TOKEN, "wait": "1h"});
        until("the owner is told to stop", || {
            owner.post(&format!("external/{id}/renew"), told.clone())["state"] == "stopping"
        });
        cancel
    });
    let state = if cancel.is_some() { "cancelled" } else { "succeeded" };
    let ending = json!({
        "token": TOKEN, "state": state, "result": {"text": "done"},
        "output": "one\ntwo\n", "output_offset": 0,
    });
    assert_fields!(owner.post(&format!("external/{id}/end"), ending), {"state": state});

    let world = &owner.world;
    assert!(owner.doomed.is_none(), "the story has no crash");
    world.run(&["logs", id]).prints("one\ntwo\n");
    assert_eq!(world.json(&["list", "--all", "--all-sessions"]).as_array().unwrap().len(), 1);
    match path {
        Path::Foreground => assert!(world.inbox().is_empty(), "the reply told it already"),
        _ => assert_fields!(world.only_notice(), {"job": id, "state": state}),
    }
}

#[test]
fn an_external_job_has_one_owner_and_one_ending_after_a_crash_at_any_point() {
    let (commit, ending) = ([BatchApplied, BatchFlushed], [BeforeEnding, AfterEnding]);
    for (path, points) in [
        (Path::Foreground, [[BeforeMarker, AfterMarker], commit, ending].concat()),
        (Path::Background, [[BeforeMarker, AfterMarker], commit, ending].concat()),
        (Path::Detached, [[BeforeDetach, AfterDetach], ending].concat()),
        (Path::Cancelled, [[BeforeStop, AfterStop], ending].concat()),
    ] {
        points.into_iter().for_each(|point| trial(path, point));
    }
}
