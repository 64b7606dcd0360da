//! Programs behave as their users expect: what they inherit, and how their terminal is read.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt as _};

use serde_json::json;

use crate::{harness::*, terminal::Terminal};

/// Shell code that asks where the cursor is, and writes the reply's numbers to the file `at`.
const ASK: &str = r#"printf 'ab\033[6n'; IFS='[' read -rsd R _ at; echo "$at" > at"#;

#[track_caller]
fn start(world: &World, options: &[&str], script: &str) -> String {
    let args = [&["start"], options, &["--", script]].concat();
    world.run(&args).exits(0).stdout.trim_end().into()
}

#[test]
fn every_reader_has_the_screen_and_patterns_match_its_layout() {
    let world = World::new();
    let table = r"\033[?1049h\033[2;1Hbeta\033[2;9H7\033[1;1Halpha\033[1;9H12";
    let script = format!(r"printf '{table}'; {}; printf '\033[1;10H3\033[?1049l'", gate("go"));
    let job = start(&world, &["--pty", "--wait-ready", "--ready-pattern", "^alpha +12$"], &script);
    let shown = "alpha   12\nbeta    7\n";
    assert_fields!(world.json(&["show", &job]), {"output": shown});
    world.run(&["logs", &job]).prints(shown);
    world.run(&["logs", "--grep", "a +7", &job]).prints("beta    7\n");
    world.spawn(&["logs", "--follow", &job]).await_output("alpha   12\n");
    let page = json!({"action": "output", "id": job, "offset": 1}).to_string();
    let page = world.run(&["call", "jobs", &page]).exits(0).stdout;
    assert!(page.starts_with("beta    7\n[Lines 2 to 2."), "{page}");

    world.kill_daemon();
    world.open("go");
    let left = "[The full screen, as the program left it:]\nalpha   13\nbeta    7\n";
    assert_fields!(world.ended(&job), {"output": left});
    assert!(world.inbox().iter().any(|notice| notice["text"].as_str().unwrap().contains(left)));
    assert!(world.run(&["logs", "--raw", &job]).stdout.contains("beta\x1b[2;9H7"));
}

#[test]
fn long_plain_output_on_a_terminal_is_whole_and_can_be_paged() {
    let world = World::new();
    let job = start(&world, &["--pty", "--watch", "^0+1$"], "printf '%0300d\\n' 1; seq 3000");
    let output = world.ended(&job)["output"].as_str().unwrap().to_owned();
    assert!(output.starts_with("[Earlier output is cut") && output.ends_with("\n2999\n3000\n"));
    assert_fields!(world.inbox()[0], {"kind": "matched"});
    let numbers: String = (1..=3000).map(|number| format!("{number}\n")).collect();
    let all = format!("{:0300}\n{numbers}", 1);
    world.run(&["logs", &job]).prints(&all);
    world.run(&["logs", "--follow", &job]).prints(&all);

    // Pages of this length end both in the scrollback and on the screen.
    let (mut paged, mut after) = (String::new(), json!(null));
    loop {
        let (_, page) = world.http(
            &format!("POST /v1/jobs/{job}/search"),
            &json!({"limit": 1490, "after": after}).to_string(),
        );
        let lines = page["lines"].as_array().unwrap();
        paged.extend(lines.iter().map(|line| format!("{}\n", line["text"].as_str().unwrap())));
        after = page["next"].clone();
        if page["more"] == false {
            break;
        }
    }
    assert_eq!(paged, all);

    let capped = start(&world, &["--pty", "--max-log", "1KiB"], "seq 3000");
    assert!(world.ended(&capped)["output"].as_str().unwrap().ends_with("\n2999\n3000\n"));
    let kept = world.run(&["logs", &capped]).stdout;
    assert!(kept.starts_with("1\n") && kept.contains("dropped") && kept.ends_with("\n3000\n"));
}

#[test]
fn a_query_is_answered_with_no_daemon() {
    let world = World::new();
    start(&world, &["--pty"], &format!("{}; echo; {ASK}", gate("go")));
    world.kill_daemon();
    world.open("go");
    until("the job has its reply", || world.read("at") == "2;3\n");
}

#[test]
fn a_persons_terminal_answers_alone_and_gives_the_screen_its_size_and_the_job_its_editor() {
    let world = World::new();
    let script = format!(r#"stty -icanon; {ASK}; printf '\n%s\033[999G!' "$EDITOR""#);
    let mut run = world.command(&["run", "--pty", "--name", "asks", &script]);
    let mut run = Terminal::open(run.env("EDITOR", "mine"));
    run.type_after("\x1b[6n", "\x1b[7;9R");
    run.exits(0);
    assert_eq!(world.read("at"), "7;9\n");
    assert_eq!(world.run(&["logs", "-n", "1", "asks"]).stdout, format!("{:79}!\n", "mine"));
}

#[test]
fn a_job_prints_at_once_and_knows_no_terminal_but_its_own() {
    let world = World::new();
    let run = |options: &[&str], variables: &[(&str, &str)], script| {
        let mut run = world.command(&[&["run"], options, &["--", script]].concat());
        run.env_remove("PYTHONUNBUFFERED").envs(variables.iter().copied());
        Running::new(&mut run).finish().exits(0).stdout.trim_end().to_owned()
    };
    assert_eq!(run(&[], &[], "echo $PYTHONUNBUFFERED"), "1");
    assert_eq!(run(&[], &[("PYTHONUNBUFFERED", "")], "echo $PYTHONUNBUFFERED"), "");

    let names = ["GPG_TTY", "SSH_TTY", "SSH_ASKPASS", "SUDO_ASKPASS", "GH_EDITOR"];
    let theirs = names.map(|name| (name, "theirs"));
    assert_eq!(run(&[], &theirs, "env | grep =theirs; true"), "");
    let is_own = r#"[ "$GPG_TTY" = "$(tty)" ] && [ "$SSH_TTY" = "$(tty)" ] && echo own"#;
    assert_eq!(run(&["--pty"], &theirs, is_own), "own");
    assert_eq!(run(&["--pty", "--env", "GPG_TTY=given"], &theirs, "echo $GPG_TTY"), "given");
    assert_eq!(run(&["--pty"], &[("TERM", "dumb")], "echo $TERM"), "xterm-256color");
}

#[test]
fn a_directory_an_argument_and_a_variable_may_be_any_bytes() {
    let world = World::new();
    let odd = OsStr::from_bytes(b"caf\xe9");
    let directory = world.path("").join(odd);
    fs::create_dir(&directory).unwrap();
    let variable = [OsStr::new("--env"), OsStr::from_bytes(b"V=\xff")];
    let script = ["--", "sh", "-c", r#"echo "$0$V" >> got"#];
    let finish = |command: &mut _| Running::new(command).finish().exits(0);

    let mut inside = world.command(&["run", "--json"]);
    let job = finish(inside.current_dir(&directory).args(variable).args(script).arg(odd)).json();
    assert!(job["cwd"].as_str().unwrap().ends_with("caf\u{fffd}"), "{job:#}");
    finish(world.command(&["run", "--cwd"]).arg(odd).args(variable).args(script).arg(odd));
    let again = finish(world.command(&["restart", job["id"].as_str().unwrap()]).args(variable));
    world.run(&["wait", again.stdout.trim_end()]).exits(0);
    assert_eq!(fs::read(directory.join("got")).unwrap(), b"caf\xe9\xff\n".repeat(3));
}

#[test]
fn a_watcher_that_ends_with_its_stdin_is_told_how_to_stay() {
    let world = World::new();
    let job = start(&world, &["--watch", "error"], "echo watching; cat");
    assert_fields!(world.ended(&job), {"state": "succeeded", "error": null, "output": "watching\n"});
    assert!(world.only_notice()["text"].as_str().unwrap().contains("`stdin`"));
    world.kill_daemon();
    assert!(world.run(&["wait", &job]).exits(0).stdout.contains("`stdin`"));
    world.run(&["run", "--ready-pattern", "up", "cat"]).exits(0).prints("").says("--stdin");

    for args in [&["cat"][..], &["--watch", "x", "false"], &["--watch", "x", "--stdin", "true"]] {
        assert_eq!(world.run(&[&["run"], args].concat()).stderr, "", "{args:?}");
    }
}
