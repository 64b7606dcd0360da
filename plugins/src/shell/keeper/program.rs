//! The program that keepers run, and the host's way to the nursery that runs it.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt as _},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, atomic::Ordering},
    thread,
};

use parking_lot::Mutex;
use rustix::{
    io::retry_on_intr,
    net::{SendAncillaryBuffer, SendAncillaryMessage},
};

use super::{CAN_BE_KEEPER, FLAG};
use crate::shell::platform;

/// The program that keepers run.
///
/// The first job starts it once, and every keeper is forked from that process, which exits when this
/// and its clones are dropped. So keepers have the user, limits and cgroup that the host had then.
#[derive(Debug, Clone)]
pub struct Keeper {
    pub(in crate::shell) path: PathBuf,
    nursery: Arc<Mutex<Option<UnixStream>>>,
}

/// This program cannot be a keeper.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NoKeeper {
    /// Starting it would run the host's own `main` again.
    #[error(
        "this program cannot keep shell jobs: call `outlast::keeper::run_if_requested()` first in \
         `main`, or use `Keeper::at` with the `outlast` binary"
    )]
    NotRequested,
    /// Its file cannot be found.
    #[error("cannot find this program's file: {0}")]
    NotFound(io::Error),
}

impl Keeper {
    /// This program, which must have called [`run_if_requested`](super::run_if_requested).
    pub fn current_exe() -> Result<Self, NoKeeper> {
        if !CAN_BE_KEEPER.load(Ordering::Relaxed) {
            return Err(NoKeeper::NotRequested);
        }
        platform::own_program().map(Self::at).map_err(NoKeeper::NotFound)
    }

    /// Another program that calls [`run_if_requested`](super::run_if_requested), such as `outlast`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), nursery: Arc::default() }
    }

    /// Has a keeper forked for this socket and this held lock. Blocks.
    ///
    /// A descriptor in transit keeps its lock, so the keeper counts as alive from here on.
    pub(in crate::shell) fn fork(&self, socket: BorrowedFd, lock: BorrowedFd) -> io::Result<()> {
        let mut nursery = self.nursery.lock();
        // A request that was not sent forks nothing, so a second try cannot run the job twice.
        if nursery.as_ref().is_some_and(|nursery| request(nursery, [socket, lock]).is_ok()) {
            return Ok(());
        }
        let (ours, theirs) = UnixStream::pair()?;
        request(&ours, [socket, lock])?;
        start_nursery(&self.path, theirs)?;
        *nursery = Some(ours);
        Ok(())
    }
}

fn request(nursery: &UnixStream, descriptors: [BorrowedFd; 2]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let data = [IoSlice::new(&[0])];
    retry_on_intr(|| rustix::net::sendmsg(nursery, &data, &mut control, platform::NO_SIGPIPE))?;
    Ok(())
}

/// With no `pre_exec` this is a `posix_spawn`, whose cost does not grow with the host's memory.
fn start_nursery(program: &Path, requests: UnixStream) -> io::Result<()> {
    let loader_paths = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"];
    let mut child = Command::new(program)
        .arg0(platform::KEEPER_NAME)
        .arg(FLAG)
        .env_clear()
        .envs(loader_paths.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .stdin(OwnedFd::from(requests))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    // It has its first request and will run that job, so a failure here must not say otherwise.
    let _ = thread::Builder::new().name("outlast-reaper".into()).spawn(move || child.wait());
    Ok(())
}
