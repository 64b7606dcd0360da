//! Messages as lines. rmcp's own transport skips a line that it cannot read, which would leave the
//! call that it answered waiting.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use outlast_actors::text;
use outlast_system::group::Backlog;
use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, ClientNotification, ClientRequest, RequestId, ServerJsonRpcMessage,
    },
    transport::Transport,
};
use serde::Serialize;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader},
    process::{ChildStdin, ChildStdout},
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::{
    fault::Fault,
    health::Health,
    message::{self, Incoming, LONGEST},
    process::{Exit, Process},
};

/// How soon an answer with no id must come to be taken for that of the last message, and how long
/// a request then has to get a proper one.
const PROMPT: Duration = Duration::from_secs(1);
/// How long a request has to get a proper answer when it was not the first to be blamed.
const SECOND_GUESS: Duration = Duration::from_secs(5);
/// How long a silent server with nothing else to do may leave a request unread.
const DEAF: Duration = Duration::from_secs(15);
/// How long after closing a stream a server has to exit, for the exit to be the whole story.
const EXITING: Duration = Duration::from_millis(500);
/// How often the waiting requests are looked over.
const ROUND: Duration = Duration::from_millis(250);
/// How much is kept of each end of a line that is too long.
const END: usize = 256;

/// A request of ours that has no answer yet.
struct Waiting {
    id: RequestId,
    sent: Instant,
    /// Where it ends in the server's input.
    end: u64,
    /// When it fails, and why, if an answer with no id may have been its own.
    doom: Option<(Instant, Fault)>,
}

pub(super) struct Lines {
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
    /// When the server last wrote, read, or had a reason not to.
    last_active: Instant,
    /// How much of its input the server had read at the last round.
    taken: u64,
    next_round: Instant,
    is_past_handshake: bool,
    /// Which stream the server closed, and when it is given up on.
    closing: Option<(&'static str, Instant)>,
    exit: Exit,
    health: Health,
    _lease: oneshot::Sender<()>,
}

impl Lines {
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
            next_round: now,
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

    /// Finds the requests that an answer with no id may be for. One that comes promptly is taken
    /// to be about what we have just sent, which spares the long calls that were sent before.
    fn blame(&mut self, fault: &Fault) {
        tracing::warn!(%fault, "an MCP server's answer names no request");
        let doom = Some((Instant::now() + PROMPT, fault.clone()));
        let mut suspects = self.waiting.iter_mut().filter(|request| request.doom.is_none());
        if self.last_sent.elapsed() >= PROMPT {
            suspects.for_each(|request| request.doom.clone_from(&doom));
        } else if let Some(newest) = suspects.rfind(|request| request.sent.elapsed() < PROMPT) {
            newest.doom = doom;
        }
    }

    /// Takes an answered request off the list, and tells whether it was there. If it had the
    /// blame for an answer with no id, that passes to a request that was sent together with it.
    fn settle(&mut self, id: &RequestId) -> bool {
        let Some(at) = self.waiting.iter().position(|request| request.id == *id) else {
            return false;
        };
        let Waiting { sent, doom, .. } = self.waiting.remove(at);
        let may_be_it = |other: &&mut Waiting| other.doom.is_none() && sent - other.sent < PROMPT;
        if let Some(other) = self.waiting[..at].iter_mut().rfind(may_be_it) {
            other.doom = doom.map(|(_, fault)| (Instant::now() + SECOND_GUESS, fault));
        }
        true
    }

    /// Fails the requests whose time has come, and tells whether the server has stopped reading.
    fn make_round(&mut self) -> bool {
        let now = Instant::now();
        self.next_round = now + ROUND;
        self.waiting.retain(|request| {
            let due = request.doom.as_ref().filter(|(when, _)| *when <= now);
            self.received.extend(due.map(|(_, fault)| fault.answer(&request.id)));
            due.is_none()
        });
        // A server that takes one request at a time reads nothing while it works on the oldest.
        let taken = self.input.taken();
        let is_excused = self.waiting.first().is_none_or(|oldest| oldest.end <= taken);
        if is_excused || !self.is_past_handshake || taken != self.taken {
            (self.taken, self.last_active) = (taken, now);
        }
        now - self.last_active > DEAF
    }
}

impl Transport<RoleClient> for Lines {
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
                    self.waiting.push(Waiting { id: request.id, sent, end, doom: None });
                }
            }
            ClientJsonRpcMessage::Notification(told) => match told.notification {
                ClientNotification::CancelledNotification(cancelled) => {
                    let id = cancelled.params.request_id;
                    self.waiting.retain(|request| Some(&request.id) != id.as_ref());
                }
                _ => {
                    // What still waits is a `server/discover` that the server passed over.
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
                self.line.drain(END..LONGEST - END);
                self.is_cut = true;
            }
            let mut stdout = (&mut self.stdout).take((LONGEST - self.line.len()) as u64);
            let given_up = self.closing.map_or_else(Instant::now, |(_, when)| when);
            tokio::select! {
                read = stdout.read_until(b'\n', &mut self.line), if is_open => {
                    is_open = matches!(read, Ok(1..));
                    if !is_open {
                        self.closing.get_or_insert(("stdout", Instant::now() + EXITING));
                    }
                    if !is_open || self.line.ends_with(b"\n") {
                        self.take_line();
                    }
                }
                () = self.input.queue.closed(), if self.closing.is_none() => {
                    self.closing = Some(("stdin", Instant::now() + EXITING));
                }
                _ = self.exit.describe(), if !is_open || self.closing.is_none() => {
                    if !is_open {
                        return None;
                    }
                    // A process that it left behind can hold its stdout open.
                    self.closing = Some(("stdout", Instant::now() + EXITING));
                }
                () = sleep_until(given_up), if self.closing.is_some() => {
                    self.health.lose(format!("it closed its {}", self.closing?.0));
                    return None;
                }
                () = sleep_until(self.next_round), if !self.waiting.is_empty() => {
                    if self.make_round() {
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

/// A server's stdin. A task of its own writes to it, so a server that does not read blocks nobody.
struct Input {
    /// Closes when the server closes its end.
    queue: mpsc::UnboundedSender<Vec<u8>>,
    /// How many bytes were ever put in the queue, and how many of them in the pipe.
    queued: u64,
    written: Arc<AtomicU64>,
    backlog: Backlog,
}

impl Input {
    fn new(mut stdin: ChildStdin) -> io::Result<Self> {
        let (queue, mut lines) = mpsc::unbounded_channel::<Vec<u8>>();
        let backlog = Backlog::of(&stdin)?;
        let written = Arc::new(AtomicU64::new(0));
        let count = written.clone();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                for part in line.chunks(Backlog::PIECE) {
                    stdin.write_all(part).await?;
                    count.fetch_add(part.len() as u64, Ordering::Relaxed);
                }
            }
            io::Result::Ok(())
        });
        Ok(Self { queue, queued: 0, written, backlog })
    }

    fn write(&mut self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).expect("a message is JSON");
        line.push(b'\n');
        self.queued += line.len() as u64;
        // `receive` notices a closed queue.
        let _ = self.queue.send(line);
    }

    /// How many bytes the server has read.
    fn taken(&self) -> u64 {
        let unread = self.backlog.bytes();
        self.written.load(Ordering::Relaxed).saturating_sub(unread)
    }
}
