//! Connections between this user's processes, and waiting for several at once.
//!
//! Where Unix has a socket, Windows has a small file that holds the name of a pipe. The name is
//! random, and the system deletes the file when its listener goes, so no other user can pose as the
//! listener.

use std::{
    fs::{self, File},
    future::poll_fn,
    io::{self, ErrorKind, Read as _, Write as _},
    os::windows::fs::OpenOptionsExt as _,
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead as _, ReadBuf},
    sync::mpsc,
    task::JoinHandle,
};
use windows_sys::Win32::{
    Storage::FileSystem::{FILE_FLAG_DELETE_ON_CLOSE, FlushFileBuffers},
    System::Pipes::{GetNamedPipeClientProcessId, GetNamedPipeServerProcessId},
};

pub use super::pipe::Stream;
use super::{check, pipe, security::Standing, unsupported};

/// A [`Stream`] for tokio.
pub type AsyncStream = Stream;

/// Makes a stream fit for tokio.
pub fn into_async(stream: Stream) -> io::Result<AsyncStream> {
    Ok(stream)
}

/// It always fails.
pub fn write_passing(_stream: &Stream, _bytes: &[u8], _passed: &Stream) -> io::Result<usize> {
    Err(unsupported("passing a connection"))
}

/// Reads as `AsyncRead` does. No stream is ever passed here.
pub fn poll_read_passed(
    stream: &mut AsyncStream,
    cx: &mut Context<'_>,
    buffer: &mut ReadBuf<'_>,
) -> Poll<io::Result<Option<Stream>>> {
    Pin::new(stream).poll_read(cx, buffer).map_ok(|()| None)
}

/// The process at the other end of a connection that was accepted.
pub fn client_of(stream: &AsyncStream) -> Option<i32> {
    let mut pid = 0;
    // SAFETY: the handle is open, and only `pid` is written.
    check(unsafe { GetNamedPipeClientProcessId(stream.handle(), &raw mut pid) }).ok()?;
    Some(pid.cast_signed())
}

/// Where the daemon of a state directory listens.
pub fn daemon_socket(directory: &Path, _digest: impl FnOnce() -> String) -> io::Result<PathBuf> {
    Ok(directory.join("daemon.sock"))
}

/// Connects to `name` in `directory`. The stream blocks.
pub fn connect_in(directory: &Path, name: &str) -> io::Result<Stream> {
    let began = Instant::now();
    loop {
        match connect(&directory.join(name)) {
            Err(busy) if busy.kind() == ErrorKind::WouldBlock && began.elapsed().as_secs() < 2 => {
                thread::sleep(Duration::from_millis(1));
            }
            connected => return connected,
        }
    }
}

/// Connects without waiting, and returns a non-blocking stream. If the listener is busy, it fails
/// with `WouldBlock`.
pub fn connect_at_once(socket: &Path) -> io::Result<Stream> {
    let stream = connect(socket)?;
    stream.set_nonblocking(true).map(|()| stream)
}

fn connect(socket: &Path) -> io::Result<Stream> {
    let name = match fs::read_to_string(socket) {
        // A file that is being deleted refuses access, and so does a path that is barred.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => String::new(),
        name => name?,
    };
    if !name.starts_with(r"\\.\pipe\") {
        return Err(ErrorKind::ConnectionRefused.into());
    }
    let (stream, mut server) = (Stream::open(&name)?, 0);
    // SAFETY: the handle is open, and only `server` is written.
    check(unsafe { GetNamedPipeServerProcessId(stream.handle(), &raw mut server) })?;
    // A power cut can leave the file behind, with a name that others have seen.
    match Standing::of(server) {
        Ok(theirs) if theirs.user == Standing::own()?.user => Ok(stream),
        _ => Err(ErrorKind::ConnectionRefused.into()),
    }
}

/// Occupies a path, so that no [`Listener`] can ever bind to it. It fails if one already has.
pub fn bar(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

/// Whether the path has been [barred](bar).
pub fn is_barred(path: &Path) -> bool {
    path.is_dir()
}

/// Reads once, and adds that to `bytes`.
pub fn read_more(mut stream: &Stream, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let mut more = [0; 4096];
    stream.read(&mut more).inspect(|&count| bytes.extend(&more[..count]))
}

/// Whether the other end has closed. Whatever it sent before may be lost.
pub fn is_hung_up(mut stream: &Stream) -> bool {
    while poll(&mut [Watch::new(stream, true, false)], Some(Duration::ZERO)).is_ok_and(|it| it) {
        if !matches!(stream.read(&mut [0; 4096]), Ok(1..)) {
            return true;
        }
    }
    false
}

/// Returns once the other end has read what was written, or is gone. An exit would cancel a write.
pub fn linger(stream: &Stream) {
    // SAFETY: the handle is open.
    unsafe { FlushFileBuffers(stream.handle()) };
}

/// Takes connections at a path.
pub struct Listener {
    visitors: Mutex<(Option<Stream>, mpsc::UnboundedReceiver<Stream>)>,
    usher: JoinHandle<()>,
    file: Option<File>,
}

impl Listener {
    /// It fails if the path is taken.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        let name = pipe::new_name()?;
        let mut next = pipe::instance(&name, true)?;
        let mut options = File::options();
        options.write(true).create_new(true).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        let mut file = options.open(path)?;
        file.write_all(name.as_bytes())?;
        let (arrivals, visitors) = mpsc::unbounded_channel();
        let usher = pipe::driver()?.spawn(async move {
            loop {
                let outcome = next.connect().await;
                // A pipe's name exists only while it has an instance, so create the next one before
                // handing this one out.
                let Ok(new) = pipe::instance(&name, false) else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let used = std::mem::replace(&mut next, new);
                let _ = outcome.map(|()| arrivals.send(used.into()));
            }
        });
        Ok(Self { visitors: (None, visitors).into(), usher, file: Some(file) })
    }

    /// Does nothing, because a listener never blocks.
    pub fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    /// A connection that has come, or else `WouldBlock`.
    pub fn accept(&self) -> io::Result<(Stream, ())> {
        let (first, rest) = &mut *self.visitors.lock();
        let visitor = first.take().or_else(|| rest.try_recv().ok());
        Ok((visitor.ok_or(ErrorKind::WouldBlock)?, ()))
    }

    fn poll_visitor(&self, cx: &mut Context<'_>) -> Poll<()> {
        let (first, rest) = &mut *self.visitors.lock();
        if first.is_none() {
            *first = std::task::ready!(rest.poll_recv(cx));
        }
        Poll::Ready(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.usher.abort();
    }
}

/// The server's listener, which only this user can connect to.
pub struct Door(Listener);

/// Removes the file when dropped.
pub struct SocketFile(File);

impl Door {
    /// Listens on `path`. Only the directory's owner may call this: it replaces what is there.
    pub fn open(path: &Path) -> io::Result<(Self, SocketFile)> {
        // The last owner's file keeps its name for as long as a client is reading it.
        let began = Instant::now();
        let mut listener = loop {
            let _ = fs::remove_file(path);
            match Listener::bind(path) {
                Err(_) if began.elapsed().as_secs() < 2 => thread::sleep(Duration::from_millis(10)),
                bound => break bound?,
            }
        };
        let file = listener.file.take().map(SocketFile).ok_or(ErrorKind::NotFound)?;
        Ok((Self(listener), file))
    }

    /// The next connection.
    pub async fn accept(&mut self) -> io::Result<Stream> {
        poll_fn(|cx| self.0.poll_visitor(cx)).await;
        self.0.accept().map(|(stream, ())| stream)
    }
}

impl SocketFile {
    /// Whether the path still leads to this socket.
    pub fn is_in_place(&self) -> bool {
        !super::files::is_deleted(&self.0).unwrap_or(false)
    }
}

/// What can be waited for.
pub trait Source: Sync {
    /// Whether it is ready in one of the ways that are asked for.
    fn is_ready(&self, cx: &mut Context<'_>, reads: bool, writes: bool) -> bool;
}

impl Source for Stream {
    fn is_ready(&self, cx: &mut Context<'_>, reads: bool, writes: bool) -> bool {
        reads && self.poll_readable(cx).is_ready() || writes && self.poll_writable(cx).is_ready()
    }
}

impl Source for Listener {
    fn is_ready(&self, cx: &mut Context<'_>, _: bool, _: bool) -> bool {
        self.poll_visitor(cx).is_ready()
    }
}

/// Something to wait for.
pub struct Watch<'a> {
    source: &'a dyn Source,
    reads: bool,
    writes: bool,
    is_ready: bool,
}

impl<'a> Watch<'a> {
    /// Watches for `source` to have data or a new connection (`reads`), or room for data
    /// (`writes`).
    pub fn new(source: &'a impl Source, reads: bool, writes: bool) -> Self {
        Self { source, reads, writes, is_ready: false }
    }

    /// What the last [`poll`] found.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Waits on any executor.
    pub async fn ready(mut self) -> io::Result<()> {
        poll_fn(|cx| if self.look(cx) { Poll::Ready(Ok(())) } else { Poll::Pending }).await
    }

    fn look(&mut self, cx: &mut Context<'_>) -> bool {
        self.is_ready = self.source.is_ready(cx, self.reads, self.writes);
        self.is_ready
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Waits until one is ready or `limit` has passed, and gives whether one is.
pub fn poll(watches: &mut [Watch], limit: Option<Duration>) -> io::Result<bool> {
    let end = limit.and_then(|limit| Instant::now().checked_add(limit));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        // Inside a task, tokio would otherwise say after a while that nothing is ready.
        let looks = poll_fn(|cx| Poll::Ready(watches.iter_mut().map(|it| it.look(cx)).max()));
        let looks = std::pin::pin!(tokio::task::unconstrained(looks));
        if looks.poll(&mut Context::from_waker(&waker)) == Poll::Ready(Some(true)) {
            return Ok(true);
        }
        match end.map(|end| end.saturating_duration_since(Instant::now())) {
            Some(Duration::ZERO) => return Ok(false),
            Some(left) => thread::park_timeout(left),
            None => thread::park(),
        }
    }
}
