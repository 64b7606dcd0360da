//! The HTTP requests of a connection. rmcp decides what to send, and keeps the session.
//!
//! rmcp's own client leaves a request waiting when its response holds no answer, and its errors
//! name Rust types. Here every request gets an answer, even if that is only a [`Fault`].

mod client;
mod errors;
mod events;
mod reply;
mod request;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use futures::{
    StreamExt as _,
    stream::{self, BoxStream},
};
use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use rmcp::{
    model::ClientJsonRpcMessage,
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpClientTransport,
        StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use serde::Serialize;
use serde_json::Value;
use sse_stream::Sse;
use tokio::sync::Notify;

pub(super) use self::errors::redact;
use self::events::Events;
use super::{
    fault::{Fault, Kind},
    health::Health,
    message::{self, Incoming},
};

const SESSION: &str = "mcp-session-id";
const EVENTS: &str = "text/event-stream";

type Error = StreamableHttpError<Fault>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Messages = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub(super) struct Http(Arc<Shared>);

struct Shared {
    client: reqwest::Client,
    url: Url,
    /// The headers as they were configured. Their values are removed from error messages.
    headers: Vec<(String, String)>,
    /// The variable that may send the requests through a proxy.
    proxy: Option<&'static str>,
    health: Health,
    tools_changed: Arc<Notify>,
    has_had_session: AtomicBool,
    /// Whether the session's own stream was ever open.
    has_listened: AtomicBool,
    /// Whether an answer ever came on that stream, and not in the response to its request.
    answers_elsewhere: AtomicBool,
}

pub(super) fn transport(
    url: &str,
    headers: &[(String, String)],
    health: Health,
    tools_changed: Arc<Notify>,
) -> Result<StreamableHttpClientTransport<Http>, String> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("its `url` is not an address that starts with http:// or https://")?;
    // Calls are long, and the runtime already limits how many there are.
    let mut config =
        StreamableHttpClientTransportConfig::with_uri("").max_concurrent_requests(1 << 16);
    for (name, value) in headers {
        let (Ok(key), Ok(value)) = (name.parse(), value.trim().parse()) else {
            return Err(format!("the header {name:?} has a bad name or value. Check `headers`"));
        };
        config.custom_headers.insert(key, value);
    }
    let http = Http(Arc::new(Shared {
        client: client::build(&url)?,
        proxy: client::proxy_variable(&url),
        url,
        headers: headers.to_vec(),
        health,
        tools_changed,
        has_had_session: AtomicBool::new(false),
        has_listened: AtomicBool::new(false),
        answers_elsewhere: AtomicBool::new(false),
    }));
    Ok(StreamableHttpClientTransport::with_client(http, config))
}

impl Http {
    fn request(&self, method: Method, mut headers: HeaderMap) -> RequestBuilder {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.0.client.request(method, self.0.url.clone()).headers(headers)
    }

    async fn post(&self, message: &impl Serialize, headers: HeaderMap) -> Result<Response, Fault> {
        self.request(Method::POST, headers).json(message).send().await.map_err(|error| {
            self.0.health.doubt();
            errors::unreached(error, &self.0.url, self.0.proxy)
        })
    }

    /// Opens the session's own stream. With `after`, it resumes the stream that had that event.
    async fn listen(&self, mut headers: HeaderMap, after: Option<&str>) -> Option<Events> {
        if let Some(after) = after {
            headers.insert("last-event-id", after.parse().ok()?);
        }
        let response = self.request(Method::GET, headers).send().await.ok()?;
        (response.status().is_success() && has_type(&response, EVENTS))
            .then(|| Events::new(response))
    }

    /// The session's own stream, in the form that rmcp reads.
    fn relay(&self, events: Events) -> Messages {
        let batches = stream::unfold((self.clone(), events), async |(http, mut events)| {
            let heard = events.next().await.ok()??;
            let mut batch = Vec::new();
            for message in message::read(&heard.data) {
                match message {
                    Incoming::Unasked(message) => batch.push(event(&message)),
                    Incoming::Answer(_, answer) => {
                        http.0.answers_elsewhere.store(true, Relaxed);
                        batch.push(event(&answer));
                    }
                    Incoming::Orphan(_) => {}
                }
            }
            let retry = heard.retry.and_then(|retry| retry.as_millis().try_into().ok());
            batch.push(Ok(Sse { id: heard.id, retry, ..Sse::default() }));
            Some((stream::iter(batch), (http, events)))
        });
        batches.flatten().boxed()
    }
}

impl StreamableHttpClient for Http {
    type Error = Fault;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let headers = with_session(headers, session.as_deref());
        if let ClientJsonRpcMessage::Request(request) = &message {
            return self.ask(&message, (&request.id, &request.request), headers).await;
        }
        // Nobody waits for the outcome of a notification or an answer. If the server is in trouble,
        // the next request reports it.
        let _ = self.post(&message, headers).await;
        Ok(StreamableHttpPostResponse::Accepted)
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let _ = self.request(Method::DELETE, with_session(headers, Some(&session))).send().await;
        Ok(())
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Messages, Error> {
        match self.listen(with_session(headers, session.as_deref()), last_event.as_deref()).await {
            Some(events) => {
                self.0.has_listened.store(true, Relaxed);
                Ok(self.relay(events))
            }
            // The stream was open before, so the server may have stopped between two calls. rmcp
            // will try the stream again.
            None if self.0.has_listened.load(Relaxed) => {
                self.0.health.doubt();
                Err(Error::Client(Kind::Outage.because("its stream of events has ended")))
            }
            None => Err(Error::ServerDoesNotSupportSse),
        }
    }
}

fn with_session(headers: Headers, session: Option<&str>) -> HeaderMap {
    let session = session.and_then(|session| session.parse().ok());
    headers.into_iter().chain(session.map(|id| (HeaderName::from_static(SESSION), id))).collect()
}

fn has_type(response: &Response, wanted: &str) -> bool {
    let given = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    given.is_some_and(|given| given.to_ascii_lowercase().starts_with(wanted))
}

fn event(message: &Value) -> Result<Sse, SseError> {
    Ok(Sse { data: Some(message.to_string()), ..Sse::default() })
}
