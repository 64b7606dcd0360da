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
    thread,
};

use super::{
    is_portable, native,
    own::{self, Forked},
    transport::Stream,
};
use crate::DAEMON_NAME;

/// Starts a daemon without the `unset` variables. Gives its stderr, which does not block, and which it
/// closes once it is ready.
///
/// Its stdin is the start lock, which so stays held if this process dies first.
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

/// Has stderr reach whoever [started](start) this process. Here it does from the first.
pub fn greet_starter() {}

/// Makes this process fit to host other people's jobs. Call it before any thread starts and any
/// file is opened.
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
    own::reset_signals();
    own::raise_open_files();
    if detach {
        own::close_inherited();
        // It fails only for a process that leads its own group, and so is apart already.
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

/// Keeps the keys of this process's terminal from reaching the command.
pub fn set_apart(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Has the command take this process's place, under this process's name. It returns only if that
/// fails. One that `detaches` goes on in the background.
pub fn hand_over(command: &mut Command, keeps_name: bool, _detaches: bool) -> io::Error {
    if let Some(name) = env::args_os().next().filter(|_| keeps_name) {
        command.arg0(name);
    }
    command.exec()
}
