//! Questions, as each kind of host is asked them.

use super::*;

#[test]
fn an_older_host_is_asked_by_request_and_only_a_yes_allows() {
    let world = asking_world("");
    let mut host = Host::old(&world, json!({"elicitation": {}}));
    let script = json!({"code": "await tools.shell({command: 'touch ran'})"});
    let refusals = [json!({"action": "decline"}), json!({"action": "accept", "content": {}})];
    for answer in refusals.into_iter().chain([allow()]) {
        host.send("tools/call", json!({"name": "execute", "arguments": script}));
        let question = host.hear();
        assert_eq!(question["method"], "elicitation/create");
        host.say(json!({"id": question["id"], "result": answer}));
        let response = std::iter::repeat_with(|| host.hear()).find(|it| it["id"] == host.last_id);
        assert_eq!(response.unwrap()["result"]["isError"], answer != allow());
        assert_eq!(world.path("ran").exists(), answer == allow());
    }
}

#[test]
fn a_newer_host_repeats_its_call_with_the_answer_and_the_job_runs_once() {
    for config in ["", "allow_background = false"] {
        let world = asking_world(config);
        let mut host = Host::new(&world, json!({"elicitation": {}}));
        let mut call = shell("echo once >> ran; cat ran");
        let asked = host.call(call.clone());
        call["inputResponses"] = allowing(&asked);
        call["requestState"] = asked["requestState"].clone();
        assert_eq!(texts(&host.call(call)), ["once"], "{config}");
        host.leave_nothing(&world);
    }
}

#[test]
fn a_host_that_cannot_ask_gets_the_question_as_a_notice() {
    let world = asking_world("");
    let result = Host::old(&world, json!({})).call(shell("touch ran"));
    assert!(texts(&result)[0].contains(r#"kind="question""#));
    assert_eq!(world.json(&["show"])["state"], "waiting");
}
