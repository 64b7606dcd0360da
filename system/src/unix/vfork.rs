//! Starting a program outside this process's tree and session, on Linux.
//!
//! That takes a go-between process, which starts the program and exits. A forked one would have to
//! copy and then drop a whole address space. This one shares ours instead, as after `vfork`, and
//! the calling thread sleeps until it has exited.

use std::{
    ffi::{c_int, c_void},
    io,
    mem::MaybeUninit,
    process::Command,
    ptr,
};

/// The go-between needs a small part of this, and only that part is ever touched.
const STACK_BYTES: usize = 96 << 10;

/// The program starts with every signal blocked.
pub(super) fn spawn(command: &mut Command) -> io::Result<()> {
    // `u128` gives the alignment that a stack needs.
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let (top, command) = (stack.as_mut_ptr_range().end.cast(), ptr::from_mut(command).cast());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread sleeps while the go-between runs, so that acts as this thread would: it
    // may use `command`, the allocator and the thread's own variables. `stack` outlives it, and no
    // signal handler can run on that.
    let pid =
        with_signals_blocked(|| match unsafe { libc::clone(go_between, top, flags, command) } {
            -1 => Err(io::Error::last_os_error()),
            pid => Ok(rustix::process::Pid::from_raw(pid)),
        })?;
    let wait = || rustix::process::waitpid(pid, rustix::process::WaitOptions::empty());
    // If SIGCHLD is ignored, there is no exit status.
    match rustix::io::retry_on_intr(wait).ok().flatten().and_then(|(_, it)| it.exit_status()) {
        Some(error @ 1..) => Err(io::Error::from_raw_os_error(error)),
        _ => Ok(()),
    }
}

/// Its exit code is 0 or an `errno`.
extern "C" fn go_between(command: *mut c_void) -> c_int {
    // SAFETY: `spawn` lends its command for as long as this runs.
    let command = unsafe { &mut *command.cast::<Command>() };
    let started = rustix::process::setsid().map_err(io::Error::from).and_then(|_| command.spawn());
    started.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EINVAL), |_| 0)
}

fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let outcome = work();
    // SAFETY: the call above has initialised `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    outcome
}
