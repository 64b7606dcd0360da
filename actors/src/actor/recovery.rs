//! From a marker to a job: after a restart, and after a Job actor's death.
//!
//! Recovery changes nothing that a second recovery would need, so it is safe to crash in.

use std::time::Duration;

use futures::{StreamExt as _, future, stream};
use outlast_protocol::{
    Ending, Job, StopCause,
    lifecycle::{Detached, Plan},
};
use outlast_storage::{CrashPoint, Marker, Unreadable};
use tokio::sync::watch;

use super::{
    Status, ToSession,
    job::{Birth, Onset},
    supervisor::{Readopt, Retire},
};
use crate::{
    Context, Error, Recovery, Runtime, Spec, Work, error,
    link::{self, Link},
};

/// What [`Builder::open`](crate::Builder::open) found unfinished, the oldest first.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RecoveryReport {
    /// The jobs.
    pub jobs: Vec<RecoveredJob>,
}

/// A job that was unfinished when its runtime stopped.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RecoveredJob {
    /// The job as recovery left it.
    pub job: Job,
    /// What was done with it.
    pub action: RecoveryAction,
}

/// What recovery did with a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecoveryAction {
    /// It had ended, and its real ending was delivered.
    Delivered,
    /// It goes on, and is followed again.
    Resumed,
    /// Its work was lost.
    Interrupted,
    /// Its record is damaged, or its kind has no recoverer or that failed. Its `error` says which.
    /// It stays until it is cancelled or a later start can recover it.
    Kept,
}

pub(crate) async fn recover_all(link: &Link) -> Result<RecoveryReport, Error> {
    let recover = async |read: Result<Marker, Unreadable>| match read {
        Ok(marker) => plan(link, orphan(marker)).await,
        Err(damaged) => keep_damaged(link, damaged).await,
    };
    let markers = link.read(|ledger| ledger.markers()).await?;
    CrashPoint::MarkersRead.reach();
    let (births, actions): (Vec<_>, Vec<_>) =
        stream::iter(markers).map(recover).buffer_unordered(8).unzip().await;
    CrashPoint::RecoveryPlanned.reach();
    // All at once, so that resumed work finds every other job, its own descendants above all.
    let mut jobs: Vec<_> =
        link.supervisor.send(Readopt(births)).await?.into_iter().zip(actions).collect();
    CrashPoint::JobsReadopted.reach();

    // The endings are in the inboxes when `open` returns, unless the disk stalls them.
    for (job, _) in jobs.iter_mut().filter(|(_, action)| {
        matches!(action, RecoveryAction::Delivered | RecoveryAction::Interrupted)
    }) {
        if tokio::time::timeout(Duration::from_secs(10), job.ended()).await.is_err() {
            break;
        }
    }
    let mut jobs: Vec<_> =
        jobs.into_iter().map(|(job, action)| RecoveredJob { job: job.job(), action }).collect();
    jobs.sort_by_key(|recovered| recovered.job.started_at);
    CrashPoint::RecoveryDone.reach();
    Ok(RecoveryReport { jobs })
}

/// A marker whose host has died, and with it the caller or the job that it was nested in.
fn orphan(mut marker: Marker) -> Marker {
    if marker.job.parent.is_none() {
        marker.detached.get_or_insert(Detached::CallerLost);
    } else if marker.durable.is_some() {
        marker.stop.get_or_insert(StopCause::ParentEnded.into());
    }
    marker
}

async fn plan(link: &Link, mut marker: Marker) -> (Birth, RecoveryAction) {
    marker.job.error = None;
    let found = match marker.durable.clone() {
        None => Ok(Recovery::Lost("its work ran inside a host that stopped".into())),
        Some(durable) => match link.settings.recoverers.get(durable.kind()).cloned() {
            None => Err(format!("no recoverer is registered for its kind, {:?}", durable.kind())),
            Some(recoverer) => {
                let (job, directory) =
                    (marker.job.clone(), link.store.directory().job(marker.job.id));
                let recover = move || {
                    recoverer
                        .recover(&job, &durable, &directory)
                        .map_err(|cause| error::describe(&cause))
                };
                link.executors
                    .blocking(recover)
                    .await
                    .unwrap_or(Err("its recoverer panicked".into()))
            }
        },
    };
    let id = marker.job.id;
    match found {
        Ok(Recovery::Ended(ending)) => {
            let work = Work::new(Spec::default().self_governed(), |_| future::ok(ending));
            (birth(marker, work, Onset::Recovered), RecoveryAction::Delivered)
        }
        Ok(Recovery::Resume(work)) => {
            // Whoever asked is gone. Work that still needs the answer asks again.
            link.store.write_then(move |ledger| ledger.withdraw_questions(id), drop);
            (birth(marker, work, Onset::Recovered), RecoveryAction::Resumed)
        }
        Ok(Recovery::Lost(why)) => {
            (birth(marker, dormant(), Onset::Lost(why)), RecoveryAction::Interrupted)
        }
        Err(why) => keep(marker, &why),
    }
}

async fn keep_damaged(
    link: &Link,
    Unreadable { job, session, error }: Unreadable,
) -> (Birth, RecoveryAction) {
    let mut marker = Marker::from(Job::new(job, session.clone(), "unknown".into(), link::now()));
    marker.detached = Some(Detached::Deliberately);
    marker.job.log_path = Some(link.store.directory().log(job));
    let _ = link.store.write(move |ledger| ledger.set_marker_aside(job, &session)).await;
    CrashPoint::MarkerSetAside.reach();
    keep(marker, &error.to_string())
}

fn keep(mut marker: Marker, why: &str) -> (Birth, RecoveryAction) {
    tracing::warn!(job = %marker.job.id, why, "a job cannot be recovered, and is kept");
    marker.job.error = Some(format!("it cannot be followed: {why}"));
    (birth(marker, dormant(), Onset::Kept), RecoveryAction::Kept)
}

/// Stands in for work that cannot be reached, and so cannot be seen to stop.
fn dormant() -> Work {
    Work::new(Spec::default().self_governed(), |cx: Context| async move {
        Ok(Ending::abandoned(cx.stop_requested().await))
    })
}

fn birth(marker: Marker, work: Work, onset: Onset) -> Birth {
    let plan = Plan {
        nested: marker.job.parent.is_some(),
        self_governed: work.spec.self_governed,
        foreground_only: marker.foreground_only,
        clocks: marker.clocks,
        age: link::now().since(marker.job.started_at),
        ..Plan::default()
    };
    Birth { marker, plan, work, onset, caller: Default::default() }
}

/// Gives a job whose actor died a new one. Its caller, if it has one, goes on waiting.
pub(super) async fn revive(link: Link, status: watch::Sender<Status>, deaths: u8) {
    // Should the cause be lasting, this keeps the deaths from becoming a busy loop.
    tokio::time::sleep(Duration::from_millis(u64::from(deaths - 1).pow(2) * 10)).await;
    let Status { job, sent, .. } = status.borrow().clone();
    let (id, session) = (job.id, job.session.clone());
    // An ending may be waiting for the disk, and a successor would decide a second one.
    if let Some(completed) = &sent {
        let repeat = || link.supervisor.send(ToSession(session.clone(), completed.clone()));
        while matches!(repeat().await, Ok(Err(_))) {}
    }
    // A detach holds even if its write failed, so the marker may not know of it.
    let detached = job.background.then_some(Detached::Deliberately);
    let stored = link
        .read(move |ledger| Ok((ledger.marker(id, &session)?, ledger.finished(id)?.is_some())))
        .await;
    let (birth, _) = match stored {
        Ok((Some(marker), _)) => {
            plan(&link, Marker { detached: marker.detached.or(detached), ..marker }).await
        }
        Ok((None, true)) if let Ok(ended) = Runtime::borrowed(link.clone()).stored(id).await => {
            link.supervisor.do_send(Retire(id, sent));
            status.send_replace(ended);
            return;
        }
        Ok((None, _)) => {
            let marker = Marker { detached, ..job.into() };
            let stored = marker.clone();
            link.insist(move |ledger| ledger.put_marker(&stored)).await;
            plan(&link, marker).await
        }
        Err(error) => {
            keep(Marker { detached: Some(Detached::CallerLost), ..job.into() }, &error.to_string())
        }
    };
    link.supervisor.do_send(Readopt(vec![birth]));
}
