//! Opening a store: each marker becomes a job again, and the host is told what became of them.
//!
//! What happens to one job is for its lifecycle to say.

use std::{collections::BTreeSet, time::Duration};

use outlast_protocol::{
    Job, JobId, JobState, Marker,
    internal::JobInternals as _,
    lifecycle::{Detached, RecoveryAction},
};
use outlast_storage::{CrashPoint, Unreadable};

use super::{mail::JobRef, supervisor::Restore};
use crate::{
    Error,
    link::{self, Link},
};

/// How long `open` waits for one recovered ending to be stored. Only a full disk takes that long.
const ENDING_TIMEOUT: Duration = Duration::from_secs(10);

/// The records of this many jobs with neighbouring ids fit in the store's cache.
const STRETCH: usize = 2048;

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

pub(crate) async fn recover_all(link: &Link) -> Result<RecoveryReport, Error> {
    let read = link.read(|ledger| Ok((ledger.markers()?, ledger.links()?, ledger.last_order()?)));
    let (stored, links, last_order) = read.await?;
    let last_order = stored.iter().flatten().map(|it| it.order).fold(last_order, u64::max);
    CrashPoint::MarkersRead.reach();
    let mut markers = Vec::new();
    for marker in stored {
        markers.push(match marker {
            Ok(marker) => (marker, None),
            Err(damaged) => stand_in(link, damaged).await,
        });
    }
    markers.sort_by_cached_key(|(marker, _)| marker.order);
    let awaited = awaited(link, &markers).await?;
    let mut jobs = link.supervisor.send(Restore { markers, links, last_order, awaited }).await?;
    CrashPoint::JobsReadopted.reach();

    // The recoverers run concurrently. This wait is short even if one is slow, because its job is
    // reported as kept after a second.
    for job in &jobs {
        job.until(|status| status.recovery.is_some()).await?;
    }
    CrashPoint::RecoveryPlanned.reach();
    let action = |job: &JobRef| job.status.borrow().recovery.unwrap_or(RecoveryAction::Kept);
    let is_over = |job: &&JobRef| {
        matches!(action(job), RecoveryAction::Delivered | RecoveryAction::Interrupted)
    };
    for job in jobs.iter().filter(is_over) {
        if tokio::time::timeout(ENDING_TIMEOUT, job.gone()).await.is_err() {
            break;
        }
    }
    CrashPoint::RecoveryDone.reach();
    jobs.sort_by_cached_key(|job| job.status.borrow().marker.order);
    let report = |job| RecoveredJob { action: action(job), job: job.snapshot() };
    Ok(RecoveryReport { jobs: jobs.iter().map(report).collect() })
}

/// The order in which jobs are recovered: a stretch of ids at a time, each with its oldest job first.
///
/// The store is sorted by id, and ids are random. Taking very many jobs by age alone would have each
/// ending fetch pages from all over the store.
pub(super) fn in_stretches<T>(mut markers: Vec<(Marker, T)>) -> Vec<(Marker, T)> {
    markers.sort_by_cached_key(|(marker, _)| marker.job.id);
    markers.chunks_mut(STRETCH).for_each(|it| it.sort_by_cached_key(|(marker, _)| marker.order));
    markers
}

/// The final states of the finished jobs that held jobs still wait for. A state is `None` if that
/// job's record is gone.
async fn awaited(
    link: &Link,
    markers: &[(Marker, Option<String>)],
) -> Result<Vec<(JobId, Option<JobState>)>, Error> {
    let jobs = || markers.iter().map(|(marker, _)| &marker.job);
    let mut ids: BTreeSet<_> =
        jobs().flat_map(|job| &job.waits_for).flat_map(|it| it.jobs.clone()).collect();
    for job in jobs() {
        ids.remove(&job.id);
    }
    link.read(move |ledger| {
        let state = |id| ledger.finished(id).ok().flatten().map(|it| it.job.state);
        Ok(ids.into_iter().map(|id| (id, state(id))).collect())
    })
    .await
}

/// Makes a marker to stand in for a damaged one, and copies the damaged bytes to where nothing
/// overwrites them.
async fn stand_in(link: &Link, damaged: Unreadable) -> (Marker, Option<String>) {
    let Unreadable { job, session, error } = damaged;
    tracing::warn!(%job, %error, "a job cannot be recovered, and is kept");
    let mut marker = Marker::from(Job::new(job, session.clone(), "unknown".into(), link::now()));
    marker.detached = Some(Detached::Deliberately);
    marker.job.log_path = Some(link.store.directory().log(job));
    let _ = link.store.write(move |ledger| ledger.set_marker_aside(job, &session)).await;
    CrashPoint::MarkerSetAside.reach();
    (marker, Some(error.to_string()))
}
