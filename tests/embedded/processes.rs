//! What the keeper does with a job's processes.

use std::fs;

use outlast::{Call, Generation, JobHandle, JobState, Runtime, Session, shell::Shell};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::*;

/// Starts `script` in `place`, where `note NAME` writes down the pid of its last `&`.
async fn start(place: &Place, session: &Session, script: &str, mut input: Value) -> JobHandle {
    input["command"] = format!("note() {{ echo $! > $1.new; mv $1.new $1; }}; {script}").into();
    input["workdir"] = json!(place.path(""));
    soon(session.call(Call::new("shell", input).background())).await.unwrap()
}

async fn noted(place: &Place, name: &str) -> Pid {
    until(|| place.path(name).exists()).await;
    Pid::from_raw(fs::read_to_string(place.path(name)).unwrap().trim().parse().unwrap()).unwrap()
}

fn keeper_of(place: &Place, job: &JobHandle) -> Pid {
    let record = fs::read(place.file_of(job.id(), "process.json")).unwrap();
    Pid::from_raw(
        serde_json::from_slice::<Value>(&record).unwrap()["keeper"].as_i64().unwrap() as i32
    )
    .unwrap()
}

/// The Linux path, and the one that other Unixes take.
fn both_paths() -> [Shell; 2] {
    [shell(), shell().process_groups_only()]
}

async fn open_with(place: &Place, shell: Shell) -> (Runtime, Session) {
    let (runtime, session) = place.recover().await;
    runtime.activate([Generation::new("shell", 1, shell)]).await.unwrap();
    (runtime, session)
}

#[tokio::test]
async fn a_cancel_stops_a_process_that_left_the_session() {
    let place = Place::new();
    let (_runtime, session) = place.open_with_shell().await;
    let escape = "(setsid sh -c 'echo $$ > new; mv new escapee; exec sleep 300' &)";
    let job =
        start(&place, &session, &format!("{escape}; sleep 300 & note child; wait"), json!({}))
            .await;
    let processes = [noted(&place, "escapee").await, noted(&place, "child").await];

    assert!(soon(job.cancel()).await.unwrap());
    assert_eq!(processes.map(is_gone), [true, true]);
    assert_eq!((job.job().state, job.job().stop_confirmed), (JobState::Cancelled, Some(true)));
}

#[tokio::test]
async fn a_process_that_ignores_term_is_killed_after_the_grace_period() {
    let check = async |shell| {
        let place = Place::new();
        let (_runtime, session) = open_with(&place, shell).await;
        let job =
            start(&place, &session, "trap '' TERM; sleep 300 & note child; wait", json!({})).await;
        let child = noted(&place, "child").await;
        assert!(soon(job.cancel()).await.unwrap());
        assert!(is_gone(child));
        assert_eq!((job.job().signal, job.job().stop_confirmed), (Some(9), Some(true)));
    };
    futures::future::join_all(both_paths().map(check)).await;
}

#[tokio::test]
async fn a_timeout_keeps_the_output_and_stops_a_whole_pipeline_before_the_notice() {
    let check = async |shell| {
        let place = Place::new();
        let (_runtime, session) = open_with(&place, shell).await;
        let script = "echo before; sh -c 'echo $$ > new; mv new sleep; exec sleep 300' | cat & note cat; wait";
        let job = start(&place, &session, script, json!({"timeout": "2s"})).await;
        let notice = only_notice(&session, job.id()).await;
        assert_eq!(notice.state, JobState::TimedOut);
        assert_has(notice.text, "\nbefore\n");
        assert_eq!(
            [noted(&place, "sleep").await, noted(&place, "cat").await].map(is_gone),
            [true, true]
        );
    };
    futures::future::join_all(both_paths().map(check)).await;
}

#[tokio::test]
async fn silence_ends_a_job_at_its_idle_timeout() {
    let place = Place::new();
    let (_runtime, session) = place.open_with_shell().await;
    let job = start(&place, &session, "sleep 300", json!({"idle_timeout": "100ms"})).await;
    assert_has(only_notice(&session, job.id()).await.text, "silent past its idle timeout");
}

#[tokio::test]
async fn a_leftover_is_named_and_lives_until_it_is_cancelled() {
    for (shell, pty) in [(shell(), false), (shell(), true), (shell().process_groups_only(), false)]
    {
        let place = Place::new();
        let (_runtime, session) = open_with(&place, shell).await;
        let job =
            start(&place, &session, "sleep 300 & note left; echo hi", json!({"pty": pty})).await;
        let notice = only_notice(&session, job.id()).await;
        let left = noted(&place, "left").await;
        assert_eq!(
            (notice.state, job.job().leftovers.len(), is_gone(left)),
            (JobState::Succeeded, 1, false)
        );
        assert_has(&notice.text, "\nhi\n");
        assert_has(&notice.text, "Left running: ");

        assert!(soon(job.cancel()).await.unwrap());
        assert!(is_gone(left));
        assert!(!soon(job.cancel()).await.unwrap());
        assert_eq!(session.runtime().job(job.id()).await.unwrap().state, JobState::Succeeded);
        assert_eq!(session.inbox().await.unwrap(), []);
    }
}

#[tokio::test]
async fn leftovers_can_be_stopped_as_the_job_ends() {
    let place = Place::new();
    let (_runtime, session) = place.open_with_shell().await;
    let job =
        start(&place, &session, "sleep 300 & note left; exit 7", json!({"kill_leftovers": true}))
            .await;
    let ended = soon(job.ended()).await.unwrap().job;
    assert_eq!(
        (ended.exit_code, ended.leftovers, is_gone(noted(&place, "left").await)),
        (Some(7), vec![], true)
    );
}

#[tokio::test]
async fn a_keeper_that_is_terminated_or_killed_interrupts_its_job_and_leaves_nothing_running() {
    for signal in [Signal::TERM, Signal::KILL] {
        let place = Place::new();
        let (_runtime, session) = place.open_with_shell().await;
        let script = "(setsid sleep 300 & note orphan); env -i sleep 300 & note child; wait";
        let job = start(&place, &session, script, json!({})).await;
        let processes = [noted(&place, "orphan").await, noted(&place, "child").await];

        kill_process(keeper_of(&place, &job), signal).unwrap();
        let notice = only_notice(&session, job.id()).await;
        assert_eq!((notice.state, notice.wake), (JobState::Interrupted, false));
        assert_eq!(processes.map(is_gone), [true, true]);
    }
}

#[tokio::test]
async fn a_job_that_signals_its_own_group_does_not_reach_its_keeper() {
    let place = Place::new();
    let (_runtime, session) = place.open_with_shell().await;
    let job = start(&place, &session, "kill -KILL 0", json!({})).await;
    let ended = soon(job.ended()).await.unwrap().job;
    assert_eq!((ended.state, ended.signal), (JobState::Failed, Some(9)));
}

#[tokio::test]
async fn a_finished_keeper_is_reaped() {
    let place = Place::new();
    let (_runtime, session) = place.open_with_shell().await;
    let job = start(&place, &session, "true", json!({})).await;
    let entry = format!("/proc/{}", keeper_of(&place, &job).as_raw_pid());
    assert_eq!(soon(job.ended()).await.unwrap().job.state, JobState::Succeeded);
    until(|| !fs::exists(&entry).unwrap()).await;
}
