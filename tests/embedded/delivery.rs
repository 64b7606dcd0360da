//! A background job's ending reaches its session once, whoever is or is not listening.

use std::{collections::BTreeSet, future::poll_fn, time::Duration};

use futures::{FutureExt as _, StreamExt as _, future::join_all};
use outlast::{
    BoxError, Call, Error, Generation, JobHandle, JobState, Outcome, Scope, Shutdown, Spec, Work,
};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn endings_that_come_while_the_reader_is_busy_need_no_prodding() {
    let (place, first, rest) = (Place::new(), Gate::default(), Gate::default());
    let (_runtime, session) = place.open().await;
    let jobs = join_all((0..19).map(|_| rest.job(&session, background(), "later"))).await;
    let _ = first.job(&session, background(), "first").await;
    let mut notices = session.notices();

    first.open();
    let busy_with = soon(notices.next()).await.unwrap();
    assert_eq!(busy_with.len(), 1);
    rest.open();
    soon(join_all(jobs.iter().map(JobHandle::ended))).await;

    let batch = soon(notices.next()).await.unwrap();
    assert_eq!(batch.len(), 19);
    let told: BTreeSet<_> = batch.iter().map(|notice| notice.job).collect();
    assert_eq!(told, jobs.iter().map(JobHandle::id).collect());
}

#[tokio::test]
async fn a_job_has_ended_by_the_time_that_its_notice_is_read() {
    let place = Place::new();
    let (_runtime, session) = place.open().await;
    let mut notices = session.notices();
    for _ in 0..200 {
        let gate = Gate::default();
        let job = gate.job(&session, background(), "done").await;
        gate.open();
        // The reader never sleeps, so it looks at the job as early as anyone could.
        let batch = soon(poll_fn(|cx| {
            cx.waker().wake_by_ref();
            notices.poll_next_unpin(cx)
        }));
        let batch = batch.await.unwrap();
        assert_eq!(job.job().state, JobState::Succeeded);
        batch.ack().await.unwrap();
    }
}

#[tokio::test]
async fn fifty_endings_at_once_come_in_a_few_bounded_batches() {
    let (place, gate) = (Place::new(), Gate::default());
    let (runtime, session) = place.open().await;
    let output = format!("{}\n", "x".repeat(79)).repeat(40);
    let jobs = join_all((0..50).map(|_| gate.job(&session, background(), &output))).await;
    gate.open();
    soon(runtime.drain(None)).await.unwrap();

    let (mut notices, mut told, mut batches) = (session.notices(), BTreeSet::new(), 0);
    while told.len() < 50 {
        let batch = soon(notices.next()).await.unwrap();
        assert!(batch.text().len() <= 64 * 1024);
        assert!(batch.iter().all(|notice| told.insert(notice.job)), "a notice came twice");
        batch.ack().await.unwrap();
        batches += 1;
    }
    assert_eq!(batches, 3);
    assert_eq!(told, jobs.iter().map(JobHandle::id).collect());
    assert_eq!(runtime.sessions_with_notices().await.unwrap(), []);
}

#[tokio::test]
async fn only_a_wait_that_is_handed_over_takes_the_notice_away() {
    let (place, gate) = (Place::new(), Gate::default());
    let (runtime, session) = place.open().await;
    let job = gate.job(&session, background(), "done").await;
    assert!(session.wait(job.id()).now_or_never().is_none(), "this wait expires");
    gate.open();
    soon(job.ended()).await.unwrap();
    assert_eq!(session.inbox().await.unwrap().len(), 1);

    let (_, receipt) = runtime.session("other").unwrap().wait(job.id()).await.unwrap();
    receipt.ack().await.unwrap();
    assert_eq!(session.inbox().await.unwrap().len(), 1);

    let (report, receipt) = session.wait(job.id()).await.unwrap();
    assert_eq!(report.text(), "done");
    receipt.ack().await.unwrap();
    assert_eq!(session.inbox().await.unwrap(), []);
}

#[tokio::test]
async fn a_wait_beats_a_reader_and_releases_the_notice_if_its_reply_is_lost() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_runtime, session) = place.open().await;
    let job = gate.job(&session, background(), "done").await.id();
    let mut notices = session.notices();
    let (_, receipt) = tokio::select! {
        biased;
        batch = notices.next() => panic!("the reader got {batch:?}"),
        (waited, ()) = futures::future::join(soon(session.wait(job)), async { gate.open() }) => {
            waited.unwrap()
        }
    };
    assert_eq!(session.inbox().await.unwrap(), []);

    drop(receipt);
    assert_eq!(soon(notices.next()).await.unwrap()[0].job, job);
}

#[tokio::test]
async fn a_timeout_an_error_and_a_panic_each_give_one_notice_with_the_cause() {
    let place = Place::new();
    let (_runtime, session) = place.open().await;
    type Never = Result<(), BoxError>;
    let hangs = Work::new(background(), |_| std::future::pending::<Never>());
    let fails = Work::new(background(), async |_| -> Never { Err("no such index".into()) });
    let panics = Work::new(background(), async |_| -> Never { panic!("off by one") });

    for (call, state, cause) in [
        (Call::from(hangs).timeout(Duration::from_millis(20)), JobState::TimedOut, "its timeout"),
        (fails.into(), JobState::Failed, "no such index"),
        (panics.into(), JobState::Failed, "off by one"),
    ] {
        let job = session.call(call).await.unwrap();
        let notice = only_notice(&session, job.id()).await;
        assert_eq!((notice.state, notice.wake), (state, true));
        assert_has(notice.text, cause);
    }
}

#[tokio::test]
async fn a_job_finishes_with_no_handle_to_it_its_session_or_its_plugin() {
    let (place, gate) = (Place::new(), Gate::default());
    let (runtime, session) = place.open().await;
    let held = gate.clone();
    let plugin = move |scope: Scope| {
        let tool = held.tool("slow", "done");
        async move { Ok(scope.add_tool(tool)?) }
    };
    runtime.activate([Generation::new("slow", 1, plugin)]).await.unwrap();
    let job = session.call(Call::new("slow", json!({})).background()).await.unwrap().id();
    drop(session);
    assert_eq!(runtime.activate([]).await.unwrap().stopped, ["slow"]);

    gate.open();
    soon(runtime.drain(None)).await.unwrap();
    let notice = only_notice(&runtime.session("main").unwrap(), job).await;
    assert_eq!(notice.state, JobState::Succeeded);
    assert_has(notice.text, "\ndone\n");
}

#[tokio::test]
async fn one_key_is_one_job_at_once_and_after_a_restart() {
    let (place, runs) = (Place::new(), Journal::default());
    let call = |title: &str| {
        let runs = runs.clone();
        let work = Work::new(background().title(title), async move |_| {
            runs.note("ran");
            Ok(())
        });
        Call::from(work).key("deploy")
    };
    let (runtime, session) = place.open().await;
    let (one, two) = tokio::join!(session.call(call("same")), session.call(call("same")));
    let job = one.unwrap().id();
    assert_eq!(two.unwrap().id(), job);
    only_notice(&session, job).await;
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();

    let (_runtime, session) = place.open().await;
    assert_eq!(session.call(call("same")).await.unwrap().id(), job);
    let refusal = session.call(call("different")).await.unwrap_err();
    assert!(matches!(refusal, Error::Conflict(_)), "{refusal}");
    assert_eq!(runs.take(), ["ran"]);
    assert_eq!(session.inbox().await.unwrap(), []);
}

#[tokio::test]
async fn a_detach_that_races_the_ending_gives_the_result_or_a_notice_never_both() {
    let place = Place::new();
    let (_runtime, session) = place.open().await;
    race(100, async |round| {
        let gate = Gate::default();
        let job = gate.job(&session, Spec::new("task"), "done").await;
        let moved = round.run(async || session.detach_all().await.unwrap(), || gate.open()).await;
        match soon(job).await.unwrap() {
            Outcome::Finished(report) => assert_eq!(report.text(), "done"),
            Outcome::Detached(placeholder) => drop(only_notice(&session, placeholder.job.id).await),
        }
        assert_eq!(session.inbox().await.unwrap(), []);
        !moved.is_empty()
    })
    .await;
}
