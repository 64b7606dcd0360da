//! The daemon's tools, served over MCP on stdio.
//!
//! Jobs, tasks and notices all live in the daemon, so this process can be killed at any moment. A
//! notice is acknowledged only after the response that carries it has been written.

mod call;
mod incoming;
mod outbox;
mod own_daemon;
mod progress;
mod question;
mod result;
mod room;
mod stdio;
mod task;
mod tools;
mod verb;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use outbox::Outbox;
use outlast::Caller;
use outlast_client::{Async, Client};
pub(crate) use own_daemon::SERVER_OF;
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt as _,
    model::{
        CallToolRequestParams, CallToolResponse, CancelTaskParams, DiscoverResult, GetTaskParams,
        GetTaskResult, Implementation, InitializeRequestParams, InitializeResult, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
        UpdateTaskParams,
    },
    service::{NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext},
};
use stdio::Stdio;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{cli::GRACE, wake::Pairing};

type Request = RequestContext<RoleServer>;

/// Where opencode and Codex name the conversation, in a request's `_meta`.
const SESSION_KEYS: [&str; 2] = ["ai.opencode/sessionID", "threadId"];

/// Serves until stdin closes. A request that names no session uses the one in `pairing`.
async fn serve(
    client: Client<Async>,
    pairing: Pairing,
    caller: Caller,
    background_after: Duration,
) -> Result<()> {
    let (outbox, hung_up) = (Arc::<Outbox>::default(), CancellationToken::new());
    let stdio = Stdio::new(outbox.clone(), hung_up.clone());
    let (listed, instructed) = Default::default();
    let server =
        Server { client, pairing, caller, background_after, outbox, listed, instructed, hung_up };
    match server.serve(stdio).await {
        Ok(running) => Ok(running.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("cannot open the MCP connection"),
    }
}

struct Server {
    client: Client<Async>,
    pairing: Pairing,
    caller: Caller,
    /// How long a call may go unanswered. Zero is for ever.
    background_after: Duration,
    outbox: Arc<Outbox>,
    listed: watch::Sender<tools::Listed>,
    /// The servers' instructions that the host was given in its handshake.
    instructed: Mutex<Vec<String>>,
    /// Cancelled when stdin closes.
    hung_up: CancellationToken,
}

impl Server {
    /// The client for the conversation that a request belongs to.
    fn client_for(&self, request: &Request) -> Result<Client<Async>, ErrorData> {
        let named = SESSION_KEYS.iter().find_map(|&key| Some((key, request.meta.get(key)?)));
        let Some((key, name)) = named.filter(|(_, name)| !name.is_null()) else {
            let session = self.pairing.session().unwrap_or_else(|| self.client.session().clone());
            return Ok(self.client.acting_as(session));
        };
        let session = serde_json::from_value(name.clone())
            .map_err(|why| ErrorData::invalid_params(format!("wrong _meta.{key}: {why}"), None))?;
        Ok(self.client.acting_as(session))
    }

    /// Returns once a call's time is up and the daemon does not answer. A daemon that answers
    /// enforces the limit itself, and may rightly let the call run longer, for example if its tool
    /// is not allowed in the background.
    async fn silence(&self) -> outlast_client::Error {
        if self.background_after.is_zero() {
            return std::future::pending().await;
        }
        tokio::time::sleep(self.background_after).await;
        loop {
            if let Err(error) = self.client.due(Instant::now(), GRACE).check_alive().await {
                return error;
            }
            tokio::time::sleep(GRACE).await;
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(capabilities.enable_tasks().build())
            .with_server_info(Implementation::new("outlast", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        hello: InitializeRequestParams,
        request: Request,
    ) -> Result<InitializeResult, ErrorData> {
        request.peer.set_peer_info(hello.clone());
        Ok(self.negotiate_initialize(&hello)?.with_instructions(self.instructions().await))
    }

    async fn discover(&self, _: Request) -> Result<DiscoverResult, ErrorData> {
        let info = self.get_info().with_instructions(self.instructions().await);
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: Request,
    ) -> Result<ListToolsResult, ErrorData> {
        own_daemon::refuse(&request, self.client.home())?;
        Ok(ListToolsResult::with_all_items(self.tools().await.map_err(protocol_error)?))
    }

    /// In revision 2025-11-25, every host is told when the list of tools changes.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.tool_changes();
        tokio::spawn(self.hung_up.clone().run_until_cancelled_owned(async move {
            loop {
                changes.next().await;
                let _ = context.peer.notify_tool_list_changed().await;
            }
        }));
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// In revision 2026-07-28, only a host that subscribes is told when the list of tools changes.
    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let is_wanted = subscription.accepted().tools_list_changed == Some(true);
        let mut changes = self.tool_changes();
        loop {
            tokio::select! {
                () = changes.next(), if is_wanted => {}
                () = subscription.cancelled() => return Ok(()),
                () = self.hung_up.cancelled() => return Ok(()),
            }
            let _ = subscription.sink().notify_tool_list_changed().await;
        }
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let client = self.client_for(&request)?;
        tokio::select! {
            biased;
            response = self.call(&client, call, &request) => response.map_err(protocol_error),
            error = self.silence() => Ok(call::unanswered(error).into()),
        }
    }

    async fn get_task(
        &self,
        task: GetTaskParams,
        request: Request,
    ) -> Result<GetTaskResult, ErrorData> {
        self.show_task(&task.task_id, &request).await.map_err(protocol_error)
    }

    async fn update_task(&self, task: UpdateTaskParams, _: Request) -> Result<(), ErrorData> {
        self.answer_task(&task.task_id, task.input_responses).await.map_err(protocol_error)
    }

    async fn cancel_task(&self, task: CancelTaskParams, request: Request) -> Result<(), ErrorData> {
        self.stop_task(&task.task_id, &request).await.map_err(protocol_error)
    }
}

fn protocol_error(error: anyhow::Error) -> ErrorData {
    let message = format!("{error:#}");
    match error.downcast_ref().and_then(outlast_client::Error::code) {
        Some("unknown_tool" | "unknown_job") => ErrorData::invalid_params(message, None),
        _ => error.downcast().unwrap_or_else(|_| ErrorData::internal_error(message, None)),
    }
}
