//! Routes a server's own requests and notifications to the job that they are about.

#![expect(
    deprecated,
    reason = "the newest revision phases roots out, and servers still ask for them"
)]

use std::sync::Arc;

use outlast_actors::{Answer, BoxError, Context, Progress};
use parking_lot::Mutex;
use rmcp::{
    ClientHandler, ErrorData, Peer, RoleClient, ServiceError,
    model::{
        ClientCapabilities, ClientConfig, ClientRequest, ElicitRequestParams, ElicitResult,
        ElicitationAction, Implementation, InputRequest, InputRequests, InputResponses,
        ListRootsResult, ProgressNotificationParam, ProgressToken, ProtocolVersion, RequestId,
        Root,
    },
    service::{
        InboundStreamOrigin, NotificationContext, PeerRequestOptions, RequestContext, RequestHandle,
    },
};
use serde_json::json;
use tokio::sync::Notify;
use url::Url;

use super::{Endpoint, McpServer};

/// Our side of one connection.
#[derive(Clone, Default)]
pub(super) struct Client {
    calls: Arc<Mutex<Vec<Call>>>,
    /// Held from before a request is sent until it is in `calls`. Otherwise the server's first
    /// progress report could arrive before its call is listed.
    sending: Arc<tokio::sync::Mutex<()>>,
    pub(super) tools_changed: Arc<Notify>,
    root: Option<Root>,
}

struct Call {
    request: RequestId,
    token: ProgressToken,
    cx: Context,
}

/// While this lives, a request's progress and questions reach its job.
pub(super) struct Route<'a>(&'a Client, RequestId);

impl Drop for Route<'_> {
    fn drop(&mut self) {
        self.0.calls.lock().retain(|call| call.request != self.1);
    }
}

impl Client {
    pub(super) fn new(server: &McpServer) -> Self {
        let root = match &server.endpoint {
            Endpoint::Stdio(program) => program.root.as_ref(),
            Endpoint::Http { .. } => None,
        };
        let root = root.and_then(|root| Url::from_file_path(root).ok()).map(Root::new);
        Self { root, ..Self::default() }
    }

    fn roots(&self) -> ListRootsResult {
        ListRootsResult::new(self.root.iter().cloned().collect())
    }

    /// Answers each of a server's requests. Its questions go to the job's session.
    pub(super) async fn answer_all(
        &self,
        cx: &Context,
        requests: InputRequests,
    ) -> Result<InputResponses, BoxError> {
        let mut answers = InputResponses::new();
        for (key, request) in requests {
            let answer = match request {
                InputRequest::Elicitation(request) => json!(elicit(cx, request.params).await?),
                InputRequest::ListRoots(_) => json!(self.roots()),
                _ => return Err("the server asked for sampling, which is not offered".into()),
            };
            answers.insert(key, answer);
        }
        Ok(answers)
    }

    pub(super) async fn send(
        &self,
        peer: &Peer<RoleClient>,
        request: ClientRequest,
        cx: &Context,
    ) -> Result<(RequestHandle<RoleClient>, Route<'_>), ServiceError> {
        let _sending = self.sending.lock().await;
        let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        let (request, token) = (sent.id.clone(), sent.progress_token.clone());
        self.calls.lock().push(Call { request: request.clone(), token, cx: cx.clone() });
        Ok((sent, Route(self, request)))
    }

    /// Finds the job that a server's own request is about. Over HTTP, the stream identifies the
    /// call. Over stdio we assume the newest call, but only if all open calls belong to one
    /// session, so that no question reaches the wrong session.
    async fn asker(&self, origin: Option<&InboundStreamOrigin>) -> Option<Context> {
        let _sent = self.sending.lock().await;
        let calls = self.calls.lock();
        let call = match origin {
            Some(InboundStreamOrigin::OutboundRequest(id)) => {
                calls.iter().find(|call| call.request == *id)
            }
            _ => calls.last().filter(|newest| {
                calls.iter().all(|call| call.cx.session().id() == newest.cx.session().id())
            }),
        };
        call.map(|call| call.cx.clone())
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities =
            ClientCapabilities::builder().enable_elicitation().enable_tasks().build();
        capabilities.roots = self.root.is_some().then(Default::default);
        ClientConfig::new(capabilities, Implementation::new("outlast", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(
        &self,
        told: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let _sent = self.sending.lock().await;
        // Our tokens are numbers, which some servers give back as strings.
        let token = told.progress_token.0.to_string();
        if let Some(call) = self.calls.lock().iter().find(|call| call.token.0.to_string() == token)
        {
            let steps = Progress::steps(told.progress, told.total);
            call.cx.progress(match &told.message {
                Some(message) => steps.with_message(message),
                None => steps,
            });
        }
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        Ok(self.roots())
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let cx = self.asker(context.extensions.get()).await.ok_or_else(|| {
            ErrorData::invalid_request("cannot tell which call this question is about", None)
        })?;
        match context.ct.run_until_cancelled(elicit(&cx, request)).await {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(_)) | None => Ok(ElicitResult::new(ElicitationAction::Cancel)),
        }
    }
}

async fn elicit(cx: &Context, request: ElicitRequestParams) -> Result<ElicitResult, BoxError> {
    let ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } = request
    else {
        return Ok(ElicitResult::new(ElicitationAction::Decline));
    };
    let content = match cx.ask(&message, Some(serde_json::to_value(requested_schema)?)).await? {
        Answer::Value(value) => value,
        Answer::Allow => json!({}),
        _ => return Ok(ElicitResult::new(ElicitationAction::Decline)),
    };
    Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content))
}
