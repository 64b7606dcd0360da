//! The job's stdin. Writing to it never blocks the keeper.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write as _},
};

use rustix::termios::{self, LocalModes, SpecialCodeIndex};

use crate::shell::wire::Refusal;

/// The most input that may wait for a job that is not reading.
const MAX_BACKLOG: usize = 1 << 20;
/// A terminal in line mode silently drops what a line has past this.
const MAX_TERMINAL_LINE: usize = 4095;

#[derive(Default)]
pub(super) struct Stdin {
    sink: Option<File>,
    /// The job's end of a terminal. Holding it open keeps the master's reads from failing.
    terminal: Option<File>,
    backlog: VecDeque<u8>,
    is_closing: bool,
    /// The length of the unfinished line on a terminal.
    column: usize,
}

impl Stdin {
    pub(super) fn pipe(writer: File) -> Self {
        Self { sink: Some(writer), ..Self::default() }
    }

    pub(super) fn terminal(master: File, slave: File) -> Self {
        Self { sink: Some(master), terminal: Some(slave), ..Self::default() }
    }

    pub(super) fn is_open(&self) -> bool {
        self.sink.is_some() && !self.is_closing
    }

    /// The descriptor, if there is something to write to it.
    pub(super) fn waiting(&self) -> Option<&File> {
        self.sink.as_ref().filter(|_| !self.backlog.is_empty())
    }

    /// Takes all of `text`, or none of it.
    pub(super) fn send(&mut self, text: &str, eof: bool) -> Result<(), Refusal> {
        if !self.is_open() {
            return Err(Refusal::for_good("the job's stdin is closed"));
        }
        if self.backlog.len() + text.len() > MAX_BACKLOG {
            let why = format!(
                "at most 1 MiB of input can wait for a job, and it has yet to read {} bytes",
                self.backlog.len()
            );
            return Err(Refusal { why, is_full: text.len() <= MAX_BACKLOG });
        }
        let Some(settings) =
            self.terminal.as_ref().and_then(|slave| termios::tcgetattr(slave).ok())
        else {
            self.backlog.extend(text.as_bytes());
            self.is_closing = eof;
            return self.flush().map_err(|_| Refusal::for_good("the job has closed its stdin"));
        };
        let mut lengths: Vec<_> = text.split(['\n', '\r']).map(str::len).collect();
        lengths[0] += self.column;
        if settings.local_modes.contains(LocalModes::ICANON)
            && lengths.iter().any(|&length| length > MAX_TERMINAL_LINE)
        {
            return Err(Refusal::for_good(format!(
                "a terminal takes lines of at most {MAX_TERMINAL_LINE} bytes, so nothing was sent; \
                 use stdin without a terminal for longer ones"
            )));
        }
        self.column = lengths.pop().unwrap_or_default();
        self.backlog.extend(text.as_bytes());
        if eof {
            // After an unfinished line, the first end-of-file key only sends that line.
            let presses = 1 + usize::from(std::mem::take(&mut self.column) > 0);
            self.backlog.extend(std::iter::repeat_n(
                settings.special_codes[SpecialCodeIndex::VEOF],
                presses,
            ));
        }
        self.flush().map_err(Refusal::for_good)
    }

    /// Writes as much of the backlog as the job has room for.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        while let Some(sink) = self.sink.as_mut().filter(|_| !self.backlog.is_empty()) {
            match sink.write(self.backlog.as_slices().0) {
                Ok(written) => drop(self.backlog.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => {
                    (self.sink, self.backlog) = (None, VecDeque::new());
                    return Err(error);
                }
            }
        }
        self.sink.take_if(|_| self.is_closing);
        Ok(())
    }
}
