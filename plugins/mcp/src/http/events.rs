//! Server-sent events, read as a browser reads them: no byte or line is an error. The parser that
//! rmcp uses ends a stream at invalid UTF-8, and at a field that it does not know.

use std::{collections::VecDeque, time::Duration};

use reqwest::Response;

use crate::{
    fault::{Fault, Kind},
    message::{self, LONGEST},
};

#[derive(Default)]
pub(super) struct Event {
    pub(super) name: String,
    pub(super) data: Vec<u8>,
    pub(super) id: Option<String>,
    pub(super) retry: Option<Duration>,
}

pub(super) struct Events {
    response: Option<Response>,
    line: Vec<u8>,
    follows_return: bool,
    event: Option<Event>,
    ready: VecDeque<Event>,
}

impl Events {
    pub(super) fn new(response: Response) -> Self {
        let (line, ready) = (Vec::new(), VecDeque::new());
        Self { response: Some(response), line, follows_return: false, event: None, ready }
    }

    /// Returns `None` at the end of the stream, and an outage if the stream broke off.
    pub(super) async fn next(&mut self) -> Result<Option<Event>, Fault> {
        while self.ready.is_empty()
            && let Some(response) = &mut self.response
        {
            match response.chunk().await {
                Ok(Some(chunk)) => self.feed(&chunk),
                Ok(None) => {
                    // Some servers leave out the blank line after their last event. Its id is
                    // dropped, so that an event that was cut short is sent again on resuming.
                    self.end_line();
                    let is_whole = |event: &Event| event.data.trim_ascii_end().ends_with(b"}");
                    let last = self.event.take().filter(is_whole);
                    self.ready.extend(last.map(|last| Event { id: None, ..last }));
                    self.response = None;
                }
                Err(_) => return Err(Kind::Outage.because(super::errors::CUT_OFF)),
            }
            if self.line.len() + self.event.as_ref().map_or(0, |event| event.data.len()) > LONGEST {
                return Err(message::too_long_fault());
            }
        }
        Ok(self.ready.pop_front())
    }

    fn feed(&mut self, chunk: &[u8]) {
        for &byte in chunk {
            match (byte, std::mem::replace(&mut self.follows_return, byte == b'\r')) {
                (b'\n', true) => {}
                (b'\n' | b'\r', _) => self.end_line(),
                _ => self.line.push(byte),
            }
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            return self.ready.extend(self.event.take());
        }
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let word = || String::from_utf8_lossy(value).trim().to_owned();
        let event = self.event.get_or_insert_default();
        match field {
            b"data" => event.data.extend(value.iter().chain(b"\n")),
            b"event" => event.name = word(),
            b"id" => event.id = Some(word()),
            b"retry" => event.retry = word().parse().ok().map(Duration::from_millis),
            _ => {}
        }
    }
}
