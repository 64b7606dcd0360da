//! A generation's one task: keeping its server connected and its tool list fresh.

use std::{convert::Infallible, sync::Arc, time::Duration};

use outlast_actors::{BoxError, Scope};
use rmcp::model::SubscriptionFilter;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    McpServer,
    connection::{Connection, failure},
    tool,
};

/// How long connecting again, or listing the tools again, may take.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// The latest connection, or why there is none.
pub(super) type Latest = Result<Arc<Connection>, String>;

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

struct Upkeep {
    server: McpServer,
    scope: Scope,
    latest: watch::Sender<Latest>,
}

pub(super) async fn start(server: McpServer, scope: Scope) -> Result<(), BoxError> {
    let latest = watch::Sender::new(Err(String::new()));
    let upkeep = Upkeep { server, scope: scope.clone(), latest: latest.clone() };
    let connection = upkeep.connect().await?;
    scope.spawn(upkeep.run(connection));
    scope.on_close(async move {
        // An idle server is seen out, so that its successor finds its ports and locks free.
        if latest.receiver_count() == 0
            && let Ok(connection) = latest.send_replace(Err(String::new()))
            && let Some(closed) = Arc::into_inner(connection).map(|last| last.closed.clone())
        {
            closed.await;
        }
    });
    Ok(())
}

impl Upkeep {
    async fn run(self, mut connection: Arc<Connection>) {
        let mut backoff = Backoff::default();
        loop {
            let since = Instant::now();
            let cause = tokio::select! {
                cause = connection.closed.clone() => cause,
                never = self.follow_changes(&connection) => match never {},
                never = listen(&connection) => match never {},
            };
            tracing::warn!(server = self.server.name, cause, "an MCP server was lost");
            if since.elapsed() > Backoff::LONGEST {
                backoff = Backoff::default();
            }
            connection = loop {
                backoff.pause().await;
                let error = match timeout(PATIENCE, self.connect()).await {
                    Ok(Ok(connection)) => break connection,
                    Ok(Err(error)) => error,
                    Err(_) => failure(&self.server, "it did not answer when it was restarted"),
                };
                drop(self.latest.send_replace(Err(error.to_string())));
            };
        }
    }

    async fn connect(&self) -> Result<Arc<Connection>, BoxError> {
        let connection = Arc::new(Connection::open(&self.server).await?);
        self.publish_tools(&connection).await?;
        drop(self.latest.send_replace(Ok(connection.clone())));
        Ok(connection)
    }

    async fn publish_tools(&self, connection: &Connection) -> Result<(), BoxError> {
        let tools = tool::of(connection, self.latest.subscribe()).await?;
        Ok(self.scope.set_tools(tools)?)
    }

    async fn follow_changes(&self, connection: &Connection) -> Infallible {
        loop {
            connection.client.tools_changed.notified().await;
            connection.peer.clear_response_cache().await;
            let published = timeout(PATIENCE, self.publish_tools(connection)).await;
            if let Err(error) = published.unwrap_or_else(|late| Err(late.into())) {
                tracing::warn!(server = self.server.name, %error, "the old tool list stays");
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
