//! The daemon's end of a connection, which can say when a reply has been written.
//!
//! hyper does not report that itself. It takes a body's bytes before it writes them, and it drops
//! the body in the same way whether the client hung up before the write or just after it.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use axum::{extract::connect_info::Connected, serve::IncomingStream};
use outlast_system::transport::{self, AsyncStream, Door, Stream};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::oneshot,
};

/// Reports one connection's flushes. hyper flushes only after it has written all the bytes that it
/// has taken.
#[derive(Clone, Default)]
pub(crate) struct Flushes(Arc<Mutex<Option<oneshot::Sender<()>>>>);

impl Flushes {
    /// Gets a message at the next flush, or an error if the connection ends first.
    pub(super) fn next(&self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        *self.0.lock() = Some(sender);
        receiver
    }
}

/// What a route knows of its connection.
#[derive(Clone)]
pub(crate) struct Peer {
    pub(super) flushes: Flushes,
    /// The client's process, unless that is in a pid namespace which the daemon cannot see into.
    pub(super) pid: Option<i32>,
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(incoming: IncomingStream<'_, Listener>) -> Self {
        let Connection { stream, flushes } = incoming.io();
        Self { flushes: flushes.clone(), pid: transport::client_of(stream) }
    }
}

pub(crate) struct Listener(pub(crate) Door);

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = ();

    async fn accept(&mut self) -> (Connection, ()) {
        loop {
            match self.0.accept().await {
                Ok(stream) => return (Connection { stream, flushes: Flushes::default() }, ()),
                // The cause may be a lack of file descriptors, so pause before trying again.
                Err(error) => {
                    tracing::warn!(%error, "a connection was not accepted");
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct Connection {
    stream: AsyncStream,
    flushes: Flushes,
}

impl Connection {
    pub(super) fn into_std(self) -> io::Result<Stream> {
        transport::from_async(self.stream)
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        if let Some(waiter) = self.flushes.0.lock().take() {
            let _ = waiter.send(());
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
