//! The output of a job on a terminal, as a person would see it. Its keeper writes it beside the raw log.
//!
//! The lines that have scrolled off the screen go to a second log, with the same cap. What is still on
//! the screen can change, so it is in a small file that is replaced whole. No reader emulates anything.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use outlast_protocol::text::Cleaned;

use super::LogReader;

const SCREEN: &str = "screen.txt";

/// What the terminal of a job shows at one moment.
///
/// Work that runs a program on a terminal can save this beside its raw log, and write the lines
/// that scroll off to the log at [`scrollback`](Self::scrollback). Results and searches then show
/// what a person would have seen, instead of the raw output.
///
/// It is stored as a line of four numbers, and then the text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedScreen {
    /// The offset in the scrollback at which the program last wiped the screen.
    pub shown_from: u64,
    /// The offset in the scrollback that `text` follows.
    pub scrolled: u64,
    /// The terminal's height.
    pub rows: u16,
    /// The terminal's width.
    pub columns: u16,
    /// What is on the screen.
    pub text: String,
}

impl SavedScreen {
    /// The log of the lines that have scrolled off, for the raw log at `log`.
    pub fn scrollback(log: &Path) -> PathBuf {
        log.with_file_name("scrollback.log")
    }

    /// Reads the screen that is saved beside the raw log at `log`. Gives `None` if there is none,
    /// or if it cannot be read.
    pub fn read(log: &Path) -> Option<Self> {
        let saved = fs::read_to_string(log.with_file_name(SCREEN)).ok()?;
        let (numbers, text) = saved.split_once('\n')?;
        let mut numbers = numbers.split(' ');
        Some(Self {
            shown_from: numbers.next()?.parse().ok()?,
            scrolled: numbers.next()?.parse().ok()?,
            rows: numbers.next()?.parse().ok()?,
            columns: numbers.next()?.parse().ok()?,
            text: text.into(),
        })
    }

    /// Saves this screen beside the raw log at `log`, in place of the last one.
    pub fn save(&self, log: &Path) -> io::Result<()> {
        let Self { shown_from, scrolled, rows, columns, text } = self;
        let draft = log.with_file_name("screen.new");
        fs::write(&draft, format!("{shown_from} {scrolled} {rows} {columns}\n{text}"))?;
        fs::rename(draft, log.with_file_name(SCREEN))
    }

    /// Removes the saved screen and the scrollback, so that readers use the raw log again.
    pub fn remove(log: &Path) {
        for path in [log.with_file_name(SCREEN), Self::scrollback(log)] {
            let _ = fs::remove_file(path);
        }
    }

    /// The screen, and as much of the scrollback since the last wipe as a result can show.
    pub(super) fn tail(self, log: &Path) -> io::Result<Cleaned> {
        let (mut bytes, start) =
            LogReader::new(&Self::scrollback(log)).last_of(self.shown_from..self.scrolled)?;
        bytes.extend(self.text.as_bytes());
        Ok(Cleaned::from_raw(&bytes, start > 0))
    }
}
