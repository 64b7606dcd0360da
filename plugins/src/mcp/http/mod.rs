//! The HTTP requests of a connection. rmcp decides what to send, and keeps the session.
//!
//! rmcp's own client leaves a request waiting when its response holds no answer, and its errors
//! name Rust types. Here every request gets an answer, even if that is only a [`Fault`].

mod events;
mod reply;
mod words;

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{
    StreamExt as _,
    stream::{self, BoxStream},
};
use outlast_actors::text;
use reqwest::{
    Method, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, RequestId},
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpClientTransport,
        StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use serde::{Serialize, de::IgnoredAny};
use serde_json::Value;
use sse_stream::Sse;
use tokio::{sync::Notify, time::sleep};

pub(super) use self::words::redact;
use self::{events::Events, reply::Reply};
use super::{
    fault::{Fault, Kind},
    health::Health,
    message::{self, Incoming, LONGEST},
};

const SESSION: &str = "mcp-session-id";
const EVENTS: &str = "text/event-stream";
/// The connect timeout. It is less than the 10 seconds that rmcp gives `server/discover`.
const CONNECTING: Duration = Duration::from_secs(8);
/// If a server replies 202 with no body, its answer has this long to come on the session's stream.
const ELSEWHERE: Duration = Duration::from_secs(2);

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
    let proxies = match url.scheme() {
        "https" => ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"],
        _ => ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"],
    };
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let http = Http(Arc::new(Shared {
        client: client(&url)?,
        proxy: proxies.into_iter().find(is_set).filter(|_| !is_local(&url)),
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

fn client(url: &Url) -> Result<reqwest::Client, String> {
    let builder = || {
        // Other redirects would turn a POST into a GET, or show the headers to another host.
        let redirects = redirect::Policy::custom(|attempt| {
            let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
            if keeps_body && attempt.previous()[0].origin() == attempt.url().origin() {
                redirect::Policy::default().redirect(attempt)
            } else {
                attempt.stop()
            }
        });
        let builder = reqwest::Client::builder()
            .user_agent(concat!("outlast/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECTING)
            // A reused connection can close just as a call is sent. Nobody would then know whether
            // the call ran.
            .pool_max_idle_per_host(0)
            .referer(false)
            .redirect(redirects);
        if is_local(url) { builder.no_proxy() } else { builder }
    };
    match builder().build() {
        // A machine with no certificates can still speak plain HTTP.
        Err(_) if url.scheme() == "http" => builder().tls_certs_only([]).build(),
        built => built,
    }
    .map_err(|_| {
        "no trusted certificates were found. Install the system's, or set SSL_CERT_FILE to a PEM \
         file of them before Outlast starts"
            .into()
    })
}

/// Whether the server is on this machine, in which case a proxy could not reach it.
fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

impl Http {
    fn request(&self, method: Method, mut headers: HeaderMap) -> RequestBuilder {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.0.client.request(method, self.0.url.clone()).headers(headers)
    }

    async fn post(&self, message: &impl Serialize, headers: HeaderMap) -> Result<Response, Fault> {
        self.request(Method::POST, headers).json(message).send().await.map_err(|error| {
            self.0.health.doubt();
            words::unreached(error, &self.0.url, self.0.proxy)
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

    async fn ask(
        &self,
        message: &ClientJsonRpcMessage,
        (id, request): (&RequestId, &ClientRequest),
        mut headers: HeaderMap,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let has_session = headers.contains_key(SESSION);
        let is_probe = matches!(request, ClientRequest::DiscoverRequest(_));
        let is_handshake = is_probe || matches!(request, ClientRequest::InitializeRequest(_));
        let stream = |messages: Messages| Ok(StreamableHttpPostResponse::Sse(messages, None));
        let fail = |fault: Fault| stream(stream::iter([event(&fault.answer(id))]).boxed());
        let response = match self.post(message, headers.clone()).await {
            Ok(response) => response,
            Err(fault) => return fail(fault),
        };
        let status = response.status();
        let session = response.headers().get(SESSION).filter(|_| is_handshake && !is_probe);
        if let Some(session) = session {
            headers.insert(SESSION, session.clone());
            // A second session means that the server has restarted, perhaps with other tools.
            if self.0.has_had_session.swap(true, Relaxed) {
                self.0.tools_changed.notify_one();
            }
        }
        let session = session.and_then(|session| Some(session.to_str().ok()?.to_owned()));
        let reply = Reply::new(self.clone(), id.clone(), headers, is_handshake);
        let reply = if status.is_success() && has_type(&response, EVENTS) {
            reply.streamed(Events::new(response))
        } else {
            let (is_page, about) = (has_type(&response, "text/html"), response.headers().clone());
            let body = match body(response).await {
                Ok(body) => body,
                Err(fault) => return fail(fault),
            };
            let messages = message::read(&body);
            let is_page = is_page || body.trim_ascii_start().starts_with(b"<");
            let said = || if is_page { String::new() } else { self.gist(&body) };
            let is_addressed = messages
                .iter()
                .any(|message| matches!(message, Incoming::Answer(to, _) if to == id));
            if status.is_success() && messages.is_empty() {
                if status != StatusCode::ACCEPTED && !body.trim_ascii().is_empty() {
                    return fail(words::not_mcp(is_page, &said()));
                }
                // MCP forbids it, but some servers answer on the session's own stream.
                if self.0.answers_elsewhere.load(Relaxed) {
                    return Ok(StreamableHttpPostResponse::Accepted);
                }
                let pause = if has_session { ELSEWHERE } else { Duration::ZERO };
                let answer = event(&Kind::Refusal.because(words::NO_ANSWER).answer(id));
                let late = async move {
                    sleep(pause).await;
                    answer
                };
                return stream(stream::once(late).boxed());
            }
            if !status.is_success() {
                let said = said();
                let is_session_lost =
                    has_session && (!is_addressed || said.to_lowercase().contains("session"));
                // The server did not run the request, so rmcp sends it again in a new session.
                if status == StatusCode::NOT_FOUND && is_session_lost {
                    return Err(Error::SessionExpired);
                }
                // Revision 2026-07-28 gives a server's ordinary errors these statuses.
                let is_ordinary = matches!(status.as_u16(), 400 | 404 | 500);
                if !is_addressed || !is_ordinary || is_session_lost {
                    return fail(words::refused(status, &about, &said, &self.0.url, has_session));
                }
            }
            reply.whole(messages, Kind::Refusal.because(words::NO_ANSWER))
        };
        let messages = stream::unfold(Some(reply), async |reply| {
            let (message, rest) = reply?.next().await;
            Some((event(&message), rest))
        });
        Ok(StreamableHttpPostResponse::Sse(messages.boxed(), session))
    }

    /// The message in a body that is not an answer, with secrets removed.
    fn gist(&self, body: &[u8]) -> String {
        let body = text::repair_json(body);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let said = json["error"]["message"].as_str().unwrap_or(body.trim());
        redact(said, self.0.url.as_str(), &self.0.headers)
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

async fn body(mut response: Response) -> Result<Vec<u8>, Fault> {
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
                return Err(Kind::Outage.because(words::CUT_OFF));
            }
            Ok(None) | Err(_) => return Ok(body),
        }
    }
    Err(message::too_long_fault())
}

fn event(message: &Value) -> Result<Sse, SseError> {
    Ok(Sse { data: Some(message.to_string()), ..Sse::default() })
}
