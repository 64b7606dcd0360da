//! Jobs whose work runs in the client, over plain HTTP.

use std::io::Read as _;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

const REGISTER: &str = "POST /v1/sessions/test/external";

struct Owner<'a> {
    world: &'a World,
    id: String,
    token: Value,
    was_registered_detached: bool,
}

impl<'a> Owner<'a> {
    #[track_caller]
    fn new(world: &'a World, mut body: Value) -> Self {
        body["tool"] = "index".into();
        let (status, reply) = world.http(REGISTER, &body.to_string());
        assert_eq!(status, 200, "{reply}");
        Self {
            world,
            id: reply["job"]["id"].as_str().unwrap().into(),
            token: reply["token"].clone(),
            was_registered_detached: reply["job"]["background"] == true,
        }
    }

    fn request(&self, verb: &str, mut body: Value) -> [String; 2] {
        body["token"] = self.token.clone();
        [format!("POST /v1/external/{}/{verb}", self.id), body.to_string()]
    }

    fn post(&self, verb: &str, body: Value) -> (u16, Value) {
        let [request, body] = self.request(verb, body);
        self.world.http(&request, &body)
    }

    #[track_caller]
    fn ok(&self, verb: &str, body: Value) -> Value {
        let (status, reply) = self.post(verb, body);
        assert_eq!(status, 200, "{reply}");
        reply
    }
}

fn success(text: &str) -> Value {
    json!({"state": "succeeded", "result": {"text": text}})
}

#[test]
fn a_foreground_job_shows_its_work_and_its_ending_is_told_by_the_reply_alone() {
    let world = World::new();
    let owner = Owner::new(&world, json!({"title": "Index it", "elapsed": "3s", "call_id": "c1"}));
    let shown =
        owner.ok("renew", json!({"progress": "a\nb", "output": "one\n", "output_offset": 0}));
    assert_fields!(shown, {"state": "running", "title": "Index it", "call_id": "c1", "text": ""});
    assert!(shown["elapsed_ms"].as_u64() >= Some(3000));
    assert!(!shown["progress"]["message"].as_str().unwrap().contains('\n'));
    owner.ok("renew", json!({"output": "one\ntwo\n", "output_offset": 0}));
    world.run(&["logs", &owner.id]).prints("one\ntwo\n");

    for repeat in [success("done"), json!({"state": "failed"})] {
        assert_fields!(owner.ok("end", repeat), {"state": "succeeded", "text": "done"});
    }
    world.kill_daemon();
    assert_fields!(owner.ok("end", success("done")), {"state": "succeeded"});
    assert!(world.inbox().is_empty());
}

#[test]
fn an_owner_is_told_once_of_a_detach_and_once_of_a_cancel() {
    let world = World::new();
    let owner =
        Owner::new(&world, json!({"background_after": "1h", "timeout": "0s", "elapsed": "1h"}));
    // The detach races the registration. If the registration's reply already shows it, no renewal
    // reports it again.
    let wait = if owner.was_registered_detached { "1ms" } else { "1h" };
    let detached = owner.ok("renew", json!({"wait": wait}));
    assert_fields!(detached, {"background": true, "state": "running"});
    assert!(detached["text"].as_str().unwrap().starts_with("Running in the background"));

    let cancel = world.spawn(&["cancel", "--session", "other", &owner.id]);
    assert_fields!(owner.ok("renew", json!({"wait": "1h"})), {"state": "stopping"});
    owner.ok("end", json!({"state": "cancelled"}));
    cancel.finish().exits(0);
    assert_fields!(world.only_notice(), {"state": "cancelled"});
    assert_fields!(world.ended(&owner.id), {"stop_confirmed": true});
}

#[test]
fn the_cause_of_a_stop_decides_the_state_unless_the_work_finished_first() {
    let world = World::new();
    for (clock, said, state) in [
        ("timeout", "cancelled", "timed_out"),
        ("idle_timeout", "cancelled", "timed_out"),
        ("timeout", "succeeded", "succeeded"),
    ] {
        let owner = Owner::new(&world, json!({clock: "50ms"}));
        assert_fields!(owner.ok("renew", json!({"wait": "1h"})), {"state": "stopping"});
        assert_fields!(owner.ok("end", json!({"state": said})), {"state": state});
    }
}

#[test]
fn a_lapse_is_one_notice_and_fences_the_owner() {
    let world = World::new();
    for background in [false, true] {
        let owner = Owner::new(&world, json!({"lease": "50ms", "background": background}));
        let notice = world.only_notice();
        assert_fields!(notice, {"job": owner.id, "state": "interrupted"});
        assert_eq!(owner.post("renew", json!({})).0, 409);
        assert_eq!(owner.post("end", success("late")).0, 409);
        assert_eq!(world.only_notice(), notice);
        world.run(&["inbox", "--ack"]).exits(0);
    }
}

#[test]
fn a_lease_holds_while_a_renewal_is_open_and_while_the_machine_stands_still() {
    let world = World::new();
    let owner = Owner::new(&world, json!({"lease": "2s"}));
    assert_fields!(owner.ok("renew", json!({"wait": "2500ms"})), {"state": "running"});
    let daemon = world.daemon();
    signal(daemon, Signal::STOP);
    // This sleeps on purpose: the test is that more time than one lease passes.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    signal(daemon, Signal::CONT);
    assert_fields!(world.json(&["show", &owner.id]), {"state": "running"});
    assert_fields!(owner.ok("end", success("done")), {"state": "succeeded"});
}

#[test]
fn a_restart_changes_nothing_for_an_owner_or_its_nested_calls() {
    for restart in [World::kill_daemon, |world: &World| drop(world.run(&["stop"]).exits(0))] {
        let world = World::new();
        let (front, back) =
            (Owner::new(&world, json!({})), Owner::new(&world, json!({"background": true})));
        let [child, stray] = [(); 2].map(|()| Owner::new(&world, json!({"parent": front.id})));
        let call = json!({"tool": "shell", "input": {"command": format!("cd {:?}; echo $$ > pid; {}; exit 7", world.path(""), gate("go"))}, "parent": front.id, "key": "k"});
        let first = world.request("POST /v1/sessions/test/calls", &call.to_string());
        world.pid_in("pid");
        back.ok("renew", json!({"output": "one\n"}));
        restart(&world);
        drop(first);

        assert_fields!(front.ok("renew", json!({})), {"state": "running", "background": false});
        assert_fields!(child.ok("end", success("inner")), {"text": "inner"});
        world.open("go");
        assert_fields!(world.http("POST /v1/sessions/test/calls", &call.to_string()).1, {"exit_code": 7});
        let [request, body] = front.request("end", success("outer"));
        let mut ending = world.request(&request, &body);
        assert_fields!(stray.ok("renew", json!({"wait": "1h"})), {"state": "stopping"});
        stray.ok("end", json!({"state": "cancelled"}));
        let mut reply = String::new();
        ending.read_to_string(&mut reply).unwrap();
        assert!(reply.contains(r#""text":"outer""#), "{reply}");

        back.ok(
            "end",
            json!({"state": "failed", "error": "why", "output": "one\ntwo\n", "output_offset": 0}),
        );
        assert_fields!(world.only_notice(), {"job": back.id, "state": "failed"});
        world.run(&["logs", &back.id]).prints("one\ntwo\n");
    }
}

#[test]
fn a_repeated_key_gives_the_job_and_only_its_owner_gets_the_token() {
    let world = World::new();
    let body = json!({"key": "k", "input": 1, "token": "0123456789abcdef"});
    let first = Owner::new(&world, body.clone());
    world.kill_daemon();
    let (retry, other) =
        (Owner::new(&world, body), Owner::new(&world, json!({"key": "k", "input": 1})));
    assert_eq!([&retry.id, &other.id], [&first.id; 2]);
    assert_eq!([&retry.token, &other.token], [&first.token, &Value::Null]);
    assert_eq!(world.http(REGISTER, r#"{"tool": "index", "key": "k", "input": 2}"#).0, 409);

    let thief = Owner { token: "fedcba9876543210".into(), ..other };
    assert_eq!(thief.post("end", success("stolen")).0, 403);
    first.ok("end", success("done"));
    assert_eq!(thief.post("end", success("stolen")).0, 403);
    let (_, repeat) = world.http(REGISTER, r#"{"tool": "index", "key": "k", "input": 1}"#);
    assert_fields!(repeat, {"token": null, "text": "done"});
}

#[test]
fn a_repeated_key_is_promised_a_notice_only_while_one_is_due() {
    let world = World::new();
    let owner = Owner::new(&world, json!({"key": "k", "background": true}));
    owner.ok("end", success("done"));
    let repeat = || world.http(REGISTER, r#"{"tool": "index", "key": "k", "background": true}"#).1;
    assert!(repeat()["text"].as_str().is_some_and(|text| text.contains("One notice")));
    world.json(&["wait", owner.id.as_str()]);
    assert_fields!(repeat(), {"token": null, "text": "done"});
}

#[test]
fn a_question_or_a_pause_stops_the_clocks() {
    let world = World::new();
    let owner = Owner::new(&world, json!({}));
    assert_fields!(owner.ok("renew", json!({"paused": true})), {"state": "waiting"});
    assert_fields!(owner.ok("renew", json!({"paused": false})), {"state": "running"});

    let ask = json!({"id": "q", "prompt": "How many?"});
    let asked = owner.ok("renew", json!({"ask": ask}));
    assert_fields!(asked, {"state": "waiting", "answered": null});
    assert_eq!(owner.ok("renew", json!({"ask": ask}))["questions"], asked["questions"]);
    world.run(&["answer", asked["questions"][0]["id"].as_str().unwrap(), "5"]).exits(0);
    for _ in 0..2 {
        assert_fields!(owner.ok("renew", json!({"ask": ask, "wait": "1h"})), {"answered": {"value": 5}});
    }
    owner.ok("renew", json!({"ask": {"id": "r", "prompt": "Sure?"}}));
    owner.ok("renew", json!({"withdraw": "r"}));
    until("its notice is gone", || world.inbox().is_empty());
    owner.ok("end", success("done"));
}

#[test]
fn work_that_needs_permission_gets_its_token_only_once_it_is_allowed() {
    let world = World::new();
    world.configure("[tool.index]\npermission = 'ask'\n[tool.wipe]\npermission = 'deny'");
    assert_fields!(world.http("GET /v1/external/rules", "").1, {"register_first": false, "except": ["index", "wipe"]});
    assert_eq!(world.http(REGISTER, r#"{"tool": "wipe"}"#).0, 403);
    for verdict in ["deny", "allow"] {
        std::thread::scope(|threads| {
            let owner = threads.spawn(|| Owner::new(&world, json!({"input": {"path": "src"}})));
            let question = world.only_notice();
            assert!(question["text"].as_str().unwrap().contains("src"), "{question}");
            assert!(!owner.is_finished());
            world.run(&["answer", question["id"].as_str().unwrap(), verdict]).exits(0);
            let owner = owner.join().unwrap();
            assert_eq!(owner.token.is_string(), verdict == "allow");
            if verdict == "allow" {
                owner.ok("end", success("done"));
            }
        });
    }
    assert!(world.inbox().is_empty());
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let world = World::new();
    let shell = world.start(&gate("go"));
    for (body, cause) in [
        (json!({"tool": ""}), "`tool` is empty"),
        (json!({"tool": "t", "lease": "0s"}), "at least 10ms"),
        (json!({"tool": "t", "token": "short"}), "16 to 128"),
        (json!({"tool": "t", "parent": shell}), "no external job"),
        (json!({"tool": "t", "background": true, "allow_background": false}), "barred"),
    ] {
        let (status, reply) = world.http(REGISTER, &body.to_string());
        assert!(status == 400 && reply.to_string().contains(cause), "{body}: {reply}");
    }
    let token = "0123456789abcdef".into();
    let owner = Owner { world: &world, id: shell, token, was_registered_detached: false };
    assert_eq!(owner.post("end", success("not mine")).0, 403);
    assert_eq!(Owner { id: "job_nonsense".into(), ..owner }.post("renew", json!({})).0, 404);
}

#[test]
fn a_call_and_a_waiter_are_given_the_text_for_a_model() {
    let world = World::new();
    let call = |body: Value| world.http("POST /v1/sessions/test/calls", &body.to_string()).1;
    assert_fields!(call(json!({"tool": "shell", "input": {"command": "echo hi"}})), {"text": "hi\n"});
    std::thread::scope(|threads| {
        let waiter =
            threads.spawn(|| world.http("GET /v1/sessions/test/outlook?wait=1h&stay=true", "").1);
        let job = call(json!({"tool": "shell", "input": {"command": "true"}, "background": true}));
        assert!(job["text"].as_str().unwrap().starts_with("Running in the background"));
        let outlook = waiter.join().unwrap();
        assert_eq!(outlook["text"], world.only_notice()["text"]);
    });
    let owner = Owner::new(&world, json!({"background_after": "10ms"}));
    let (_, waited) = world.http(&format!("POST /v1/jobs/{}/wait?detached=true", owner.id), "");
    assert!(waited["text"].as_str().unwrap().starts_with("Running in the background"));
    owner.ok("end", success("done"));
}

#[test]
fn a_result_that_was_cut_in_the_middle_of_an_emoji_still_ends_its_job() {
    let world = World::new();
    world.daemon();
    let owner = Owner::new(&world, json!({"background": true}));
    let [request, body] = owner.request("end", json!({"state": "succeeded", "output": "a HALF"}));
    assert_eq!(world.http(&request, &body.replace("HALF", r"\ud83d")).0, 200);
    assert_eq!(world.ended(&owner.id)["output"], "a \u{fffd}");
}
