//! One HTTP/1.1 exchange. It reads what the daemon writes: a body with a length, or one in chunks.

use std::mem;

use httparse::Status;
use outlast_protocol::wire::{MAX_BODY, NEXT_PAGE, Refusal, TOO_LARGE};
use outlast_system::transport::{Stream, read_more};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Mode, Result, patience::Waiter, socket::Due};

pub(crate) struct Request {
    method: &'static str,
    uri: String,
    body: Vec<u8>,
    /// A socket that the daemon gets along with the request.
    passed: Option<Stream>,
}

impl Request {
    /// A `GET` of these path segments under `/v1`.
    pub(crate) fn get(path: &[&str]) -> Self {
        let encoded = path.iter().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
        let uri = encoded.fold("/v1".to_owned(), |uri, part| format!("{uri}/{part}"));
        Self { method: "GET", uri, body: Vec::new(), passed: None }
    }

    pub(crate) fn post(path: &[&str]) -> Self {
        Self { method: "POST", ..Self::get(path) }
    }

    pub(crate) fn delete(path: &[&str]) -> Self {
        Self { method: "DELETE", ..Self::get(path) }
    }

    pub(crate) fn passing(self, stream: Stream) -> Self {
        Self { passed: Some(stream), ..self }
    }

    pub(crate) fn query(self, query: &impl Serialize) -> Result<Self> {
        let query = serde_urlencoded::to_string(query).map_err(unwritable)?;
        Ok(Self { uri: format!("{}?{query}", self.uri), ..self })
    }

    pub(crate) fn json(self, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).map_err(unwritable)?;
        // The daemon would close the connection during an oversized request. That looks like a
        // crash, so the request would be retried.
        if body.len() > MAX_BODY {
            return Err(Error::Invalid(TOO_LARGE.into()));
        }
        Ok(Self { body, ..self })
    }

    /// Writes the request, and [begins](Reply::begin) to read its reply.
    pub(crate) async fn send<M: Mode>(
        &self,
        stream: Stream,
        waiter: &Waiter<M>,
    ) -> Result<Reply<M>> {
        self.write(&stream, waiter).await?;
        Reply::begin(stream, waiter).await
    }

    pub(crate) async fn write<M: Mode>(&self, stream: &Stream, waiter: &Waiter<M>) -> Result<()> {
        let Self { method, uri, body, passed } = self;
        let head = format!(
            "{method} {uri} HTTP/1.1\r\nhost: outlast\r\ncontent-type: application/json\r\n\
             content-length: {}\r\n\r\n",
            body.len()
        );
        waiter.write(stream, &[head.as_bytes(), body].concat(), passed.as_ref()).await
    }
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot write the request: {cause}"))
}

/// Takes the number of bytes that a read in the middle of a reply gave.
fn check_goes_on(count: usize) -> Result<()> {
    match count {
        0 => Err(Error::lost("it closed the connection before its reply was whole")),
        _ => Ok(()),
    }
}

struct Head {
    is_success: bool,
    next_page: Option<String>,
    framing: Framing,
}

impl Head {
    /// Takes the head off the front of `received`, if all of it is there.
    fn take(received: &mut Vec<u8>) -> Result<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut headers);
        let Status::Complete(length) = response.parse(received).map_err(Error::unreadable)? else {
            return Ok(None);
        };
        let header = |name: &str| {
            let found = response.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
            found.map(|header| String::from_utf8_lossy(header.value).into_owned())
        };
        let framing = match header("content-length") {
            Some(length) => Framing::Length(length.parse().map_err(Error::unreadable)?),
            None => Framing::ChunkSize,
        };
        let is_success = matches!(response.code, Some(200..300));
        let head = Self { is_success, next_page: header(NEXT_PAGE), framing };
        received.drain(..length);
        Ok(Some(head))
    }
}

/// What comes next on the connection.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Framing {
    /// This many bytes, which end the body.
    Length(usize),
    /// The line that begins a chunk.
    ChunkSize,
    /// This many bytes of a chunk, and then a line break.
    Chunk(usize),
}

impl Framing {
    const ENDED: Self = Self::Length(0);

    /// Moves as much of the body as has come from `received` to `body`.
    fn extract(&mut self, received: &mut Vec<u8>, body: &mut Vec<u8>) -> Result<()> {
        let mut rest = &received[..];
        while *self != Self::ENDED {
            let used = match self {
                Self::ChunkSize => {
                    let line = httparse::parse_chunk_size(rest).map_err(Error::unreadable)?;
                    let Status::Complete((used, size)) = line else { break };
                    let size = size.try_into().map_err(Error::unreadable)?;
                    *self = if size == 0 { Self::ENDED } else { Self::Chunk(size) };
                    used
                }
                Self::Chunk(0) => {
                    match rest {
                        [b'\r', b'\n', ..] => *self = Self::ChunkSize,
                        [] | [_] => break,
                        _ => return Err(Error::unreadable("a chunk is longer than it says")),
                    }
                    2
                }
                Self::Length(_) | Self::Chunk(_) if rest.is_empty() => break,
                Self::Length(left) | Self::Chunk(left) => {
                    let used = rest.len().min(*left);
                    body.extend_from_slice(&rest[..used]);
                    *left -= used;
                    used
                }
            };
            rest = &rest[used..];
        }
        received.drain(..received.len() - rest.len());
        Ok(())
    }
}

/// A response that is still arriving. Dropping it closes the connection.
///
/// All its state is in its fields, so no byte is lost when a future that reads it is dropped.
pub(crate) struct Reply<M> {
    pub(crate) stream: Stream,
    pub(crate) next_page: Option<String>,
    waiter: Waiter<M>,
    framing: Framing,
    /// Bytes from the socket that are still in their framing.
    received: Vec<u8>,
    /// Bytes of the body that have not been taken.
    unread: Vec<u8>,
}

impl<M: Mode> Reply<M> {
    /// Returns when the body begins. A refusal comes back as [`Error::Refused`].
    pub(crate) async fn begin(stream: Stream, waiter: &Waiter<M>) -> Result<Self> {
        let mut received = Vec::new();
        let head = loop {
            check_goes_on(waiter.read(&stream, &mut received, Due::Soon).await?)?;
            if let Some(head) = Head::take(&mut received)? {
                break head;
            }
        };
        let Head { is_success, next_page, framing } = head;
        let waiter = waiter.clone();
        let reply = Self { stream, next_page, waiter, framing, received, unread: Vec::new() };
        if is_success {
            return Ok(reply);
        }
        let Refusal { error } = reply.json().await?;
        Err(if error.code == "unknown_route" { Error::Outdated } else { error.into() })
    }

    /// Whether the rest of the body is seen to begin with these bytes. It does not wait for them.
    pub(crate) fn goes_on_with(&mut self, start: &[u8]) -> bool {
        self.received.reserve(1024);
        // A read that fails does so again when the body is awaited.
        let _ = read_more(&self.stream, &mut self.received);
        self.framing.extract(&mut self.received, &mut self.unread).is_ok()
            && self.unread.starts_with(start)
    }

    pub(crate) async fn json<T: DeserializeOwned>(mut self) -> Result<T> {
        while self.fill().await? {}
        decode(&self.unread)
    }

    /// The next line, or `None` at the body's proper end.
    pub(crate) async fn line(&mut self) -> Result<Option<Vec<u8>>> {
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

    pub(crate) async fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        while self.unread.len() < length {
            if !self.fill().await? {
                return Err(Error::lost("the reply was cut short"));
            }
        }
        let rest = self.unread.split_off(length);
        Ok(mem::replace(&mut self.unread, rest))
    }

    /// Reads more of the body. It is `false` at the end.
    async fn fill(&mut self) -> Result<bool> {
        let before = self.unread.len();
        loop {
            self.framing.extract(&mut self.received, &mut self.unread)?;
            if self.unread.len() > before || self.framing == Framing::ENDED {
                return Ok(self.unread.len() > before);
            }
            // The daemon sends a body of known length at once, so a delay calls for a probe. A
            // streamed body may rightly pause for any time.
            let due = if let Framing::Length(_) = self.framing { Due::Soon } else { Due::AnyTime };
            check_goes_on(self.waiter.read(&self.stream, &mut self.received, due).await?)?;
        }
    }
}

pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(Error::unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The body of a response that arrives in pieces of `size` bytes, and whether it has ended.
    fn body_of(response: &str, size: usize) -> Result<(String, bool)> {
        let (mut received, mut body, mut framing) = (Vec::new(), Vec::new(), None);
        for piece in response.as_bytes().chunks(size) {
            received.extend(piece);
            if framing.is_none() {
                framing = Head::take(&mut received)?.map(|head| head.framing);
            }
            if let Some(framing) = &mut framing {
                framing.extract(&mut received, &mut body)?;
            }
        }
        Ok((String::from_utf8(body).unwrap(), framing == Some(Framing::ENDED)))
    }

    const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

    #[test]
    fn a_body_is_the_same_however_it_arrives_and_ends_only_at_its_end() {
        for (most, end) in [
            (format!("{CHUNKED}2\r\n0\r\r\nB\r\n\n0123456789\r\n"), "0\r\n\r\n"),
            ("HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\n0\r\n012345678".into(), "9"),
        ] {
            for size in 1..=most.len() {
                let whole = body_of(&format!("{most}{end}"), size).unwrap();
                assert_eq!(whole, ("0\r\n0123456789".into(), true));
                assert!(!body_of(&most, size).unwrap().1);
            }
        }
    }

    #[test]
    fn what_is_not_http_is_an_error() {
        for response in
            ["hello\r\n".into(), format!("{CHUNKED}x\r\n"), format!("{CHUNKED}1\r\nabc")]
        {
            assert!(matches!(body_of(&response, 1), Err(Error::Unreadable(_))), "{response}");
        }
    }
}
