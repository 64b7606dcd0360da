//! Claims: whoever is about to report an ending withholds its notice. The session hears of the
//! ending once, either from that report or, if it never arrives, from the notice.

use std::{pin::pin, time::Duration};

use futures::{FutureExt as _, StreamExt as _};
use outlast::{
    Call, Context, Error, Event, Generation, JobHandle, JobId, JobQuery, JobState, Notice, Outcome,
    Outlook, Permission, Runtime, Session, Shutdown, Spec, Wanted, Work, jobs::Jobs,
};
use serde_json::json;

use crate::harness::*;

const NO_WAIT: Duration = Duration::ZERO;

/// A foreground call from another process, which gives `text` once the gate is open.
fn remote(gate: &Gate, text: &'static str) -> Call {
    let gate = gate.clone();
    let work = async move |_| {
        gate.passed().await;
        Ok(text)
    };
    Call::from(Work::new(Spec::new("task"), work)).detach_on_drop()
}

async fn ended_remote_call(session: &Session) -> JobHandle {
    let gate = Gate::default();
    gate.open();
    let job = session.call(remote(&gate, "done").retry_key("once")).await.unwrap();
    soon(job.ended()).await.unwrap();
    job
}

fn jobs_of(notices: &[Notice]) -> Vec<JobId> {
    notices.iter().map(|notice| notice.job).collect()
}

/// What needs attention, according to the inbox, the list of jobs, and the sessions with notices.
async fn attention(runtime: &Runtime, session: &Session) -> [usize; 3] {
    let listed = runtime.jobs(JobQuery::all_sessions()).await.unwrap().jobs;
    let sessions = runtime.sessions_with_notices().await.unwrap();
    [session.inbox().await.unwrap().len(), listed.len(), sessions.len()]
}

#[tokio::test]
async fn a_foreground_ending_that_is_told_is_seen_by_nobody_else() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let events = runtime.events();
    let job = ended_remote_call(&session).await;
    assert_eq!(attention(&runtime, &session).await, [0; 3]);

    let (outcome, receipt) = job.settle().await.unwrap();
    assert_eq!((outcome.text().as_str(), receipt.notices().len()), ("done", 1));
    receipt.ack().await.unwrap();
    drop(job);
    assert_eq!(attention(&runtime, &session).await, [0; 3]);

    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    let events: Vec<_> = soon(events.collect()).await;
    assert!(!events.is_empty() && events.iter().all(|event| matches!(event, Event::Job { .. })));
    assert_eq!(place.open().await.1.inbox().await.unwrap(), []);
}

#[tokio::test]
async fn a_foreground_ending_that_is_never_told_becomes_a_notice() {
    for is_settled in [false, true] {
        let place = Place::new();
        let (runtime, session) = place.open().await;
        let announced = runtime.events().any(async |event| matches!(event, Event::Notice { .. }));
        let job = ended_remote_call(&session).await;
        let id = job.id();
        if is_settled {
            drop(job.settle().await.unwrap());
        }
        drop(job);

        assert!(soon(announced).await);
        assert_eq!(attention(&runtime, &session).await, [1; 3]);
        assert_has(only_notice(&session, id).await.text, "\ndone\n");
    }
}

#[tokio::test]
async fn a_claim_lapses_with_its_host_and_a_repeated_call_takes_it_again() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let job = ended_remote_call(&session).await;
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();

    let (runtime, session) = place.open().await;
    assert_eq!(jobs_of(&session.inbox().await.unwrap()), [job.id()]);
    let again = ended_remote_call(&session).await;
    assert_eq!((again.id(), session.inbox().await.unwrap()), (job.id(), vec![]));
    again.settle().await.unwrap().1.ack().await.unwrap();
    assert_eq!(attention(&runtime, &session).await, [0; 3]);
}

#[tokio::test]
async fn a_waiter_stays_while_another_holds_the_only_notice() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_runtime, session) = place.open().await;
    let job = gate.job(&session, background(), "done").await.id();
    let (waited, ()) = tokio::join!(session.wait(job), async { gate.open() });
    assert!(matches!(session.outlook(Wanted::Waking, NO_WAIT).await, Ok(Outlook::Later)));

    let mut waiter = pin!(session.outlook(Wanted::Waking, PATIENCE));
    assert!((&mut waiter).now_or_never().is_none());
    drop(waited);
    let Outlook::Due(notices, receipt) = soon(waiter).await.unwrap() else { panic!("not woken") };
    assert_eq!(jobs_of(&notices), [job]);

    // A second waiter gets nothing, and returns once the first has acknowledged the notice.
    let (second, acked) = tokio::join!(session.outlook(Wanted::Waking, PATIENCE), receipt.ack());
    assert!(matches!((second, acked), (Ok(Outlook::Never), Ok(()))));
}

#[tokio::test]
async fn a_notice_that_wakes_nobody_is_due_only_for_one_who_wants_any() {
    let place = Place::new();
    let (_runtime, session) = place.open().await;
    let job = Gate::default().job(&session, background(), "never").await;
    let (outlook, _) = tokio::join!(session.outlook(Wanted::Waking, PATIENCE), job.cancel());
    assert!(matches!(outlook, Ok(Outlook::Never)));
    assert!(matches!(session.outlook(Wanted::Any, NO_WAIT).await, Ok(Outlook::Due(..))));
}

#[tokio::test]
async fn readers_that_claim_at_once_share_no_notice() {
    let (place, gate) = (Place::new(), Gate::default());
    let (runtime, session) = place.open().await;
    let job = gate.job(&session, background(), "done").await.id();
    gate.open();
    soon(runtime.drain(None)).await.unwrap();
    let claims = futures::future::try_join_all((0..8).map(|_| session.claim_pending()));
    let claims = claims.await.unwrap();
    assert_eq!(claims.iter().flat_map(|(notices, _)| jobs_of(notices)).collect::<Vec<_>>(), [job]);
}

#[tokio::test]
async fn a_task_withholds_its_ending_and_never_lets_it_ride() {
    let (place, gate) = (Place::new(), Gate::default());
    let (_runtime, session) = place.open().await;
    let job = session.call(remote(&gate, "done").background().by_task()).await.unwrap();
    let receipt = job.task_receipt();
    gate.open();
    soon(job.ended()).await.unwrap();
    assert_eq!(session.inbox().await.unwrap(), []);

    drop(receipt);
    assert_eq!(session.claim_pending().await.unwrap().0, []);
    assert!(only_notice(&session, job.id()).await.by_task);
}

#[tokio::test]
async fn the_detach_deadline_holds_while_a_question_is_open() {
    let place = Place::new();
    let (_runtime, session) = open(place.builder().permission(async |_| Permission::Ask)).await;
    let call = remote(&Gate::default(), "never").detach_within(Duration::from_millis(50));
    let Outcome::Detached(placeholder) = soon(session.call(call).await.unwrap()).await.unwrap()
    else {
        panic!("it ended")
    };
    assert_eq!(placeholder.job.state, JobState::Waiting);
}

async fn with_tools(place: &Place) -> (Runtime, Session) {
    let (runtime, session) = place.open().await;
    runtime.activate([Generation::new("jobs", 1, Jobs)]).await.unwrap();
    (runtime, session)
}

fn wait_for(job: JobId) -> Call {
    Call::new("jobs", json!({"action": "wait", "id": job}))
}

#[tokio::test]
async fn a_wait_gives_up_by_its_callers_deadline() {
    let place = Place::new();
    let (_runtime, session) = with_tools(&place).await;
    let job = Gate::default().job(&session, background(), "never").await.id();
    let call = session.call(wait_for(job).detach_within(Duration::from_millis(50))).await;
    assert_has(soon(call.unwrap()).await.unwrap().text(), "Its notice will come when it ends");
}

#[tokio::test]
async fn a_wait_whose_caller_is_lost_leaves_only_the_notice_that_it_waited_for() {
    for is_lost_early in [true, false] {
        let (place, gate) = (Place::new(), Gate::default());
        let (runtime, session) = with_tools(&place).await;
        let job = gate.job(&session, background(), "done").await.id();
        let mut call = session.call(wait_for(job).detach_on_drop()).await.ok();
        call.take_if(|_| is_lost_early);
        gate.open();
        soon(runtime.drain(None)).await.unwrap();
        drop(call);
        only_notice(&session, job).await;
    }
}

#[tokio::test]
async fn a_nested_wait_takes_the_notice_only_if_its_parent_shows_the_ending() {
    type Show = fn(String) -> String;
    let cases: [(Show, bool); 5] = [
        (|text| text, true),
        (|text| json!({"result": text}).to_string(), true),
        (|_| "1".into(), false),
        (|text| text[..5].into(), false),
        // The model is shown only the end of this.
        (|text| text + &"filler\n".repeat(3000), false),
    ];
    for (number, (show, is_told)) in cases.into_iter().enumerate() {
        let (place, gate) = (Place::new(), Gate::default());
        let (_runtime, session) = with_tools(&place).await;
        let job = gate.job(&session, background(), "built \"all\"\n").await.id();
        gate.open();
        let script = async move |cx: Context| Ok(show(cx.call(wait_for(job)).await?.await?.text()));
        let parent = soon(session.spawn(Spec::new("script"), script)).await.unwrap();
        soon(parent.settle()).await.unwrap().1.ack().await.unwrap();
        let left = jobs_of(&session.inbox().await.unwrap());
        assert_eq!(left, Vec::from_iter((!is_told).then_some(job)), "case {number}");
    }
}

#[tokio::test]
async fn linked_names_are_one_conversation_and_stay_so() {
    let (place, gate) = (Place::new(), Gate::default());
    let (runtime, session) = place.open().await;
    let (other, stranger) = (runtime.session("other").unwrap(), runtime.session("x").unwrap());
    let first = gate.job(&other, background().name("first"), "one").await.id();
    let mut notices = session.notices();
    assert!(notices.next().now_or_never().is_none());
    let (waited, linked) = tokio::join!(other.wait(first), async {
        let linked = session.link("other").await;
        gate.open();
        linked
    });
    linked.unwrap();
    assert_eq!(session.inbox().await.unwrap(), [], "the claim came along");
    drop(waited);
    assert_eq!(jobs_of(&soon(notices.next()).await.unwrap()), [first]);
    runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();

    let (runtime, session) = place.open().await;
    let other = runtime.session("other").unwrap();
    let second = gate.job(&session, background(), "two").await;
    soon(second.ended()).await.unwrap();
    assert_eq!(jobs_of(&other.inbox().await.unwrap()), [first, second.id()]);
    assert_eq!(runtime.jobs(JobQuery::session(other.id().clone())).await.unwrap().jobs.len(), 2);
    assert_eq!(session.resolve("first").await.unwrap(), first);
    assert_eq!(runtime.session(stranger.id()).unwrap().inbox().await.unwrap(), []);

    session.wait(first).await.unwrap().1.ack().await.unwrap();
    assert_eq!(jobs_of(&other.inbox().await.unwrap()), [second.id()]);
    other.delete().await.unwrap();
    assert!(matches!(runtime.job(second.id()).await, Err(Error::UnknownJob(_))));
}
