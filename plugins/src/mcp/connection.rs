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
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    sync::broadcast,
    time::{Instant, timeout, timeout_at},
};

use super::{
    Endpoint, McpServer,
    client::Client,
    process,
    stdio::{Garbage, Lines},
};

/// How long a stopped job spends on telling the server. It is less than a graceful stop allows.
pub(super) const TELLING: Duration = Duration::from_secs(2);
/// How long after a call its task is expected. A graceful stop allows a little more.
const TASK_DUE: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    pub(super) server: McpServer,
    pub(super) peer: Peer<RoleClient>,
    pub(super) client: Client,
    /// Resolves with the reason once the connection has closed and its process is gone.
    pub(super) closed: Shared<BoxFuture<'static, String>>,
    garbage: broadcast::Sender<Garbage>,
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
        let garbage = broadcast::Sender::new(16);
        let (service, exit) = match &server.endpoint {
            Endpoint::Stdio(program) => {
                let process = process::spawn(program).map_err(|error| {
                    let place = program.cwd.as_ref().map(|cwd| format!(" in {}", cwd.display()));
                    format!(
                        "cannot run {:?}{}: {error}",
                        program.command,
                        place.unwrap_or_default()
                    )
                })?;
                let exit = process.exit.clone();
                let lines = Lines::new(process, garbage.clone());
                (client.clone().serve_with_lifecycle(lines, lifecycle).await, Some(exit))
            }
            Endpoint::Http { url, headers } => {
                // Calls are long, and the runtime already limits how many there are.
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .max_concurrent_requests(1 << 16);
                for (name, value) in headers {
                    let (Ok(key), Ok(value)) = (name.parse(), value.parse()) else {
                        return Err(format!("the header {name:?} has a bad name or value").into());
                    };
                    config.custom_headers.insert(key, value);
                }
                let http = StreamableHttpClientTransport::from_config(config);
                (client.clone().serve_with_lifecycle(http, lifecycle).await, None)
            }
        };
        let service = match (service, &exit) {
            (Ok(service), _) => service,
            (Err(ClientInitializeError::NoCompatibleProtocolVersion { .. }), None) => {
                return Ok(None);
            }
            (Err(error), None) => return Err(failure(server, &text::with_causes(&error))),
            (Err(error), Some(exit)) => {
                let last_words = exit.describe().await;
                if is_probe {
                    return Ok(None);
                }
                return Err(failure(server, &format!("{error}; {last_words}")));
            }
        };
        let peer = service.peer().clone();
        let close = Some(service.cancellation_token());
        let serving = tokio::spawn(service.waiting());
        let closed = async move {
            let _ = serving.await;
            match exit {
                Some(exit) => exit.describe().await,
                None => "the connection closed".into(),
            }
        };
        let closed = closed.boxed().shared();
        Ok(Some(Self { server: server.clone(), peer, client, closed, garbage, close }))
    }

    /// Sends one `tools/call`. If the job is stopped first, tells the server and gives `None`,
    /// or gives the task that the call has just become.
    pub(super) async fn call(
        &self,
        params: CallToolRequestParams,
        cx: &Context,
    ) -> Result<Option<ServerResult>, BoxError> {
        let mut garbage = self.garbage.subscribe();
        let request = CallToolRequest::new(params).into();
        let (mut sent, _route) =
            self.check(self.client.send(&self.peer, request, cx).await).await?;
        let task_due = Instant::now() + TASK_DUE;
        let garbled = async {
            loop {
                if let Ok(Garbage { request, cause }) = garbage.recv().await
                    && request.is_none_or(|request| request == sent.id)
                {
                    return cause;
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            reply = &mut sent.rx => {
                let reply = reply.unwrap_or(Err(ServiceError::TransportClosed));
                return self.check(reply).await.map(Some);
            }
            cause = garbled => Err(failure(&self.server, &cause)),
            _ = cx.stop_requested() => Ok(None),
        };
        // Cancelling a request does not stop a task that it has made, and loses the task's id.
        if outcome.is_ok()
            && self.peer.peer_info().is_some_and(|info| info.capabilities.supports_tasks())
            && let Ok(Ok(Ok(reply))) = timeout_at(task_due, &mut sent.rx).await
        {
            return Ok(matches!(reply, ServerResult::CreateTaskResult(_)).then_some(reply));
        }
        let _ = timeout(TELLING, sent.cancel(None)).await;
        outcome
    }

    /// Puts an error in words, which for a server that died are its last ones.
    pub(super) async fn check<T>(&self, outcome: Result<T, ServiceError>) -> Result<T, BoxError> {
        let is_child = matches!(self.server.endpoint, Endpoint::Stdio(_));
        let cause = match outcome {
            Ok(value) => return Ok(value),
            Err(ServiceError::McpError(error)) => error.to_string(),
            Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_)))
                if is_child =>
            {
                let last_words = timeout(Duration::from_secs(5), self.closed.clone()).await;
                last_words.unwrap_or_else(|_| text::with_causes(&error))
            }
            Err(error) => text::with_causes(&error),
        };
        Err(failure(&self.server, &cause))
    }
}

pub(super) fn failure(server: &McpServer, cause: &str) -> BoxError {
    // An HTTP error quotes the URL, whose query can hold a key.
    let query = match &server.endpoint {
        Endpoint::Http { url, .. } => url.find('?').map(|start| &url[start..]),
        Endpoint::Stdio(_) => None,
    };
    let cause = query.map_or_else(|| cause.into(), |query| cause.replace(query, ""));
    format!("the MCP server {:?} failed: {}", server.name, text::message(&cause, 4096)).into()
}
