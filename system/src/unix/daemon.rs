//! Starting processes that outlast their starter.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::{AsFd as _, OwnedFd},
        unix::process::CommandExt as _,
    },
    path::Path,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use super::{
    is_portable, native,
    own::{self, Forked},
    transport::Stream,
};
use crate::DAEMON_NAME;

/// Starts a daemon without the `unset` variables. Returns the daemon's stderr, which is
/// non-blocking. The daemon closes it once it is ready.
///
/// The daemon's stdin is the start lock, so the lock stays held even if this process dies first.
pub fn start(
    program: &Path,
    arguments: &[OsString],
    unset: &[&str],
    lock: &File,
) -> io::Result<Stream> {
    let (stderr, theirs) = Stream::pair()?;
    stderr.set_nonblocking(true)?;
    let mut command = Command::new(program);
    for name in unset {
        command.env_remove(name);
    }
    command.args(arguments).stdin(lock.try_clone()?).stdout(Stdio::null());
    let mut daemon = command.stderr(OwnedFd::from(theirs)).spawn()?;
    // That process exits once it has forked the daemon, and should not stay as a zombie. If there is
    // no thread to spare, a zombie is better than a failure.
    let _ = thread::Builder::new().spawn(move || daemon.wait());
    Ok(stderr)
}

/// Connects stderr to whoever [started](start) this process. On Unix it is connected already.
pub fn greet_starter() {}

/// Whether this process is Outlast's daemon. Unlike a program that embeds the runtime, that never
/// changes its own credentials or sandbox.
pub(super) static IS_DAEMON: AtomicBool = AtomicBool::new(false);

/// Prepares this process to host jobs. Call it before any thread starts and any file is opened.
///
/// It sheds inherited signal settings, raises the limit on open files, and marks the process so that
/// cancelling a job that happened to start it spares it. With `detach` it also leaves its starter's
/// process tree, its terminal and its directory, and closes every descriptor above stderr. It then
/// returns in a new process.
pub fn settle_in(detach: bool) -> io::Result<()> {
    let mut arguments = env::args_os();
    if detach && is_portable() && arguments.next().is_some_and(|name| name != DAEMON_NAME) {
        Command::new(env::current_exe()?).arg0(DAEMON_NAME).args(arguments).spawn()?;
        own::exit_at_once(0);
    }
    native::set_name(DAEMON_NAME)?;
    own::reset_signals(None);
    own::raise_open_files();
    IS_DAEMON.store(true, Ordering::Relaxed);
    if detach {
        own::close_inherited();
        // It fails only if this process leads its own group, in which case it has left its
        // starter's already.
        let _ = rustix::process::setsid();
        env::set_current_dir("/")?;
        if !is_portable() && matches!(own::fork()?, Forked::Parent) {
            own::exit_at_once(0);
        }
    }
    Ok(())
}

/// The start lock that this daemon's starter holds, if it could be shared.
pub fn take_start_lock() -> io::Result<Option<File>> {
    own::take_stdin().map(|lock| Some(lock.into()))
}

/// Points stderr at this file or at nothing, which tells the starter that the daemon is ready.
pub fn redirect_stderr(log: Option<File>) -> io::Result<()> {
    let log = log.map_or_else(|| File::options().write(true).open("/dev/null"), Ok)?;
    Ok(rustix::stdio::dup2_stderr(log.as_fd())?)
}

/// Puts the command in its own process group, so that Ctrl-C on this terminal does not reach it.
pub fn set_apart(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Replaces this process with the command, and returns only if that fails. With `keeps_name`, the
/// command gets this process's name. Whether it `detaches` into the background matters only on
/// Windows.
pub fn hand_over(command: &mut Command, keeps_name: bool, _detaches: bool) -> io::Error {
    if let Some(name) = env::args_os().next().filter(|_| keeps_name) {
        command.arg0(name);
    }
    command.exec()
}
