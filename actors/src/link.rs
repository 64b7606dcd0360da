//! What every actor and handle of one runtime shares.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use actix::Addr;
use outlast_protocol::{JobId, SessionId, Timestamp};
use outlast_storage::{Ledger, Store};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Event, Policies, Recoverer, Retention,
    actor::{Inspect, JobSupervisor, JobTable, PluginHost},
    extend::Hook,
    threads::Executors,
};

/// The pause between tries at a write that must land.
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
    /// How many waits hold back each ending's notice. It is kept outside the Session actor so that
    /// a claim takes effect at once, and outlasts that actor's death.
    pub(crate) claims: Mutex<HashMap<(SessionId, JobId), usize>>,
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
    /// Looks at the supervisor's table of unfinished jobs.
    pub(crate) async fn table<T: Send + 'static>(
        &self,
        look: impl FnOnce(&JobTable) -> T + Send + 'static,
    ) -> Result<T, Error> {
        Ok(self.supervisor.send(Inspect(Box::new(look))).await?)
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Ledger) -> Result<T, outlast_storage::Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.store.read(read).await.map_err(Error::storage)
    }

    /// Makes a change, however long a full disk makes that take.
    pub(crate) async fn insist(
        &self,
        write: impl FnOnce(&mut Ledger) -> Result<(), outlast_storage::Error> + Clone + Send + 'static,
    ) {
        while let Err(error) = self.store.write(write.clone()).await {
            tracing::debug!(%error, "a write waits for the disk");
            tokio::time::sleep(RETRY_AFTER).await;
        }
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
