//! The transport. It alone knows when a response has been written, and when the client has gone.

use std::{io, sync::Arc};

use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, ServerJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::io::{Stdin, Stdout, stdin, stdout};
use tokio_util::sync::CancellationToken;

use super::outbox::Outbox;

pub(super) struct Stdio {
    lines: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    outbox: Arc<Outbox>,
    hung_up: CancellationToken,
}

impl Stdio {
    pub(super) fn new(outbox: Arc<Outbox>, hung_up: CancellationToken) -> Self {
        Self { lines: AsyncRwTransport::new_server(stdin(), stdout()), outbox, hung_up }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let news = match &message {
            JsonRpcMessage::Response(response) => self.outbox.take(&response.id),
            JsonRpcMessage::Error(error) => {
                drop(error.id.as_ref().and_then(|id| self.outbox.take(id)));
                None
            }
            _ => None,
        };
        // A client that has hung up may never read what is still written to it.
        let news = news.filter(|_| !self.hung_up.is_cancelled());
        let writing = self.lines.send(message);
        async move {
            writing.await?;
            if let Some(news) = news {
                news.told().await;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.lines.receive().await;
        match &message {
            None => self.hung_up.cancel(),
            Some(JsonRpcMessage::Notification(message)) => {
                // The response to a cancelled request is dropped before it comes to `send`.
                if let ClientNotification::CancelledNotification(cancel) = &message.notification {
                    drop(cancel.params.request_id.as_ref().and_then(|id| self.outbox.take(id)));
                }
            }
            Some(_) => {}
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
