//! The messages that follow one request. The last is always its answer, or a fault in its place.

use std::{collections::VecDeque, time::Duration};

use reqwest::header::HeaderMap;
use rmcp::model::RequestId;
use serde_json::Value;
use tokio::time::sleep;

use super::{Http, errors, events::Events};
use crate::{
    fault::{Fault, Kind},
    message::{self, Incoming},
};

/// The pause before a stream is resumed, unless the server closed the stream and set `retry`.
const PAUSE: Duration = Duration::from_millis(250);
/// How often in a row a resumed stream may end with no new event.
const EMPTY_RESUMES: u8 = 3;
/// After an error that names no request, the real answer has this long to come.
const LAST_CHANCE: Duration = Duration::from_secs(1);

pub(super) struct Reply {
    http: Http,
    request: RequestId,
    /// The request's headers, including the session id.
    headers: HeaderMap,
    is_handshake: bool,
    events: Option<Events>,
    pending: VecDeque<Incoming>,
    /// The error to report if no answer comes.
    fault: Fault,
    last_event: Option<String>,
    retry: Option<Duration>,
    empty_resumes: u8,
}

impl Reply {
    pub(super) fn new(
        http: Http,
        request: RequestId,
        headers: HeaderMap,
        is_handshake: bool,
    ) -> Self {
        Self {
            http,
            request,
            headers,
            is_handshake,
            events: None,
            pending: VecDeque::new(),
            fault: Kind::Outage.because(errors::CUT_OFF),
            last_event: None,
            retry: None,
            empty_resumes: 0,
        }
    }

    pub(super) fn streamed(self, events: Events) -> Self {
        Self { events: Some(events), ..self }
    }

    /// A reply that came in one body. If `messages` hold no answer, the request fails with `fault`.
    pub(super) fn whole(self, messages: Vec<Incoming>, fault: Fault) -> Self {
        Self { pending: messages.into(), fault, ..self }
    }

    /// Returns the next message, and the rest of the reply if more follows.
    pub(super) async fn next(mut self) -> (Value, Option<Self>) {
        loop {
            match self.pending.pop_front() {
                Some(Incoming::Unasked(message)) if self.is_handshake => {
                    if let Some(reply) = message::early_reply(&message) {
                        let _ = self.http.post(&reply, self.headers.clone()).await;
                    }
                }
                Some(Incoming::Unasked(message)) => return (message, Some(self)),
                Some(Incoming::Answer(id, answer)) if id == self.request => return (answer, None),
                Some(Incoming::Answer(_, answer)) => {
                    if let Some(said) = answer["error"]["message"].as_str() {
                        self.fault = Kind::Refusal.because(format!("it answered: {said}"));
                    }
                }
                Some(Incoming::Orphan(fault)) => self.fault = fault,
                None => {
                    if let Err(fault) = self.read().await {
                        return (fault.answer(&self.request), None);
                    }
                }
            }
        }
    }

    /// Takes in one event, or resumes the stream.
    async fn read(&mut self) -> Result<(), Fault> {
        let events = self.events.as_mut().ok_or_else(|| self.fault.clone())?;
        let has_failed = self.fault.kind == Kind::Refusal;
        let event = tokio::select! {
            event = events.next() => event,
            () = sleep(LAST_CHANCE), if has_failed => Ok(None),
        };
        let pause = match event {
            Ok(Some(event)) if event.name == "endpoint" => {
                return Err(Kind::Refusal.because(errors::OLD_SSE));
            }
            Ok(Some(event)) => {
                if event.id.is_some() && event.id != self.last_event {
                    (self.last_event, self.empty_resumes) = (event.id, 0);
                }
                self.retry = event.retry.or(self.retry);
                self.pending.extend(message::read(&event.data));
                return Ok(());
            }
            Ok(None) => self.retry.unwrap_or(PAUSE),
            Err(fault) if fault.kind == Kind::Outage => PAUSE,
            Err(fault) => return Err(fault),
        };
        // Resuming asks only for the rest of the stream. It does not run the call again.
        let may_resume = !has_failed && self.empty_resumes < EMPTY_RESUMES;
        let last = self.last_event.as_deref().filter(|id| may_resume && !id.is_empty());
        let last = last.ok_or_else(|| self.fault.clone())?;
        sleep(pause).await;
        self.empty_resumes += 1;
        let resumed = self.http.listen(self.headers.clone(), Some(last)).await;
        self.events = Some(resumed.ok_or_else(|| self.fault.clone())?);
        Ok(())
    }
}
