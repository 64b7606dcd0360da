//! The daemon's end of a connection, which takes the socket that a client passes with a request,
//! and can say when a reply has been written.
//!
//! hyper does not report a write itself. It takes a body's bytes before it writes them, and it drops
//! the body in the same way whether the client hung up before the write or just after it.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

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

type Passed = Arc<Mutex<Option<Stream>>>;

/// What a route knows of its connection.
#[derive(Clone)]
pub(crate) struct Peer {
    pub(super) flushes: Flushes,
    /// The client's process, unless that is in a pid namespace which the daemon cannot see into.
    pub(super) pid: Option<i32>,
    /// The socket that came with the latest request.
    pub(super) passed: Passed,
}

pub(super) struct Connection {
    stream: AsyncStream,
    flushes: Flushes,
    passed: Passed,
}

impl Connection {
    pub(super) async fn accept(door: &mut Door) -> Self {
        loop {
            match door.accept().await {
                Ok(stream) => {
                    return Self { stream, flushes: Flushes::default(), passed: Passed::default() };
                }
                // The cause may be a lack of file descriptors, so pause before trying again.
                Err(error) => {
                    tracing::warn!(%error, "a connection was not accepted");
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                }
            }
        }
    }

    pub(super) fn peer(&self) -> Peer {
        let Self { stream, flushes, passed } = self;
        Peer { flushes: flushes.clone(), pid: transport::client_of(stream), passed: passed.clone() }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(passed) = ready!(transport::poll_read_passed(&mut self.stream, cx, buffer))? {
            *self.passed.lock() = Some(passed);
        }
        Poll::Ready(Ok(()))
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
