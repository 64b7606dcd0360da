//! Starts keepers, through the host's own nursery or through one that a client has lent.

use std::{
    fs::File,
    io::{self, Write as _},
    os::fd::{AsFd as _, BorrowedFd},
    path::{Path, PathBuf},
    process::Child,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::{
    io::retry_on_intr,
    process::{Pid, Signal, WaitOptions, kill_process, waitpid},
};

pub use super::nursery::run_if_requested;
use super::{
    native,
    nursery::{self, GO_BETWEEN, order, request},
    transport::Stream,
};

/// How long a lent nursery has to take an order or to answer a question.
const PATIENCE: Duration = Duration::from_secs(10);

/// This program, if possible even after its file has been replaced.
pub fn own_program() -> io::Result<PathBuf> {
    native::own_program()
}

/// A path that leads to this program for as long as the process lives, even if an upgrade replaces it.
pub fn pinned(program: PathBuf) -> PathBuf {
    native::pinned(&program).unwrap_or(program)
}

/// A keeper that has been asked for.
pub struct PendingKeeper {
    /// The connection to it, which does not block.
    pub stream: Stream,
    /// How much of the launch has been sent. Nearly always that is all of it, so a keeper that was
    /// asked for starts its job even if the host dies at once.
    pub sent: usize,
}

/// Sends the launch, and passes the descriptors to `send`. A descriptor in transit keeps its lock,
/// so the keeper counts as alive from here on.
fn ask(
    launch: &[u8],
    lock: &File,
    directory: &Path,
    send: impl FnOnce(&[BorrowedFd]) -> io::Result<()>,
) -> io::Result<PendingKeeper> {
    let (mut stream, theirs) = Stream::pair()?;
    stream.set_nonblocking(true)?;
    let sent = stream.write(launch)?;
    send(&[theirs.as_fd(), lock.as_fd(), File::open(directory)?.as_fd()])?;
    Ok(PendingKeeper { stream, sent })
}

/// A host's own source of keepers. Its process starts with the first keeper, and exits when this is
/// dropped.
#[derive(Debug)]
pub struct Nursery {
    program: PathBuf,
    /// The connection to its process, and the host's credentials when that process was started.
    running: Mutex<Option<(Stream, String)>>,
}

impl Nursery {
    /// A nursery that will run `program`.
    pub fn new(program: PathBuf) -> Self {
        Self { program, running: Mutex::default() }
    }

    /// The program.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Starts a keeper for the job with this held lock and this directory. Blocks.
    pub fn start_keeper(
        &self,
        launch: &[u8],
        lock: &File,
        directory: &Path,
    ) -> io::Result<PendingKeeper> {
        ask(launch, lock, directory, |descriptors| {
            let (mut running, authority) = (self.running.lock(), native::authority());
            running.take_if(|(_, then)| *then != authority);
            // A request that was not sent forks nothing, so a second try cannot run the job twice.
            if running.as_ref().is_some_and(|it| request(&it.0, order::FORK, descriptors).is_ok()) {
                return Ok(());
            }
            let (ours, theirs) = Stream::pair()?;
            request(&ours, order::FORK, descriptors)?;
            let child =
                nursery::start(&self.program, theirs.into(), &[])?.into_command().spawn()?;
            // The nursery has its first request and will run that job, so a failure here must not
            // be reported as a failed launch.
            let _ =
                thread::Builder::new().name("outlast-reaper".into()).spawn(move || tend(&child));
            *running = Some((ours, authority));
            Ok(())
        })
    }

    /// Makes the next keeper come from a new process. The old one exits when it has served its
    /// requests.
    pub fn retire(&self) {
        self.running.try_lock().and_then(|mut running| running.take());
    }
}

/// Reaps the nursery when it exits, and wakes it if it is stopped: every launch would wait for it.
fn tend(nursery: &Child) {
    let pid = Pid::from_child(nursery);
    while let Ok(Some((_, status))) = retry_on_intr(|| waitpid(Some(pid), WaitOptions::UNTRACED))
        && status.stopped()
    {
        let _ = kill_process(pid, Signal::CONT);
    }
}

/// A nursery that a client has [lent](lend) for one call.
#[derive(Debug)]
pub struct Lent {
    orders: Mutex<Option<Stream>>,
    at_most_once: bool,
}

impl Lent {
    /// The nursery at the other end of `orders`. If the call launches a job `at_most_once`, the
    /// nursery itself becomes that job's keeper.
    pub fn new(orders: Stream, at_most_once: bool) -> io::Result<Self> {
        orders.set_nonblocking(false)?;
        orders.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { orders: Some(orders).into(), at_most_once })
    }

    /// Opens a connection on which the nursery answers one question. Reads and writes on it time
    /// out.
    pub fn consult(&self) -> io::Result<Stream> {
        let (ours, theirs) = Stream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        ours.set_write_timeout(Some(PATIENCE))?;
        let orders = self.orders.lock();
        request(
            orders.as_ref().ok_or(io::ErrorKind::BrokenPipe)?,
            order::SURVEY,
            &[theirs.as_fd()],
        )?;
        Ok(ours)
    }

    /// As [`Nursery::start_keeper`].
    pub fn start_keeper(
        &self,
        launch: &[u8],
        lock: &File,
        directory: &Path,
    ) -> io::Result<PendingKeeper> {
        ask(launch, lock, directory, |descriptors| {
            let mut orders = self.orders.lock();
            let kind = if self.at_most_once { order::BECOME } else { order::FORK };
            request(orders.as_ref().ok_or(io::ErrorKind::BrokenPipe)?, kind, descriptors)?;
            orders.take_if(|_| self.at_most_once);
            Ok(())
        })
    }
}

/// Starts `program` as a nursery that takes its orders from a daemon on this connection. Its first keeper
/// inherits `attached`.
///
/// The nursery leaves this process's tree, so whoever kills that whole tree, as some agents do when
/// they quit, does not find it there. If it has not left yet, this gives a child that exits once it
/// has, with 0 or an `errno`. It also makes a session of its own before it runs anything.
pub fn lend(program: &Path, orders: Stream, attached: &[Stream]) -> io::Result<Option<Child>> {
    let start = nursery::start(program, orders.into(), attached)?;
    #[cfg(target_os = "linux")]
    if !super::is_portable() && program.is_absolute() {
        return super::vfork::orphan(start, program, nursery::BARE).map(|()| None);
    }
    start.into_command().arg(GO_BETWEEN).spawn().map(Some)
}
