//! One HTTP exchange on a Unix socket.

use std::{io::ErrorKind, path::Path, time::Duration};

use anyhow::{Context as _, Result, ensure};
use http_body_util::{BodyExt as _, Full};
use hyper::{
    HeaderMap, Method,
    body::{Bytes, Incoming},
    header::{CONTENT_TYPE, HOST},
};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use tokio::net::UnixStream;
use tokio_util::task::AbortOnDropHandle;

use super::retry::lost;
use crate::http::{MAX_BODY, TOO_LARGE, wire::Refusal};

/// A connection, or `None` if nothing listens.
pub(super) async fn connect(socket: &Path) -> Result<Option<UnixStream>> {
    loop {
        let error = match UnixStream::connect(socket).await {
            Ok(stream) => return Ok(Some(stream)),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => {
                return Ok(None);
            }
            // The daemon is there, with a full backlog.
            ErrorKind::WouldBlock => tokio::time::sleep(Duration::from_millis(5)).await,
            _ => return Err(error).context(format!("cannot connect to {}", socket.display())),
        }
    }
}

pub(super) struct Request {
    method: Method,
    uri: String,
    body: Bytes,
}

impl Request {
    /// A `GET` of these path segments under `/v1`.
    pub(super) fn get(path: &[&str]) -> Self {
        let encoded = path.iter().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
        let uri = encoded.fold("/v1".to_owned(), |uri, part| format!("{uri}/{part}"));
        Self { method: Method::GET, uri, body: Bytes::new() }
    }

    pub(super) fn post(path: &[&str]) -> Self {
        Self { method: Method::POST, ..Self::get(path) }
    }

    pub(super) fn query(self, query: &impl Serialize) -> Result<Self> {
        Ok(Self { uri: format!("{}?{}", self.uri, serde_urlencoded::to_string(query)?), ..self })
    }

    pub(super) fn json(self, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).context("cannot write the request as JSON")?;
        // The daemon would hang up in mid-request, which looks like a crash and would be retried.
        ensure!(body.len() <= MAX_BODY, TOO_LARGE);
        Ok(Self { body: body.into(), ..self })
    }

    /// A refusal comes back as a [`Failure`](crate::http::wire::Failure).
    pub(super) async fn send(&self, stream: UnixStream) -> Result<Reply> {
        let request = hyper::Request::builder()
            .method(&self.method)
            .uri(&self.uri)
            .header(HOST, "outlast")
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(self.body.clone()))?;
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(lost)?;
        let connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let (head, body) = sender.send_request(request).await.map_err(lost)?.into_parts();
        let reply = Reply { headers: head.headers, body, unread: vec![], _connection: connection };
        if head.status.is_success() {
            return Ok(reply);
        }
        Err(reply.json::<Refusal>().await?.error.into())
    }
}

/// A response that is still arriving. Dropping it closes the connection.
pub(super) struct Reply {
    pub(super) headers: HeaderMap,
    body: Incoming,
    unread: Vec<u8>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Reply {
    pub(super) async fn json<T: DeserializeOwned>(mut self) -> Result<T> {
        while self.fill().await? {}
        decode(&self.unread)
    }

    /// The next line, or `None` at the body's proper end.
    pub(super) async fn line(&mut self) -> Result<Option<Vec<u8>>> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|&byte| byte == b'\n') {
                return self.take(searched + end + 1).await.map(Some);
            }
            searched = self.unread.len();
            if !self.fill().await? {
                return Ok(None);
            }
        }
    }

    pub(super) async fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        while self.unread.len() < length {
            if !self.fill().await? {
                return Err(lost("the reply was cut short"));
            }
        }
        let rest = self.unread.split_off(length);
        Ok(std::mem::replace(&mut self.unread, rest))
    }

    async fn fill(&mut self) -> Result<bool> {
        let Some(frame) = self.body.frame().await else { return Ok(false) };
        self.unread.extend_from_slice(&frame.map_err(lost)?.into_data().unwrap_or_default());
        Ok(true)
    }
}

pub(super) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .context("cannot read the daemon's reply; if it is of another version, run `outlast stop`")
}
