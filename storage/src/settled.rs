//! The notices whose news has reached a caller, but whose acknowledgement is not committed yet.
//!
//! Their ids are appended to a file that is never synced. The kernel keeps that through a kill of the
//! process, so the next start can finish the acknowledgement. Only a power cut or a full disk can
//! bring such a notice back.

use std::{
    fs::{self, File},
    io::Write as _,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use outlast_protocol::NoticeId;

use crate::directory::private_file;

/// The file is emptied once it is this long. Acknowledging a notice again is harmless, and emptying
/// it each time would hold up the next commit's answers.
const LONG: usize = 4096;

#[derive(Debug)]
pub(crate) struct Settled(Mutex<State>);

#[derive(Debug)]
struct State {
    /// Absent if there was no room to create it.
    file: Option<File>,
    /// How many acknowledgements wait for their commit.
    in_flight: usize,
    /// The start of the file that is kept for the next opening, because a commit failed.
    kept_bytes: u64,
    /// How many bytes have been added since the file was last emptied.
    added: usize,
}

impl Settled {
    /// Gives the ids that the last process left. Their acknowledgement counts as in flight.
    pub(crate) fn open(path: &Path) -> (Self, Vec<NoticeId>) {
        let left = fs::read(path).unwrap_or_default();
        let left = String::from_utf8_lossy(&left);
        let ids = left.lines().filter_map(|line| line.split_once(';')?.0.parse().ok()).collect();
        let file = private_file().append(true).open(path).ok();
        (Self(Mutex::new(State { file, in_flight: 1, kept_bytes: 0, added: LONG })), ids)
    }

    /// Notes an acknowledgement that is about to be queued.
    pub(crate) fn begin(&self, ids: &[NoticeId]) {
        // A write can be cut short, and the start of one id can be another whole id. So an id
        // counts only if its `;` follows, and each begins with a line break that parts it from a
        // torn one before it.
        let lines: String = ids.iter().map(|id| format!("\n{id};")).collect();
        let mut state = self.state();
        state.in_flight += 1;
        state.added += lines.len();
        if let Some(file) = &mut state.file {
            let _ = file.write_all(lines.as_bytes());
        }
    }

    /// Notes how the commit of an acknowledgement went, and empties a long file after the last.
    pub(crate) fn end(&self, is_committed: bool) {
        let State { file, in_flight, kept_bytes, added } = &mut *self.state();
        *in_flight -= 1;
        let Some(file) = file else { return };
        if !is_committed {
            *kept_bytes = file.metadata().map_or(*kept_bytes, |file| file.len());
        } else if *in_flight == 0 && *added >= LONG {
            *added = 0;
            let _ = file.set_len(*kept_bytes);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
