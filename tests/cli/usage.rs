//! Verbs from other programs, errors as JSON, and `cancel --all`.

use serde_json::Value;

use crate::harness::*;

#[test]
fn a_verb_of_another_program_points_to_ours_and_does_nothing() {
    let world = World::new();
    let job = world.start(&gate("never"));
    let daemon = world.daemon();
    for (args, meant) in [
        (&["ls"][..], "outlast list"),
        (&["ps"], "outlast list"),
        (&["kill", &job], "outlast cancel"),
        (&["stop", &job], "outlast cancel"),
        (&["rerun"], "outlast restart"),
        (&["lsit"], "'list'"),
    ] {
        world.run(args).exits(2).prints("").says(meant);
    }
    assert_fields!(world.json(&["show", &job]), {"state": "running"});
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn a_line_with_no_options_is_answered_as_one_with_them() {
    let world = World::new();
    assert_eq!(world.run(&["--version"]).exits(0).stdout, world.run(&["-V"]).stdout);
    for (variable, value) in
        [("OUTLAST_DIR", ""), ("OUTLAST_SESSION", ""), ("OUTLAST_SESSION", "a\nb")]
    {
        let [plain, parsed] = [&["wait", "x"][..], &["wait", "--peek", "x"]].map(|args| {
            let output = world.command(args).env(variable, value).output().unwrap();
            (
                output.status.code(),
                String::from_utf8(output.stderr).unwrap().lines().next().map(String::from),
            )
        });
        assert_eq!(plain, parsed, "{variable}={value:?}");
    }
}

#[test]
fn a_typo_suggests_no_verb_that_destroys_or_is_hidden() {
    let world = World::new();
    for typo in ["rerun", "prun", "stpo", "cancle", "relax", "wak"] {
        let said = world.run(&[typo]).exits(2).stderr;
        let unwanted = ["prune", "'stop'", "cancel", "relay", "wake"];
        assert!(!unwanted.iter().any(|verb| said.contains(verb)), "{said}");
    }
}

#[test]
fn under_json_an_error_is_json_on_stderr() {
    let world = World::new();
    for (args, exit, code, cause) in [
        (&["--json", "show", "nope"][..], 125, "unknown_job", "nope"),
        (&["cancel", "nope", "--json"], 125, "unknown_job", "nope"),
        (&["ack", "nope", "--json"], 125, "unknown_job", "nope"),
        (&["--json", "wait", "--timeout", "5"], 2, "usage", "not a duration"),
        (&["ls", "--json"], 2, "usage", "outlast list"),
        (&["--json", "top"], 125, "failed", "no JSON form"),
    ] {
        let ran = world.run(args).exits(exit).prints("");
        let said: Value = serde_json::from_str(&ran.stderr).expect(&ran.stderr);
        assert_eq!(said["error"]["code"], code);
        assert!(said["error"]["message"].as_str().unwrap().contains(cause), "{said}");
    }
    world.run(&["run", "--nope", "--", "jq", "--json"]).exits(2).says("error: unexpected");
}

#[test]
fn cancel_all_stops_the_sessions_jobs_but_not_the_one_that_runs_it() {
    let world = World::new();
    let ours = [(); 2].map(|()| world.start(&gate("never")));
    let theirs = world.json(&["start", "--session", "other", "--", &gate("never")]);
    world.run(&["cancel", "--all", &ours[0]]).exits(2);

    let said = world.run(&["run", "--", OUTLAST, "cancel", "--all"]).exits(0).stdout;
    assert_eq!(said, format!("{} was cancelled\n{} was cancelled\n", ours[1], ours[0]));
    assert_eq!(world.inbox(), [(); 0].map(|()| Value::Null));
    assert_fields!(world.json(&["show", theirs["id"].as_str().unwrap()]), {"state": "running"});
    world.run(&["cancel", "--all"]).exits(0).prints("").says("no unfinished job");
}

#[test]
fn a_verbs_name_is_only_a_value_where_a_value_stands() {
    let world = World::new();
    let job = world.json(&["--session", "list", "start", "--name", "wait", "--", "echo", "stop"]);
    assert_fields!(job, {"session": "list", "name": "wait", "command": "echo stop"});
    world.run(&["wait", "wait", "--session", "list"]).exits(0);
    world.run(&["--session", "run", "run", "echo", "run"]).exits(0).prints("run\n");
}
