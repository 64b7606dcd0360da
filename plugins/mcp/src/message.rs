//! Turns what a server wrote into messages that rmcp can parse.
//!
//! rmcp drops what it cannot parse, which would leave a request waiting on one side or the other.
//! So a message with a small flaw is rewritten in the standard form here, and an answer that cannot
//! be read becomes an error for the request that it answers.

use std::sync::LazyLock;

use outlast_actors::text;
use regex::Regex;
use rmcp::model::{ErrorCode, RequestId, ServerJsonRpcMessage};
use serde::Deserialize as _;
use serde_json::{Map, Value, json};

use super::fault::{Fault, Kind};

/// The longest message, in bytes.
pub(super) const LONGEST: usize = 64 << 20;
/// Text that every JSON-RPC message contains.
const MARK: &str = r#""jsonrpc""#;

pub(super) enum Incoming {
    /// A request or a notification.
    Unasked(Value),
    Answer(RequestId, Value),
    /// An answer that names no request: an error with `id: null`, or a broken message.
    Orphan(Fault),
}

/// Finds the messages in a line, an event or a body, and ignores any other text.
pub(super) fn read(raw: &[u8]) -> Vec<Incoming> {
    let text = text::repair_json(raw);
    let error = match parse(&text) {
        Ok(messages) => return messages,
        Err(error) => error,
    };
    if !text.contains(MARK) {
        return Vec::new();
    }
    // A banner that has no newline runs into the next message, so try again from the first `{`.
    // Only answers are accepted from there, because a server that logs to stdout also quotes our
    // own requests.
    let object = text.find('{').map_or("", |start| &text[start..]);
    if let Ok(mut messages) = parse(object)
        && !object.is_empty()
    {
        messages.retain(|message| matches!(message, Incoming::Answer(..)));
        return messages;
    }
    let start = text::one_line(&text, 200);
    let words = format!("it wrote a message that is not MCP ({error}): {start}");
    broken(&text, Kind::Refusal.because(words)).into_iter().collect()
}

/// Handles a message of over [`LONGEST`] bytes, of which `ends` holds the start and the end.
pub(super) fn too_long(ends: &[u8]) -> Option<Incoming> {
    broken(&String::from_utf8_lossy(ends), too_long_fault())
}

pub(super) fn too_long_fault() -> Fault {
    Kind::Refusal.because(format!("it wrote a message of over {} MiB. Ask for less", LONGEST >> 20))
}

/// The reply to a request that comes during the handshake, when rmcp would give none.
pub(super) fn early_reply(request: &Value) -> Option<Value> {
    let id = request.get("id")?;
    Some(if request["method"] == "ping" {
        json!({"jsonrpc": "2.0", "id": id, "result": {}})
    } else {
        let code = ErrorCode::INVALID_REQUEST.0;
        let error = json!({"code": code, "message": "the handshake has not finished"});
        json!({"jsonrpc": "2.0", "id": id, "error": error})
    })
}

fn parse(text: &str) -> serde_json::Result<Vec<Incoming>> {
    let mut messages = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        match value? {
            Value::Array(batch) => messages.extend(batch.into_iter().filter_map(standardise)),
            value => messages.extend(standardise(value)),
        }
    }
    Ok(messages)
}

fn standardise(value: Value) -> Option<Incoming> {
    let Value::Object(mut fields) = value else { return None };
    // Some answers lack `jsonrpc`. A structured log line can have an `id` and an `error` too, but
    // it also has other fields.
    let is_bare_answer = fields.contains_key("id")
        && fields.len() > 1
        && fields.keys().all(|key| matches!(&**key, "id" | "result" | "error"));
    if !fields.contains_key("jsonrpc") && !is_bare_answer {
        return None;
    }
    let has_result = fields.contains_key("result");
    fields.retain(|_, value| !value.is_null());
    let id = fields.get("id").and_then(request_id);
    let is_answer = fields.contains_key("result") || fields.contains_key("error");
    if !is_answer && let Some(method) = fields.remove("method") {
        return Some(unasked(id.as_ref(), &method, fields.remove("params")));
    }
    let outcome = match (fields.remove("error"), fields.remove("result")) {
        (Some(error), _) => Err(standard_error(error)),
        (None, Some(Value::Object(result))) => Ok(standard_result(result)),
        (None, None) if has_result => Ok(Map::new()),
        (None, _) => {
            let words = "it wrote an answer that is not MCP: its `result` is no object";
            return Some(failed_answer(id, Kind::Refusal.because(words)));
        }
    };
    Some(match (id.map(our_id), outcome) {
        (Some(id), Ok(result)) => {
            let mut answer = json!({"jsonrpc": "2.0", "id": id});
            answer["result"] = result.into();
            Incoming::Answer(id, answer)
        }
        (Some(id), Err(error)) => {
            Incoming::Answer(id.clone(), json!({"jsonrpc": "2.0", "id": id, "error": error}))
        }
        (None, Ok(_)) => failed_answer(None, Kind::Refusal.because("it wrote a result with no id")),
        (None, Err(error)) => {
            let said = error["message"].as_str().unwrap_or_default();
            let words = format!("it answered with error {}: {said}", error["code"]);
            failed_answer(None, Kind::Refusal.because(words))
        }
    })
}

fn request_id(id: &Value) -> Option<RequestId> {
    let whole = id.as_f64().filter(|number| id.is_f64() && number.fract() == 0.0);
    whole.map(|number| RequestId::Number(number as i64)).or_else(|| RequestId::deserialize(id).ok())
}

/// Our ids are numbers, which some servers give back as strings.
fn our_id(id: RequestId) -> RequestId {
    id.to_string().parse().map_or(id, RequestId::Number)
}

/// Builds a request or a notification. Parameters that cannot be read are left out, so that the
/// request still gets an answer.
fn unasked(id: Option<&RequestId>, method: &Value, params: Option<Value>) -> Incoming {
    let mut message = json!({"jsonrpc": "2.0", "method": method.as_str().unwrap_or_default()});
    if let Some(id) = id {
        message["id"] = json!(id);
    }
    let mut whole = message.clone();
    whole["params"] = params.unwrap_or_default();
    let fits = whole["params"].is_object() && ServerJsonRpcMessage::deserialize(&whole).is_ok();
    Incoming::Unasked(if fits { whole } else { message })
}

fn standard_result(mut result: Map<String, Value>) -> Map<String, Value> {
    result.retain(|_, value| !value.is_null());
    // If this field is set and rmcp does not know the type of the content, rmcp can read the result
    // as an empty one.
    if result.contains_key("content") && result.get("resultType").is_some_and(|is| is == "complete")
    {
        result.remove("resultType");
    }
    result
}

fn standard_error(error: Value) -> Value {
    let code = error["code"].as_i64().and_then(|code| i32::try_from(code).ok());
    let message = error["message"].as_str().or(error.as_str());
    let mut standard = json!({
        "code": code.unwrap_or(ErrorCode::INTERNAL_ERROR.0),
        "message": message.map_or_else(|| error.to_string(), Into::into),
    });
    if let Some(data) = error.get("data") {
        standard["data"] = data.clone();
    }
    standard
}

/// Fails the request `id` with `fault`.
fn failed_answer(id: Option<RequestId>, fault: Fault) -> Incoming {
    match id.map(our_id) {
        Some(id) => Incoming::Answer(id.clone(), fault.answer(&id)),
        None => Incoming::Orphan(fault),
    }
}

/// Makes what it can of a message that is not valid JSON. It looks for `id` and `method` only among
/// the plain fields at the two ends, so that a nested field is not mistaken for them.
fn broken(text: &str, fault: Fault) -> Option<Incoming> {
    static ENDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let field = r#"\s*"(?:jsonrpc|id|method)"\s*:\s*(?:"[^"\\]*"|[0-9]+)\s*"#;
        [format!(r"^\s*\{{((?:{field},)+)"), format!(r"((?:,{field})+)\}}\s*$")]
            .map(|end| Regex::new(&end).expect("the patterns are valid"))
    });
    let ends = ENDS.iter().filter_map(|end| Some(end.captures(text)?.get(1)?.as_str()));
    let fields = ends.map(|fields| fields.trim_matches(',')).collect::<Vec<_>>().join(",");
    let envelope: Value = serde_json::from_str(&format!("{{{fields}}}")).unwrap_or_default();
    let id = request_id(&envelope["id"]);
    match envelope.get("method") {
        Some(method) => id.map(|id| unasked(Some(&id), method, None)),
        // A log line that quotes a request.
        None if id.is_none() && text.contains(r#""method""#) => None,
        None => Some(failed_answer(id, fault)),
    }
}
