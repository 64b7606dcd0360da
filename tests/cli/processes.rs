//! What a job inherits, and what cannot harm it: other jobs, a lost daemon, an upgrade, the clock.

use std::{
    fs,
    os::unix::fs::PermissionsExt as _,
    path::{Path, PathBuf},
    process::Command,
};

use outlast::{
    Call, Generation, Runtime, Shutdown,
    shell::{Keeper, Shell},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

const OUTLAST: &str = env!("CARGO_BIN_EXE_outlast");

/// Another program, in the surroundings that `outlast` gets.
fn program(world: &World, program: impl AsRef<Path>, args: &[&str]) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(args).current_dir(world.path("")).env_remove("OUTLAST_NO_AUTOSTART");
    command.env("OUTLAST_DIR", &world.state).env("OUTLAST_SESSION", World::SESSION);
    command
}

#[track_caller]
fn finish(command: &mut Command) -> Ran {
    Running::new(command).finish()
}

/// Another process writes it. A descriptor of ours could leak into a fork and keep the file busy.
fn write_script(world: &World, name: &str, body: &str) -> PathBuf {
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#;
    finish(&mut program(world, "sh", &["-c", write, name, body])).exits(0);
    fs::set_permissions(world.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    world.path(name)
}

#[test]
fn reading_stdin_or_opening_an_editor_returns_at_once() {
    let world = World::new();
    let (open_stdin, _writer) = std::io::pipe().unwrap();
    let mut cat = world.command(&["run", "--", "cat; echo done"]);
    finish(cat.stdin(open_stdin)).exits(0).prints("done\n");

    let git = |options: &[&str], script| {
        let mut run = world.command(&[&["run"], options, &["--", script]].concat());
        run.env("HOME", world.path("")).env("GIT_CONFIG_NOSYSTEM", "1");
        finish(run.env("GIT_EDITOR", "sleep 300 #").env("GIT_PAGER", "sleep 300"))
    };
    let init = "git init -q && git config user.name test && git config user.email test@localhost";
    git(&[], init).exits(0);
    for options in [&[][..], &["--pty"]] {
        let commit = git(options, "git commit --allow-empty").exits(1);
        assert!(commit.stdout.contains("editor"), "{commit:?}");
    }
    assert_eq!(git(&["--pty"], "git -p rev-list --all --count").exits(0).stdout.trim(), "0");
}

#[test]
fn a_withheld_name_is_kept_from_jobs_and_no_variable_is_written_to_disk() {
    let world = World::new();
    world.configure("[shell]\nwithhold = ['FAKE_KEY', '*_TOKEN']");
    let run = |script| {
        let options = ["run", "--key", script, "--env", "GIVEN=hush-given", "--", script];
        let variables =
            [("FAKE_KEY", "hush-key"), ("A_TOKEN", "hush-token"), ("KEPT", "hush-kept")];
        finish(world.command(&options).envs(variables))
    };
    run("printenv FAKE_KEY A_TOKEN").exits(1).prints("");
    run("echo ${#KEPT} ${#GIVEN}").exits(0).prints("9 10\n");
    world.run(&["stop"]).exits(0);

    let search = |text| finish(&mut program(&world, "grep", &["-rlF", "-Dskip", text, "state"]));
    search("printenv FAKE_KEY").exits(0);
    search("hush-").prints("").exits(1);
}

#[test]
fn the_configured_shell_runs_scripts_and_a_missing_one_is_named() {
    let world = World::new();
    let shell = write_script(&world, "my shell", r#"printf '[%s]' "$@"; exit 7"#);
    world.configure(&format!("[shell]\nprogram = {shell:?}"));
    world.run(&["run", "--", "a b"]).exits(7).prints("[-c][a b]");
    world.run(&["run", "--", "echo", "no shell"]).exits(0).prints("no shell\n");

    std::fs::remove_file(shell).unwrap();
    world.run(&["run", "--", "true"]).exits(127).says("my shell");
}

#[test]
fn a_job_inherits_from_its_caller_and_not_from_whoever_started_the_daemon() {
    let world = World::new();
    let first = r#"umask 077; exec env --ignore-signal=INT,CHLD FIRST=1 "$0" status"#;
    finish(&mut program(&world, "flock", &["lock", "sh", "-c", first, OUTLAST])).exits(0);
    finish(&mut program(&world, "flock", &["--nonblock", "lock", "true"])).exits(0);

    let second = r#"umask 027; exec "$0" run -- 'umask; printenv FIRST; exit 7'"#;
    finish(&mut program(&world, "sh", &["-c", second, OUTLAST])).exits(7).prints("0027\n");
    let status = world.run(&["run", "--", "cat", "/proc/self/status"]).exits(0).stdout;
    for field in ["SigIgn:", "SigBlk:"] {
        let mask = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        // The C library keeps some signals past the 31st for itself.
        assert_eq!(u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff, 0, "{field}");
    }
    // The fourth is the listing's own.
    world.run(&["run", "--", "ls", "/proc/self/fd"]).prints("0\n1\n2\n3\n");
}

#[test]
fn neither_a_job_nor_its_keeper_holds_on_to_a_file_that_the_caller_had_open() {
    let world = World::new();
    world.daemon();
    finish(&mut program(&world, "flock", &["lock", OUTLAST, "start", "--", &gate("never")]))
        .exits(0);
    finish(&mut program(&world, "flock", &["--nonblock", "lock", "true"])).exits(0);
}

#[test]
fn cancelling_the_job_that_restarted_the_daemon_spares_the_daemon_and_its_jobs() {
    let world = World::new();
    let (old, go, never) = (world.daemon(), gate("go"), gate("never"));
    let restarter = world
        .start(&format!("{go}; {OUTLAST:?} stop; {OUTLAST:?} status; echo $$ > first; {never}"));
    world.open("go");
    let (first, daemon) = (world.pid_in("first"), world.daemon());
    assert_ne!(daemon, old);
    let script = format!("echo $$ > second; {}; exit 7", gate("end"));
    world.run(&["start", "--session", "other", "--", &script]).exits(0);
    let second = world.pid_in("second");

    world.run(&["cancel", &restarter]).exits(0);
    assert_eq!([first, daemon, second].map(is_alive), [false, true, true]);
    assert_fields!(world.ended(&restarter), {"state": "cancelled", "stop_confirmed": true});
    world.open("end");
    world.run(&["wait", "--session", "other"]).exits(7);
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn a_printing_leftover_lives_through_a_restart_and_a_prune_until_it_is_cancelled() {
    let world = World::new();
    let printer = r#"while [ -d "$PWD" ]; do echo tick; sleep 0.01; done"#;
    let job = world.start(&format!("({printer}) & echo $! > left"));
    let notice = world.only_notice();
    assert_fields!(notice, {"job": job, "state": "succeeded"});
    world.run(&["ack", notice["id"].as_str().unwrap()]).exits(0);
    let plain = world.json(&["run", "--", "true"]);

    world.kill_daemon();
    world.run(&["prune", "--max-age", "0s"]).exits(0);
    world.run(&["show", plain["id"].as_str().unwrap()]).exits(125);
    let log = PathBuf::from(world.json(&["show", &job])["log_path"].as_str().unwrap());
    let length = || fs::metadata(&log).unwrap().len();
    let before = length();
    until("the leftover has printed more", || length() > before);

    let words = format!("{job} had ended as succeeded; what it left running is stopped\n");
    world.run(&["cancel", &job]).exits(0).prints(&words);
    assert!(!is_alive(world.pid_in("left")));
    assert_fields!(world.json(&["show", &job]), {"state": "succeeded"});
    assert!(world.inbox().is_empty());
    world.run(&["prune", "--max-age", "0s"]).exits(0);
    assert!(!log.exists());
}

#[test]
fn timeouts_and_the_log_cap_hold_while_no_daemon_is_alive() {
    for clock in ["--timeout", "--idle-timeout"] {
        let world = World::new();
        world.configure("[shell]\nmax_log = '64KiB'");
        let script = format!("{}; echo $$ > pid; seq 200000; exec sleep 300", gate("go"));
        let (daemon, job) = (world.daemon(), world.json(&["start", clock, "2s", "--", &script]));
        signal(daemon, rustix::process::Signal::KILL);
        until("the daemon is dead", || !is_alive(daemon));
        world.open("go");
        let pid = world.pid_in("pid");
        until("the job is stopped", || !is_alive(pid));

        let size = fs::metadata(job["log_path"].as_str().unwrap()).unwrap().len();
        assert!((1..=64 << 10).contains(&size), "{size}");
        assert_fields!(world.only_notice(), {"job": job["id"], "state": "timed_out"});
        let log = world.run(&["logs"]).exits(0).stdout;
        assert!(log.starts_with("1\n2\n") && log.ends_with("\n200000\n"), "{log}");
    }
}

#[test]
fn jobs_from_before_and_after_the_binary_is_replaced_report_their_real_exits() {
    let world = World::new();
    let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let installed = directory.path().join("outlast");
    fs::hard_link(OUTLAST, &installed).unwrap();
    let full = directory.path().join("outlast-full");
    fs::hard_link(env!("CARGO_BIN_EXE_outlast-full"), &full).unwrap();
    finish(&mut program(&world, &installed, &["status"])).exits(0);
    let before = world.start(&format!("{}; exit 7", gate("go")));

    // What takes its place is no keeper, so a daemon that ran it would fail the job.
    for path in [installed, full] {
        fs::remove_file(&path).unwrap();
        std::os::unix::fs::symlink("/bin/false", &path).unwrap();
    }
    // Over HTTP, so that the daemon starts the keeper.
    let input = json!({"command": format!("echo $$ > pid; {}; exit 8", gate("go")), "workdir": world.path("")});
    let call = json!({"tool": "shell", "input": input, "background": true});
    let (_, after) = world.http("POST /v1/sessions/test/calls", &call.to_string());
    let after = after["id"].as_str().unwrap().to_owned();
    world.pid_in("pid");
    world.kill_daemon();
    assert_fields!(world.json(&["status"]), {"running": 2, "recovered": 2});
    world.open("go");
    assert_fields!(world.ended(&before), {"state": "failed", "exit_code": 7});
    assert_fields!(world.ended(&after), {"state": "failed", "exit_code": 8});
    assert_eq!(world.inbox().len(), 2);
}

/// A library to preload, which puts the wall clock 8 hours ahead once the file `JUMPED` exists.
const JUMPING_CLOCK: &str = "
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && access(JUMPED, F_OK) == 0) time->tv_sec += 8 * 3600;
    return status;
}
";

#[tokio::test]
async fn a_jump_of_the_wall_clock_fires_no_timeout() {
    let world = World::new();
    let (library, jumped) =
        (world.path("clock.so"), format!("-DJUMPED={:?}", world.path("jumped")));
    fs::write(world.path("clock.c"), JUMPING_CLOCK).unwrap();
    let compile = ["-shared", "-fPIC", &jumped, "-o", "clock.so", "clock.c"];
    finish(&mut program(&world, "cc", &compile)).exits(0);
    let script = format!("{}; echo awake; {}", gate("jumped"), gate("go"));

    // A keeper inherits no variable, so only an embedding host can give it the library.
    let preloaded = format!(r#"LD_PRELOAD={library:?} exec {OUTLAST:?} "$@""#);
    let shell = Shell::new(Keeper::at(write_script(&world, "keeper", &preloaded)));
    let runtime = Runtime::builder(&world.state).open().await.unwrap();
    runtime.activate([Generation::new("shell", 1, shell)]).await.unwrap();
    let input = json!({"command": script, "workdir": world.path(""), "timeout": "1h", "idle_timeout": "1h"});
    let session = runtime.session(World::SESSION).unwrap();
    let call = Call::new("shell", input).background();
    let embedded = session.call(call).await.unwrap().id().to_string();
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();

    let start_daemon = || finish(world.command(&["status"]).env("LD_PRELOAD", &library)).exits(0);
    start_daemon();
    let own = world.json(&["start", "--timeout", "1h", "--idle-timeout", "1h", "--", &script]);
    let jobs = [&embedded, own["id"].as_str().unwrap()];
    world.open("jumped");
    for job in jobs {
        world.spawn(&["logs", "--follow", job]).await_output("awake");
    }
    let later = world.json(&["run", "--", "true"]);
    world.kill_daemon();
    start_daemon();
    world.open("go");
    let [embedded, own] = jobs.map(|job| world.ended(job));
    assert_fields!(embedded, {"state": "succeeded"});
    assert_fields!(own, {"state": "succeeded"});

    let time = |time: &Value| serde_json::from_value::<outlast::Timestamp>(time.clone()).unwrap();
    let hours = |from, to| time(to).since(time(from)).as_secs() / 3600;
    assert_eq!(hours(&own["started_at"], &later["started_at"]), 8, "the daemon's clock");
    assert_eq!(hours(&embedded["started_at"], &embedded["ended_at"]), 8, "the keeper's clock");
}

#[test]
fn a_cancel_and_a_stop_that_cancels_both_reach_the_job_of_a_stopped_keeper() {
    for stops_daemon in [false, true] {
        let world = World::new();
        let job = world.start(&format!("kill -STOP $PPID; echo $$ > pid; {}", gate("never")));
        let pid = world.pid_in("pid");
        let args = if stops_daemon { ["stop", "--cancel-jobs"] } else { ["cancel", &job] };
        world.run(&args).exits(0);
        assert!(!is_alive(pid));
        assert_fields!(world.ended(&job), {"state": "cancelled", "stop_confirmed": true});
    }
}

#[test]
fn a_bare_name_runs_what_a_shell_would_find_on_the_jobs_own_path() {
    let world = World::new();
    let put = |path: &str, mode, contents: &[u8]| {
        fs::create_dir_all(world.path(path).parent().unwrap()).unwrap();
        fs::write(world.path(path), contents).unwrap();
        fs::set_permissions(world.path(path), fs::Permissions::from_mode(mode)).unwrap();
    };
    put("plain/tool", 0o644, b"echo not executable");
    put("script/tool", 0o755, b"echo a script with no first line");
    put("folder/tool/file", 0o644, b"");
    fs::create_dir(world.path("binary")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", world.path("binary/tool")).unwrap();
    // The entries are relative to the job's directory, and `$0` shows the name that it was given.
    for (path, output) in [
        ("missing:plain:binary:script", "tool\n"),
        ("folder:binary", "tool\n"),
        ("plain:script:binary", "a script with no first line\n"),
    ] {
        let path = format!("PATH={path}");
        world.run(&["run", "--env", &path, "--", "tool", "-c", "echo $0"]).exits(0).prints(output);
    }
    world.run(&["run", "--env", "PATH=missing", "--", "sh", "-c", "true"]).exits(127);
}

#[test]
fn a_verb_that_is_started_without_its_standard_streams_runs_its_job() {
    let world = World::new();
    for closed in ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"] {
        let script = format!(r#"exec "$0" run --pipe -- 'cat; seq 100000; exit 7' {closed}"#);
        finish(&mut program(&world, "sh", &["-c", &script, OUTLAST])).exits(7);
    }
}

#[test]
fn a_program_that_cannot_be_started_ends_its_job_with_the_reason() {
    let world = World::new();
    fs::write(world.path("text"), "echo never").unwrap();
    world.run(&["run", "--", "./text", "x"]).exits(126).says("Permission denied");
    world.run(&["run", "--", "./absent", "x"]).exits(127).says("cannot run ./absent");
}

#[test]
fn a_pipe_whose_stdin_cannot_be_read_as_under_nohup_has_no_input() {
    let world = World::new();
    let script = r#"exec "$0" run --pipe -- 'cat; echo after' 0>/dev/null"#;
    finish(&mut program(&world, "sh", &["-c", script, OUTLAST])).exits(0).prints("after\n");
}
