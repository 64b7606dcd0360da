//! Removing old history.

mod deletion;
mod schedule;

use std::{collections::HashSet, fs, time::Duration};

use outlast_protocol::{JobId, Timestamp};
use outlast_storage::{CrashPoint, Directory, Finished, Ledger, LogReader};

pub(crate) use self::{deletion::remove, schedule::Pruner};
use crate::{
    Error, PruneReport,
    actor::mail::Select,
    link::{self, Link},
};

/// What a job's records take beside its result, roughly.
const RECORD_BYTES: u64 = 1024;
/// How many jobs or keys are handled in one request to the store.
const PAGE: usize = 256;
/// How long after its job ended a chosen key is remembered.
const KEY_LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);
/// How much history is kept. An unacknowledged notice is kept regardless, though not its job's log
/// or result. A key that a caller chose is remembered for 90 days after its job ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// A job goes this long after it ended. The default is 7 days.
    pub max_age: Duration,
    /// The oldest jobs go once logs and results take more than this. The default is 1 GiB.
    pub max_size: u64,
}

impl Retention {
    /// Sets the age.
    pub fn max_age(self, max_age: Duration) -> Self {
        Self { max_age, ..self }
    }

    /// Sets the size.
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: bytes, ..self }
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_age: Duration::from_secs(7 * 24 * 3600), max_size: 1 << 30 }
    }
}

/// Prunes the history, going from the newest job to the oldest. Jobs that ended less than `spare`
/// ago are always kept.
pub(crate) async fn prune(
    link: &Link,
    retention: Retention,
    spare: Duration,
) -> Result<PruneReport, Error> {
    Ok(sweep(link, retention, spare).await?.report)
}

async fn sweep(link: &Link, retention: Retention, spare: Duration) -> Result<Sweep, Error> {
    let mut sweep = Sweep {
        link: link.clone(),
        retention,
        spare,
        kept_bytes: 0,
        has_spared_excess: false,
        report: PruneReport::default(),
    };
    let (mut after, mut outcome) = (None, Ok(()));
    loop {
        let read = link.read(move |ledger| {
            let page = ledger.history(None, after, PAGE)?;
            let with_notices = |finished: Finished| {
                Ok((!ledger.notices_of(finished.job.id)?.is_empty(), finished))
            };
            Ok((page.jobs.into_iter().map(with_notices).collect::<Result<Vec<_>, _>>()?, page.next))
        });
        let (jobs, expired);
        (jobs, after) = read.await?;
        (expired, sweep) = link.executors.blocking(move || (sweep.judge(jobs), sweep)).await?;
        // On a full disk this fails, but removing the later pages' logs may be what makes room.
        outcome = outcome.and(change(link, expired).await);
        if sweep.report.removed > 0 {
            CrashPoint::RecordsPruned.reach();
        }
        if after.is_none() {
            break;
        }
    }
    remove_strays(link).await?;
    outcome?;
    expire_keys(link).await?;
    // The pruning itself is done, so a failure to compact is only logged. The next pruning tries
    // again.
    if let Err(error) = link.store.compact().await {
        tracing::warn!(%error, "the store stays as large as it is");
    }
    Ok(sweep)
}

/// A change to the records of a finished job.
type Change = fn(&mut Ledger, &Finished) -> Result<(), outlast_storage::Error>;

struct Sweep {
    link: Link,
    retention: Retention,
    spare: Duration,
    kept_bytes: u64,
    /// Whether a job that is past the size limit was kept only for being too young.
    has_spared_excess: bool,
    report: PruneReport,
}

impl Sweep {
    /// Removes the files of the jobs that have expired, and gives the changes to their records.
    fn judge(&mut self, jobs: Vec<(bool, Finished)>) -> Vec<(JobId, Change)> {
        let mut expired: Vec<(JobId, Change)> = Vec::new();
        for (has_notices, Finished { job, kind, result_bytes, .. }) in jobs {
            let directory = self.link.store.directory().job(job.id);
            let log_bytes =
                job.log_path.as_deref().map_or(0, |log| LogReader::new(log).disk_bytes());
            let age = link::now().since(job.ended_at.unwrap_or(job.started_at));
            let recoverer = kind.and_then(|kind| self.link.settings.recoverers.get(&kind));
            self.kept_bytes += log_bytes + result_bytes + RECORD_BYTES;

            if age < self.spare
                || age < self.retention.max_age && self.kept_bytes <= self.retention.max_size
            {
                self.report.kept_recent += 1;
                self.has_spared_excess |= self.kept_bytes > self.retention.max_size;
            } else if !job.leftovers.is_empty()
                && recoverer.is_none_or(|kind| kind.has_leftovers(&job, &directory))
            {
                self.report.kept_with_leftovers += 1;
            } else if let Some(Err(error)) = recoverer.map(|kind| kind.discard(&job, &directory)) {
                tracing::warn!(%error, job = %job.id, "a job's files elsewhere cannot be removed");
                self.report.kept_out_of_reach += 1;
            } else if has_notices {
                remove_files(self.link.store.directory(), job.id);
                CrashPoint::LogPruned.reach();
                self.report.freed_bytes += log_bytes + result_bytes;
                self.report.kept_unacknowledged += 1;
                if result_bytes > 0 {
                    expired.push((job.id, Ledger::prune_result));
                }
            } else {
                CrashPoint::BeforePruning.reach();
                remove_files(self.link.store.directory(), job.id);
                CrashPoint::FilesPruned.reach();
                self.report.freed_bytes += log_bytes + result_bytes;
                self.report.removed += 1;
                expired.push((job.id, Ledger::forget));
            }
        }
        expired
    }
}

async fn expire_keys(link: &Link) -> Result<(), Error> {
    let moment = link::now().as_micros().saturating_sub(KEY_LIFETIME.as_micros() as u64);
    let expire =
        move |ledger: &mut Ledger| ledger.expire_keys(Timestamp::from_micros(moment), PAGE);
    while link.store.write(expire).await.map_err(Error::storage)? == PAGE {}
    Ok(())
}

async fn change(link: &Link, jobs: Vec<(JobId, Change)>) -> Result<(), Error> {
    let writes = jobs.into_iter().map(|(job, change)| {
        link.store.write(move |ledger| {
            ledger.finished(job)?.map_or(Ok(()), |finished| change(ledger, &finished))
        })
    });
    futures::future::try_join_all(writes.collect::<Vec<_>>())
        .await
        .map(drop)
        .map_err(Error::storage)
}

/// Removes the directories of jobs that a crash left with no record.
async fn remove_strays(link: &Link) -> Result<(), Error> {
    let directory = link.store.directory().clone();
    let list = move || -> Vec<JobId> {
        let entries = fs::read_dir(directory.jobs()).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    };
    // The directories are listed first, then the unfinished jobs, and then the history. In that
    // order, a job that starts or ends meanwhile is never taken for a stray.
    let mut found = link.executors.blocking(list).await?;
    let live: HashSet<_> = link.select(Select::All).await?.iter().map(|job| job.id).collect();
    found.retain(|job| !live.contains(job));
    for batch in found.chunks(PAGE).map(<[JobId]>::to_vec) {
        let unknown = move |ledger: &Ledger| {
            Ok(batch.into_iter().filter(|&job| matches!(ledger.finished(job), Ok(None))).collect())
        };
        remove_directories(link, link.read(unknown).await?).await?;
    }
    Ok(())
}

async fn remove_directories(link: &Link, jobs: Vec<JobId>) -> Result<(), Error> {
    let directory = link.store.directory().clone();
    let remove = move || jobs.into_iter().for_each(|job| remove_files(&directory, job));
    link.executors.blocking(remove).await
}

fn remove_files(state: &Directory, job: JobId) {
    let directory = state.job(job);
    if state.check_is_ours().is_ok()
        && let Err(error) = fs::remove_dir_all(&directory)
        && error.kind() != std::io::ErrorKind::NotFound
    {
        tracing::warn!(%error, directory = %directory.display(), "a job's files cannot be removed");
    }
}
