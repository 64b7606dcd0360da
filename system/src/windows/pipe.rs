//! Named pipes that can be asked whether they are ready, as sockets can.
//!
//! Windows only tells when a read or a write is done. tokio turns that into readiness, on a thread of
//! this module's own, so a pipe works the same from a blocking thread and from any executor.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    os::windows::io::{AsRawHandle, RawHandle},
    pin::Pin,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions},
    runtime::{Builder, Runtime},
};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;

use super::{
    security::Private,
    transport::{Watch, poll},
};

const BUFFER_BYTES: u32 = 64 << 10;

pub(super) fn driver() -> io::Result<&'static Runtime> {
    static DRIVER: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("outlast-pipes")
            .enable_all()
            .build()
    });
    DRIVER.as_ref().map_err(|cause| io::Error::other(cause.to_string()))
}

/// A random pipe name, so that nobody can create the pipe before we do.
pub(super) fn new_name() -> io::Result<String> {
    let half = || getrandom::u64().map_err(|why| io::Error::other(why.to_string()));
    Ok(format!(r"\\.\pipe\outlast-{:016x}{:016x}", half()?, half()?))
}

/// An instance for one client on this machine, which only this user can open.
pub(super) fn instance(name: &str, is_first: bool) -> io::Result<NamedPipeServer> {
    let (_driven, mut private) = (driver()?.enter(), Private::for_pipe()?);
    let mut options = ServerOptions::new();
    options
        .first_pipe_instance(is_first)
        .in_buffer_size(BUFFER_BYTES)
        .out_buffer_size(BUFFER_BYTES);
    // SAFETY: the attributes are valid for the length of the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut private.0).cast()) }
}

/// Waits for an instance's client.
pub(super) fn await_client(server: NamedPipeServer, limit: Duration) -> io::Result<Stream> {
    let (done, outcome) = std::sync::mpsc::channel();
    driver()?.spawn(async move {
        let connected = tokio::time::timeout(limit, server.connect()).await;
        done.send(connected.unwrap_or(Err(ErrorKind::TimedOut.into())).map(|()| server))
    });
    outcome.recv().map_err(io::Error::other)?.map(Stream::from)
}

/// A pipe whose other end is an ordinary handle, as a program needs for a standard stream.
pub(super) fn with_plain_end() -> io::Result<(Stream, File)> {
    let name = new_name()?;
    let server = instance(&name, true)?;
    // Programs ask a stream for its attributes too, so each end can do both.
    let theirs = File::options().read(true).write(true).open(name)?;
    let ours = await_client(server, Duration::from_secs(10))?;
    ours.set_nonblocking(true)?;
    Ok((ours, theirs))
}

enum End {
    Server(NamedPipeServer),
    Client(NamedPipeClient),
}

/// Calls the same method on either end.
macro_rules! either {
    ($end:expr, $pipe:ident => $call:expr) => {
        match $end {
            End::Server($pipe) => $call,
            End::Client($pipe) => $call,
        }
    };
}

/// One end of a connection. Its methods are those of a Unix socket.
pub struct Stream {
    /// `None` once it has been shut down.
    end: RwLock<Option<End>>,
    /// Bytes that were read only to find out whether the pipe is readable.
    ahead: Mutex<VecDeque<u8>>,
    is_nonblocking: AtomicBool,
    read_timeout: Mutex<Option<Duration>>,
}

impl From<NamedPipeServer> for Stream {
    fn from(server: NamedPipeServer) -> Self {
        Self::of(End::Server(server))
    }
}

impl Stream {
    fn of(end: End) -> Self {
        let (ahead, is_nonblocking, read_timeout) = Default::default();
        Self { end: Some(end).into(), ahead, is_nonblocking, read_timeout }
    }

    /// Gives `WouldBlock` if no instance is free. The server learns who we are, and cannot act as us.
    pub(super) fn open(name: &str) -> io::Result<Self> {
        let _driven = driver()?.enter();
        match ClientOptions::new().open(name) {
            Err(busy) if busy.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed()) => {
                Err(ErrorKind::WouldBlock.into())
            }
            opened => opened.map(End::Client).map(Self::of),
        }
    }

    /// Both ends of a new connection.
    pub fn pair() -> io::Result<(Self, Self)> {
        let name = new_name()?;
        let server = instance(&name, true)?;
        let client = Self::open(&name)?;
        Ok((await_client(server, Duration::from_secs(10))?, client))
    }

    /// Makes reads and writes fail with `WouldBlock` instead of waiting.
    pub fn set_nonblocking(&self, is_nonblocking: bool) -> io::Result<()> {
        self.is_nonblocking.store(is_nonblocking, Relaxed);
        Ok(())
    }

    /// Makes a read fail with `WouldBlock` once it has waited this long.
    pub fn set_read_timeout(&self, limit: Option<Duration>) -> io::Result<()> {
        *self.read_timeout.lock() = limit;
        Ok(())
    }

    /// Closes it. A pipe cannot be closed one way only.
    pub fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        self.end.write().take();
        Ok(())
    }

    /// It is valid until a shutdown.
    pub(super) fn handle(&self) -> RawHandle {
        let end = self.end.read();
        end.as_ref().map_or(std::ptr::null_mut(), |end| either!(end, it => it.as_raw_handle()))
    }

    /// Ready once a read would not block. The value is `false` if the read would find the end or an
    /// error.
    pub(super) fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<bool> {
        let (end, mut ahead) = (self.end.read(), self.ahead.lock());
        let Some(end) = &*end else { return Poll::Ready(false) };
        let mut bytes = [0; 4096];
        while ahead.is_empty() {
            let readiness = ready!(either!(end, it => it.poll_read_ready(cx)));
            match readiness.and_then(|()| either!(end, it => it.try_read(&mut bytes))) {
                Ok(count @ 1..) => ahead.extend(&bytes[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // The end and an error both persist, so the next read finds the same.
                Ok(0) | Err(_) => return Poll::Ready(false),
            }
        }
        Poll::Ready(true)
    }

    pub(super) fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()> {
        let end = self.end.read();
        end.as_ref()
            .map_or(Poll::Ready(()), |end| either!(end, it => it.poll_write_ready(cx)).map(drop))
    }

    /// Call it once the stream has been found readable.
    fn read_ahead(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.ahead.lock().read(buffer)
    }

    fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        match &*self.end.read() {
            // The reader would take an empty write for the end.
            _ if bytes.is_empty() => Ok(0),
            Some(end) => {
                either!(end, it => it.try_write(&bytes[..bytes.len().min(BUFFER_BYTES as usize)]))
            }
            None => Err(ErrorKind::BrokenPipe.into()),
        }
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let limit = match self.is_nonblocking.load(Relaxed) {
            true => Some(Duration::ZERO),
            false => *self.read_timeout.lock(),
        };
        match poll(&mut [Watch::new(*self, true, false)], limit)? {
            true => self.read_ahead(buffer),
            false => Err(ErrorKind::WouldBlock.into()),
        }
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.try_write(bytes) {
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock
                        && !self.is_nonblocking.load(Relaxed) =>
                {
                    poll(&mut [Watch::new(*self, false, true)], None)?;
                }
                written => return written,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_readable(cx));
        let count = self.read_ahead(buffer.initialize_unfilled());
        Poll::Ready(count.map(|count| buffer.advance(count)))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.poll_writable(cx));
            match self.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Stream").field(&self.handle()).finish()
    }
}
