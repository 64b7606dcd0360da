//! The HTTP API's edges. tests/outside drives all of it through a generated client.

use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::harness::World;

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
                assert!(other["required"] != true && other["description"].is_string(), "{other}");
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
        stream.set_read_timeout(Some(crate::harness::PATIENCE)).unwrap();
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
