//! The program that keepers run, and the host's way to the nursery that runs it.

use std::{
    io::{self, IoSlice, Write as _},
    mem::MaybeUninit,
    os::{
        fd::{AsFd as _, BorrowedFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt as _},
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::{
    io::retry_on_intr,
    net::{SendAncillaryBuffer, SendAncillaryMessage},
    process::{Pid, Signal, WaitOptions, kill_process, waitpid},
};

use super::{ATTACHED, CAN_BE_KEEPER, FLAG, LENT};
use crate::shell::{
    platform,
    survey::{Findings, Survey},
    wire::{self, order},
};

/// How long a lent nursery has to take an order or to answer a survey.
const PATIENCE: Duration = Duration::from_secs(10);

/// The program that keepers run.
///
/// The first job starts it, and every keeper is forked from that process, which exits when this and
/// its clones are dropped. It is replaced if the host changes its user or groups or, on Linux, its
/// umask, capabilities or seccomp filters. After any other confinement, make a new `Keeper`.
#[derive(Debug, Clone)]
pub struct Keeper(Source);

#[derive(Debug, Clone)]
enum Source {
    /// This program, whose nursery the host starts when it needs one.
    Program(PathBuf, Arc<Mutex<Option<Nursery>>>),
    /// A nursery that a client started for one call.
    Lent { orders: Arc<Mutex<Option<UnixStream>>>, at_most_once: bool },
}

#[derive(Debug)]
struct Nursery {
    requests: UnixStream,
    /// The host's, when it started this.
    authority: String,
}

/// This program cannot be a keeper.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NoKeeper {
    /// Starting it would run the host's own `main` again.
    #[error(
        "this program cannot keep shell jobs: call `outlast::keeper::run_if_requested()` first in \
         `main`. In tests, write `outlast::keeper::before_main!();` once. Or use `Keeper::at` with \
         the `outlast` binary"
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
        Self(Source::Program(path.into(), Arc::default()))
    }

    pub(in crate::shell) fn lent(orders: UnixStream, at_most_once: bool) -> io::Result<Self> {
        orders.set_nonblocking(false)?;
        orders.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(Source::Lent { orders: Arc::new(Some(orders).into()), at_most_once }))
    }

    pub(in crate::shell) fn is_lent(&self) -> bool {
        matches!(self.0, Source::Lent { .. })
    }

    /// Makes a survey where this program's keepers would run. Blocks.
    pub(in crate::shell) fn survey(&self, survey: Survey) -> Result<Findings, String> {
        let Source::Lent { orders, .. } = &self.0 else { return survey.make() };
        let ask = || {
            let (mut ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(PATIENCE))?;
            ours.set_write_timeout(Some(PATIENCE))?;
            let gone = io::ErrorKind::BrokenPipe;
            request(orders.lock().as_ref().ok_or(gone)?, order::SURVEY, &[theirs.as_fd()])?;
            drop(theirs);
            ours.write_all(&wire::line(&survey)?)?;
            io::Result::Ok(serde_json::from_reader(io::BufReader::new(ours))?)
        };
        ask().map_err(|cause| {
            format!("{} does not answer; its sandbox may have ended: {cause}", self.name())
        })?
    }

    /// Has a keeper forked for a socket to the host, the job's held lock and its directory. Blocks.
    ///
    /// A descriptor in transit keeps its lock, so the keeper counts as alive from here on.
    pub(in crate::shell) fn fork(&self, descriptors: [BorrowedFd; 3]) -> io::Result<()> {
        let (path, mut nursery) = match &self.0 {
            Source::Program(path, nursery) => (path, nursery.lock()),
            Source::Lent { orders, at_most_once } => {
                let mut orders = orders.lock();
                let kind = if *at_most_once { order::BECOME } else { order::FORK };
                request(orders.as_ref().ok_or(io::ErrorKind::BrokenPipe)?, kind, &descriptors)?;
                orders.take_if(|_| *at_most_once);
                return Ok(());
            }
        };
        let authority = platform::authority();
        nursery.take_if(|nursery| nursery.authority != authority);
        // A request that was not sent forks nothing, so a second try cannot run the job twice.
        if nursery
            .as_ref()
            .is_some_and(|it| request(&it.requests, order::FORK, &descriptors).is_ok())
        {
            return Ok(());
        }
        let (ours, theirs) = UnixStream::pair()?;
        request(&ours, order::FORK, &descriptors)?;
        let child = nursery_command(path, theirs).spawn()?;
        // It has its first request and will run that job, so a failure here must not say otherwise.
        let _ = thread::Builder::new().name("outlast-reaper".into()).spawn(move || tend(&child));
        *nursery = Some(Nursery { requests: ours, authority });
        Ok(())
    }

    /// Has the next launch start a new nursery. The old one exits when it has served its requests.
    pub(in crate::shell) fn retire_nursery(&self) {
        if let Source::Program(_, nursery) = &self.0 {
            nursery.try_lock().and_then(|mut nursery| nursery.take());
        }
    }

    /// What to call it in an error.
    pub(in crate::shell) fn name(&self) -> String {
        match &self.0 {
            Source::Program(path, _) => format!("the keeper {}", path.display()),
            Source::Lent { .. } => "the keeper on the caller's side".into(),
        }
    }
}

/// Starts `program` as a nursery that takes its orders from a daemon on this socket. The process that
/// it gives exits once the nursery has left this process's tree and session, which it does at once. An
/// exit code other than 0 is the number of an error.
///
/// Its first keeper inherits `attachment`, the far ends of an
/// [offer](crate::shell::attachment::Attachment::offer).
pub fn lend(
    program: &Path,
    orders: UnixStream,
    attachment: Option<&[UnixStream; 2]>,
) -> io::Result<Child> {
    orders.set_nonblocking(false)?;
    let mut command = nursery_command(program, orders);
    command.arg(LENT);
    if let Some([output, input]) = attachment {
        let copy = |socket: &UnixStream| socket.try_clone().map(OwnedFd::from);
        command.arg(ATTACHED).stdout(copy(output)?).stderr(copy(input)?);
    }
    command.spawn()
}

fn request(nursery: &UnixStream, kind: u8, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let (mut space, kind) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))], [kind]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    let data = [IoSlice::new(&kind)];
    retry_on_intr(|| rustix::net::sendmsg(nursery, &data, &mut control, platform::NO_SIGPIPE))?;
    Ok(())
}

/// With no `pre_exec` this is a `posix_spawn`, whose cost does not grow with the host's memory.
fn nursery_command(program: &Path, orders: UnixStream) -> Command {
    let loader_paths = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"];
    let mut command = Command::new(program);
    command
        .arg0(platform::KEEPER_NAME)
        .arg(FLAG)
        .env_clear()
        .envs(loader_paths.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .stdin(OwnedFd::from(orders))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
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
