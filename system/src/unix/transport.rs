//! Connections between this user's processes, and waiting for several at once.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd as _, BorrowedFd},
        unix::{
            ffi::OsStrExt as _,
            fs::{MetadataExt as _, symlink},
        },
    },
    path::{Path, PathBuf},
    task::{Context, Poll, ready},
    time::Duration,
};

use rustix::{
    buffer::spare_capacity,
    event::{self, FdSetElement, FdSetIter, PollFd, PollFlags, Timespec},
    io::Errno,
    net::SocketAddrUnix,
    process::geteuid,
};
use tokio::io::{Interest, ReadBuf, unix::AsyncFd};

pub use super::door::{Door, SocketFile};
use super::{files, is_portable, native, passing};

/// One end of a connection.
pub type Stream = std::os::unix::net::UnixStream;
/// Takes connections at a path.
pub type Listener = std::os::unix::net::UnixListener;
/// A [`Stream`] for tokio.
pub type AsyncStream = tokio::net::UnixStream;

/// Makes a stream fit for tokio.
pub fn into_async(stream: Stream) -> io::Result<AsyncStream> {
    stream.set_nonblocking(true)?;
    AsyncStream::from_std(stream)
}

/// Writes once, and passes a stream to the other end's process along with the first byte.
pub fn write_passing(stream: &Stream, bytes: &[u8], passed: &Stream) -> io::Result<usize> {
    passing::send(stream, bytes, &[passed.as_fd()])
}

/// Reads as `AsyncRead` does, and gives the stream that was [passed](write_passing) with those
/// bytes, if one was.
pub fn poll_read_passed(
    stream: &mut AsyncStream,
    cx: &mut Context<'_>,
    buffer: &mut ReadBuf<'_>,
) -> Poll<io::Result<Option<Stream>>> {
    loop {
        ready!(stream.poll_read_ready(cx))?;
        let receive = || passing::receive(&*stream, buffer.initialize_unfilled());
        let (count, mut passed) = match stream.try_io(Interest::READABLE, receive) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            received => received?,
        };
        buffer.advance(count);
        return Poll::Ready(Ok(passed.pop().map(Stream::from)));
    }
}

/// The process at the other end, unless that cannot be seen from here.
pub fn client_of(stream: &AsyncStream) -> Option<i32> {
    stream.peer_cred().ok()?.pid()
}

/// Where the daemon of a state directory listens. `digest` stands for that directory in a shorter path.
pub fn daemon_socket(directory: &Path, digest: impl FnOnce() -> String) -> io::Result<PathBuf> {
    let mut socket = directory.join("daemon.sock");
    if !fits(&socket) {
        socket = short_directory()?.join(digest() + ".sock");
    }
    // Refuse a socket that was planted while other users could write to the directory.
    match socket.metadata().map(|file| file.uid()) {
        Ok(owner) if owner != geteuid().as_raw() => Err(io::Error::other(format!(
            "the socket {} belongs to another user (uid {owner})",
            socket.display()
        ))),
        _ => Ok(socket),
    }
}

fn fits(socket: &Path) -> bool {
    socket.as_os_str().as_bytes().len() <= native::MAX_SOCKET_PATH
}

/// A private directory with a short path. It ignores `TMPDIR`, which can differ between clients.
fn short_directory() -> io::Result<PathBuf> {
    let path = PathBuf::from(format!("/tmp/outlast-{}", geteuid().as_raw()));
    files::check_private(&path).map_err(|why| {
        io::Error::new(why.kind(), format!("cannot use {} for a socket: {why}", path.display()))
    })?;
    Ok(path)
}

/// Connects to `name` in `directory`, however long that path is. The stream blocks.
pub fn connect_in(directory: &Path, name: &str) -> io::Result<Stream> {
    if !is_portable() {
        let directory = File::open(directory)?;
        return Stream::connect(format!("/proc/self/fd/{}/{name}", directory.as_raw_fd()));
    }
    let path = directory.join(name);
    if fits(&path) {
        return Stream::connect(path);
    }
    let target = std::path::absolute(path)?;
    let link =
        tempfile::Builder::new().make_in(short_directory()?, |link| symlink(&target, link))?;
    Stream::connect(link.path())
}

/// Connects without waiting, and returns a non-blocking stream. If the listener's queue is full, it
/// fails with `WouldBlock`.
pub fn connect_at_once(socket: &Path) -> io::Result<Stream> {
    let stream = Stream::from(native::new_socket()?);
    stream.set_nonblocking(true)?;
    rustix::net::connect(&stream, &SocketAddrUnix::new(socket)?)?;
    Ok(stream)
}

/// Occupies a path, so that no [`Listener`] can ever bind to it. It fails if one already has.
pub fn bar(path: &Path) -> io::Result<()> {
    File::create_new(path).map(drop)
}

/// Whether the path has been [barred](bar).
pub fn is_barred(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file())
}

/// Reads once, into the spare room of `bytes`.
pub fn read_more(stream: &Stream, bytes: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::io::read(stream, spare_capacity(bytes))?)
}

/// Whether the other end has closed. Whatever it sent before may be lost.
pub fn is_hung_up(stream: &Stream) -> bool {
    let mut watched = [PollFd::new(stream, PollFlags::HUP)];
    event::poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// Waits until what was written would survive this process's exit. On Unix there is nothing to wait
/// for.
pub fn linger(_: &Stream) {}

/// Something to wait for.
pub struct Watch<'a> {
    source: BorrowedFd<'a>,
    wanted: PollFlags,
    is_ready: bool,
}

impl<'a> Watch<'a> {
    /// Watches for `source` to have data or a new connection (`reads`), or room for data
    /// (`writes`).
    pub fn new(source: &'a impl AsFd, reads: bool, writes: bool) -> Self {
        let mut wanted = PollFlags::empty();
        wanted.set(PollFlags::IN, reads);
        wanted.set(PollFlags::OUT, writes);
        Self { source: source.as_fd(), wanted, is_ready: false }
    }

    /// What the last [`poll`] found.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Waits on tokio.
    pub async fn ready(self) -> io::Result<()> {
        let writes = self.wanted == PollFlags::OUT;
        let interest = if writes { Interest::WRITABLE } else { Interest::READABLE };
        #[allow(deprecated, reason = "it is sound here: a `BorrowedFd` stays open")]
        let registered = AsyncFd::with_interest(self.source, interest)?;
        registered.ready(interest).await.map(drop)
    }
}

/// Waits until one is ready or `limit` has passed, and gives whether one is. A signal cuts it short.
pub fn poll(watches: &mut [Watch], limit: Option<Duration>) -> io::Result<bool> {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    let wait = if is_portable() { by_select } else { by_poll };
    match wait(watches, limit.as_ref()) {
        Ok(()) | Err(Errno::INTR) => Ok(watches.iter().any(Watch::is_ready)),
        Err(error) => Err(error.into()),
    }
}

fn by_poll(watches: &mut [Watch], limit: Option<&Timespec>) -> Result<(), Errno> {
    let mut asked: Vec<_> =
        watches.iter().map(|it| PollFd::from_borrowed_fd(it.source, it.wanted)).collect();
    event::poll(&mut asked, limit)?;
    watches.iter_mut().zip(asked).for_each(|(it, found)| it.is_ready = !found.revents().is_empty());
    Ok(())
}

/// macOS's `poll` does not work on terminals.
fn by_select(watches: &mut [Watch], limit: Option<&Timespec>) -> Result<(), Errno> {
    let bound = watches.iter().map(|it| it.source.as_raw_fd() + 1).max().unwrap_or(0);
    let set_of = |wanted| {
        let mut set =
            vec![FdSetElement::default(); event::fd_set_num_elements(watches.len(), bound)];
        let members = watches.iter().filter(|it| it.wanted.contains(wanted));
        members.for_each(|it| event::fd_set_insert(&mut set, it.source.as_raw_fd()));
        set
    };
    let (mut reads, mut writes) = (set_of(PollFlags::IN), set_of(PollFlags::OUT));
    // SAFETY: each descriptor is borrowed, and so open.
    unsafe { event::select(bound, Some(&mut reads), Some(&mut writes), None, limit) }?;
    let ready: Vec<_> = FdSetIter::new(&reads).chain(FdSetIter::new(&writes)).collect();
    watches.iter_mut().for_each(|it| it.is_ready = ready.contains(&it.source.as_raw_fd()));
    Ok(())
}
