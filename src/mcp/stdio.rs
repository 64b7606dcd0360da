//! The transport. It alone knows when a response has been written, and when the client has gone.

use std::{collections::VecDeque, io, mem, sync::Arc};

use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Stdin, Stdout, stdin, stdout},
    sync::Mutex,
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use super::{
    incoming::{self, Incoming},
    outbox::{Outbox, settle},
};

const LONGEST_LINE: usize = 16 << 20;

pub(super) struct Stdio {
    input: BufReader<Stdin>,
    output: Arc<Mutex<Stdout>>,
    /// rmcp can drop the `receive` future at any await, so its unfinished work is kept in this
    /// field and the next two.
    line: Vec<u8>,
    unhandled: VecDeque<Incoming>,
    refusing: Option<JoinHandle<io::Result<()>>>,
    /// Whether we have sent the host a request. Until then its responses are ignored, because a
    /// stray one would end the handshake.
    has_asked: bool,
    outbox: Arc<Outbox>,
    hung_up: CancellationToken,
}

impl Stdio {
    pub(super) fn new(outbox: Arc<Outbox>, hung_up: CancellationToken) -> Self {
        Self {
            input: BufReader::new(stdin()),
            output: Arc::new(Mutex::new(stdout())),
            line: Vec::new(),
            unhandled: VecDeque::new(),
            refusing: None,
            has_asked: false,
            outbox,
            hung_up,
        }
    }

    fn write<M: Serialize>(&self, message: &M) -> impl Future<Output = io::Result<()>> + use<M> {
        let (output, line) = (self.output.clone(), serde_json::to_string(message));
        async move {
            let line = line? + "\n";
            let mut output = output.lock().await;
            output.write_all(line.as_bytes()).await?;
            output.flush().await
        }
    }

    /// The next line, or the start of one that is too long. `None` once the input has ended.
    async fn next_line(&mut self) -> Option<Vec<u8>> {
        loop {
            let arrived = self.input.fill_buf().await.ok()?;
            let Some(piece) = arrived.split_inclusive(|&byte| byte == b'\n').next() else {
                return Some(mem::take(&mut self.line)).filter(|last| !last.is_empty());
            };
            let (length, is_end) = (piece.len(), piece.ends_with(b"\n"));
            if self.line.len() <= LONGEST_LINE {
                self.line.extend(piece);
            }
            self.input.consume(length);
            if is_end {
                return Some(mem::take(&mut self.line));
            }
        }
    }

    /// The next valid message. Any malformed requests before it are answered with errors.
    async fn next_message(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(refusing) = &mut self.refusing {
                let _ = refusing.await;
                self.refusing = None;
            }
            match self.unhandled.pop_front() {
                Some(Incoming::Message(message)) => match *message {
                    JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) if !self.has_asked => {}
                    message => return Some(message),
                },
                Some(Incoming::Refusal(it)) => self.refusing = Some(tokio::spawn(self.write(&it))),
                None => {
                    let line = self.next_line().await?;
                    self.unhandled = match line.len() > LONGEST_LINE {
                        true => [incoming::unreadable(&line, "the line is over 16 MiB")].into(),
                        false => incoming::read(&line).into(),
                    };
                }
            }
        }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let claims = match &message {
            // A client that has hung up may never read what is still written to it.
            JsonRpcMessage::Response(response) if self.hung_up.is_cancelled() => {
                self.outbox.discard(&response.id);
                Vec::new()
            }
            JsonRpcMessage::Response(response) => self.outbox.take(&response.id),
            // A handler adds its claims to the outbox as its last step, so an error response has
            // none.
            _ => Vec::new(),
        };
        self.has_asked |= matches!(message, JsonRpcMessage::Request(_));
        let writing = self.write(&message);
        async move {
            writing.await?;
            settle(claims).await;
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.next_message().await;
        match &message {
            None => self.hung_up.cancel(),
            Some(JsonRpcMessage::Notification(message)) => {
                // rmcp drops the response to a cancelled request without calling `send`, so its
                // claims are released here.
                if let ClientNotification::CancelledNotification(cancel) = &message.notification
                    && let Some(request) = &cancel.params.request_id
                {
                    self.outbox.discard(request);
                }
            }
            Some(_) => {}
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.lock().await.flush().await
    }
}
