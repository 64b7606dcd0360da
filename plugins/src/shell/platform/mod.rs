//! The system calls. All the shell's `unsafe` is here, and all that only Linux has is in `linux`.

#![allow(unsafe_code)]

mod census;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;
mod processes;

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    mem::MaybeUninit,
    os::unix::ffi::OsStringExt as _,
    os::{
        fd::{AsFd as _, OwnedFd},
        unix::process::CommandExt as _,
    },
    process::Command,
    sync::OnceLock,
};

pub(super) use census::Census;
#[cfg(not(target_os = "linux"))]
pub(super) use portable::*;
pub(super) use processes::{Process, ProcessTable};
use rustix::{
    fs::{Mode, OFlags},
    process::{self, Pid, Resource, Rlimit, Signal},
    pty::{self, OpenptFlags},
};
#[cfg(target_os = "linux")]
pub(super) use {limits::*, linux::*};

/// The process names that a tree kill spares.
pub(super) const KEEPER_NAME: &str = "outlast-keeper";
pub(super) const DAEMON_NAME: &str = "outlast-daemon";

static ORIGINAL_OPEN_FILES: OnceLock<Option<u64>> = OnceLock::new();

/// Closes every descriptor above stderr that this process was started with.
///
/// Those that it has opened itself, such as an async runtime's, are left to their owners. They are
/// told apart by being close-on-exec, which no inherited descriptor can be.
pub(super) fn close_inherited() {
    let listing = fs::read_dir("/proc/self/fd").or_else(|_| fs::read_dir("/dev/fd"));
    let entries = listing.into_iter().flatten().flatten();
    let open: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: Rust opens every descriptor close-on-exec, so nothing here owns one with no flag.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}

/// Takes stdin as a descriptor that no program inherits, and puts /dev/null in its place.
pub(super) fn take_stdin() -> io::Result<OwnedFd> {
    let taken = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(taken)
}

/// As [`take_stdin`], for stdout and stderr.
pub(super) fn take_outputs() -> io::Result<[OwnedFd; 2]> {
    let taken =
        [io::stdout().as_fd().try_clone_to_owned()?, io::stderr().as_fd().try_clone_to_owned()?];
    let nowhere = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    rustix::stdio::dup2_stderr(&nowhere)?;
    Ok(taken)
}

pub(super) enum Forked {
    Parent,
    Child,
}

/// Call it only in a process whose other threads, if it has any, are an idle runtime's. If it has,
/// the child must start no thread, and must end with [`exit_at_once`].
pub(super) fn fork() -> io::Result<Forked> {
    // SAFETY: such threads share nothing with a keeper but the allocator, which libc keeps whole across
    // a fork, and the records of threads, which the child does not touch.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(Forked::Child),
        _ => Ok(Forked::Parent),
    }
}

/// Exits without the clean-up of Rust and of libc, which after a fork could wait for a lock that a
/// thread of the parent held.
pub(super) fn exit_at_once(code: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Has the kernel reap each child as it exits. A child that catches SIGCHLD undoes this for its own.
pub(super) fn leave_no_zombies() {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Undoes whatever the parent ignored or blocked. An ignored SIGCHLD would lose every exit code.
pub(super) fn reset_signals() {
    for signal in 1..=64 {
        // Rust ignores SIGPIPE too, but only from `main` on. It restores it in children.
        let action = if signal == libc::SIGPIPE { libc::SIG_IGN } else { libc::SIG_DFL };
        // SAFETY: no handler is involved, and a number that cannot be set only gives an error.
        unsafe { libc::signal(signal, action) };
    }
    let mut none = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before `sigprocmask` reads it.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}

pub(super) fn umask() -> u32 {
    let mask = set_umask(0o077);
    set_umask(mask);
    mask
}

/// Gives the mask from before.
#[allow(clippy::useless_conversion, reason = "a mode is 16 bits on some Unixes")]
pub(super) fn set_umask(mask: u32) -> u32 {
    process::umask(Mode::from_bits_truncate(mask as _)).bits().into()
}

pub(super) fn open_files() -> Option<u64> {
    process::getrlimit(Resource::Nofile).current
}

/// Sets the soft limit, as near to `limit` as the hard one allows.
pub(super) fn set_open_files(limit: u64) {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let _ = process::setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(limit.min(maximum.unwrap_or(u64::MAX))), maximum },
    );
}

/// Each running job takes a descriptor of its host's. Jobs still get the limit from before, since
/// programs that use `select` break on a higher one.
pub(super) fn raise_open_files() {
    ORIGINAL_OPEN_FILES.get_or_init(open_files);
    set_open_files(1 << 20);
}

pub(super) fn original_open_files() -> Option<u64> {
    ORIGINAL_OPEN_FILES.get().copied().flatten()
}

/// Signals one process. A stopped one is woken, or it would never see a TERM.
pub(super) fn signal(pid: i32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = process::kill_process(pid, signal)
            .and_then(|()| process::kill_process(pid, Signal::CONT));
    }
}

/// Opens a terminal and makes it this session's. Gives its master and slave ends, and its name.
///
/// The keeper leads the session, not the job, so the job's exit sends its leftovers no SIGHUP.
pub(super) fn open_terminal() -> io::Result<(File, File, OsString)> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let name = OsString::from_vec(pty::ptsname(&master, Vec::new())?.into_bytes());
    let slave = rustix::fs::open(&name, flags, Mode::empty())?;
    process::ioctl_tiocsctty(&slave)?;
    Ok((master.into(), slave.into(), name))
}

/// Makes the command's process group the foreground of the terminal on its stdin, before it runs.
pub(super) fn take_foreground(command: &mut Command) {
    let claim = || {
        // SAFETY: these calls are async-signal-safe and touch no memory. Without SIGTTOU ignored,
        // a background group that claims the terminal is stopped.
        unsafe {
            libc::signal(libc::SIGTTOU, libc::SIG_IGN);
            libc::tcsetpgrp(0, libc::getpgrp());
            libc::signal(libc::SIGTTOU, libc::SIG_DFL);
        }
        Ok(())
    };
    // SAFETY: `claim` neither allocates nor locks, so it may run between fork and exec.
    unsafe { command.pre_exec(claim) };
}
