//! Parsing a line from the host. Every request gets an answer, even a malformed one.

use std::fmt;

use outlast::parse_input;
use outlast_protocol::text;
use rmcp::{
    ErrorData,
    model::{
        CallToolRequestParams, CancelTaskParams, ClientJsonRpcMessage, ClientRequest,
        GetTaskParams, InitializeRequestParams, JsonRpcMessage, PaginatedRequestParams,
        UpdateTaskParams,
    },
};
use serde::{
    Deserialize as _, Deserializer as _,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, json};

const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

pub(super) enum Incoming {
    Message(Box<ClientJsonRpcMessage>),
    /// The response to a request that cannot be served.
    Refusal(Value),
}

/// The messages of a line. Older revisions allow several, in an array.
pub(super) fn read(line: &[u8]) -> Vec<Incoming> {
    let line = text::repair_json(line);
    match serde_json::from_str(&line) {
        Ok(Value::Array(batch)) if !batch.is_empty() => {
            batch.into_iter().filter_map(message).collect()
        }
        Ok(one) => Vec::from_iter(message(one)),
        Err(_) if line.trim().is_empty() => Vec::new(),
        Err(why) => vec![unreadable(line.as_bytes(), &format!("the line is not JSON: {why}"))],
    }
}

/// Handles a line that is not valid JSON, or is too long. If its id comes before the fault, the
/// error is sent under that id.
pub(super) fn unreadable(line: &[u8], why: &str) -> Incoming {
    let mut head = Head::default();
    let _ = serde_json::Deserializer::from_slice(line).deserialize_map(&mut head);
    fail(&head.id, head.is_response, ErrorData::parse_error(why.to_owned(), None))
}

/// Interprets one message. Returns `None` for a malformed notification, since notifications must
/// never be answered.
fn message(mut given: Value) -> Option<Incoming> {
    // Some hosts write null for what they leave out, such as a call's `arguments`.
    if let Some(Value::Object(params)) = given.get_mut("params") {
        params.retain(|_, value| !value.is_null());
    }
    let given = &given;
    let (id, method) = (given.get("id"), given.get("method"));
    let is_response = method.is_none() && given.get("result").or(given.get("error")).is_some();
    let is_request = id.is_some() && !is_response;
    let understood = match ClientJsonRpcMessage::deserialize(given) {
        // If the parameters of a known method do not fit, rmcp parses it as a custom request. That
        // should be an error about the parameters.
        Ok(JsonRpcMessage::Request(it))
            if matches!(it.request, ClientRequest::CustomRequest(_)) =>
        {
            wrong_params(given).is_none().then_some(JsonRpcMessage::Request(it))
        }
        Ok(JsonRpcMessage::Notification(_)) if is_request => None,
        parsed => parsed.ok(),
    };
    if let Some(message) = understood {
        return Some(Incoming::Message(Box::new(message)));
    }
    if id.is_none() && (is_response || method.is_some_and(Value::is_string)) {
        return None;
    }
    let expected = r#"a message has "jsonrpc": "2.0", a string or an integer as its id, and a method with an object as its params, or else a result or an error"#;
    let error = wrong_params(given).unwrap_or_else(|| ErrorData::invalid_request(expected, None));
    Some(fail(&given["id"], is_response, error))
}

/// What is wrong with the parameters, if this is one of the methods that are served.
fn wrong_params(request: &Value) -> Option<ErrorData> {
    fn mistake<P: DeserializeOwned>(params: &Value) -> Option<String> {
        let params = if params.is_null() { json!({}) } else { params.clone() };
        parse_input::<P>(params).err().map(|why| text::one_line(&why.to_string(), 500))
    }
    let (method, params) = (request["method"].as_str()?, &request["params"]);
    let why = match method {
        // Revisions that send the protocol version with each request have no `initialize`, so it is
        // an unknown method there.
        "initialize" if params["_meta"].get(REVISION_KEY).is_some() => None,
        "initialize" => mistake::<InitializeRequestParams>(params),
        "tools/list" => mistake::<PaginatedRequestParams>(params),
        "tools/call" => mistake::<CallToolRequestParams>(params),
        "tasks/get" => mistake::<GetTaskParams>(params),
        "tasks/update" => mistake::<UpdateTaskParams>(params),
        "tasks/cancel" => mistake::<CancelTaskParams>(params),
        _ => None,
    }?;
    Some(ErrorData::invalid_params(format!("wrong params of {method}: {why}"), None))
}

/// A malformed request gets an error response. A malformed response becomes an error for the
/// request of ours that waits for it.
fn fail(id: &Value, is_response: bool, error: ErrorData) -> Incoming {
    let id = if id.is_string() || id.is_number() { id } else { &Value::Null };
    let response = json!({"jsonrpc": "2.0", "id": id, "error": error});
    match ClientJsonRpcMessage::deserialize(&response) {
        Ok(failure) if is_response => Incoming::Message(Box::new(failure)),
        _ => Incoming::Refusal(response),
    }
}

/// What was read of a message before the reading failed.
#[derive(Default)]
struct Head {
    id: Value,
    is_response: bool,
}

impl<'de> Visitor<'de> for &mut Head {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            self.is_response |= name == "result" || name == "error";
            if name == "id" {
                self.id = fields.next_value()?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
