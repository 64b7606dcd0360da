//! A generation's tasks: keeping each instance of its server connected, and its tool list fresh.

use std::{collections::BTreeMap, convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use outlast_actors::{BoxError, Scope, units::format_duration};
use parking_lot::Mutex;
use rmcp::model::SubscriptionFilter;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};

use super::{
    McpServer,
    connection::{Connection, failure},
    pool::{Failure, Instance, Pool, State},
    tool,
};

/// How long listing the tools again may take.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
/// If a project's instance has only listed its tools, it has no state to lose and stops after this
/// long.
const UNCALLED_IDLE_LIMIT: Duration = Duration::from_secs(60);
const NEXT_STEP: &str = "It is tried again by itself, and at the next call. If its settings are \
                         wrong, correct them and run `outlast reload`.";

/// Pauses that double, from a tenth of a second to half a minute.
#[derive(Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(30);

    pub(super) async fn pause(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(100), Self::LONGEST);
        sleep(self.0).await;
    }
}

/// What the tasks of one generation share.
struct Upkeep {
    pool: Arc<Pool>,
    scope: Scope,
    /// Whether any instance has listed the tools yet.
    is_listed: watch::Sender<bool>,
    /// What is wrong with each project's instance.
    troubles: Mutex<BTreeMap<Option<PathBuf>, String>>,
}

/// The first instance starts when the tools are first asked for, which an activation does at once.
pub(super) fn start(server: McpServer, scope: &Scope) {
    let (prefix, no_project) =
        (format!("{}_", server.name), scope.runtime().directory().join("no-project"));
    let (add, mut added) = mpsc::unbounded_channel();
    let pool = Arc::new(Pool::new(server, no_project, add));
    let upkeep = Arc::new(Upkeep {
        pool: pool.clone(),
        scope: scope.clone(),
        is_listed: watch::Sender::default(),
        troubles: Mutex::default(),
    });
    scope.spawn(async move {
        while let Some((instance, state)) = added.recv().await {
            upkeep.scope.spawn(upkeep.clone().keep(instance, state));
        }
    });
    let asked = pool.clone();
    scope.promise_tools(prefix, move |demand| {
        let pool = asked.clone();
        async move { pool.fetch_tools(demand).await }
    });
    scope.on_close(async move {
        // Wait for an idle server to exit, so that the next generation finds its ports and locks
        // free.
        if let Some(pool) = Arc::into_inner(pool) {
            pool.close_all().await;
        }
    });
}

impl Upkeep {
    /// Keeps an instance connected, and reconnects it after each failure, until it is retired as
    /// idle.
    async fn keep(self: Arc<Self>, instance: Arc<Instance>, state: watch::Sender<State>) {
        let mut backoff = Backoff::default();
        loop {
            let attempt = Instant::now();
            state.send_modify(|state| state.is_starting = true);
            let error = match self.connect(&instance).await {
                Ok(connection) => {
                    let since = Instant::now();
                    self.report(&instance, None);
                    state.send_replace(State {
                        connection: Some(connection.clone()),
                        ..State::default()
                    });
                    let cause = tokio::select! {
                        cause = connection.closed.clone() => cause,
                        never = self.follow_changes(&connection) => match never {},
                        never = listen(&connection) => match never {},
                        () = self.retire_when_idle(&instance) => return,
                    };
                    if since.elapsed() > Backoff::LONGEST {
                        backoff = Backoff::default();
                    }
                    failure(&instance.server, &cause)
                }
                Err(error) => error,
            };
            let message = self.explain(&instance, &error);
            self.report(&instance, Some(&message));
            state.send_replace(State {
                failure: Some(Failure { message, attempt }),
                ..State::default()
            });
            tokio::select! {
                () = backoff.pause() => {}
                () = instance.wanted.notified() => {}
                () = self.retire_when_idle(&instance) => return,
            }
        }
    }

    async fn connect(&self, instance: &Instance) -> Result<Arc<Connection>, BoxError> {
        let Instance { server, project, .. } = instance;
        if project.as_ref() == Some(&self.pool.no_project) && self.scope.runtime().owns_directory()
        {
            // If this fails, the server's start fails too, with an error that names the directory.
            drop(std::fs::create_dir(&self.pool.no_project));
        }
        let mut step = "answer the handshake";
        let starting = async {
            let connection = Connection::open(server).await?;
            step = "list its tools";
            self.publish_tools(&connection).await?;
            Ok(Arc::new(connection))
        };
        let started = timeout(server.start_timeout, starting).await;
        started.unwrap_or_else(|_| {
            let limit = format_duration(server.start_timeout);
            let cause = format!(
                "it did not {step} within {limit}. If it needs longer, raise `start_timeout`"
            );
            Err(failure(server, &cause))
        })
    }

    fn explain(&self, instance: &Instance, error: &BoxError) -> String {
        let place = match &instance.project {
            Some(project) if *project == self.pool.no_project => {
                "It was started in an empty directory, since the caller is in no project. ".into()
            }
            Some(project) => format!("It was started for the project {}. ", project.display()),
            None => String::new(),
        };
        format!("{error}\n{place}{NEXT_STEP}")
    }

    /// Sets or clears the trouble that the plugin's status shows for an instance.
    fn report(&self, instance: &Instance, trouble: Option<&str>) {
        let mut troubles = self.troubles.lock();
        let before = match trouble {
            Some(trouble) => troubles.insert(instance.project.clone(), trouble.into()),
            None => troubles.remove(&instance.project),
        };
        if trouble.is_some() && trouble != before.as_deref() {
            tracing::warn!(server = instance.server.name, trouble, "an MCP server is down");
        }
        self.scope.set_troubles(troubles.values().cloned());
    }

    /// Resolves once a project's instance has been idle for long enough and has left the pool.
    async fn retire_when_idle(&self, instance: &Instance) {
        if instance.project.is_none() {
            return std::future::pending().await;
        }
        let (mut usages, mut listed) = (instance.usage.subscribe(), self.is_listed.subscribe());
        loop {
            let (usage, is_listed) = (*usages.borrow_and_update(), *listed.borrow_and_update());
            let limit = instance.server.stop_when_idle;
            let limit = if usage.was_called { limit } else { limit.min(UNCALLED_IDLE_LIMIT) };
            let left = limit.saturating_sub(usage.last.elapsed());
            // Until the tools are listed, one instance has to go on trying.
            if left.is_zero() && self.pool.retire(instance, !is_listed) {
                return self.report(instance, None);
            }
            tokio::select! {
                () = sleep(left), if !left.is_zero() => {}
                _ = usages.changed() => {}
                _ = listed.changed() => {}
            }
        }
    }

    async fn publish_tools(&self, connection: &Connection) -> Result<(), BoxError> {
        self.scope.set_tools(tool::of(connection, &self.pool).await?)?;
        self.is_listed.send_replace(true);
        Ok(())
    }

    async fn follow_changes(&self, connection: &Connection) -> Infallible {
        loop {
            connection.client.tools_changed.notified().await;
            connection.peer.clear_response_cache().await;
            let published = timeout(PATIENCE, self.publish_tools(connection)).await;
            if let Err(error) = published.unwrap_or_else(|late| Err(late.into())) {
                tracing::warn!(server = connection.server.name, %error, "the old tool list stays");
            }
        }
    }
}

/// Since revision 2026-07-28, a server announces changes only to a client that listens.
async fn listen(connection: &Connection) -> Infallible {
    let must_listen = connection.peer.peer_info().is_some_and(|info| {
        let tools = info.capabilities.tools.as_ref();
        !info.protocol_version.has_initialize()
            && tools.is_some_and(|tools| tools.list_changed == Some(true))
    });
    if !must_listen {
        return std::future::pending().await;
    }
    let mut backoff = Backoff::default();
    loop {
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        if let Ok(mut changes) = connection.peer.listen(filter).await {
            // The list may have changed while nobody listened.
            connection.client.tools_changed.notify_one();
            while let Ok(Some(_)) = changes.next().await {
                connection.client.tools_changed.notify_one();
            }
        }
        backoff.pause().await;
    }
}
