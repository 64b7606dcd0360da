//! The config's `permission`, and the questions that it raises.

use serde_json::json;

use crate::harness::{Running, World, assert_fields};

/// A world where a `run` of a job named `asker` waits for permission, and that question's id.
fn asking() -> (World, Running, String) {
    let world = World::new();
    world.configure("[tool.shell]\npermission = 'ask'");
    let run = world.spawn(&["run", "--name", "asker", "--", "touch ran; echo hi"]);
    let notice = world.only_notice();
    assert_fields!(notice, {"kind": "question"});
    let question = notice["id"].as_str().unwrap().to_owned();
    run.await_remark(&format!("`outlast answer {question} allow`"));
    (world, run, question)
}

#[track_caller]
fn assert_withdrawn_and_nothing_ran(world: &World, question: &str) {
    world.run(&["answer", question, "allow"]).exits(125).says("no open question");
    assert!(world.inbox().iter().all(|notice| notice["kind"] != "question"));
    assert!(!world.path("ran").exists());
}

#[test]
fn a_question_shows_everywhere_and_its_job_runs_once_it_is_allowed() {
    let (world, run, question) = asking();
    for verb in ["list", "show", "inbox"] {
        let words = world.run(&[verb]).exits(0).stdout;
        assert!(words.contains(&question) && words.contains("Allow shell to run"), "{words}");
    }
    world.run(&["status", "--line"]).prints("1 QUESTION\n");
    world.run(&["answer", &question, "yes"]).exits(2).says("not allow, deny or JSON");
    world.run(&["answer", &question, "{}"]).exits(125).says("answer allow or deny");
    assert!(!world.path("ran").exists());

    world.run(&["answer", &question, "allow"]).exits(0);
    run.finish().exits(0).prints("hi\n");
    world.run(&["status", "--line"]).prints("");
    world.run(&["answer", "asker", "allow"]).exits(125).says("has no open question");
}

#[test]
fn a_denial_runs_nothing() {
    let (world, run, question) = asking();
    world.run(&["answer", "asker", "deny"]).exits(0);
    run.finish().exits(1).says("permission was denied");
    assert_withdrawn_and_nothing_ran(&world, &question);
}

#[test]
fn a_cancel_withdraws_the_question() {
    let (world, run, question) = asking();
    world.run(&["cancel", "asker"]).exits(0);
    run.finish().exits(130);
    assert_withdrawn_and_nothing_ran(&world, &question);
}

#[test]
fn a_crash_withdraws_the_question_and_runs_nothing_even_if_the_tool_is_now_allowed() {
    let (world, run, question) = asking();
    world.configure("");
    world.kill_daemon();
    run.finish().exits(125).says("interrupted");
    assert_withdrawn_and_nothing_ran(&world, &question);
}

#[test]
fn a_tool_overrides_the_default_and_a_reload_changes_both() {
    let world = World::new();
    let list = ["call", "jobs", r#"{"action": "list"}"#];
    world.configure("[defaults]\npermission = 'deny'\n[tool.jobs]\npermission = 'allow'");
    world.run(&["run", "--", "touch ran"]).exits(125).says("permission denied");
    assert_eq!(world.json(&["list", "--all"]), json!([]));
    assert!(!world.path("ran").exists());
    world.run(&list).exits(0);

    world.configure("[tool.jobs]\npermission = 'deny'");
    world.json(&["reload"]);
    world.run(&["run", "--", "true"]).exits(0);
    world.run(&list).exits(125).says("permission denied");
}

#[test]
fn a_script_says_when_a_call_that_it_made_waits_for_permission() {
    let world = World::new();
    world.configure("[tool.shell]\npermission = 'ask'");
    let input = json!({"code": "await tools.shell({command: 'touch ran'})"});
    let call = world.spawn(&["call", "execute", &input.to_string()]);
    let notice = world.only_notice();
    let question = notice["id"].as_str().unwrap();
    call.await_remark(&format!("`outlast answer {question} allow`"));
    assert!(!world.path("ran").exists());
    world.run(&["answer", question, "allow"]).exits(0);
    call.finish().exits(0);
    assert!(world.path("ran").exists());
}

#[test]
fn a_prompt_hides_nothing_without_saying_so() {
    let prompt_for = |args: &[&str]| {
        let world = World::new();
        world.configure("[defaults]\npermission = 'ask'");
        world.run(args).exits(0);
        world.only_notice();
        world.json(&["show"])["questions"][0]["prompt"].as_str().unwrap().to_owned()
    };
    let long = prompt_for(&["start", "--", &format!(": {}; touch last", "é".repeat(10_000))]);
    assert!(long.starts_with("Warning: 12") && long.contains("bytes not shown]"), "{long}");
    assert!(long.contains("; touch last\" in ") && long.ends_with('?'), "{long}");
    let input = json!({"code": "// é\u{202e}\u{7f}"}).to_string();
    let odd = prompt_for(&["call", "--background", "execute", &input]);
    assert!(odd.contains(r"é\u{202e}\u{7f}"), "{odd}");
}
