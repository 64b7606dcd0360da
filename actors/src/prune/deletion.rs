//! Removing all that is stored of a session that is deleted.

use outlast_protocol::{JobId, SessionId};
use outlast_storage::{CrashPoint, Finished, Ledger};

use super::{Change, change, remove_directories};
use crate::{Error, link::Link};

/// Removes a deleted session's finished jobs whole: files, records, notices and keys. The keys of its
/// jobs that were pruned earlier go too, as do its descendants'.
pub(crate) async fn remove(
    link: &Link,
    names: Vec<SessionId>,
    jobs: Vec<JobId>,
) -> Result<(), Error> {
    discard(link, jobs.clone()).await?;
    change(link, jobs.iter().map(|&job| (job, Ledger::forget as Change)).collect()).await?;
    let keys = link
        .store
        .write(move |ledger| names.iter().try_for_each(|name| ledger.remove_kept_keys(name)));
    keys.await.map_err(Error::storage)?;
    CrashPoint::RecordsDeleted.reach();
    remove_directories(link, jobs).await
}

/// Has each job's recoverer remove the files that it has on another machine. A failure is only
/// logged.
async fn discard(link: &Link, jobs: Vec<JobId>) -> Result<(), Error> {
    let read = move |ledger: &Ledger| {
        Ok(Vec::from_iter(jobs.into_iter().filter_map(|job| ledger.finished(job).ok()?)))
    };
    let (jobs, own) = (link.read(read).await?, link.clone());
    let discard_all = move || {
        for Finished { job, kind, .. } in jobs {
            let recoverer = kind.and_then(|kind| own.settings.recoverers.get(&kind));
            let directory = own.store.directory().job(job.id);
            if let Some(Err(error)) = recoverer.map(|kind| kind.discard(&job, &directory)) {
                tracing::warn!(%error, job = %job.id, "a job's files elsewhere stay there");
            }
        }
    };
    link.executors.blocking(discard_all).await
}
