//! What the verbs print, and how they exit.

use std::fs;

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn run_exits_as_its_job_did_and_leaves_no_notice() {
    let world = World::new();
    world.run(&["run", "--", "echo out; echo err >&2"]).exits(0).prints("out\nerr\n");
    world.run(&["run", "--", "printf", "%s|", "a b", "$HOME"]).exits(0).prints("a b|$HOME|");
    world.run(&["run", "--", "kill -9 $$"]).exits(137);
    world.run(&["run", "--timeout", "50ms", "--", "sleep 300"]).exits(124).says("timed out");
    world.run(&["run", "--idle-timeout", "50ms", "--", "sleep 300"]).exits(124);
    let job = world.run(&["run", "--json", "--", "echo hi; exit 7"]).exits(7).json();
    assert_fields!(job, {"state": "failed", "exit_code": 7, "output": "hi\n", "signal": null});
    assert!(world.inbox().is_empty());
}

#[test]
fn start_says_so_when_its_job_could_not_begin() {
    let world = World::new();
    world.run(&["start", "--", "no-such-program", "x"]).exits(0).says("cannot run no-such-program");
}

#[test]
fn a_job_gets_its_callers_surroundings_and_options() {
    let world = World::new();
    world.daemon();
    fs::create_dir(world.path("inner")).unwrap();
    let args = ["run", "--cwd", "inner", "--env", "B=b=c", "--", "echo $A $B ${PWD##*/}"];
    Running::new(world.command(&args).env("A", "a")).finish().exits(0).prints("a b=c inner\n");
}

#[test]
fn int_and_term_cancel_a_run_and_hup_detaches_it() {
    for (signal, code, state) in [
        (Signal::INT, 130, "cancelled"),
        (Signal::TERM, 130, "cancelled"),
        (Signal::HUP, 75, "running"),
    ] {
        let world = World::new();
        let run = world.spawn(&["run", "--", "echo up; sleep 300"]);
        run.await_output("up");
        run.signal(signal);
        run.finish().exits(code);
        assert_fields!(world.json(&["show"]), {"state": state});
        assert!(world.inbox().is_empty());
    }
}

#[test]
fn a_signal_in_a_runs_first_moments_reaches_its_job() {
    let world = World::new();
    world.daemon();
    let script = r#"exec "$0" run -- "kill -TERM $$; sleep 300""#;
    let mut run = world.under(&["env".into()], "sh", &["-c", script, OUTLAST]);
    Running::new(&mut run).finish().exits(130);
    assert_fields!(world.json(&["show"]), {"state": "cancelled"});
}

#[test]
fn a_signal_that_comes_as_a_quick_job_ends_costs_none_of_its_output() {
    let world = World::new();
    // A daemon's first job waits for the plugins, and would not be quick.
    world.run(&["run", "--", "true"]).exits(0);
    let script = r#"exec "$0" run -- sh -c "trap '' TERM; echo all; kill -TERM $$""#;
    let mut run = world.under(&["env".into()], "sh", &["-c", script, OUTLAST]);
    let ran = Running::new(&mut run).finish().prints("all\n");
    // The cancel may come before the job's exit or after it.
    assert!(matches!(ran.code, Some(0 | 130)), "{ran:?}");
    assert!(world.inbox().is_empty());
}

#[test]
fn a_run_that_can_start_no_thread_leaves_no_job_running() {
    let world = World::new();
    world.daemon();
    let mut run = world.command(&["run", "--", "sleep 300"]);
    let no_room = (1_u64 << 60).to_string();
    Running::new(run.env("RUST_MIN_STACK", no_room)).finish().exits(125).says("is cancelled");
    assert_fields!(world.json(&["show"]), {"state": "cancelled"});
    assert!(world.inbox().is_empty());
}

#[test]
fn what_another_program_adds_to_a_short_log_is_in_the_notice() {
    let world = World::new();
    let job = world.start(&gate("go"));
    let log = world.json(&["show", &job])["log_path"].as_str().unwrap().to_owned();
    fs::write(log, "from elsewhere\n").unwrap();
    world.open("go");
    assert!(world.only_notice()["text"].as_str().unwrap().contains("from elsewhere"));
}

#[test]
fn a_run_that_the_clock_detaches_ends_in_a_notice() {
    let world = World::new();
    let run = world.run(&["run", "--json", "--background-after", "10ms", "--", &gate("go")]);
    let job = run.exits(75).json();
    world.open("go");
    assert_fields!(world.only_notice(), {"job": job["id"], "state": "succeeded"});
}

#[test]
fn cancelling_one_job_spares_the_other_and_the_daemon() {
    let world = World::new();
    let [job, _] = ["a", "b"].map(|file| world.start(&format!("echo $$ > {file}; exec sleep 300")));
    let pids = [world.pid_in("a"), world.pid_in("b"), world.daemon()];
    assert_fields!(world.json(&["cancel", &job]), {"id": job, "cancelled": true});
    assert_eq!(pids.map(is_alive), [false, true, true]);
    assert_fields!(world.json(&["cancel", &job]), {"cancelled": false});
    assert!(world.inbox().is_empty());
}

#[test]
fn wait_any_collects_only_the_job_that_it_prints() {
    let world = World::new();
    let (slow, quick) = (world.start(&gate("go")), world.start("exit 3"));
    let first = world.run(&["wait", "--json", "--any", &slow, &quick]).exits(3).json();
    assert_fields!(first, {"id": quick});
    world.open("go");
    assert_fields!(world.only_notice(), {"job": slow});
    assert_eq!(world.run(&["wait", "--json", &slow, &quick]).exits(3).stdout.lines().count(), 2);
}

#[test]
fn a_job_is_found_by_name_by_prefix_and_as_the_latest() {
    let world = World::new();
    world.run(&["run", "--", "true"]).exits(0);
    let job = world.json(&["start", "--name", "a/b ?", "--", "sleep 300\n# \x1b[31m"]);
    let id = job["id"].as_str().unwrap();
    for args in [&["show", "a/b ?"][..], &["show", &id[..10]], &["show", &id[4..8]], &["show"]] {
        assert_fields!(world.json(args), {"id": id});
    }
    world.run(&["cancel", &id[4..7]]).exits(125).says("unknown job");
    let table = world.run(&["list"]).stdout;
    assert!(table.lines().count() == 2 && !table.contains('\x1b'), "{table}");
    assert_eq!(world.json(&["list", "--all"]).as_array().unwrap().len(), 2);
    world.run(&["list", "--json", "--session", "other"]).prints("[]\n");
    world.run(&["show", "a/b ?", "--session", "other"]).exits(125).says("only in its own session");
    assert_eq!(world.json(&["list", "--session", "other", "--all-sessions"])[0]["id"], id);
}

#[test]
fn a_repeated_key_compares_the_command_and_not_its_clocks() {
    let world = World::new();
    let start = |timeout| world.json(&["start", "--key", "k", "--timeout", timeout, "--", "true"]);
    assert_eq!(start("1h")["id"], start("2h")["id"]);
}

#[test]
fn the_default_session_is_the_same_all_over_a_repository() {
    let world = World::new();
    let session_in = |directory: &str| {
        fs::create_dir_all(world.path(directory)).unwrap();
        let mut run = world.command(&["run", "--json", "--", "true"]);
        run.env_remove("OUTLAST_SESSION").current_dir(world.path(directory));
        Running::new(&mut run).finish().json()["session"].as_str().unwrap().to_owned()
    };
    let [one, other] = ["one/app/.git", "other/app/.git"].map(session_in);
    assert!(one.starts_with("app-") && one != other, "{one} {other}");
    assert_eq!(session_in("one/app/src/deep"), one);
}

#[test]
fn logs_are_cleaned_unless_raw_and_mark_what_the_cap_dropped() {
    let world = World::new();
    world.run(&["run", "--", r"printf 'a\n\033[31mb\rc\nd'"]).exits(0);
    world.run(&["logs"]).prints("a\nc\nd");
    world.run(&["logs", "--raw"]).prints("a\n\x1b[31mb\rc\nd");
    world.run(&["logs", "--tail", "2", "--follow"]).prints("c\nd");
    world.run(&["run", "--max-log", "64KiB", "--", "seq 100000"]).exits(0);
    let log = world.run(&["logs"]).stdout;
    assert!(log.starts_with("1\n") && log.ends_with("\n100000\n"));
    assert_eq!(log.matches("dropped here").count(), 1);
}

#[test]
fn start_waits_until_ready_or_fails_with_the_output() {
    let world = World::new();
    let start = ["start", "--json", "--wait-ready", "--ready-pattern", "^READY", "--"];
    let job = world.run(&[&start[..], &["echo READY; sleep 300"]].concat()).exits(0).json();
    assert_fields!(job, {"state": "running", "ready": true});
    world.run(&[&start[..], &["echo no luck"]].concat()).exits(1).says("no luck");
}

#[test]
fn a_closed_stdout_ends_a_verb_quietly_and_keeps_the_notice() {
    let world = World::new();
    let job = world.start("echo done");
    let (_, closed) = std::io::pipe().unwrap();
    let wait = Running::writing_to(&mut world.command(&["wait", &job]), Some(closed.into()));
    assert_eq!(wait.finish().exits(141).stderr, "");
    assert_fields!(world.only_notice(), {"job": job});
}

#[test]
fn every_verb_that_prints_is_quiet_when_stdout_is_closed() {
    let world = World::new();
    let (ended, running) = (world.start("echo done"), world.start("sleep 300"));
    world.ended(&ended);
    for args in [
        &["show", &ended][..],
        &["logs", &ended],
        &["list"],
        &["inbox"],
        &["status"],
        &["status", "--line"],
        &["reload"],
        &["prune"],
        &["completions", "bash"],
        &["detach", &running],
        &["cancel", &running],
        &["start", "true"],
        &["run", "echo hi"],
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = Running::writing_to(&mut world.command(args), Some(closed.into())).finish();
        assert_eq!((ran.code, &*ran.stderr), (Some(141), ""), "{args:?}");
    }
}

#[test]
fn every_verb_takes_a_name_or_the_start_of_an_id() {
    let world = World::new();
    for by_name in [true, false] {
        let id = world.run(&["start", "--name", "copy", "--stdin", "cat"]).exits(0).stdout;
        let (id, job) = (id.trim(), if by_name { "copy" } else { &id[..id.len() - 2] });
        assert_eq!(world.json(&["detach", job])[0], id);
        world.run(&["send", job, "one"]).exits(0).prints("");
        world.run(&["send", job, "-2"]).exits(0);
        world.run(&["send", job, "--eof"]).exits(0);
        world.run(&["wait", "--any", job]).exits(0).prints("one\n-2\n");
        world.run(&["logs", job]).exits(0).prints("one\n-2\n");
        assert_fields!(world.json(&["cancel", job]), {"id": id, "cancelled": false});
    }
}

#[test]
fn detach_frees_every_run_of_its_session() {
    let world = World::new();
    world.run(&["detach"]).exits(0).prints("").says("nothing to detach");
    let runs = [(); 2].map(|()| world.spawn(&["run", "echo up; sleep 300"]));
    runs.iter().for_each(|run| run.await_output("up"));
    world.run(&["detach", "--json", "--session", "other"]).exits(0).prints("[]\n");
    let moved = world.run(&["detach"]).exits(0).stdout;
    assert_eq!(moved.lines().count(), 2);
    for run in runs {
        let said = run.finish().exits(75).stderr;
        assert!(moved.lines().any(|job| said.contains(job)), "{said}");
    }
}

#[test]
fn prune_says_what_it_removed_and_what_it_kept() {
    let world = World::new();
    world.run(&["run", "echo old"]).exits(0);
    let unread = world.start("echo unread");
    world.ended(&unread);
    assert_fields!(world.json(&["prune"]), {"removed": 0});
    let said = world.run(&["prune", "--max-age", "0"]).exits(0).stdout;
    assert!(said.starts_with("Removed 1 finished job and freed"), "{said}");
    assert!(said.contains("Kept 1 finished job with a notice"), "{said}");
    assert_fields!(world.only_notice(), {"job": unread});
}

#[test]
fn the_badge_puts_failures_first_and_is_empty_when_nothing_is_pending() {
    let world = World::new();
    world.run(&["status", "--line"]).exits(0).prints("");
    world.run(&["list"]).exits(0).prints("").says("nothing is pending in session test");
    world.start("sleep 300");
    for script in ["true", "exit 3"] {
        world.ended(&world.start(script));
    }
    world.run(&["status", "--line"]).prints("1 FAILED, 1 running, 1 done\n");
    world.run(&["inbox", "--ack"]).exits(0);
    world.run(&["status", "--line", "--session", "other"]).prints("");
    world.run(&["status", "--line", "--session", "other", "--all-sessions"]).prints("1 running\n");
}

#[test]
fn bash_completes_a_verb() {
    let world = World::new();
    let script = world.run(&["completions", "bash"]).exits(0).stdout;
    fs::write(world.path("completions"), script).unwrap();
    let ask = "source completions; COMP_WORDS=(outlast det) COMP_CWORD=1; \
               _outlast outlast det outlast; echo $COMPREPLY";
    let mut bash = std::process::Command::new("bash");
    Running::new(bash.args(["-c", ask]).current_dir(world.path(""))).finish().prints("detach\n");
}

#[test]
fn wrong_options_are_refused_before_anything_starts() {
    let world = World::new();
    world.open("file");
    for (option, value, code, cause) in [
        ("--idle-timeout", "soon", 2, "not a duration"),
        ("--max-log", "big", 2, "not a size"),
        ("--watch", "(", 125, "unclosed group"),
        ("--ready-pattern", "[", 125, "unclosed character class"),
        ("--cwd", "nowhere", 125, "nowhere"),
        ("--cwd", "file", 125, "file: it is not a directory"),
    ] {
        for verb in ["run", "start"] {
            world.run(&[verb, option, value, "true"]).exits(code).prints("").says(cause);
        }
    }
    world.run(&["list", "--all", "--json"]).prints("[]\n");
    world.run(&["prune", "--max-size", "big"]).exits(2).says("not a size");
    world.run(&["send", &world.start("sleep 300"), "hello"]).exits(125).says("stdin");
}

#[test]
fn run_feeds_redirected_bytes_to_a_job_that_takes_input() {
    let world = World::new();
    let fed = |input: &[u8], script| {
        fs::write(world.path("input"), input).unwrap();
        let input = fs::File::open(world.path("input")).unwrap();
        Running::new(world.command(&["run", "--stdin", script]).stdin(input)).finish()
    };
    let text = "語語\n".repeat(500_000);
    fed(text.as_bytes(), "sleep 0.3; cmp - input").exits(0);
    assert_eq!(fed(text.as_bytes(), "head -n 1").exits(0).prints("語語\n").stderr, "");
    fed(text.as_bytes(), "exec <&-; sleep 0.3; exit 3").exits(3);
    fed(b"\xff", "cat").exits(0).prints("\u{fffd}");
}
