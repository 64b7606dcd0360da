//! A job's input and output.

use std::{fs, process::Stdio};

use outlast_platform_tests::IS_WINDOWS;
use serde_json::json;

use crate::harness::{Running, World, assert_fields, drain, finish, until};

fn counted(lines: u32) -> String {
    (1..=lines).map(|line| format!("{line}\n")).collect()
}

#[test]
fn large_output_arrives_whole_in_a_pipe_and_in_the_log() {
    let world = World::new();
    let mut command = world.command("run --name big -- JOB count 500000");
    let mut run = Running(command.stdout(Stdio::piped()).spawn().unwrap());
    let (printed, expected) = (drain(run.0.stdout.take().unwrap()), counted(500_000));
    assert_eq!(run.exit_code(), Some(0));
    assert!(printed == expected, "{} bytes came, of {}", printed.len(), expected.len());
    let log = fs::read_to_string(world.show("big")["log_path"].as_str().unwrap()).unwrap();
    assert!(log == expected, "the log has {} bytes, of {}", log.len(), expected.len());
}

#[test]
fn run_loses_no_output_in_silence_when_a_job_overruns_its_log_at_once() {
    let world = World::new();
    let ran = world.run("run --max-log 64KiB -- JOB count 100000");
    let expected = counted(100_000);
    // On Windows the job starts before `run` has reached its keeper, and the log may drop output then.
    if IS_WINDOWS && ran.code == Some(125) {
        ran.complains("bytes of the output are missing").mentions("\n99999\n100000\n");
    } else {
        let printed = ran.exits(0).stdout;
        assert!(printed == expected, "{} bytes came, of {}", printed.len(), expected.len());
    }
}

#[test]
fn a_capped_log_keeps_its_start_and_its_end() {
    let world = World::new();
    let job = world.start("--max-log 64KiB -- JOB count 100000");
    let log = fs::read_to_string(world.ended(&job)["log_path"].as_str().unwrap()).unwrap();
    assert!(log.len() <= 64 << 10, "{} bytes", log.len());
    assert!(log.starts_with("1\n2\n") && log.ends_with("\n99999\n100000\n"), "{log}");
    assert!(log.contains("bytes of output were dropped here"), "{log}");
}

#[test]
fn a_job_has_no_input_and_no_terminal_unless_it_asks() {
    let world = World::new();
    world.run("run -- JOB terminal read").exits(0).prints("terminal: false\nno more input\n");
}

#[test]
fn send_writes_lines_to_a_job_and_ends_its_input() {
    let world = World::new();
    let job = world.start("--stdin -- JOB read read read");
    world.run(&format!("send {job} first")).exits(0);
    until("the job has read it", || world.run(&format!("logs {job}")).stdout == "read first\n");
    world.run(&format!("send {job} größe --eof")).exits(0);
    let output = "read first\nread größe\nno more input\n";
    assert_fields(&world.ended(&job), json!({"state": "succeeded", "output": output}));
}

#[test]
fn a_pty_job_has_a_terminal_that_takes_typing() {
    let world = World::new();
    let job = world.start("--pty -- JOB terminal read exit 4");
    let logs = || world.run(&format!("logs {job}"));
    until("the job has printed", || logs().stdout.contains("terminal: "));
    logs().mentions("terminal: true");
    world.run(&format!("send {job} typed")).exits(0);
    world.run(&format!("wait {job}")).exits(4).mentions("read typed");
}

#[test]
fn pipe_keeps_stderr_apart_and_is_refused_by_name_on_windows() {
    let world = World::new();
    fs::write(world.path("input"), "given\n").unwrap();
    let mut run = world.command("run --pipe -- JOB mark runs read complain trouble");
    let ran = finish(run.stdin(fs::File::open(world.path("input")).unwrap()));
    match IS_WINDOWS {
        true => ran.exits(125).complains("Windows").complains("--pipe"),
        false => ran.exits(0).prints("read given\n").complains("trouble"),
    };
    assert_eq!(world.marks("runs"), usize::from(!IS_WINDOWS));
}

#[test]
fn start_leaves_nothing_that_holds_its_callers_pipes_open() {
    let world = World::new();
    // This starts the daemon too.
    let mut command = world.command("start -- JOB live main await never");
    let mut start = Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    assert!(drain(start.0.stdout.take().unwrap()).starts_with("job_"));
    drain(start.0.stderr.take().unwrap());
    assert_eq!(start.exit_code(), Some(0));
    assert!(world.is_alive("main") && world.has_daemon());
}
