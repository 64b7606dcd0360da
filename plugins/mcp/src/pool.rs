//! The instances of one server, as calls see them. `upkeep` keeps each of them connected.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use outlast_actors::{BoxError, Caller, ToolDemand};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{Instant, timeout, timeout_at},
};

use super::{
    McpServer,
    connection::{Connection, failure},
    project,
};

/// A request for the tool list waits for a new instance until this long after its first start. Some
/// hosts give up on the whole list after ten seconds.
const LIST_WAITS: Duration = Duration::from_secs(8);
/// If a call joins a connection attempt that fails within this time, the call gets a new attempt.
const SHORT_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Pool {
    pub(super) server: McpServer,
    /// The empty directory that serves as the project of callers that have none.
    pub(super) no_project: PathBuf,
    /// The instances by project. A server that is shared by all projects has only the key `None`.
    instances: Mutex<HashMap<Option<PathBuf>, Arc<Instance>>>,
    added: mpsc::UnboundedSender<Added>,
}

/// A new instance, and the sender through which `upkeep` publishes its state.
pub(super) type Added = (Arc<Instance>, watch::Sender<State>);

pub(super) struct Instance {
    pub(super) project: Option<PathBuf>,
    /// The server's settings, with the project filled in.
    pub(super) server: McpServer,
    /// Cuts short the pause before the next attempt.
    pub(super) wanted: Notify,
    pub(super) usage: watch::Sender<Usage>,
    state: watch::Receiver<State>,
    added: Instant,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) connection: Option<Arc<Connection>>,
    pub(super) is_starting: bool,
    /// Why there is no connection. It stays while the next attempt runs.
    pub(super) failure: Option<Failure>,
}

pub(super) struct Failure {
    pub(super) message: String,
    /// When the failed attempt began.
    pub(super) attempt: Instant,
}

#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) leases: usize,
    pub(super) last: Instant,
    /// Whether a tool was called, so that the server may hold some state.
    pub(super) was_called: bool,
}

/// While this lives, an instance is not idle.
pub(super) struct Lease(Arc<Instance>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.usage.send_modify(|it| (it.leases, it.last) = (it.leases - 1, Instant::now()));
    }
}

impl Pool {
    pub(super) fn new(
        server: McpServer,
        no_project: PathBuf,
        added: mpsc::UnboundedSender<Added>,
    ) -> Self {
        Self { server, no_project, instances: Mutex::default(), added }
    }

    /// The live connection for a call. If there is none, this waits for one attempt to make it.
    pub(super) async fn borrow(
        &self,
        caller: &Caller,
    ) -> Result<(Arc<Connection>, Lease), BoxError> {
        let (asked, lease) = (Instant::now(), self.lease(caller));
        lease.0.usage.send_modify(|usage| usage.was_called = true);
        let connection = match lease.0.connection(asked).await {
            Some(connection) => connection?,
            // The generation closed after the call was accepted. The call must still run, so it
            // opens a connection of its own.
            None => {
                let server = &lease.0.server;
                let opened = timeout(server.start_timeout, Connection::open(server)).await;
                Arc::new(opened.map_err(|_| failure(server, "it did not answer"))??)
            }
        };
        Ok((connection, lease))
    }

    /// Has the caller's instance list the tools.
    pub(super) async fn fetch_tools(&self, demand: ToolDemand) -> Result<(), BoxError> {
        let (asked, lease) = (Instant::now(), self.lease(&demand.caller));
        if demand.is_urgent {
            return Ok(lease
                .0
                .connection(asked)
                .await
                .ok_or("its plugin has closed")?
                .map(drop)?);
        }
        let mut state = lease.0.state.clone();
        let tried = state.wait_for(|state| state.connection.is_some() || state.failure.is_some());
        drop(timeout_at(lease.0.added + LIST_WAITS, tried).await);
        Ok(())
    }

    /// The caller's instance, which is started if there is none.
    fn lease(&self, caller: &Caller) -> Lease {
        let project = (self.server.depends_on_project())
            .then(|| project::of(caller).unwrap_or_else(|| self.no_project.clone()));
        let mut instances = self.instances.lock();
        let instance = instances.entry(project.clone()).or_insert_with(|| self.add(project));
        instance.usage.send_modify(|usage| usage.leases += 1);
        Lease(instance.clone())
    }

    fn add(&self, project: Option<PathBuf>) -> Arc<Instance> {
        let server =
            project.as_ref().map_or_else(|| self.server.clone(), |it| self.server.in_project(it));
        let (tell, state) = watch::channel(State { is_starting: true, ..State::default() });
        let added = Instant::now();
        let usage = watch::Sender::new(Usage { leases: 0, last: added, was_called: false });
        let instance =
            Arc::new(Instance { project, server, wanted: Notify::new(), usage, state, added });
        drop(self.added.send((instance.clone(), tell)));
        instance
    }

    /// Removes an instance and returns `true`, unless a call is using it, or it is the last one and
    /// `must_one_stay` is set.
    pub(super) fn retire(&self, instance: &Instance, must_one_stay: bool) -> bool {
        let mut instances = self.instances.lock();
        let stays = instance.usage.borrow().leases > 0 || (must_one_stay && instances.len() == 1);
        !stays && instances.remove(&instance.project).is_some()
    }

    /// Closes every connection, and waits for the servers to exit.
    pub(super) async fn close_all(self) {
        let closed = |instance: Arc<Instance>| {
            instance.state.borrow().connection.as_ref().map(|last| last.closed.clone())
        };
        futures::future::join_all(self.instances.into_inner().into_values().filter_map(closed))
            .await;
    }
}

impl Instance {
    /// Waits for a connection, or for the error of an attempt that failed after `asked`. Returns
    /// `None` if the generation has closed, so that no more attempts are made.
    async fn connection(&self, asked: Instant) -> Option<Result<Arc<Connection>, String>> {
        let (mut states, mut has_joined) = (self.state.clone(), false);
        loop {
            {
                let state = states.borrow_and_update();
                let is_news = |failure: &&Failure| {
                    failure.attempt >= asked || (has_joined && asked.elapsed() > SHORT_WAIT)
                };
                match (&state.connection, state.failure.as_ref().filter(is_news)) {
                    (Some(live), _) if !live.is_closed() => {
                        return Some(Ok(live.clone()));
                    }
                    // The connection has just closed, and `upkeep` is about to publish that.
                    (Some(_), _) => {}
                    (None, Some(failure)) => return Some(Err(failure.message.clone())),
                    (None, None) if state.is_starting => has_joined = true,
                    (None, None) => self.wanted.notify_one(),
                }
            }
            states.changed().await.ok()?;
        }
    }
}
