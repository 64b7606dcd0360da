//! The handle of one session.

use std::collections::BTreeSet;

use futures::future;
use outlast_protocol::{
    Ending, JobId, JobState, NoticeId, Report, SessionId, Stop, StopCause, session::Holder,
};

use crate::{
    BoxError, Call, Context, Error, JobHandle, JobQuery, Receipt, Runtime, Spec, Work,
    actor::{
        mail::{Event, JobRef, Select},
        supervisor::{Linked, Names},
    },
    messages::{Acknowledge, Cancel, Detach, Start},
    prune,
};

/// The most names that one conversation may have. Each is one more inbox to read.
const MAX_NAMES: usize = 256;

/// One conversation: it launches jobs, and is told how they end. Dropping it changes nothing.
#[derive(Clone)]
pub struct Session {
    runtime: Runtime,
    id: SessionId,
}

impl Session {
    pub(crate) fn new(runtime: Runtime, id: SessionId) -> Self {
        Self { runtime, id }
    }

    /// Its name.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Its runtime.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Launches a job. Await the handle for its result or placeholder.
    pub async fn call(&self, call: impl Into<Call>) -> Result<JobHandle, Error> {
        Start::new(self.id.clone(), call).send(&self.runtime.link).await
    }

    /// Launches a job in the background, for a caller that needs no handle. A notice follows.
    pub async fn start(&self, call: impl Into<Call>) -> Result<JobId, Error> {
        Ok(self.call(call.into().background()).await?.id())
    }

    /// Makes a job of any future, on the current tokio runtime if there is one.
    pub async fn spawn<F, T>(
        &self,
        spec: Spec,
        run: impl FnOnce(Context) -> F + Send + 'static,
    ) -> Result<JobHandle, Error>
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Into<Ending>,
    {
        self.call(Work::new(spec, run)).await
    }

    /// Makes `other` another name of this conversation. The link is stored and cannot be undone,
    /// and repeating it is harmless.
    ///
    /// All the names then share one inbox and one list of jobs. Each job keeps the session name
    /// that it was launched under, and keys and job names need only be unique within that one.
    pub async fn link(&self, other: impl AsRef<str>) -> Result<(), Error> {
        let (link, other) = (&self.runtime.link, self.runtime.session(other)?);
        if let Some(child) = [&self.id, &other.id].into_iter().find(|id| id.parent().is_some()) {
            return Err(Error::Invalid(format!("{child} is a subagent's, and cannot be linked")));
        }
        let (ours, theirs) = (self.names().await?, other.names().await?);
        if ours.contains(&other.id) {
            return Ok(());
        }
        if ours.len() + theirs.len() > MAX_NAMES {
            return Err(Error::Limit(format!("a conversation may have {MAX_NAMES} names")));
        }
        // The supervisor is told from the store's callback. So once the link is stored, it takes
        // effect even if this future is dropped.
        let (supervisor, (one, other)) = (link.supervisor.clone(), (self.id.clone(), other.id));
        let (reply, answer) = tokio::sync::oneshot::channel();
        let pair = (one.clone(), other.clone());
        link.store.write_then(
            move |ledger| ledger.link(&pair.0, &pair.1),
            move |stored| match stored {
                Ok(()) => supervisor.do_send(Linked(one, other, reply)),
                Err(error) => drop(reply.send(Err(Error::storage(error)))),
            },
        );
        answer.await.unwrap_or(Err(Error::ShutDown))
    }

    /// All the names of this conversation: its own, and those that were [linked](Self::link) to it.
    pub async fn names(&self) -> Result<Vec<SessionId>, Error> {
        Ok(self.runtime.link.supervisor.send(Names(self.id.clone())).await?)
    }

    /// Takes notices out of the inbox for good. Repeating it is harmless. If one is in another
    /// session's inbox, all are refused.
    pub async fn ack(&self, ids: impl IntoIterator<Item = NoticeId>) -> Result<(), Error> {
        let acknowledge = Acknowledge::new(self.id.clone(), ids);
        self.runtime.link.supervisor.send(acknowledge).await?
    }

    /// Waits for a job's ending. If the job is this session's, the receipt withholds its notice.
    pub async fn wait(&self, job: JobId) -> Result<(Report, Receipt), Error> {
        let (job, receipt) = self.claim(job, self.runtime.job_handle(job)).await?;
        Ok((job.ended().await?, receipt))
    }

    /// As [`wait`](Self::wait), for a job that has been looked up already.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub async fn wait_for(&self, job: JobHandle) -> Result<(Report, Receipt), Error> {
        let (job, receipt) = self.claim(job.id(), future::ok(job)).await?;
        Ok((job.ended().await?, receipt))
    }

    /// Stops a job, or what it left running, and returns when that is gone. Gives `false` if there
    /// was nothing to stop. If this cancelled the session's own job, the receipt withholds its notice.
    pub async fn cancel(&self, job: JobId) -> Result<(bool, Receipt), Error> {
        let (handle, receipt) = self.claim(job, self.runtime.job_handle(job)).await?;
        let cancelled = handle.request(Cancel::job(job).by(self.id.clone())).await?;
        // Any other ending is news that this reply does not carry.
        let is_told = cancelled && handle.job().state == JobState::Cancelled;
        Ok((cancelled, if is_told { receipt } else { Receipt::default() }))
    }

    async fn claim(
        &self,
        job: JobId,
        handle: impl Future<Output = Result<JobHandle, Error>>,
    ) -> Result<(JobHandle, Receipt), Error> {
        let claim = self.runtime.link.claim(self.id.clone(), job, Holder::Reader);
        let (claim, job) = future::try_join(claim, handle).await?;
        let (receipt, session) = (Receipt::of([claim]), job.job().session);
        let is_own = session == self.id || self.names().await?.contains(&session);
        Ok((job, if is_own { receipt } else { Receipt::default() }))
    }

    /// Moves its foreground calls to the background, and lists them.
    pub async fn detach_all(&self) -> Result<Vec<JobId>, Error> {
        self.runtime.link.supervisor.send(Detach::session(self.id.clone())).await?
    }

    /// Cancels its foreground calls, and lists them. Background jobs go on.
    pub async fn interrupt(&self) -> Result<Vec<JobId>, Error> {
        let calls = self.runtime.link.foreground_calls(self.id.clone()).await?;
        calls.iter().for_each(|call| call.tell(Event::Interrupt(self.stop())));
        let mut cancelled = Vec::new();
        for call in calls {
            let _ = call.until(|status| status.job().background || status.end.is_some()).await;
            cancelled.extend((call.snapshot().state == JobState::Cancelled).then_some(call.id));
        }
        Ok(cancelled)
    }

    /// Cancels all its jobs and its descendant sessions', and returns when they are gone.
    pub async fn cancel_all(&self) -> Result<(), Error> {
        let jobs = self.runtime.link.select(Select::Within(self.names().await?)).await?;
        JobRef::stop_all(&jobs, &self.stop()).await
    }

    /// Cancels its jobs and what they left running, and removes its records and notices. The same
    /// goes for its descendant sessions, and for every name that is linked to it. Repeating it is harmless.
    pub async fn delete(&self) -> Result<(), Error> {
        self.cancel_all().await?;
        let (mut sessions, mut doomed) = (BTreeSet::from([self.id.clone()]), Vec::new());
        while let Some(session) = sessions.pop_first() {
            let query = JobQuery::session(session.clone()).with_history();
            let mut jobs = self.runtime.jobs(query.clone()).await?.jobs;
            // A job may be launched while others are stopped, and its files are in use until it ends.
            while jobs.iter().any(|job| !job.state.is_final()) {
                self.cancel_all().await?;
                jobs = self.runtime.jobs(query.clone()).await?.jobs;
            }
            for job in jobs.iter().filter(|job| !job.leftovers.is_empty()) {
                self.runtime.link.supervisor.send(Cancel::job(job.id)).await??;
            }
            sessions.extend(jobs.iter().filter_map(|job| job.child_session.clone()).filter(
                |child| {
                    child
                        .parent()
                        .is_some_and(|parent| jobs.iter().any(|job| job.session == parent))
                },
            ));
            doomed.extend(jobs.iter().map(|job| job.id));
        }
        // Child sessions first: after a crash, only their parents' records lead to them.
        doomed.reverse();
        prune::remove(&self.runtime.link, self.names().await?, doomed).await
    }

    fn stop(&self) -> Stop {
        Stop { cause: StopCause::Cancel, by: Some(self.id.clone()) }
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Session").field(&self.id).finish()
    }
}
