//! The nursery: the one small process that a host's keepers are forked from.
//!
//! Starting a large program is slow, and leaves it with its own copy of every page that the loader
//! relocated. A fork skips the loading and shares those pages. The host cannot fork
//! itself, since it has threads and may hold gigabytes. On macOS no process that links Apple's
//! frameworks may go on after a fork, so there the nursery starts its program again for each keeper.
//!
//! The nursery knows nothing of a job, and no keeper needs it once started. It exits with its host.
//!
//! A client starts a nursery of its own for each call, and lends it to the daemon. That call's keepers
//! then have the client's sandbox and limits. It exits when the call is over.

use std::{
    env, io,
    os::fd::{AsFd as _, BorrowedFd, OwnedFd},
    path::Path,
    process::Command,
};

use super::{
    PORTABLE_VARIABLE,
    files::Directory,
    is_portable, native,
    own::{self, Forked},
    passing,
    start::{Start, nothing},
    transport::Stream,
};
use crate::{KEEPER_FLAG, KEEPER_NAME, KeeperHandles, KeeperTask};

/// The argument that marks a process which only starts the real nursery, and exits.
pub(super) const GO_BETWEEN: &str = "--go-between";
/// The argument that marks a nursery whose stdout and stderr are an attached client's connections.
const ATTACHED: &str = "--attached";
/// The argument that marks a nursery which has inherited no descriptor above stderr.
pub(super) const BARE: &str = "--bare";

/// What a host asks of a nursery. It is one byte, which comes with descriptors.
pub(super) mod order {
    /// Start a keeper. The descriptors are a socket to the host, the job's lock, already held, and
    /// the job's directory. A host of the first release sends no directory.
    pub(in super::super) const FORK: u8 = 0;
    /// Like `FORK`, but the nursery itself becomes the keeper, since no further order will come.
    pub(in super::super) const BECOME: u8 = 1;
    /// Answer a question on the socket that comes with it.
    pub(in super::super) const SURVEY: u8 = 2;
}

/// If this process was started to keep jobs, does each task and exits. Otherwise returns at once.
pub fn run_if_requested(run: fn(KeeperTask) -> io::Result<()>) {
    if env::args_os().nth(1).is_some_and(|argument| argument == KEEPER_FLAG) {
        let has = |flag| env::args_os().any(|argument| argument == flag);
        if !has(BARE) {
            own::close_inherited();
        }
        let outcome = serve(has(GO_BETWEEN), has(ATTACHED), run);
        own::exit_at_once(outcome.map_or_else(|error| error.raw_os_error().unwrap_or(1), |()| 0));
    }
}

/// Carries out each order on stdin. It also returns in each keeper, when that is done.
fn serve(
    is_go_between: bool,
    is_attached: bool,
    run: fn(KeeperTask) -> io::Result<()>,
) -> io::Result<()> {
    let orders = own::take_stdin()?;
    let mut attached: Vec<Stream> = Vec::new();
    if is_attached {
        attached.extend(own::take_outputs()?.map(Into::into));
    }
    native::set_name(KEEPER_NAME)?;
    own::reset_signals(native::altered_signals());
    rustix::process::setsid()?;
    let program = native::own_program()?;
    env::set_current_dir("/")?;
    if is_go_between {
        return start(&program, orders, &attached)?.into_command().spawn().map(drop);
    }
    own::leave_no_zombies();
    loop {
        // An order has no descriptors if the host has gone.
        let mut kind = order::FORK;
        let (_, descriptors) = passing::receive(&orders, std::slice::from_mut(&mut kind))?;
        let started = match kind {
            order::SURVEY | order::BECOME => Ok(Forked::Child),
            _ if descriptors.len() < 2 => return Ok(()),
            _ if is_portable() => start_again(&program, &descriptors, &attached),
            _ => fork(),
        };
        let mut descriptors = descriptors.into_iter();
        let Some(host) = descriptors.next().map(Stream::from) else { return Ok(()) };
        match started {
            _ if kind == order::SURVEY => run(KeeperTask::Answer(host))?,
            Ok(Forked::Parent) => attached.clear(),
            Ok(Forked::Child) => {
                drop(orders);
                // A nursery that becomes the keeper leads its session already.
                if kind == order::FORK {
                    let _ = rustix::process::setsid();
                }
                let Some(lock) = descriptors.next().map(Into::into) else { return Ok(()) };
                let directory = descriptors.next().map(Directory);
                return run(KeeperTask::Keep(KeeperHandles {
                    host,
                    lock: Some(lock),
                    directory,
                    attached,
                }));
            }
            Err(cause) => run(KeeperTask::Refuse(host, cause))?,
        }
    }
}

fn fork() -> io::Result<Forked> {
    // Every keeper needs these, and inherits them once they have been read.
    native::boot_id();
    native::pid_namespace();
    own::fork()
}

/// Starts a new nursery, whose one order is to be this keeper.
fn start_again(program: &Path, descriptors: &[OwnedFd], attached: &[Stream]) -> io::Result<Forked> {
    let (ours, theirs) = Stream::pair()?;
    request(&ours, order::BECOME, &Vec::from_iter(descriptors.iter().map(OwnedFd::as_fd)))?;
    start(program, theirs.into(), attached)?.into_command().spawn().map(|_| Forked::Parent)
}

/// How `program` is started as a nursery. This needs no `pre_exec`, so std uses `posix_spawn`, whose
/// cost does not grow with the host's memory.
pub(super) fn start(program: &Path, orders: OwnedFd, attached: &[Stream]) -> io::Result<Start> {
    let kept =
        ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", PORTABLE_VARIABLE];
    let mut command = Command::new(program);
    command.arg(KEEPER_FLAG).env_clear();
    command.envs(kept.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    let streams = if let [output, input] = attached {
        command.arg(ATTACHED);
        [orders, output.try_clone()?.into(), input.try_clone()?.into()]
    } else {
        [orders, nothing()?, nothing()?]
    };
    Ok(Start { name: KEEPER_NAME.into(), command, streams })
}

pub(super) fn request(nursery: &Stream, kind: u8, descriptors: &[BorrowedFd]) -> io::Result<()> {
    passing::send(nursery, &[kind], descriptors).map(drop)
}
