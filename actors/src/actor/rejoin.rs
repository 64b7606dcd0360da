//! A call that repeats a key: it gets the job that the key launched, and runs nothing.

use std::sync::Arc;

use outlast_protocol::{JobId, Key, SessionId, lifecycle::Attendance, session::Holder};

use super::mail::{Command, Event};
use crate::{Error, JobHandle, Receipt, Runtime, handle::CallerClaims, link::Link};

/// Finds the job that this key has already launched, if any. `caller` is `None` for a background
/// call, which does not wait for the job.
pub(super) async fn rejoin(
    link: &Link,
    session: &SessionId,
    key: &Key,
    caller: Option<Attendance>,
) -> Result<Option<JobHandle>, Error> {
    // The store knows every keyed job: its marker is written before the key's lock is released.
    let (in_session, name) = (session.clone(), key.name.clone());
    let Some(known) = link.peek(move |ledger| ledger.keyed(&in_session, &name)).await? else {
        return Ok(None);
    };
    let launched = format!("the key {:?} already launched {}", key.name, known.job);
    if let Some(ending) = known.pruned {
        return Err(Error::Conflict(format!(
            "{launched}, which {ending}. That job has been pruned; use another key to run it again"
        )));
    }
    if known.fingerprint != key.fingerprint {
        return Err(Error::Conflict(format!("{launched}, with different input")));
    }
    match caller {
        Some(caller) => attend(link, session, known.job, caller).await.map(Some),
        None => Runtime::borrowed(link.clone()).job_handle(known.job).await.map(Some),
    }
}

/// Makes this call one of the job's callers, with a claim on its ending.
pub(crate) async fn attend(
    link: &Link,
    session: &SessionId,
    id: JobId,
    caller: Attendance,
) -> Result<JobHandle, Error> {
    // This races with the job's ending. The claim is taken first, so if the job still accepts a
    // caller afterwards, the session is sure to get the claim before the ending.
    let claims = CallerClaims::new(link.claim(session.clone(), id, Holder::Caller).await?);
    let live = link.find(id).await?;
    if let Some(job) = &live {
        job.tell(Command::Caller(Arc::downgrade(&claims)));
        if job.request(|reply| Event::Attend(caller, reply)).await.is_ok() {
            return Ok(JobHandle::new(link.clone(), job.status.clone(), Some(claims)));
        }
        job.gone().await?;
    }
    // The job has ended. Unless its first caller was given a placeholder, this call returns the
    // result, so it withholds the notice as `Session::wait` would.
    let status = match live {
        Some(job) => job.status,
        None => Runtime::borrowed(link.clone()).status(id).await?,
    };
    if !status.borrow().marker.is_detached_deliberately() {
        claims.add(Receipt::of([link.claim(session.clone(), id, Holder::Reader).await?]));
    }
    drop(claims.take_own());
    Ok(JobHandle::new(link.clone(), status, Some(claims)))
}
