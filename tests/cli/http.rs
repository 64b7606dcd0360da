//! The HTTP API's edges. tests/outside drives all of it through a generated client.

use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn every_route_in_the_document_is_described_and_has_its_path_parameters() {
    let (_, document) = World::new().http("GET /v1/openapi.json", "");
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/jobs/{id}/cancel"));
    for (path, item) in paths {
        let variables =
            path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let variables: Vec<_> = variables.collect();
        for operation in item.as_object().unwrap().values() {
            assert!(operation["summary"].is_string(), "{path}");
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let (in_path, others): (Vec<_>, Vec<_>) = parameters.partition(|it| it["in"] == "path");
            assert_eq!(in_path.iter().map(|it| &it["name"]).collect::<Vec<_>>(), variables);
            for other in others {
                let is_demanded = path == "/v1/sessions" && other["name"] == "pending";
                assert_eq!(other["required"] == true, is_demanded, "{other}");
                assert!(other["description"].is_string(), "{other}");
            }
        }
    }
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[test]
fn an_event_id_that_the_daemon_never_gave_is_answered_with_missed() {
    let world = World::new();
    let status = world.json(&["status"]);
    let first_event_after = |id: &str| {
        let mut stream = UnixStream::connect(status["socket"].as_str().unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "GET /v1/events HTTP/1.0\r\nlast-event-id: {id}\r\n\r\n").unwrap();
        let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
        let mut field = |name| lines.find_map(|line| line.strip_prefix(name).map(String::from));
        let id = field("id: ").unwrap();
        (id, serde_json::from_str::<Value>(&field("data: ").unwrap()).unwrap())
    };
    let (id, event) = first_event_after("nönsense");
    assert_eq!(event, json!({"type": "missed"}));
    assert_eq!(first_event_after(&format!("{id}999")).1, event);
}

#[test]
fn sessions_are_listed_only_as_those_with_notices() {
    let world = World::new();
    world.ended(&world.start("true"));
    assert_eq!(world.http("GET /v1/sessions?pending=true", ""), (200, json!([World::SESSION])));
    assert_eq!(world.http("GET /v1/sessions", "").0, 400);
}

/// The answer of a streamed request, and the connection that holds its claim.
fn streamed(world: &World, request: &str, body: &str) -> (Value, UnixStream) {
    let connection = world.request(request, body);
    let mut lines = BufReader::new(&connection).lines().map(Result::unwrap);
    let answer =
        lines.find_map(|line| serde_json::from_str::<Value>(&line).ok()?.get("answer").cloned());
    (answer.expect("an answer"), connection)
}

#[test]
fn the_outlook_says_whether_a_turn_is_due_can_come_or_cannot() {
    let world = World::new();
    let outlook = |query: &str| world.http(&format!("GET /v1/sessions/test/outlook?{query}"), "").1;
    assert_eq!(outlook("wait=1h"), json!({"state": "never", "notices": [], "text": ""}));
    let [quiet, waking] = ["never", "go"].map(|name| world.start(&gate(name)));
    world.run(&["cancel", "--session", "other", &quiet]).exits(0);
    for query in ["", "wait=10ms"] {
        assert_eq!(outlook(query), json!({"state": "later", "notices": [], "text": ""}));
    }
    let notice = world.only_notice();
    assert_fields!(outlook("wanted=any"), {"state": "due", "notices": [notice], "text": notice["text"]});
    assert_fields!(outlook("wanted=all")["error"], {"code": "invalid"});

    world.open("go");
    let due = outlook("wait=1h");
    assert_eq!([&due["notices"][0]["job"], &due["notices"][1]["job"]], [&quiet, &waking]);
    let (answer, connection) = streamed(&world, "GET /v1/sessions/test/outlook?stream=true", "");
    assert_eq!((&answer["value"], answer["withheld"].as_array().unwrap().len()), (&due, 2));
    assert_fields!(outlook(""), {"state": "later"});
    drop(connection);
    assert_eq!(outlook("wait=1h"), due);
}

#[test]
fn a_claimed_batch_goes_to_nobody_else_until_its_connection_closes() {
    let world = World::new();
    world.start("true");
    let notice = world.only_notice();
    let claim = || streamed(&world, "POST /v1/sessions/test/claims", "");
    let (first, connection) = claim();
    assert_eq!(first, json!({"value": [notice], "withheld": [notice["id"]]}));
    assert_eq!(claim().0, json!({"value": [], "withheld": []}));
    drop(connection);
    assert_eq!(world.only_notice(), notice);
}

#[test]
fn a_plain_reply_does_not_settle_the_ending_of_a_task() {
    let world = World::new();
    let call =
        r#"{"tool": "shell", "input": {"command": "true"}, "background": true, "by_task": true}"#;
    let (_, job) = world.http("POST /v1/sessions/test/calls", call);
    assert_fields!(world.only_notice(), {"job": job["id"], "by_task": true});
}

#[test]
fn a_retry_key_is_forgotten_with_its_job_and_a_chosen_key_is_not() {
    let world = World::new();
    let call = |field: &str| {
        let input = json!({"command": format!("echo {field} >> runs"), "workdir": world.path("")});
        let call = json!({"tool": "shell", "input": input, field: field});
        world.http("POST /v1/sessions/test/calls", &call.to_string()).0
    };
    assert_eq!(["key", "retry_key", "key", "retry_key"].map(call), [200; 4]);
    world.run(&["prune", "--max-age", "0"]).exits(0);
    assert_eq!(["key", "retry_key"].map(call), [409, 200]);
    assert_eq!(world.read("runs"), "key\nretry_key\nretry_key\n");
    let both = r#"{"tool": "jobs", "input": {"action": "list"}, "key": "a", "retry_key": "b"}"#;
    assert_eq!(world.http("POST /v1/sessions/test/calls", both).0, 400);
}

#[test]
fn linked_sessions_are_one_conversation_even_after_a_restart() {
    let world = World::new();
    let job = world.start(&gate("go"));
    for _ in 0..2 {
        let linked = world.http("POST /v1/sessions/test/links", r#"{"session": "alias"}"#);
        assert_eq!(linked, (200, json!({})));
    }
    world.kill_daemon();
    world.open("go");
    assert_eq!(
        world.json(&["--session", "alias", "inbox", "--wait", "20s", "--ack"])[0]["job"],
        job
    );
    assert!(world.inbox().is_empty());
    assert_eq!(world.http("POST /v1/sessions/test/links", r#"{"session": ""}"#).0, 400);
}
