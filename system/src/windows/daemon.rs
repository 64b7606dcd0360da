//! Starting processes that outlast their starter.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io,
    os::windows::{
        io::{AsRawHandle as _, IntoRawHandle as _},
        process::CommandExt as _,
    },
    path::Path,
    process::{self, Command},
    sync::Arc,
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::{
        Console::{STD_ERROR_HANDLE, SetStdHandle},
        Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW},
    },
};

use super::{
    check,
    launch::Launch,
    pipe,
    processes::{is_same_variable, parent_id},
    signals,
    transport::Stream,
};
use crate::Signal;

/// Holds the name of the pipe on which a daemon's starter listens.
const STARTER: &str = "OUTLAST_STARTER";
/// The variable that holds the id of a process that has [handed over](hand_over), and its parent's
/// id.
const HANDED_OVER: &str = "OUTLAST_HANDED_OVER";

/// Starts a daemon without the `unset` variables. Returns the daemon's stderr, which is
/// non-blocking. The daemon closes it once it is ready.
///
/// The daemon inherits no handle, or it would hold this process's output open for as long as it
/// runs. So the start lock stays with this process.
pub fn start(
    program: &Path,
    arguments: &[OsString],
    unset: &[&str],
    _lock: &File,
) -> io::Result<Stream> {
    let name = pipe::new_name()?;
    let server = pipe::instance(&name, true)?;
    let mut env: Vec<_> = env::vars_os().collect();
    env.retain(|(name, _)| !unset.iter().any(|it| is_same_variable(name, it.as_ref())));
    env.push((STARTER.into(), name.into()));
    let program = which::which(program).map_err(|_| io::ErrorKind::NotFound)?;
    Launch { arguments, env, ..Launch::default() }.apart(&program)?;
    let stderr = pipe::await_client(server, Duration::from_secs(30))?;
    stderr.set_nonblocking(true).map(|()| stderr)
}

/// Connects stderr to whoever [started](start) this process, if anyone did. Call it first in
/// `main`.
pub fn greet_starter() {
    let Some(name) = env::var_os(STARTER) else { return };
    // SAFETY: on Windows any thread may change the environment.
    unsafe { env::remove_var(STARTER) };
    let _ = File::options().write(true).open(name).and_then(set_stderr);
}

fn set_stderr(file: File) -> io::Result<()> {
    // SAFETY: the handle is open, and is never closed while it is stderr.
    check(unsafe { SetStdHandle(STD_ERROR_HANDLE, file.into_raw_handle()) })
}

/// Prepares this process to host jobs. With `detach` it leaves its starter's working directory,
/// which could not be removed otherwise.
pub fn settle_in(detach: bool) -> io::Result<()> {
    keep_streams();
    env::var_os("SystemRoot").filter(|_| detach).map_or(Ok(()), env::set_current_dir)
}

/// Stops children from inheriting this process's standard streams unless they are given them.
fn keep_streams() {
    for handle in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: a handle that is not open only gives an error.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// The start lock that this daemon's starter holds, if it could be shared.
pub fn take_start_lock() -> io::Result<Option<File>> {
    Ok(None)
}

/// Points stderr at this file or at nothing, which tells the starter that the daemon is ready.
pub fn redirect_stderr(log: Option<File>) -> io::Result<()> {
    let old = io::stderr().as_raw_handle();
    set_stderr(log.map_or_else(|| File::options().write(true).open("NUL"), Ok)?)?;
    // SAFETY: std asks for stderr's handle at each write, so nothing has the old one.
    unsafe { CloseHandle(old) };
    Ok(())
}

/// Keeps Ctrl-C on this console from reaching the command, and this process's streams from being
/// inherited.
pub fn set_apart(command: &mut Command) -> &mut Command {
    keep_streams();
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW)
}

/// Has the command take this process's place. It returns only if that fails.
///
/// Windows cannot replace a process, so this one waits and exits as the command does, unless that
/// `detaches`.
pub fn hand_over(command: &mut Command, _keeps_name: bool, detaches: bool) -> io::Error {
    // Only the copies that the command is given may reach it, or it could never close them.
    keep_streams();
    command.env(HANDED_OVER, format!("{} {}", process::id(), parent_id()));
    let mut run = || {
        // Ctrl-C and Ctrl-Break reach the command too, so leave it to act on them.
        let _caught = signals::catch(&[Signal::Interrupt, Signal::Quit], &Arc::default())?;
        let mut child = command.spawn()?;
        process::exit(if detaches { 0 } else { child.wait()?.code().unwrap_or(1) })
    };
    let outcome: io::Result<std::convert::Infallible> = run();
    let Err(error) = outcome;
    error
}

/// If `parent` only handed over to this process, returns the parent of `parent`.
pub(super) fn first_parent(parent: u32) -> Option<u32> {
    env::var(HANDED_OVER).ok()?.strip_prefix(&format!("{parent} "))?.parse().ok()
}
