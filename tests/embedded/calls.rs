//! Foreground calls, sessions, and requests that are refused.

use std::time::Duration;

use outlast::{
    Call, Context, Error, FnTool, Generation, JobId, JobQuery, JobState, NoticeKind, Outcome,
    Policy, Receipt, Scope, Spec, Work,
};
use outlast_protocol::internal::JobIdInternals as _;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_foreground_call_gives_its_whole_result_and_no_notice() {
    let place = Place::new();
    let (_runtime, session) = place.open().await;
    let job = session.spawn(Spec::new("count"), async |_| Ok(json!({"files": 3}))).await.unwrap();
    let Outcome::Finished(report) = soon(job).await.unwrap() else { panic!("it was detached") };
    assert_eq!(report.result.unwrap().structured, Some(json!({"files": 3})));
    assert_eq!(session.inbox().await.unwrap(), []);
}

#[tokio::test]
async fn a_slow_call_moves_to_the_background_by_its_clock() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_runtime, session) = place.open().await;
    let policy = Policy::default().background_after(Duration::from_millis(10));
    let job = gate.job(&session, Spec::new("task").policy(policy), "done").await;
    let id = job.id();
    assert_has(soon(job).await.unwrap().text(), &format!("in the background as {id}"));
    gate.open();
    assert_eq!(only_notice(&session, id).await.state, JobState::Succeeded);
}

#[tokio::test]
async fn dropping_a_foreground_handle_cancels_the_call() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let job = Gate::default().job(&session, Spec::new("task"), "never").await;
    let watcher = runtime.job_handle(job.id()).await.unwrap();
    drop(job);
    let job = soon(watcher.ended()).await.unwrap().job;
    assert_eq!((job.state, job.stop_confirmed), (JobState::Cancelled, Some(true)));
    assert_eq!(session.inbox().await.unwrap(), []);
}

#[tokio::test]
async fn an_interrupt_spares_background_jobs() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_runtime, session) = place.open().await;
    let foreground = gate.job(&session, Spec::new("task"), "never").await;
    let spared = gate.job(&session, background(), "done").await;
    assert_eq!(soon(session.interrupt()).await.unwrap(), [foreground.id()]);
    gate.open();
    assert_eq!(only_notice(&session, spared.id()).await.state, JobState::Succeeded);
}

#[tokio::test]
async fn deleting_a_session_cancels_its_jobs_and_removes_only_its_records() {
    let (place, gate) = (Place::new(), Gate::default());
    let (runtime, session) = place.open().await;
    let other = runtime.session("other").unwrap();
    let spared = gate.job(&other, background(), "done").await;
    let running = gate.job(&session, background(), "never").await;
    let ended = session.spawn(background(), async |cx| Ok(cx.write("output")?)).await.unwrap();
    let log = soon(ended.ended()).await.unwrap().job.log_path.unwrap();
    assert!(log.exists());

    soon(session.delete()).await.unwrap();
    assert_eq!(running.job().state, JobState::Cancelled);
    assert!(!log.exists());
    assert_eq!(session.inbox().await.unwrap(), []);
    let left = runtime.jobs(JobQuery::all_sessions().with_history()).await.unwrap().jobs;
    assert_eq!(left.iter().map(|job| job.id).collect::<Vec<_>>(), [spared.id()]);
    soon(session.delete()).await.unwrap();
}

#[tokio::test]
async fn a_job_that_is_launched_during_a_delete_is_cancelled_before_its_files_go() {
    let (place, began) = (Place::new(), Gate::default());
    let (runtime, session) = place.open().await;
    let ((tell, late), has_begun) = (tokio::sync::oneshot::channel(), began.clone());
    let relaunches = session.spawn(background().graceful(), async move |cx| {
        has_begun.open();
        cx.stop_requested().await;
        tell.send(Gate::default().job(&cx.session(), background(), "never").await).unwrap();
        Ok(())
    });
    let _ = relaunches.await.unwrap();
    soon(began.passed()).await;
    soon(session.delete()).await.unwrap();
    assert_eq!(late.await.unwrap().job().state, JobState::Cancelled);
    assert_eq!(runtime.jobs(JobQuery::all_sessions().with_history()).await.unwrap().jobs, []);
}

#[tokio::test]
async fn a_result_that_is_cut_can_be_read_where_its_text_says() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    for logs in [false, true] {
        let job = session.spawn(Spec::new("long"), async move |cx| {
            if logs {
                cx.write("a line")?;
            }
            Ok("line\n".repeat(3000))
        });
        let outcome = soon(job.await.unwrap()).await.unwrap();
        let id = outcome.job().id;
        assert_has(outcome.text(), &format!("The rest is in the result of {id}, which `jobs`"));
        let stored = runtime.job_handle(id).await.unwrap().report().await.unwrap();
        assert_eq!(stored.result.unwrap().text.lines().count(), 3000);
    }
    assert_eq!(session.inbox().await.unwrap(), []);
}

#[tokio::test]
async fn a_call_whose_caller_can_be_lost_is_stored_from_its_start() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let call = Call::from(Work::new(Spec::new("task"), async |_| Ok("done"))).detach_on_drop();
    let id = soon(session.call(call).await.unwrap()).await.unwrap().job().id;
    assert_eq!(runtime.job(id).await.unwrap().state, JobState::Succeeded);
}

#[tokio::test]
async fn a_session_acknowledges_only_its_own_notices_but_a_receipt_can_span_sessions() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let (other, mut receipt) = (runtime.session("other").unwrap(), Receipt::default());
    for owner in [&session, &other] {
        let job = owner.spawn(background(), async |_| Ok(())).await.unwrap();
        receipt.join(soon(owner.wait(job.id())).await.unwrap().1);
    }
    assert_has(session.ack(receipt.notices()).await.unwrap_err(), r#"the session "other""#);
    assert_eq!(runtime.sessions_with_notices().await.unwrap().len(), 2);
    receipt.ack().await.unwrap();
    assert_eq!(runtime.sessions_with_notices().await.unwrap(), []);
}

#[tokio::test]
async fn work_cannot_post_an_ending_or_a_question_as_a_notice() {
    let place = Place::new();
    let (_runtime, session) = place.open().await;
    for kind in [NoticeKind::Completed, NoticeKind::Question] {
        let forge = async move |cx: Context| Ok(cx.notify(0, kind, "forged".into()).await?);
        let job = session.spawn(Spec::new("task"), forge).await.unwrap();
        assert_has(soon(job).await.unwrap().text(), "only the runtime posts");
    }
    assert_eq!(session.inbox().await.unwrap(), []);
}

#[tokio::test]
async fn input_that_goes_unanswered_is_called_ended_only_if_the_job_has() {
    let place = Place::new();
    let (_runtime, session) = place.open().await;
    let job = session.spawn(background().accepts_input(), async |cx| {
        drop(cx.input().await);
        drop(cx.input().await);
        Ok(())
    });
    let job = job.await.unwrap();
    for code in ["system", "ended", "ended"] {
        assert_eq!(soon(job.send("text")).await.unwrap_err().code(), code);
    }
}

#[tokio::test]
async fn bad_requests_are_refused_with_their_cause_and_make_no_job() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Input {
        count: u8,
    }
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let plugin = async |scope: Scope| {
        let echo = async |input: Input, _| Ok(input.count.to_string());
        Ok(scope.add_tool(FnTool::new("echo", "Gives its count.", echo))?)
    };
    runtime.activate([Generation::new("echo", 1, plugin)]).await.unwrap();

    let refusal = async |tool, input| session.call(Call::new(tool, input)).await.unwrap_err();
    assert_has(refusal("ehco", json!({})).await, r#""ehco"; the active tools are: echo"#);
    assert_has(refusal("echo", json!({"count": "many"})).await, "echo: count: invalid type");
    assert_has(runtime.session("").unwrap_err(), "session");

    let unknown = JobId::from_random(1);
    assert!(matches!(session.wait(unknown).await, Err(Error::UnknownJob(_))));
    assert_has(session.cancel(unknown).await.unwrap_err(), &unknown.to_string());
    assert_eq!(runtime.jobs(JobQuery::all_sessions().with_history()).await.unwrap().jobs, []);
}

#[tokio::test]
async fn cancelling_a_job_stops_its_nested_call_and_gives_one_notice() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let (tell, nested) = tokio::sync::oneshot::channel();
    let parent = session.spawn(background(), async |cx| {
        let hang = |_| std::future::pending::<Result<(), outlast::BoxError>>();
        let child = cx.call(Work::new(Spec::new("child"), hang)).await?;
        tell.send(child.id()).unwrap();
        Ok(child.await?.text())
    });
    let parent = parent.await.unwrap();
    let child = runtime.job_handle(soon(nested).await.unwrap()).await.unwrap();
    assert!(soon(parent.cancel()).await.unwrap());
    assert_eq!((child.job().state, child.job().parent), (JobState::Cancelled, Some(parent.id())));
    assert_eq!(only_notice(&session, parent.id()).await.state, JobState::Cancelled);
}
