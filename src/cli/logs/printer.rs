//! Printing one job's output as lines: cleaned of escapes, and labelled if there are several jobs.

use anyhow::Result;
use outlast_client::LogFollower;
use outlast_plugins::shell::attachment::Screen;
use outlast_protocol::text::{self, Cleaned};

use crate::cli::output::write;

pub(super) struct Printer {
    raw: bool,
    /// What goes before each line. It is empty for a single job.
    label: String,
    /// The last line, which is held back until it is complete because the job may still redraw it.
    unfinished: Vec<u8>,
    /// Lays out what a job on a terminal prints, as it comes.
    pub(super) screen: Option<Screen>,
}

impl Printer {
    pub(super) fn new(raw: bool, label: String) -> Self {
        Self { raw, label, unfinished: Vec::new(), screen: None }
    }

    pub(super) fn print_all(&mut self, log: &mut LogFollower) -> Result<()> {
        while let Some(bytes) = log.read()? {
            self.print(&bytes)?;
        }
        Ok(())
    }

    pub(super) fn print(&mut self, bytes: &[u8]) -> Result<()> {
        if self.raw && self.label.is_empty() {
            return write(bytes);
        }
        if let Some(screen) = &mut self.screen {
            let lines: String = screen.read(bytes).lines.into_iter().map(|it| it + "\n").collect();
            return self.write_lines(lines.as_bytes());
        }
        self.unfinished.extend_from_slice(bytes);
        match self.unfinished.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => self.flush(newline + 1),
            None if self.unfinished.len() > Cleaned::WINDOW => self.flush(self.unfinished.len()),
            None => Ok(()),
        }
    }

    /// Prints the last line, if it has no newline.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.flush(self.unfinished.len())?;
        if let Some(line) = self.screen.as_ref().and_then(Screen::unfinished_line) {
            self.write_lines(line.as_bytes())?;
        }
        Ok(())
    }

    /// Prints this many of the bytes that were held back.
    fn flush(&mut self, length: usize) -> Result<()> {
        let bytes: Vec<_> = self.unfinished.drain(..length).collect();
        self.write_lines(&if self.raw { bytes } else { text::clean(&bytes).into_bytes() })
    }

    /// Labelled lines always end in a newline and are written at once, so that two jobs never share
    /// a line.
    pub(super) fn write_lines(&self, lines: &[u8]) -> Result<()> {
        if self.label.is_empty() {
            return write(lines);
        }
        let mut labelled = Vec::new();
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            labelled.extend(self.label.as_bytes());
            labelled.extend(line.strip_suffix(b"\n").unwrap_or(line));
            labelled.push(b'\n');
        }
        write(&labelled)
    }
}
