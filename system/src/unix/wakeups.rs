//! Signals, as something that `poll` can wait for.

use std::{
    io::{self, Read as _},
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

/// Rings when one of the job's processes exits, or the keeper is told to end.
pub struct Wakeups {
    wakeups: UnixStream,
    terminate: Arc<AtomicBool>,
}

impl Wakeups {
    /// Installs the signal handlers.
    pub fn catch() -> io::Result<Self> {
        let ((wakeups, writer), terminate) = (UnixStream::pair()?, Arc::default());
        wakeups.set_nonblocking(true)?;
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register(signal, Arc::clone(&terminate))?;
        }
        // These are caught, not ignored, because the job would inherit their being ignored. SIGXFSZ
        // comes with each write past the caller's limit on a file's size, so it must wake nothing.
        for signal in [SIGHUP, SIGXFSZ] {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        for signal in [SIGTERM, SIGINT, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        Ok(Self { wakeups, terminate })
    }

    /// A socket that becomes readable when a signal has come.
    pub fn bell(&self) -> &UnixStream {
        &self.wakeups
    }

    /// Whether it has rung since this was last asked.
    pub fn any_came(&self) -> bool {
        (&self.wakeups).read(&mut [0; 256]).is_ok()
    }

    /// Whether the keeper was told to end.
    pub fn should_terminate(&self) -> bool {
        self.terminate.load(Ordering::Relaxed)
    }
}
