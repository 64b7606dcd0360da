//! One connection to a server. It closes when its last borrower drops it.

use std::time::Duration;

use futures::{
    FutureExt as _,
    future::{BoxFuture, Shared},
};
use outlast_actors::{BoxError, Context, text};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequest, CallToolRequestParams, ProtocolVersion, ServerResult},
    service::{
        ClientInitializeError, ClientLifecycleMode, ClientServiceExt as _,
        RunningServiceCancellationToken,
    },
};
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Endpoint, McpServer,
    client::Client,
    fault::{self, Kind},
    health::Health,
    http, process,
    stdio::StdioTransport,
};

/// How long a stopped job may spend on telling the server. It is less than a graceful stop allows.
pub(super) const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);
/// If a job is stopped just after its call was sent, the server has this long to name the task that
/// the call became. A graceful stop allows a little more.
const TASK_DUE: Duration = Duration::from_secs(2);
/// How long a failed call waits to learn whether its connection is still good.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    pub(super) server: McpServer,
    pub(super) peer: Peer<RoleClient>,
    pub(super) client: Client,
    /// Resolves with the reason once the connection takes no more calls and the server's process,
    /// if any, is gone. Over HTTP, calls that are under way continue.
    pub(super) closed: Shared<BoxFuture<'static, String>>,
    health: Health,
    close: Option<RunningServiceCancellationToken>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(close) = self.close.take() {
            close.cancel();
        }
    }
}

impl Connection {
    pub(super) async fn open(server: &McpServer) -> Result<Self, BoxError> {
        let either_revision = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        // A server may know `server/discover` and yet serve only the older revisions, or may exit
        // at any request before `initialize`.
        for lifecycle in [either_revision, ClientLifecycleMode::Initialize] {
            if let Some(connection) = Self::negotiate(server, lifecycle).await? {
                return Ok(connection);
            }
        }
        Err(failure(server, "it speaks no revision of MCP that Outlast knows"))
    }

    /// Gives `None` if the older handshake might still work, on a new connection.
    async fn negotiate(
        server: &McpServer,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Option<Self>, BoxError> {
        let is_probe = matches!(lifecycle, ClientLifecycleMode::Auto { .. });
        let client = Client::new(server);
        let health = Health::default();
        let (service, exit) = match &server.endpoint {
            Endpoint::Stdio(program) => {
                let process = process::spawn(program)
                    .map_err(|error| failure(server, &process::explain(program, &error)))?;
                let exit = process.exit.clone();
                let lines = StdioTransport::new(process, health.clone())?;
                (client.clone().serve_with_lifecycle(lines, lifecycle).await, Some(exit))
            }
            Endpoint::Http { url, headers } => {
                let http =
                    http::transport(url, headers, health.clone(), client.tools_changed.clone())
                        .map_err(|cause| failure(server, &cause))?;
                (client.clone().serve_with_lifecycle(http, lifecycle).await, None)
            }
        };
        let service = match (service, &exit) {
            (Ok(service), _) => service,
            (Err(ClientInitializeError::NoCompatibleProtocolVersion { .. }), None) if is_probe => {
                return Ok(None);
            }
            (Err(error), None) => return Err(failure(server, &fault::describe_handshake(&error))),
            (Err(error), Some(exit)) => {
                let last_words = exit.describe().await;
                if is_probe {
                    return Ok(None);
                }
                let cause = health.loss().unwrap_or_else(|| fault::describe_handshake(&error));
                let step = "Check its `command`, `args` and `env` by running it in a terminal.";
                return Err(failure(server, &format!("{cause}; {last_words}\n{step}")));
            }
        };
        let peer = service.peer().clone();
        let close = Some(service.cancellation_token());
        let serving = tokio::spawn(service.waiting());
        let (watched, asked, named) = (health.clone(), peer.clone(), server.clone());
        let closed = async move {
            let Some(exit) = exit else {
                return tokio::select! {
                    _ = serving => "the connection closed".into(),
                    cause = watched.lost() => without_secrets(&named, &cause),
                    never = watched.check_when_doubted(&asked) => match never {},
                };
            };
            let _ = serving.await;
            let last_words = exit.describe().await;
            match watched.loss() {
                Some(cause) => format!("{cause}, so it was stopped: {last_words}"),
                None => last_words,
            }
        };
        let closed = closed.boxed().shared();
        Ok(Some(Self { server: server.clone(), peer, client, closed, health, close }))
    }

    /// Whether a new call should wait for the next connection.
    pub(super) fn is_closed(&self) -> bool {
        self.peer.is_transport_closed() || self.health.loss().is_some()
    }

    /// Sends one `tools/call`. If the job is stopped before the reply, this cancels the request and
    /// returns `None`. If the call has just become a task, it returns that task for the caller to
    /// stop.
    pub(super) async fn call(
        &self,
        params: CallToolRequestParams,
        cx: &Context,
    ) -> Result<Option<ServerResult>, BoxError> {
        let request = CallToolRequest::new(params).into();
        let (mut sent, _route) =
            self.check(self.client.send(&self.peer, request, cx).await).await?;
        let task_due = Instant::now() + TASK_DUE;
        tokio::select! {
            biased;
            reply = &mut sent.rx => {
                let reply = reply.unwrap_or(Err(ServiceError::TransportClosed));
                return self.check(reply).await.map(Some);
            }
            _ = cx.stop_requested() => {}
        }
        // Cancelling a request does not stop a task that it has made, and loses the task's id.
        if self.peer.peer_info().is_some_and(|info| info.capabilities.supports_tasks())
            && let Ok(Ok(Ok(reply))) = timeout_at(task_due, &mut sent.rx).await
        {
            return Ok(matches!(reply, ServerResult::CreateTaskResult(_)).then_some(reply));
        }
        let _ = timeout(CANCEL_TIMEOUT, sent.cancel(None)).await;
        Ok(None)
    }

    /// Turns an error into a message for the user, with the end of stderr if the server died. If
    /// the error shows that the connection is lost, the connection is closed before another call
    /// can use it.
    pub(super) async fn check<T>(&self, outcome: Result<T, ServiceError>) -> Result<T, BoxError> {
        let error = match outcome {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let mut cause = fault::describe_request(&error);
        match (&self.server.endpoint, Kind::of(&error)) {
            (Endpoint::Stdio(_), Some(Kind::Outage)) => {
                if let Ok(last_words) = timeout(Duration::from_secs(5), self.closed.clone()).await {
                    let step = "The call may have run. The next one gets a new server.";
                    cause = format!("{last_words}\n{step}");
                }
            }
            (Endpoint::Http { .. }, Some(Kind::Outage | Kind::Refusal)) => {
                let examined = timeout(CHECK_TIMEOUT, self.health.examine(&self.peer)).await;
                if examined.is_err() {
                    self.health.doubt();
                }
            }
            _ => {}
        }
        Err(failure(&self.server, &cause))
    }
}

pub(super) fn failure(server: &McpServer, cause: &str) -> BoxError {
    format!("the MCP server {:?} failed: {}", server.name, without_secrets(server, cause)).into()
}

fn without_secrets(server: &McpServer, cause: &str) -> String {
    match &server.endpoint {
        Endpoint::Http { url, headers } => text::message(&http::redact(cause, url, headers), 4096),
        Endpoint::Stdio(_) => text::message(cause, 4096),
    }
}
