//! A host process is sent SIGKILL, and another takes over its directory.

use std::{env, fs};

use futures::StreamExt as _;
use outlast::{Generation, JobId, JobState, RecoveryAction, Runtime, Shutdown};
use rustix::process::{Signal, kill_process};
use tokio::process::Command;

use crate::harness::*;

/// Launches `SCRIPT` with a key, or else in-process work that never ends. It prints the job's id
/// and each notice's, and acknowledges nothing.
#[tokio::test]
#[ignore = "not a test: the host process that the other tests here start and kill"]
async fn doomed_host() {
    let builder = Runtime::builder(env::var("STATE").unwrap()).recoverer(shell());
    let (runtime, session) = open(builder).await;
    runtime.activate([Generation::new("shell", 1, shell())]).await.unwrap();
    let job = match env::var("SCRIPT").unwrap().as_str() {
        "" => Gate::default().job(&session, background(), "never").await,
        command => session.call(script(command).key("only")).await.unwrap(),
    };
    println!("launched {}", job.id());
    let mut notices = session.notices();
    while let Some(batch) = soon(notices.next()).await {
        batch.iter().for_each(|notice| println!("saw {}", notice.id));
    }
}

async fn start(place: &Place, script: &str) -> (Host, JobId) {
    let mut host = Host::start(
        Command::new(env::current_exe().unwrap())
            .args(["--exact", "crashes::doomed_host", "--ignored", "--nocapture"])
            .env("STATE", place.state())
            .env("SCRIPT", script),
    );
    let job = host.word_after("launched ").await.parse().unwrap();
    (host, job)
}

fn actions(runtime: &Runtime) -> Vec<(JobId, RecoveryAction)> {
    runtime.recovered().jobs.iter().map(|it| (it.job.id, it.action)).collect()
}

#[tokio::test]
async fn a_notice_keeps_its_id_through_crashes_until_it_is_acknowledged() {
    let (place, mut seen) = (Place::new(), Vec::new());
    place.release();
    for _ in 0..4 {
        let (mut host, job) = start(&place, &place.gated("")).await;
        seen.push((job, host.word_after("saw ").await));
        host.crash().await;
    }
    let (runtime, session) = place.recover().await;
    let notice = only_notice(&session, seen[0].0).await;
    assert_eq!(seen, vec![(notice.job, notice.id.to_string()); 4]);
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();

    start(&place, &place.gated("")).await.0.crash().await;
    assert_eq!(place.recover().await.1.inbox().await.unwrap(), []);
    assert_eq!(place.runs(), 1);
}

#[tokio::test]
async fn a_key_finds_its_running_job_after_a_crash() {
    let place = Place::new();
    let (host, job) = start(&place, &place.gated("")).await;
    host.crash().await;
    let (mut host, again) = start(&place, &place.gated("")).await;
    place.release();
    host.word_after("saw ").await;
    assert_eq!((again, place.runs()), (job, 1));
}

#[tokio::test]
async fn the_real_exit_and_all_output_outlast_the_host_with_no_plugin_active() {
    for expected in [RecoveryAction::Resumed, RecoveryAction::Delivered] {
        let place = Place::new();
        let steady = "i=0; while [ -e runs ] && [ ! -e gate ]; do \
                      i=$((i+1)); echo $i; echo $i >> copy; sleep 0.005; done; exit 7";
        let command = format!("cd {:?}; echo >> runs; {steady}", place.path(""));
        let (host, job) = start(&place, &command).await;
        let printed = || fs::read_to_string(place.path("copy")).unwrap_or_default();
        until(|| !printed().is_empty()).await;
        host.crash().await;
        let at_the_crash = printed().len();
        until(|| printed().len() > at_the_crash + 10).await;
        if expected == RecoveryAction::Delivered {
            place.release();
            place.ending_recorded(job).await;
        }

        let (runtime, session) = place.recover().await;
        match actions(&runtime)[..] {
            [found] => assert_eq!(found, (job, expected)),
            _ => panic!("{:?}", runtime.recovered()),
        }
        place.release();
        let notice = only_notice(&session, job).await;
        assert_eq!((notice.state, notice.exit_code), (JobState::Failed, Some(7)));
        assert_eq!(fs::read_to_string(place.file_of(job, "output.log")).unwrap(), printed());
        assert_eq!(place.runs(), 1);
    }
}

#[tokio::test]
async fn a_job_whose_host_and_keeper_are_both_gone_is_interrupted_and_not_run_again() {
    let place = Place::new();
    let (host, job) = start(&place, &place.gated("")).await;
    let [keeper, script] = place.processes(job).await;
    until(|| fs::read(place.file_of(job, "output.log")).is_ok_and(|log| !log.is_empty())).await;
    host.crash().await;
    kill(keeper).await;

    let (runtime, session) = place.recover().await;
    assert_eq!(actions(&runtime), [(job, RecoveryAction::Interrupted)]);
    let notice = only_notice(&session, job).await;
    assert_eq!((notice.state, notice.exit_code, notice.wake), (JobState::Interrupted, None, false));
    assert_has(notice.text, "\nbefore\n");
    until(|| is_gone(script)).await;
    assert_eq!(place.runs(), 1);
}

#[tokio::test]
async fn a_stale_record_never_gets_another_process_signalled() {
    let place = Place::new();
    let (host, job) = start(&place, &place.gated("")).await;
    let [keeper, script] = place.processes(job).await;
    host.crash().await;
    kill(keeper).await;
    place.release();
    until(|| is_gone(script)).await;

    // As if both ids had been given to a later process, which leads a group as the script did.
    let mut bystander =
        Command::new("sleep").arg("300").process_group(0).kill_on_drop(true).spawn().unwrap();
    let (pid, path) = (bystander.id().unwrap(), place.file_of(job, "process.json"));
    let mut record: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    (record["keeper"], record["pid"]) = (pid.into(), pid.into());
    // Start times are coarse, and a real reuse of an id takes far longer than this test.
    record["started"] = (record["started"].as_u64().unwrap() - 1).into();
    fs::write(&path, record.to_string()).unwrap();

    let (runtime, session) = place.recover().await;
    assert_eq!(only_notice(&session, job).await.state, JobState::Interrupted);
    assert!(!runtime.job_handle(job).await.unwrap().cancel().await.unwrap());

    // A process dies of the first fatal signal that it is sent, so none came before this one.
    kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), Signal::USR1).unwrap();
    let status = soon(bystander.wait()).await.unwrap();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(Signal::USR1.as_raw()));
}

#[tokio::test]
async fn in_process_work_is_interrupted_by_a_crash() {
    let place = Place::new();
    let (host, job) = start(&place, "").await;
    assert!(matches!(place.builder().open().await, Err(outlast::Error::Locked { .. })));
    host.crash().await;

    let (runtime, session) = place.open().await;
    assert_eq!(actions(&runtime), [(job, RecoveryAction::Interrupted)]);
    let notice = only_notice(&session, job).await;
    assert_eq!((notice.state, notice.wake), (JobState::Interrupted, false));
}
