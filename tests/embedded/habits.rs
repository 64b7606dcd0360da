//! A model's input is taken as it was plainly meant.

use outlast::{Call, Generation, JobState, Permission, Session, jobs::Jobs};
use serde_json::{Value, json};

use crate::harness::*;

async fn session(place: &Place, journal: &Journal) -> Session {
    let journal = journal.clone();
    let builder = place.builder().permission(move |request| {
        journal.note(request.input.to_string());
        async { Permission::Allow }
    });
    let (runtime, session) = open(builder).await;
    let plugins = [Generation::new("shell", 1, shell()), Generation::new("jobs", 1, Jobs)];
    runtime.activate(plugins).await.unwrap();
    session
}

/// The text of a call that must succeed in the foreground.
async fn text(session: &Session, tool: &str, input: Value) -> String {
    let launched = session.call(Call::new(tool, input.clone())).await;
    let outcome = soon(launched.unwrap_or_else(|why| panic!("{input}: {why}"))).await.unwrap();
    assert_eq!(outcome.job().state, JobState::Succeeded, "{input}: {}", outcome.text());
    outcome.text()
}

#[tokio::test]
async fn every_optional_field_takes_each_way_to_write_nothing() {
    let place = Place::new();
    let session = session(&place, &Journal::default()).await;
    let tools = session.runtime().tools().await.unwrap();
    let job = session.call(Call::new("shell", json!({"command": "echo hi"}))).await.unwrap();
    let id = job.id();
    soon(job).await.unwrap();

    let needed =
        [("shell", json!({"command": "echo hi"})), ("jobs", json!({"action": "output", "id": id}))];
    for (tool, needed) in needed {
        let schema = &tools.iter().find(|it| it.name == tool).unwrap().input_schema;
        let empty_of_its_type = |field: &Value| match field["type"].as_str().unwrap() {
            "integer" => json!(0),
            "boolean" => json!(false),
            "array" => json!([]),
            "object" => json!({}),
            _ => json!(""),
        };
        let habits: [&dyn Fn(&Value) -> Value; 3] =
            [&|_| json!(null), &|_| json!(""), &empty_of_its_type];
        for habit in habits {
            let mut input = needed.clone();
            for (name, field) in schema["properties"].as_object().unwrap() {
                input.as_object_mut().unwrap().entry(name).or_insert(habit(field));
            }
            assert_eq!(text(&session, tool, input).await.lines().next(), Some("hi"));
        }
    }
}

#[tokio::test]
async fn the_permission_hook_judges_the_input_that_runs() {
    let (place, journal) = (Place::new(), Journal::default());
    let session = session(&place, &journal).await;
    let input = json!({"command": "echo $PORT", "env": "{\"PORT\": 80}", "pty": "false", "timeout": "none"});
    assert_eq!(text(&session, "shell", input).await, "80\n");
    let judged: Value = serde_json::from_str(&journal.take()[0]).unwrap();
    assert_eq!((&judged["env"], &judged["pty"]), (&json!({"PORT": "80"}), &json!(false)));

    assert_eq!(text(&session, "shell", json!({"command": ["echo", "a  $b"]})).await, "a  $b\n");
}

#[tokio::test]
async fn what_has_no_plain_reading_is_refused_with_what_to_write() {
    let place = Place::new();
    let session = session(&place, &Journal::default()).await;
    for (field, value, advice) in [
        ("timeout", json!(120), "timeout: \"120\" is not a duration: write it with its unit"),
        (
            "background",
            json!("later"),
            "background: invalid type: string \"later\", expected a boolean",
        ),
        ("ready_port", json!(70000), "a port is a number from 1 to 65535"),
        ("cmd", json!("true"), "unknown field `cmd`, expected one of `command`"),
    ] {
        let input = json!({"command": "true", "name": null, "stdin": null, field: value});
        assert_has(session.call(Call::new("shell", input)).await.unwrap_err(), advice);
    }
}

#[tokio::test]
async fn the_habits_of_other_shell_tools_are_understood() {
    let place = Place::new();
    let session = session(&place, &Journal::default()).await;
    std::fs::create_dir(place.path("inner")).unwrap();
    let input = json!({"command": "pwd -P", "argv": [], "cwd": "~/inner", "env": {"A": null}});
    let caller = outlast::Caller::default().env([("HOME", place.path(""))]);
    let job = session.call(Call::new("shell", input).caller(caller)).await.unwrap();
    let expected = place.path("inner").canonicalize().unwrap();
    assert_eq!(soon(job).await.unwrap().text().trim(), expected.to_str().unwrap());
}
