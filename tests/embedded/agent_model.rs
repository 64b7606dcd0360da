//! A model server on loopback, whose replies the test gives.

use axum::{Json, Router, http::HeaderMap, http::StatusCode, routing::post};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

use crate::harness::*;

pub(crate) const KEY: &str = "test-key";

pub(crate) struct Model {
    pub(crate) api: &'static str,
    pub(crate) endpoint: String,
    requests: mpsc::UnboundedReceiver<Request>,
}

/// Dropping it fails the request.
pub(crate) struct Request {
    api: &'static str,
    body: Value,
    reply: oneshot::Sender<Value>,
}

impl Model {
    pub(crate) async fn serve(api: &'static str) -> Self {
        let (path, header) = match api {
            "openai" => ("/v1/chat/completions", "authorization"),
            _ => ("/v1/messages", "x-api-key"),
        };
        let (sender, requests) = mpsc::unbounded_channel();
        let handle = move |headers: HeaderMap, Json(body): Json<Value>| async move {
            assert_has(headers[header].to_str().unwrap(), KEY);
            assert_eq!(body["model"], "scripted");
            let (reply, replied) = oneshot::channel();
            let _ = sender.send(Request { api, body, reply });
            replied.await.map(Json).map_err(|_| (StatusCode::BAD_REQUEST, "no such model"))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route(path, post(handle))).into_future());
        Self { api, endpoint, requests }
    }

    /// The next request, whose last message must have `part`.
    pub(crate) async fn hears(&mut self, part: &str) -> Request {
        let request = soon(self.requests.recv()).await.unwrap();
        assert_has(request.body["messages"].as_array().unwrap().last().unwrap(), part);
        request
    }
}

impl Request {
    /// How often `part` is in the conversation.
    pub(crate) fn count(&self, part: &str) -> usize {
        self.body["messages"].to_string().matches(part).count()
    }

    pub(crate) fn says(self, text: &str) {
        self.replies(json!({"content": text}), json!({"type": "text", "text": text}));
    }

    /// Every call has the same id, as with some real servers.
    pub(crate) fn calls(self, name: &str, input: Value) {
        assert_has(&self.body["tools"], &format!(r#""name":"{name}""#));
        let function = json!({"name": name, "arguments": input.to_string()});
        self.replies(
            json!({"tool_calls": [{"id": "call_0", "type": "function", "function": function}]}),
            json!({"type": "tool_use", "id": "call_0", "name": name, "input": input}),
        );
    }

    fn replies(self, message: Value, block: Value) {
        let body = match self.api {
            "openai" => json!({"choices": [{"message": message}]}),
            _ => json!({"content": [block]}),
        };
        self.reply.send(body).unwrap();
    }
}
