//! Printing: results on stdout, remarks on stderr, and no panic when either is closed.

use std::{
    fmt::Display,
    io::{self, IsTerminal as _, Write as _},
};

use anstyle::Style;
use anyhow::{Error, Result};
use outlast_protocol::{Job, JobState, Timestamp, text};
use outlast_system::{Out, console};
use serde::Serialize;

use super::table::{Cell, layout};

/// Whoever read stdout has stopped.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub(super) struct Closed;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints `value` as one line of JSON, or else in `words`. It has been flushed when this
    /// returns.
    pub(crate) fn print<T: Serialize>(
        self,
        value: &T,
        words: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        let mut text = if self.json { json(value)? } else { words(value) };
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        write(text.as_bytes())
    }
}

/// `value` as JSON, with DEL and the C1 controls escaped too. JSON allows them in a string, but a
/// terminal might act on them.
pub(super) fn json(value: &impl Serialize) -> Result<String> {
    let mut escaped = String::new();
    for character in serde_json::to_string(value)?.chars() {
        match character.is_control() {
            true => escaped += &format!("\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    Ok(escaped)
}

pub(crate) fn write(bytes: &[u8]) -> Result<()> {
    // With nothing to write, do not take the lock: another thread may hold it, blocked on a reader
    // that has stalled.
    if bytes.is_empty() {
        return Ok(());
    }
    let _turn = io::stdout().lock();
    // Not through that lock, which takes a stdout that is not open for writing as a success.
    console::write_all(Out::Stdout, bytes).map_err(write_error)
}

pub(super) fn write_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Closed.into(),
        _ => Error::new(error).context("cannot write to stdout"),
    }
}

/// Says something of Outlast's own on stderr.
pub(crate) fn remark(message: impl Display) {
    let message = text::clean(message.to_string().as_bytes());
    // While a job has the terminal, a newline does not return to the start of the line.
    let is_raw = console::needs_carriage_return();
    let _ =
        writeln!(io::stderr(), "outlast: {}{}", message.trim_end(), if is_raw { "\r" } else { "" });
}

/// Whether stdout is a terminal. Output to anything else keeps a stable format, since a program may
/// parse it.
pub(super) fn is_for_person() -> bool {
    io::stdout().is_terminal()
}

/// How long before `now` something was, in its largest unit: `5m ago`.
pub(crate) fn ago(then: Timestamp, now: Timestamp) -> String {
    match now.since(then).as_secs() {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// How a job stands, as a sentence.
pub(super) fn standing(job: &Job) -> String {
    format!("{} {}", job.id, job.summary())
}

/// Whether the job ended as it would have without Outlast, so that its output and exit code need no
/// explanation.
pub(super) fn ended_as_usual(job: &Job) -> bool {
    matches!(job.state, JobState::Succeeded | JobState::Failed)
        && job.error.is_none()
        && job.leftovers.is_empty()
}

/// Rows in aligned columns. No cell can break its line or reach the terminal with an escape.
pub(crate) fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let cells = |row: Vec<String>| row.iter().map(|text| Cell::new(text, Style::new())).collect();
    layout(&rows.into_iter().map(cells).collect::<Vec<_>>(), None)
}
