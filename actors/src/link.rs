//! What every actor and handle of one runtime shares.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use actix::Addr;
use outlast_protocol::{
    Caller, JobId, NoticeId, SessionId, Timestamp,
    lifecycle::Moment,
    session::{Holder, Token},
};
use outlast_storage::{Ledger, Store};
use parking_lot::Mutex;
use tokio::sync::{broadcast, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Event, Policies, Recoverer, Retention,
    actor::{
        JobSupervisor, PluginHost,
        mail::{JobRef, Reply, Select},
        session::{Claim, Mail, ToSession},
    },
    extend::Hook,
    threads::Executors,
};

/// The pause between tries of a write that must succeed in the end, such as a job's ending.
pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(500);

pub(crate) type Link = Arc<Core>;

pub(crate) struct Core {
    pub(crate) supervisor: Addr<JobSupervisor>,
    pub(crate) plugins: Addr<PluginHost>,
    pub(crate) store: Store,
    pub(crate) executors: Executors,
    pub(crate) events: broadcast::Sender<Arc<Event>>,
    /// Cancelled when a shutdown begins to close the plugins.
    pub(crate) closing: CancellationToken,
    /// Cancelled once the actors are gone and the directory is free.
    pub(crate) stopped: CancellationToken,
    /// Zero on the steady clock.
    pub(crate) opened: Instant,
    pub(crate) tokens: AtomicU64,
    /// What all the jobs share whose calls name no caller.
    pub(crate) no_caller: Arc<Caller>,
    pub(crate) policies: Mutex<Policies>,
    pub(crate) retention: Mutex<Retention>,
    pub(crate) settings: Settings,
}

/// What is fixed when a runtime is opened.
pub(crate) struct Settings {
    pub(crate) recoverers: HashMap<String, Arc<dyn Recoverer>>,
    pub(crate) hook: Option<Hook>,
    pub(crate) max_jobs: usize,
    pub(crate) plugin_timeout: Duration,
}

impl Core {
    /// Asks the supervisor for unfinished jobs.
    pub(crate) async fn select(&self, select: Select) -> Result<Vec<JobRef>, Error> {
        Ok(self.supervisor.send(select).await?)
    }

    pub(crate) async fn find(&self, job: JobId) -> Result<Option<JobRef>, Error> {
        Ok(self.select(Select::One(job)).await?.pop())
    }

    /// Sends mail to a session's actor at once, and awaits its reply.
    pub(crate) fn session<T, F: FnOnce(Reply<T>) -> Mail>(
        &self,
        session: SessionId,
        mail: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F> {
        let (reply, answer) = oneshot::channel();
        self.supervisor.do_send(ToSession(session, mail(reply)));
        async { answer.await.unwrap_or(Err(Error::ShutDown)) }
    }

    pub(crate) async fn claim(
        &self,
        session: SessionId,
        job: JobId,
        holder: Holder,
    ) -> Result<Claim, Error> {
        self.session(session, |reply| Mail::Claim(job, holder, reply)).await
    }

    pub(crate) fn acknowledge(
        &self,
        session: SessionId,
        ids: Vec<NoticeId>,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        self.session(session, |reply| Mail::Acknowledge(ids, reply))
    }

    /// The session's foreground jobs, without the calls that are nested in other jobs.
    pub(crate) async fn foreground_calls(&self, session: SessionId) -> Result<Vec<JobRef>, Error> {
        let mut jobs = self.session(session, Mail::Jobs).await?;
        jobs.retain(|job| {
            let status = job.status.borrow();
            !status.job().background && status.job().parent.is_none()
        });
        Ok(jobs)
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Ledger) -> Result<T, outlast_storage::Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.store.read(read).await.map_err(Error::storage)
    }

    /// As `read`, but it may still see notices whose acknowledgement waits for a commit. It does
    /// not force that commit, so use it for reads that do not involve notices.
    pub(crate) async fn peek<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Ledger) -> Result<T, outlast_storage::Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.store.peek(read).await.map_err(Error::storage)
    }

    /// The time on a clock that is never set.
    pub(crate) fn steady(&self) -> Duration {
        self.opened.elapsed()
    }

    pub(crate) fn moment(&self) -> Moment {
        Moment { steady: self.steady(), wall: now() }
    }

    /// A number for a new claim.
    pub(crate) fn token(&self) -> Token {
        self.tokens.fetch_add(1, Ordering::Relaxed)
    }

    /// Tells the watchers. The event is made only if there are any.
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if self.events.receiver_count() > 0 {
            let _ = self.events.send(Arc::new(event()));
        }
    }
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

pub(crate) fn random() -> Result<u64, Error> {
    getrandom::u64()
        .map_err(|error| Error::System(format!("the system gives no random numbers: {error}")))
}
