//! Lending the terminal on stdin to a job, and restoring it afterwards.

use std::{
    io::{self, IsTerminal as _},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use outlast_plugins::shell::attachment::{Modes, Size};
use outlast_system::{
    Out,
    console::{self, Settings, in_foreground, write_all},
};
use parking_lot::Mutex;

use super::keyboard::Typing;

pub(super) const CTRL_B: u8 = 0x02;
/// How long a terminal that takes no output may hold up the verb's exit.
const PATIENCE: Duration = Duration::from_secs(1);

/// The terminal, as the threads of a verb share it.
#[derive(Clone)]
pub(super) struct Terminal(Arc<Shared>);

struct Shared {
    /// The original settings. `None` once they have been restored.
    found: Mutex<Option<Settings>>,
    /// The screen modes that the job's output has turned on. This is locked while output is being
    /// written.
    modes: Mutex<Modes>,
}

/// Dropping this [restores](Terminal::restore) the terminal.
pub(super) struct Taken(pub(super) Terminal);

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.restore();
    }
}

impl Terminal {
    /// `None` unless stdin is a terminal that this process may read.
    pub(super) fn take(typing: Typing) -> Option<Taken> {
        // In `outlast run | less` the keys are meant for the pager.
        if !in_foreground() || (typing == Typing::Nothing && !io::stdout().is_terminal()) {
            return None;
        }
        let found = Settings::current()?;
        // Another `outlast run` has already taken the terminal, as under `make -j`. Only that
        // process knows the original settings.
        if found.passes(CTRL_B) {
            return None;
        }
        found.passing(CTRL_B, typing == Typing::Keys).apply().ok()?;
        Some(Taken(Self(Arc::new(Shared { found: Some(found).into(), modes: Mutex::default() }))))
    }

    /// Lets every key and every byte of output pass unchanged. Ctrl-C is then a key like any other.
    pub(super) fn make_raw(&self) {
        if let Some(found) = &*self.0.found.lock()
            && in_foreground()
        {
            let _ = found.raw(CTRL_B).apply();
        }
    }

    /// Writes the job's output to stdout, unless the terminal has been restored.
    pub(super) fn show(&self, output: &[u8]) -> io::Result<()> {
        let mut modes = self.0.modes.lock();
        if self.0.found.lock().is_none() {
            return Ok(());
        }
        modes.read(output);
        write_all(Out::Stdout, output)
    }

    pub(super) fn is_full_screen(&self) -> bool {
        self.0.modes.lock().is_full_screen()
    }

    /// Restores the terminal's settings, and turns off the modes that the job left on, such as the
    /// alternate screen, a hidden cursor or mouse reports.
    pub(super) fn restore(&self) {
        let mut slot = self.0.found.lock();
        let Some(found) = slot.take() else { return };
        // A background process would be suspended for changing the settings. In that case the shell
        // has already applied its own.
        if in_foreground() {
            let _ = found.apply();
        }
        drop(slot);
        let is_as_found = self.0.modes.try_lock().is_some_and(|modes| modes.undo().is_empty());
        if is_as_found || !io::stdout().is_terminal() {
            return;
        }
        let (this, (done, is_done)) = (self.clone(), mpsc::channel());
        let undo = move || done.send(write_all(Out::Stdout, this.0.modes.lock().undo().as_bytes()));
        let _ = thread::Builder::new().spawn(undo);
        let _ = is_done.recv_timeout(PATIENCE);
    }
}

/// The size of the terminal on stdin, if it knows one.
pub(super) fn size() -> Option<Size> {
    console::size().map(|(rows, columns)| Size { rows, columns })
}
