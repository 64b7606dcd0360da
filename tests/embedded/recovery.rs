//! What a restart makes of work that is slow to find, cannot be found, or never began.

use std::{
    path::Path,
    sync::{Arc, RwLock},
    time::{Duration, SystemTime},
};

use outlast::{
    BoxError, Call, Context, Durable, Ending, Error, Generation, Job, JobId, JobQuery, JobState,
    Permission, Policy, Recoverer, Recovery, RecoveryAction, Retention, Runtime, Scope, Session,
    Shutdown, Spec, Work,
};
use outlast_protocol::{
    Marker,
    internal::{JobIdInternals as _, JobInternals as _},
    lifecycle::Detached,
};
use serde_json::json;

use crate::harness::*;

/// Work in another process. Its recoverer blocks while `is_up` is locked, and fails while it is false.
#[derive(Clone, Default)]
struct Elsewhere {
    is_up: Arc<RwLock<bool>>,
    journal: Journal,
}

impl Elsewhere {
    fn work(&self, spec: Spec) -> Work {
        let journal = self.journal.clone();
        Work::new(spec.self_governed(), async move |cx: Context| {
            cx.started();
            let cause = cx.stop_requested().await;
            journal.note(format!("{cause:?}"));
            Ok(Ending::stopped(cause))
        })
    }

    /// Launches this many jobs, and shuts their runtime down.
    async fn leave(&self, place: &Place, count: usize, policy: Policy) -> Vec<JobId> {
        let (runtime, session) = place.open().await;
        let spec = background().durable(Durable::new("elsewhere", 1, [])).policy(policy);
        let mut jobs = Vec::new();
        for _ in 0..count {
            jobs.push(session.call(self.work(spec.clone())).await.unwrap().id());
        }
        runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
        jobs
    }

    async fn reopen(&self, place: &Place) -> (Runtime, Session) {
        open(place.builder().recoverer(self.clone())).await
    }

    fn come_up(&self) {
        *self.is_up.write().unwrap() = true;
    }
}

impl Recoverer for Elsewhere {
    fn kind(&self) -> &str {
        "elsewhere"
    }

    fn recover(&self, _: &Job, _: &Durable, _: &Path) -> Result<Recovery, BoxError> {
        match *self.is_up.read().unwrap() {
            true => Ok(Recovery::Resume(self.work(Spec::new("task")))),
            false => Err("no route".into()),
        }
    }
}

async fn until(runtime: &Runtime, job: JobId, reached: impl Fn(&Job) -> bool) {
    use futures::StreamExt as _;
    let updates = runtime.job_handle(job).await.unwrap().updates();
    assert!(soon(updates.any(|job| std::future::ready(reached(&job)))).await);
}

#[tokio::test]
async fn a_recoverer_that_fails_is_asked_again_and_the_job_says_so_meanwhile() {
    let (place, elsewhere) = (Place::new(), Elsewhere::default());
    let job = elsewhere.leave(&place, 1, Policy::default()).await[0];
    let (runtime, _) = elsewhere.reopen(&place).await;
    let kept = &runtime.recovered().jobs[0];
    assert_eq!(kept.action, RecoveryAction::Kept);
    assert_has(kept.job.error.as_ref().unwrap(), "no route. Its recoverer will be asked again");

    elsewhere.come_up();
    until(&runtime, job, |job| job.error.is_none() && job.state == JobState::Running).await;
}

#[tokio::test]
async fn a_timeout_and_a_cancel_reach_work_that_is_found_late() {
    for (timeout, state) in [(200, JobState::TimedOut), (0, JobState::Cancelled)] {
        let (place, elsewhere) = (Place::new(), Elsewhere::default());
        let policy = Policy::default().timeout(Duration::from_millis(timeout));
        let job = elsewhere.leave(&place, 1, policy).await[0];
        let (runtime, session) = elsewhere.reopen(&place).await;
        let handle = runtime.job_handle(job).await.unwrap();
        let cancel = async { timeout == 0 && handle.cancel().await.unwrap() };
        let come_up = async {
            until(&runtime, job, |job| job.state == JobState::Stopping).await;
            elsewhere.come_up();
        };
        tokio::join!(soon(cancel), come_up);

        assert_eq!(only_notice(&session, job).await.state, state);
        assert_eq!(runtime.job(job).await.unwrap().stop_confirmed, Some(true));
        assert_eq!(elsewhere.journal.take(), [if timeout == 0 { "Cancel" } else { "Timeout" }]);
    }
}

#[tokio::test]
#[expect(clippy::await_holding_lock, reason = "the lock is what holds the recoverers up")]
async fn recoverers_that_hang_do_not_hold_up_the_start() {
    let (place, elsewhere) = (Place::new(), Elsewhere::default());
    let jobs = elsewhere.leave(&place, 40, Policy::default()).await;
    let mut held = elsewhere.is_up.write().unwrap();
    let (runtime, session) = elsewhere.reopen(&place).await;
    let actions: Vec<_> = runtime.recovered().jobs.iter().map(|job| job.action).collect();
    assert_eq!(actions, [RecoveryAction::Kept; 40]);

    *held = true;
    drop(held);
    soon(session.cancel_all()).await.unwrap();
    assert_eq!(elsewhere.journal.take().len(), jobs.len());
}

#[tokio::test]
async fn a_stop_that_the_work_never_confirms_ends_at_its_deadline() {
    let place = Place::new();
    let (_runtime, session) = place.open().await;
    let spec = background().decides_ending().stop_deadline(Duration::from_millis(20));
    let job = Gate::default().job(&session, spec, "never").await;
    assert!(soon(job.cancel()).await.unwrap());
    assert_eq!(job.job().stop_confirmed, Some(false));
}

#[tokio::test]
async fn a_call_that_awaited_permission_says_that_nothing_ran_and_one_that_had_it_does_not() {
    for (is_orderly, is_allowed) in [(true, false), (false, false), (true, true), (false, true)] {
        let (place, began) = (Place::new(), Gate::default());
        let (runtime, session) = open(place.builder().permission(async |_| Permission::Ask)).await;
        let beginning = began.clone();
        let work = async move |_| {
            beginning.open();
            std::future::pending::<Result<(), BoxError>>().await
        };
        let job = session.spawn(background(), work).await.unwrap().id();
        let question = soon(session.next_wake()).await.unwrap().unwrap()[0].id;
        if is_allowed {
            runtime.answer(question, outlast::Answer::Allow).await.unwrap();
            soon(began.passed()).await;
        }
        if is_orderly {
            runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
        }
        let stopped = futures::StreamExt::count(runtime.events());
        drop((runtime, session));
        soon(stopped).await;

        let (runtime, session) = place.open().await;
        let notice = only_notice(&session, job).await;
        assert_has(notice.text, if is_allowed { "It may have had effects" } else { "Nothing ran" });
        assert_eq!(runtime.job(job).await.unwrap().never_ran, !is_allowed);
    }
}

#[tokio::test]
async fn a_shutdown_sees_a_launch_through_and_tells_later_calls_the_cause() {
    let (place, spawning, closing) = (Place::new(), Gate::default(), Gate::default());
    let ((runtime, session), journal) = (place.open().await, Journal::default());
    let (closed, released) = (closing.clone(), Gate::default());
    let held = released.clone();
    let plugin = move |scope: Scope| {
        let (closed, held) = (closed.clone(), held.clone());
        scope.on_close(async move {
            closed.open();
            held.passed().await;
        });
        async move { Ok(scope.add_tool(Gate::default().tool("slow", "never"))?) }
    };
    runtime.activate([Generation::new("slow", 1, plugin)]).await.unwrap();

    let (began, gate, noted) = (Gate::default(), spawning.clone(), journal.clone());
    let beginning = began.clone();
    let spec = background().durable(Durable::new("elsewhere", 1, [])).self_governed();
    let launch = session.spawn(spec, async move |cx: Context| {
        beginning.open();
        gate.passed().await;
        noted.note("spawned");
        cx.started();
        std::future::pending::<Result<(), BoxError>>().await
    });
    let shutdown = async {
        began.passed().await;
        runtime.shutdown(Shutdown::LeaveJobs).await
    };
    let meanwhile = async {
        began.passed().await;
        // The shutdown is under way once it refuses a launch.
        while session.spawn(Spec::new("probe"), async |_| Ok(())).await.is_ok() {}
        assert!(futures::FutureExt::now_or_never(closing.passed()).is_none());
        spawning.open();
        closing.passed().await;
        let late = session.call(Call::new("slow", json!({})));
        tokio::join!(late, async { released.open() }).0
    };
    let (launched, shutdown, late) =
        soon(async { tokio::join!(launch, shutdown, meanwhile) }).await;
    assert!(
        launched.is_ok() && shutdown.is_ok() && matches!(late, Err(Error::ShutDown)),
        "{late:?}"
    );
    assert_eq!(journal.take(), ["spawned"]);
}

#[tokio::test]
async fn the_latest_job_is_listed_first_though_the_clock_was_set_back() {
    let place = Place::new();
    let ahead = (SystemTime::now() + Duration::from_secs(3600)).into();
    let older = Job::new(JobId::from_random(1), "main".parse().unwrap(), "task".into(), ahead);
    let store = outlast_storage::Store::open(&place.state()).unwrap();
    let marker = Marker::from(older.clone());
    store.write(move |ledger| ledger.put_marker(&marker)).await.unwrap();
    store.close().await;

    let mut expected = vec![older.id];
    for _ in 0..2 {
        let (runtime, session) = place.open().await;
        expected.insert(0, Gate::default().job(&session, background(), "never").await.id());
        let listed = runtime.jobs(JobQuery::all_sessions().with_history()).await.unwrap().jobs;
        assert_eq!(listed.iter().map(|job| job.id).collect::<Vec<_>>(), expected);
        assert!(listed[0].started_at < ahead);
        runtime.shutdown(Shutdown::LeaveJobs).await.unwrap();
    }
}

#[tokio::test]
async fn recovery_reports_the_oldest_job_first_and_tells_of_a_few_in_that_order() {
    // The second is more than are recovered in one stretch.
    for count in [20, 2100] {
        let place = Place::new();
        // The ids fall as the jobs get newer.
        let ids: Vec<_> = (0..count).rev().map(JobId::from_random).collect();
        let store = outlast_storage::Store::open(&place.state()).unwrap();
        let writes = ids.iter().zip(1..).map(|(&id, order)| {
            let job =
                Job::new(id, "main".parse().unwrap(), "task".into(), SystemTime::now().into());
            let marker = Marker { order, detached: Some(Detached::Deliberately), ..job.into() };
            store.write(move |ledger| ledger.put_marker(&marker))
        });
        futures::future::try_join_all(writes).await.unwrap();
        store.close().await;

        let (runtime, session) = place.open().await;
        assert_eq!(Vec::from_iter(runtime.recovered().jobs.iter().map(|it| it.job.id)), ids);
        let told = Vec::from_iter(session.inbox().await.unwrap().iter().map(|it| it.job));
        assert_eq!(told.len(), ids.len());
        assert!(count > 20 || told == ids);
    }
}

#[tokio::test]
async fn a_pruned_jobs_key_says_how_it_ended_and_a_retry_key_is_free_again() {
    let place = Place::new();
    let (runtime, session) = place.open().await;
    let call = || Call::from(Work::new(Spec::new("task"), async |_| Ok(Ending::exited(7))));
    session.call(call().key("chosen")).await.unwrap().await.unwrap();
    let first = session.call(call().retry_key("made up")).await.unwrap().await.unwrap();
    runtime.prune(Retention::default().max_age(Duration::ZERO)).await.unwrap();

    let refusal = session.call(call().key("chosen")).await.unwrap_err();
    assert_has(refusal, "which failed with exit code 7");
    assert_ne!(session.call(call().retry_key("made up")).await.unwrap().id(), first.job().id);
}
