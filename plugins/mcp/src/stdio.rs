//! The stdio transport, with one message on each line. rmcp's own transport skips a line that it
//! cannot read, which would leave the call that the line answered waiting.

mod input;

use std::{collections::VecDeque, io, time::Duration};

use outlast_actors::text;
use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, ClientNotification, ClientRequest, RequestId, ServerJsonRpcMessage,
    },
    transport::Transport,
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, BufReader},
    process::ChildStdout,
    sync::oneshot,
    time::{Instant, sleep_until},
};

use self::input::Input;
use super::{
    fault::Fault,
    health::Health,
    message::{self, Incoming, LONGEST},
    process::{Exit, Process},
};

/// If an answer with no id comes this soon after a request, it is assumed to be for that request.
/// The request then has this long again to get a proper answer before it fails.
const BLAME_WINDOW: Duration = Duration::from_secs(1);
/// If the suspected request gets a proper answer, the next suspect has this long before it fails.
const SECOND_BLAME_WINDOW: Duration = Duration::from_secs(5);
/// If a server leaves our oldest request unread and writes nothing for this long, it is stopped.
const UNREAD_LIMIT: Duration = Duration::from_secs(15);
/// If a server exits this soon after closing a stream, only the exit is reported.
const EXIT_WAIT: Duration = Duration::from_millis(500);
/// How often the waiting requests are checked.
const CHECK_PERIOD: Duration = Duration::from_millis(250);
/// How much is kept of each end of a line that is too long.
const KEPT_AT_EACH_END: usize = 256;

/// A request of ours that has no answer yet.
struct Waiting {
    id: RequestId,
    sent: Instant,
    /// The offset in the server's input at which this request ends.
    end: u64,
    /// Set if an answer with no id may have been for this request: when it fails, and with what.
    blame: Option<(Instant, Fault)>,
}

pub(super) struct StdioTransport {
    input: Input,
    stdout: BufReader<ChildStdout>,
    /// Kept here because `receive` may be dropped in the middle of a line.
    line: Vec<u8>,
    /// Whether the middle of `line` was thrown away.
    is_cut: bool,
    received: VecDeque<Value>,
    /// The oldest is first.
    waiting: Vec<Waiting>,
    last_sent: Instant,
    /// When the server last wrote or read, or had no need to read.
    last_active: Instant,
    /// How many bytes of its input the server had read at the last check.
    taken: u64,
    next_check: Instant,
    is_past_handshake: bool,
    /// Which stream the server closed, and when it is given up on.
    closing: Option<(&'static str, Instant)>,
    exit: Exit,
    health: Health,
    _lease: oneshot::Sender<()>,
}

impl StdioTransport {
    pub(super) fn new(process: Process, health: Health) -> io::Result<Self> {
        let Process { stdin, stdout, lease, exit } = process;
        let now = Instant::now();
        Ok(Self {
            input: Input::new(stdin)?,
            stdout: BufReader::new(stdout),
            line: Vec::new(),
            is_cut: false,
            received: VecDeque::new(),
            waiting: Vec::new(),
            last_sent: now,
            last_active: now,
            taken: 0,
            next_check: now,
            is_past_handshake: false,
            closing: None,
            exit,
            health,
            _lease: lease,
        })
    }

    fn take_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let messages = match std::mem::take(&mut self.is_cut) {
            true => message::too_long(&line).into_iter().collect(),
            false => message::read(&line),
        };
        if messages.is_empty() && !line.trim_ascii().is_empty() {
            let line = text::one_line(&String::from_utf8_lossy(&line), 200);
            tracing::warn!(line, "an MCP server wrote a line that is not MCP");
        }
        for message in messages {
            self.last_active = Instant::now();
            match message {
                Incoming::Unasked(message) => match message::early_reply(&message) {
                    Some(reply) if !self.is_past_handshake => self.input.write(&reply),
                    _ => self.received.push_back(message),
                },
                Incoming::Answer(id, answer) => {
                    // A stray answer would fail the handshake.
                    if self.settle(&id) || self.is_past_handshake {
                        self.received.push_back(answer);
                    }
                }
                Incoming::Orphan(fault) => self.blame(&fault),
            }
        }
    }

    /// Marks the requests that an answer with no id may be for. If it came promptly, only the
    /// newest request is marked, which spares the long calls that were sent earlier.
    fn blame(&mut self, fault: &Fault) {
        tracing::warn!(%fault, "an MCP server's answer names no request");
        let blame = Some((Instant::now() + BLAME_WINDOW, fault.clone()));
        let mut suspects = self.waiting.iter_mut().filter(|request| request.blame.is_none());
        if self.last_sent.elapsed() >= BLAME_WINDOW {
            suspects.for_each(|request| request.blame.clone_from(&blame));
        } else if let Some(newest) = suspects.rfind(|request| request.sent.elapsed() < BLAME_WINDOW)
        {
            newest.blame = blame;
        }
    }

    /// Removes an answered request, and returns whether it was waiting. If it was marked by
    /// [`blame`](Self::blame), the mark passes to a request that was sent just before it.
    fn settle(&mut self, id: &RequestId) -> bool {
        let Some(at) = self.waiting.iter().position(|request| request.id == *id) else {
            return false;
        };
        let Waiting { sent, blame, .. } = self.waiting.remove(at);
        let may_be_it =
            |other: &&mut Waiting| other.blame.is_none() && sent - other.sent < BLAME_WINDOW;
        if let Some(other) = self.waiting[..at].iter_mut().rfind(may_be_it) {
            other.blame = blame.map(|(_, fault)| (Instant::now() + SECOND_BLAME_WINDOW, fault));
        }
        true
    }

    /// Fails the marked requests that are overdue, and returns whether the server has stopped
    /// reading.
    fn check_waiting(&mut self) -> bool {
        let now = Instant::now();
        self.next_check = now + CHECK_PERIOD;
        self.waiting.retain(|request| {
            let due = request.blame.as_ref().filter(|(when, _)| *when <= now);
            self.received.extend(due.map(|(_, fault)| fault.answer(&request.id)));
            due.is_none()
        });
        // A server that takes one request at a time reads nothing while it works on the oldest.
        let taken = self.input.taken();
        let is_excused = self.waiting.first().is_none_or(|oldest| oldest.end <= taken);
        if is_excused || !self.is_past_handshake || taken != self.taken {
            (self.taken, self.last_active) = (taken, now);
        }
        now - self.last_active > UNREAD_LIMIT
    }
}

impl Transport<RoleClient> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.input.write(&message);
        self.last_sent = Instant::now();
        if self.waiting.is_empty() {
            self.last_active = self.last_sent;
        }
        match message {
            ClientJsonRpcMessage::Request(request) => {
                self.is_past_handshake |= !matches!(
                    request.request,
                    ClientRequest::DiscoverRequest(_) | ClientRequest::InitializeRequest(_)
                );
                // A subscription has no answer for as long as it lasts.
                if !matches!(request.request, ClientRequest::SubscriptionsListenRequest(_)) {
                    let (sent, end) = (self.last_sent, self.input.queued);
                    self.waiting.push(Waiting { id: request.id, sent, end, blame: None });
                }
            }
            ClientJsonRpcMessage::Notification(told) => match told.notification {
                ClientNotification::CancelledNotification(cancelled) => {
                    let id = cancelled.params.request_id;
                    self.waiting.retain(|request| Some(&request.id) != id.as_ref());
                }
                _ => {
                    // The handshake is over. A request that still waits is a `server/discover` that
                    // the server ignored.
                    if !std::mem::replace(&mut self.is_past_handshake, true) {
                        self.waiting.clear();
                    }
                }
            },
            _ => {}
        }
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut is_open = true;
        loop {
            while let Some(message) = self.received.pop_front() {
                match serde_json::from_value(message) {
                    Ok(message) => return Some(message),
                    Err(error) => tracing::warn!(%error, "an MCP message was not understood"),
                }
            }
            if self.line.len() >= LONGEST {
                self.line.drain(KEPT_AT_EACH_END..LONGEST - KEPT_AT_EACH_END);
                self.is_cut = true;
            }
            let mut stdout = (&mut self.stdout).take((LONGEST - self.line.len()) as u64);
            let given_up = self.closing.map_or_else(Instant::now, |(_, when)| when);
            tokio::select! {
                read = stdout.read_until(b'\n', &mut self.line), if is_open => {
                    is_open = matches!(read, Ok(1..));
                    if !is_open {
                        self.closing.get_or_insert(("stdout", Instant::now() + EXIT_WAIT));
                    }
                    if !is_open || self.line.ends_with(b"\n") {
                        self.take_line();
                    }
                }
                () = self.input.queue.closed(), if self.closing.is_none() => {
                    self.closing = Some(("stdin", Instant::now() + EXIT_WAIT));
                }
                _ = self.exit.describe(), if !is_open || self.closing.is_none() => {
                    if !is_open {
                        return None;
                    }
                    // A process that it left behind can hold its stdout open.
                    self.closing = Some(("stdout", Instant::now() + EXIT_WAIT));
                }
                () = sleep_until(given_up), if self.closing.is_some() => {
                    self.health.lose(format!("it closed its {}", self.closing?.0));
                    return None;
                }
                () = sleep_until(self.next_check), if !self.waiting.is_empty() => {
                    if self.check_waiting() {
                        self.health.lose("it stopped reading its stdin".into());
                        return None;
                    }
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
