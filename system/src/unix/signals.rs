//! The signals that this process receives.

use std::{
    ffi::c_int,
    io, mem, ptr,
    sync::{Arc, atomic::AtomicBool},
};

use signal_hook::{consts, iterator::Signals};
use tokio::signal::unix::{SignalKind, signal};

use crate::Signal;

/// The number of the signal that ends a process whose reader has gone.
pub const BROKEN_PIPE: i32 = consts::SIGPIPE;

const NUMBERS: [(Signal, c_int); 6] = [
    (Signal::Interrupt, consts::SIGINT),
    (Signal::Terminate, consts::SIGTERM),
    (Signal::Quit, consts::SIGQUIT),
    (Signal::HangUp, consts::SIGHUP),
    (Signal::Suspend, consts::SIGTSTP),
    (Signal::Resize, consts::SIGWINCH),
];

fn numbers(signals: &[Signal]) -> impl Iterator<Item = c_int> {
    NUMBERS.iter().filter(|it| signals.contains(&it.0)).map(|it| it.1)
}

/// Signals that wait until this is dropped, which must be on the thread that made it.
pub struct Postponed(libc::sigset_t);

/// Postpones these signals, if the system can. That is quicker than catching them, but works only
/// in a process with one thread.
pub fn postpone(signals: &[Signal]) -> Option<Postponed> {
    // SAFETY: a set of signals is plain bits, and the calls only read and write these two.
    unsafe {
        let (mut set, mut before) = mem::zeroed();
        libc::sigemptyset(&raw mut set);
        numbers(signals).for_each(|number| _ = libc::sigaddset(&raw mut set, number));
        let outcome = libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, &raw mut before);
        (outcome == 0).then(|| Postponed(before))
    }
}

impl Postponed {
    /// Whether a signal is waiting.
    pub fn has_come(&self) -> bool {
        // SAFETY: as in `postpone`.
        unsafe {
            let mut waiting = mem::zeroed();
            libc::sigpending(&raw mut waiting);
            NUMBERS.iter().any(|it| libc::sigismember(&raw const waiting, it.1) == 1)
        }
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        // SAFETY: it only reads the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.0, ptr::null_mut()) };
    }
}

/// Signals as they come, without end.
pub struct Caught(Signals);

/// Catches these signals. Once `is_over` is set, they have their usual effect again.
pub fn catch(signals: &[Signal], is_over: &Arc<AtomicBool>) -> io::Result<Caught> {
    for number in numbers(signals) {
        signal_hook::flag::register_conditional_default(number, is_over.clone())?;
    }
    Signals::new(numbers(signals)).map(Caught)
}

impl Iterator for Caught {
    type Item = Signal;

    fn next(&mut self) -> Option<Signal> {
        let number = self.0.forever().next()?;
        NUMBERS.iter().find(|it| it.1 == number).map(|it| it.0)
    }
}

/// Catches requests to end from now on, and resolves at the first. It needs tokio.
pub fn request_to_end() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

/// The name of a signal of this system's, such as `SIGKILL`.
pub fn name(number: i32) -> Option<&'static str> {
    signal_hook::low_level::signal_name(number)
}
