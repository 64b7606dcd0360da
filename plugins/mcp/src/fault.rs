//! Failures of a connection, in plain words.
//!
//! If a request will get no answer, the transport answers it with a [`Fault`] in the form of a
//! JSON-RPC error. That fails the one request, and leaves the others on the connection alone.

use std::{error::Error, fmt};

use outlast_actors::text;
use rmcp::{
    ErrorData, ServiceError,
    model::{ErrorCode, RequestId},
    service::ClientInitializeError,
    transport::streamable_http_client::StreamableHttpError,
};
use serde_json::{Value, json};

const NOT_MCP: &str = "Check that it is an MCP server, and update it";

/// What a fault says about the server. The numbers are error codes, far from any that MCP uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The server is down or out of reach, perhaps only for a while.
    Outage = -2_000_000_001,
    /// The server asks for fewer requests.
    Busy = -2_000_000_002,
    /// The server refused the request, or its reply is not MCP.
    Refusal = -2_000_000_003,
}

/// Why a request has no answer, and what to do about it.
#[derive(Debug, Clone)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) words: String,
}

impl Kind {
    pub(super) fn because(self, words: impl Into<String>) -> Fault {
        Fault { kind: self, words: words.into() }
    }

    /// `None` for an error that the server itself answered with.
    pub(super) fn of(error: &ServiceError) -> Option<Self> {
        match error {
            ServiceError::McpError(error) => Self::with_code(error.code),
            ServiceError::TransportSend(_) | ServiceError::TransportClosed => Some(Self::Outage),
            _ => None,
        }
    }

    fn with_code(code: ErrorCode) -> Option<Self> {
        [Self::Outage, Self::Busy, Self::Refusal].into_iter().find(|kind| *kind as i32 == code.0)
    }
}

impl Fault {
    /// The message that ends `request` with this fault.
    pub(super) fn answer(&self, request: &RequestId) -> Value {
        let error = json!({"code": self.kind as i32, "message": self.words});
        json!({"jsonrpc": "2.0", "id": request, "error": error})
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl Error for Fault {}

pub(super) fn describe_answer(error: &ErrorData) -> String {
    if Kind::with_code(error.code).is_some() {
        return error.message.to_string();
    }
    let details = error.data.as_ref().filter(|data| !data.is_null() && *data != "");
    let details = details.map(|data| format!(" ({data})")).unwrap_or_default();
    format!("it answered with error {}: {}{details}", error.code.0, error.message)
}

pub(super) fn describe_request(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => describe_answer(error),
        ServiceError::TransportSend(error) => describe_transport(&*error.error),
        ServiceError::TransportClosed => {
            "the connection closed before its answer. Try again".into()
        }
        ServiceError::UnexpectedResponse => {
            format!("its answer does not fit the request. {NOT_MCP}")
        }
        ServiceError::ResponseDecode { method, path, source } => {
            describe_malformed(method, path, source)
        }
        _ => text::with_causes(error),
    }
}

pub(super) fn describe_handshake(error: &ClientInitializeError) -> String {
    use ClientInitializeError as E;
    match error {
        E::LegacyFallbackFailed { fallback, .. } => describe_handshake(fallback),
        E::JsonRpcError(error) => describe_answer(error),
        E::TransportError { error, .. } => describe_transport(&*error.error),
        E::ConnectionClosed(_) => "it did not finish the handshake".into(),
        E::ResponseDecode { method, path, source } => describe_malformed(method, path, source),
        E::NoCompatibleProtocolVersion { server_supported, .. } => format!(
            "it speaks only the revisions {} of MCP, which Outlast does not know. Update one of them",
            json!(server_supported)
        ),
        _ => format!("its answer to the handshake is not one of MCP. {NOT_MCP}"),
    }
}

fn describe_transport(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref::<StreamableHttpError<Fault>>() {
        Some(StreamableHttpError::Client(fault)) => fault.to_string(),
        Some(StreamableHttpError::ReinitializationFailed(error)) => describe_answer(error),
        Some(StreamableHttpError::SessionExpired | StreamableHttpError::SessionRecoveryTimeout) => {
            "it no longer knows our session (HTTP 404), as after a restart. Try again".into()
        }
        _ => "the connection closed before its answer. Try again".into(),
    }
}

fn describe_malformed(method: &str, path: &str, error: &serde_json::Error) -> String {
    // The part after ", expected" names a Rust type, which means nothing to the user.
    let error = error.to_string();
    let mistake = error.split(", expected").next().unwrap_or_default();
    let mistake = if mistake.contains("enum") { "an unknown form" } else { mistake };
    let place = if path.is_empty() { String::new() } else { format!(" at `{path}`") };
    format!("its answer to `{method}` is malformed{place} ({mistake}). {NOT_MCP}")
}
