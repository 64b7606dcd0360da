//! A real MCP server for the tests, over stdio (this binary, run again) or HTTP on loopback.
//!
//! It is steered through files in its directory, and leaves word of what it saw there.

use std::{borrow::Cow, fs, io::Write as _, path::PathBuf, sync::Arc, time::Duration};

use outlast::mcp::McpServer;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt as _,
    model::*,
    service::{RequestContext, SubscriptionContext},
    transport::streamable_http_server::{
        StreamableHttpService, session::local::LocalSessionManager,
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::{Place, until};

pub(crate) const OLD: &str = "2025-11-25";
pub(crate) const NEW: &str = "2026-07-28";
const TOOLS: [&str; 11] =
    ["ask", "die", "echo", "fail", "garble", "grow", "hold", "image", "pid", "task", "tick"];

pub(crate) fn stdio(place: &Place, revision: &str) -> McpServer {
    McpServer::stdio("t", std::env::current_exe().unwrap())
        .args(["mcp_server::serve_on_stdio", "--exact", "--ignored", "--nocapture"])
        .env("MCP_REVISION", revision)
        .cwd(place.path(""))
}

pub(crate) async fn http(place: &Place, revision: &str) -> McpServer {
    let server = Server { directory: place.path(""), revision: revision.into() };
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, <_>::default());
    let guard = async |request: axum::extract::Request, next: axum::middleware::Next| match request
        .headers()
        .get("x-key")
        .is_some_and(|key| key == "sesame")
    {
        true => Ok(next.run(request).await),
        false => Err(axum::http::StatusCode::FORBIDDEN),
    };
    let routes =
        axum::Router::new().nest_service("/mcp", service).layer(axum::middleware::from_fn(guard));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp?key=sesame", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    McpServer::http("t", url).header("x-key", "sesame")
}

pub(crate) fn schema() -> Value {
    json!({"type": "object", "properties": {"text": {"type": "string"}}, "x-own": [1]})
}

#[tokio::test]
#[ignore = "the server that other tests start"]
async fn serve_on_stdio() {
    // Ends the line that the test harness began.
    println!();
    let server = Server { directory: ".".into(), revision: std::env::var("MCP_REVISION").unwrap() };
    if let Ok(service) = server.serve(rmcp::transport::stdio()).await {
        service.waiting().await.unwrap();
    }
    std::process::exit(0);
}

#[derive(Clone)]
struct Server {
    directory: PathBuf,
    revision: String,
}

fn wire<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn said(text: impl ToString) -> Value {
    json!({"resultType": "complete", "content": [{"type": "text", "text": text.to_string()}]})
}

impl Server {
    fn has(&self, file: &str) -> bool {
        self.directory.join(file).exists()
    }

    fn note(&self, file: &str) {
        // The test may be over, and its directory gone.
        let _ = fs::write(self.directory.join(file), "");
    }

    fn task(&self) -> Task {
        let then = "2026-01-01T00:00:00Z";
        Task::new("one", TaskStatus::Working, then, then).with_poll_interval_ms(50)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(capabilities.enable_tasks().build())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        vec![wire(json!(self.revision))].into()
    }

    fn accepted_subscription_filter(&self, all: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(all.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let announce = async {
            until(|| self.has("grown")).await;
            let _ = context.sink().notify_tool_list_changed().await;
            std::future::pending().await
        };
        tokio::select! {
            () = announce => {}
            () = context.cancelled() => {}
        }
        Ok(())
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let start = page.and_then(|page| page.cursor).map_or(0, |at| at.parse().unwrap());
        let names = TOOLS.into_iter().chain(self.has("grown").then_some("extra"));
        let tool = |name| wire(json!({"name": name, "inputSchema": schema()}));
        let mut page =
            ListToolsResult::with_all_items(names.skip(start).take(4).map(tool).collect());
        page.next_cursor = (start < 8).then(|| (start + 4).to_string());
        Ok(page)
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let question = json!({"method": "elicitation/create", "params": {
            "mode": "form",
            "message": "Which colour?",
            "requestedSchema": {"type": "object", "properties": {"colour": {"type": "string"}}},
        }});
        let result = match &*call.name {
            "ask" if self.revision == OLD => {
                said(json!(context.peer.send_request(wire(question)).await.unwrap()))
            }
            "ask" => match call.input_responses {
                Some(answers) => said(&answers["colour"]),
                None => {
                    let requests = wire(json!({"colour": question}));
                    return Ok(InputRequiredResult::from_input_requests(requests).into());
                }
            },
            "die" => {
                eprintln!("out of cheese");
                std::process::exit(3);
            }
            "echo" => said(call.arguments.unwrap()["text"].as_str().unwrap()),
            "fail" => {
                json!({"content": [{"type": "text", "text": "no such row"}], "isError": true})
            }
            "garble" => {
                std::io::stdout().write_all(b"<html>\xff{\"jsonrpc\":\n").unwrap();
                context.ct.cancelled().await;
                said("late")
            }
            "grow" => {
                self.note("grown");
                if self.revision == OLD {
                    context.peer.notify_tool_list_changed().await.unwrap();
                }
                said("grown")
            }
            "hold" => {
                self.note("held");
                tokio::select! {
                    () = until(|| self.has("go")) => {}
                    () = context.ct.cancelled() => self.note("told"),
                }
                said("released")
            }
            "image" => json!({"structuredContent": {"width": 1}, "content": [
                {"type": "image", "mimeType": "image/png", "data": "AAEC"},
                {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "words"}},
                {"type": "resource_link", "uri": "file:///b.txt", "name": "b"},
            ]}),
            "pid" => {
                if self.has("noisy") {
                    println!("ready\n{{ rows: 1 }}\n{}", json!({"level": "info"}));
                }
                said(std::process::id())
            }
            "task" => {
                assert!(!self.has("created"), "the call was replayed");
                self.note("created");
                until(|| !self.has("slow")).await;
                return Ok(CreateTaskResult::new(self.task()).into());
            }
            _ => {
                let token = context.meta.get_progress_token().unwrap();
                for step in 1..=30 {
                    let told = json!({"progressToken": token, "progress": step, "total": 30});
                    let _ = context.peer.notify_progress(wire(told)).await;
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                said("ticked")
            }
        };
        Ok(wire::<CallToolResult>(result).into())
    }

    async fn get_task(
        &self,
        _: GetTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        self.note("polled");
        let payload = match (self.has("told"), self.has("go")) {
            (true, _) => TaskPayload::Cancelled,
            (_, true) => TaskPayload::Completed { result: wire(said("task done")) },
            _ => TaskPayload::Working,
        };
        Ok(GetTaskResult::new(DetailedTask::new(self.task(), payload)))
    }

    async fn cancel_task(
        &self,
        _: CancelTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.note("told");
        Ok(())
    }
}
