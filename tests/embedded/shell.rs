//! Shell jobs under a host that lives on.

use std::time::Duration;

use outlast::{
    Call, Generation, JobState, Plugin as _, RecoveryAction, Scope, Shutdown,
    shell::{Exec, Keeper},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_job_outlasts_whatever_happens_to_the_plugin_that_launched_it() {
    let cases: [(&[&str], &[&str]); 3] = [
        (&["shell"], &["close shell", "close prefix", "start shell"]),
        (&["prefix", "shell"], &[]),
        (&[], &["close shell", "close prefix"]),
    ];
    for (list, changes) in cases {
        let (place, journal) = (Place::new(), Journal::default());
        let (runtime, session) = place.recover().await;
        let watcher = journal.clone();
        let watched = move |scope: Scope| {
            watcher.watch("shell", &scope);
            async move { shell().start(scope).await }
        };
        let generation = |id: &&str| match *id {
            "shell" => Generation::new("shell", 1, watched.clone()),
            _ => journal.plugin("prefix", 1),
        };
        runtime.activate(["prefix", "shell"].iter().map(generation)).await.unwrap();
        assert_eq!(journal.take(), ["start prefix", "start shell"]);
        let job = session.call(script(&place.gated("printf fixture-output"))).await.unwrap().id();

        runtime.activate(list.iter().map(generation)).await.unwrap();
        place.release();
        let notice = only_notice(&session, job).await;
        assert_eq!((notice.state, notice.wake), (JobState::Succeeded, true));
        assert_has(notice.text, "\nfixture-output\n");
        assert_eq!(journal.take(), changes);

        runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
        assert_eq!(place.recover().await.0.recovered().jobs, [], "a marker is left");
    }
}

#[tokio::test]
async fn a_timeout_a_missing_program_and_a_signal_each_give_one_notice_with_the_cause() {
    let place = Place::new();
    let (_runtime, session) = place.open_with_shell().await;
    let slow = script(&place.gated("")).timeout(Duration::from_millis(50));
    let missing = Call::new("shell", json!({"argv": [place.path("missing")]})).background();
    for (call, state, cause) in [
        (slow, JobState::TimedOut, "its timeout"),
        (missing, JobState::Failed, "No such file"),
        (script("kill -KILL $$"), JobState::Failed, r#"signal="9""#),
    ] {
        let job = session.call(call).await.unwrap();
        let notice = only_notice(&session, job.id()).await;
        assert_eq!(notice.state, state);
        assert_has(notice.text, cause);
    }
}

#[tokio::test]
async fn an_ending_shows_the_output_that_is_in_the_log_whatever_its_length_or_kind() {
    let place = Place::new();
    let (runtime, session) = place.open_with_shell().await;
    for (input, expected) in [
        (json!({"command": "true"}), String::new()),
        (json!({"command": r"printf '\033[1mé\033[0m\n'"}), "é\n".into()),
        (json!({"command": r"printf 'a\377\n'"}), "a\u{fffd}\n".into()),
        (json!({"command": "printf '1%01022d\n' 0"}), format!("1{}\n", "0".repeat(1022))),
        (json!({"command": "printf '1%01023d\n' 0"}), format!("1{}\n", "0".repeat(1023))),
        (json!({"command": r"printf 'a\nb\033[Ac\n'", "pty": true}), "ac\nb".into()),
    ] {
        let job = session.call(Call::new("shell", input).background()).await.unwrap();
        assert_eq!(soon(job.ended()).await.unwrap().output, expected);
        let stored = runtime.job_handle(job.id()).await.unwrap();
        assert_eq!(stored.report().await.unwrap().output, expected);
    }
}

#[tokio::test]
async fn a_program_runs_with_its_exact_arguments_and_no_plugin() {
    let place = Place::new();
    let (_runtime, session) = place.recover().await;
    let work = shell().exec(Exec::new("printf").arg("%s").arg("$HOME; *")).unwrap();
    assert_eq!(
        soon(session.call(work).await.unwrap()).await.unwrap().text().trim_end(),
        "$HOME; *"
    );
}

#[tokio::test]
async fn a_shutdown_leaves_a_shell_job_running() {
    let place = Place::new();
    let (runtime, session) = place.open_with_shell().await;
    let job = session.call(script(&place.gated("exit 3"))).await.unwrap().id();
    soon(runtime.shutdown(Shutdown::LeaveJobs)).await.unwrap();

    let (runtime, session) = place.recover().await;
    assert_eq!(runtime.recovered().jobs[0].action, RecoveryAction::Resumed);
    place.release();
    assert_eq!(only_notice(&session, job).await.exit_code, Some(3));
}

#[tokio::test]
async fn a_shutdown_that_cancels_returns_once_the_process_is_gone() {
    let place = Place::new();
    let (runtime, session) = place.open_with_shell().await;
    let job = session.call(script(&place.gated(""))).await.unwrap().id();
    let [_, process] = place.processes(job).await;
    soon(runtime.shutdown(Shutdown::CancelJobs)).await.unwrap();
    assert!(is_gone(process));
    assert_eq!(only_notice(&place.recover().await.1, job).await.state, JobState::Cancelled);
}

#[test]
fn a_host_that_never_called_run_if_requested_is_told_to() {
    assert_has(Keeper::current_exe().err().unwrap(), "run_if_requested");
}

#[tokio::test]
async fn a_launch_larger_than_the_socket_buffer_arrives_whole() {
    let place = Place::new();
    let (_runtime, session) = place.recover().await;
    let exec =
        Exec::new("sh").args(["-c", "echo $# ${#8}", "sh"]).args(vec!["x".repeat(100_000); 8]);
    let job = session.call(shell().exec(exec).unwrap()).await.unwrap();
    assert_eq!(soon(job).await.unwrap().text(), "8 100000\n");
}

fn parent_of(process: Pid) -> Pid {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap();
    Pid::from_raw(parent.trim().parse().unwrap()).unwrap()
}

#[tokio::test]
async fn a_stopped_or_dead_nursery_touches_no_job_and_stops_no_launch() {
    let place = Place::new();
    let (_runtime, session) = place.open_with_shell().await;
    let first = session.call(script(&place.gated("exit 3"))).await.unwrap().id();
    let [keeper, _] = place.processes(first).await;
    let echo = async || {
        let call = session.call(Call::new("shell", json!({"command": "echo new"})));
        soon(soon(call).await.unwrap()).await.unwrap().text()
    };
    kill_process(parent_of(keeper), Signal::STOP).unwrap();
    assert_eq!(echo().await, "new\n");
    kill(parent_of(keeper)).await;
    assert_eq!(echo().await, "new\n");
    place.release();
    assert_eq!(only_notice(&session, first).await.exit_code, Some(3));
}

#[tokio::test]
async fn the_nursery_goes_with_its_host_and_the_keeper_stays() {
    let place = Place::new();
    let (runtime, session) = place.open_with_shell().await;
    let job = session.call(script(&place.gated(""))).await.unwrap().id();
    let [keeper, _] = place.processes(job).await;
    let nursery = parent_of(keeper);
    soon(runtime.shutdown(Shutdown::LeaveJobs)).await.unwrap();
    drop((runtime, session));
    until(|| is_gone(nursery)).await;
    assert!(!is_gone(keeper));
}

#[test]
fn a_job_has_the_authority_that_its_host_has_now() {
    let (place, shell) = (Place::new(), shell());
    let confinement = async || {
        let (runtime, session) = place.recover().await;
        let exec = Exec::new("grep").args(["NoNewPrivs", "/proc/self/status"]);
        let job = session.call(shell.exec(exec).unwrap()).await.unwrap();
        let text = soon(job).await.unwrap().text();
        runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
        text
    };
    // It is this thread's setting, and passes to the threads of the runtime that it opens next.
    std::thread::scope(|scope| {
        scope.spawn(|| {
            tokio::runtime::Runtime::new().unwrap().block_on(async {
                let before = u8::from(rustix::thread::no_new_privs().unwrap());
                assert_has(confinement().await, &before.to_string());
                rustix::thread::set_no_new_privs(true).unwrap();
                assert_has(confinement().await, "1");
            });
        });
    });
}
