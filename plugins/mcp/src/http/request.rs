//! Sends one request, and turns its HTTP response into messages that end with an answer.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use futures::{StreamExt as _, stream};
use outlast_actors::text;
use reqwest::{Response, StatusCode, header::HeaderMap};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, RequestId},
    transport::streamable_http_client::StreamableHttpPostResponse,
};
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::sleep;

use super::{EVENTS, Error, Http, SESSION, errors, event, events::Events, has_type, reply::Reply};
use crate::{
    fault::{Fault, Kind},
    message::{self, Incoming, LONGEST},
};

/// If a server replies 202 with no body, its answer has this long to come on the session's stream.
const LATE_ANSWER_WAIT: Duration = Duration::from_secs(2);

impl Http {
    pub(super) async fn ask(
        &self,
        message: &ClientJsonRpcMessage,
        (id, request): (&RequestId, &ClientRequest),
        mut headers: HeaderMap,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let has_session = headers.contains_key(SESSION);
        let is_initialize = matches!(request, ClientRequest::InitializeRequest(_));
        let is_handshake = is_initialize || matches!(request, ClientRequest::DiscoverRequest(_));
        let response = match self.post(message, headers.clone()).await {
            Ok(response) => response,
            Err(fault) => return Ok(failed(id, &fault)),
        };
        let session = if is_initialize { self.join_session(&response, &mut headers) } else { None };
        let reply = Reply::new(self.clone(), id.clone(), headers, is_handshake);
        let status = response.status();
        if status.is_success() && has_type(&response, EVENTS) {
            return Ok(answered(reply.streamed(Events::new(response)), session));
        }

        let (is_page, about) = (has_type(&response, "text/html"), response.headers().clone());
        let body = match read_body(response).await {
            Ok(body) => body,
            Err(fault) => return Ok(failed(id, &fault)),
        };
        let messages = message::read(&body);
        let is_page = is_page || body.trim_ascii_start().starts_with(b"<");
        let said = || if is_page { String::new() } else { self.error_text(&body) };
        if !status.is_success() {
            let said = said();
            let has_answer = messages
                .iter()
                .any(|message| matches!(message, Incoming::Answer(to, _) if to == id));
            let is_session_lost =
                has_session && (!has_answer || said.to_lowercase().contains("session"));
            // The server did not run the request, so rmcp sends it again in a new session.
            if status == StatusCode::NOT_FOUND && is_session_lost {
                return Err(Error::SessionExpired);
            }
            // Revision 2026-07-28 gives a server's ordinary errors these statuses.
            let is_ordinary = matches!(status.as_u16(), 400 | 404 | 500);
            if !has_answer || !is_ordinary || is_session_lost {
                let fault = errors::refused(status, &about, &said, &self.0.url, has_session);
                return Ok(failed(id, &fault));
            }
        } else if messages.is_empty() {
            if status != StatusCode::ACCEPTED && !body.trim_ascii().is_empty() {
                return Ok(failed(id, &errors::not_mcp(is_page, &said())));
            }
            return Ok(self.unanswered(id, has_session));
        }
        Ok(answered(reply.whole(messages, Kind::Refusal.because(errors::NO_ANSWER)), session))
    }

    /// Returns the session id that the response to `initialize` assigns, and adds it to `headers`.
    fn join_session(&self, response: &Response, headers: &mut HeaderMap) -> Option<String> {
        let session = response.headers().get(SESSION)?;
        headers.insert(SESSION, session.clone());
        // A second session means that the server has restarted, perhaps with other tools.
        if self.0.has_had_session.swap(true, Relaxed) {
            self.0.tools_changed.notify_one();
        }
        session.to_str().ok().map(Into::into)
    }

    /// Handles a request that the server accepted without an answer. MCP forbids that, but some
    /// servers answer on the session's own stream. Unless this one has done so before, the request
    /// fails if no answer comes there soon.
    fn unanswered(&self, id: &RequestId, has_session: bool) -> StreamableHttpPostResponse {
        if self.0.answers_elsewhere.load(Relaxed) {
            return StreamableHttpPostResponse::Accepted;
        }
        let pause = if has_session { LATE_ANSWER_WAIT } else { Duration::ZERO };
        let answer = event(&Kind::Refusal.because(errors::NO_ANSWER).answer(id));
        let late = async move {
            sleep(pause).await;
            answer
        };
        StreamableHttpPostResponse::Sse(stream::once(late).boxed(), None)
    }

    /// The message in a body that is not an answer, with secrets removed.
    fn error_text(&self, body: &[u8]) -> String {
        let body = text::repair_json(body);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let said = json["error"]["message"].as_str().unwrap_or(body.trim());
        errors::redact(said, self.0.url.as_str(), &self.0.headers)
    }
}

fn answered(reply: Reply, session: Option<String>) -> StreamableHttpPostResponse {
    let messages = stream::unfold(Some(reply), async |reply| {
        let (message, rest) = reply?.next().await;
        Some((event(&message), rest))
    });
    StreamableHttpPostResponse::Sse(messages.boxed(), session)
}

fn failed(id: &RequestId, fault: &Fault) -> StreamableHttpPostResponse {
    StreamableHttpPostResponse::Sse(stream::iter([event(&fault.answer(id))]).boxed(), None)
}

async fn read_body(mut response: Response) -> Result<Vec<u8>, Fault> {
    /// How long to wait for more of an error's body. The status is enough to report the error.
    const PATIENCE: Duration = Duration::from_secs(1);
    let is_error = !response.status().is_success();
    let mut body = Vec::new();
    while body.len() <= LONGEST {
        let chunk = tokio::select! {
            chunk = response.chunk() => chunk,
            () = sleep(PATIENCE), if is_error => Ok(None),
        };
        match chunk {
            Ok(Some(chunk)) => body.extend_from_slice(&chunk),
            // Some servers end a body by closing the socket without TLS's `close_notify`. So a read
            // error counts only if the JSON is incomplete.
            Err(_) if !is_error && serde_json::from_slice::<IgnoredAny>(&body).is_err() => {
                return Err(Kind::Outage.because(errors::CUT_OFF));
            }
            Ok(None) | Err(_) => return Ok(body),
        }
    }
    Err(message::too_long_fault())
}
