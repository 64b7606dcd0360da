//! The job's stdin. Writing to it never blocks the keeper.

use std::{
    collections::VecDeque,
    io::{self, Write as _},
};

use outlast_system::job::{Pipe, Terminal};

use crate::shell::{
    attachment::{Modes, Size},
    wire::Refusal,
};

/// The most input that may wait for a job that is not reading.
const MAX_BACKLOG: usize = 1 << 20;
/// The keeper reads no more from an attached client while this much input waits.
const CLIENT_BACKLOG: usize = 64 << 10;
/// A terminal in line mode silently drops the bytes of a line beyond this length.
const MAX_TERMINAL_LINE: usize = 4095;

pub(super) struct Stdin {
    sink: Option<Pipe>,
    terminal: Option<Terminal>,
    backlog: VecDeque<u8>,
    is_closing: bool,
    /// The length of the unfinished line on a terminal.
    column: usize,
}

impl Stdin {
    pub(super) fn new(sink: Option<Pipe>, terminal: Option<Terminal>) -> Self {
        Self { sink, terminal, backlog: VecDeque::new(), is_closing: false, column: 0 }
    }

    pub(super) fn is_open(&self) -> bool {
        self.sink.is_some() && !self.is_closing
    }

    /// The descriptor, if there is something to write to it.
    pub(super) fn waiting(&self) -> Option<&Pipe> {
        self.sink.as_ref().filter(|_| !self.backlog.is_empty())
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    pub(super) fn is_backed_up(&self) -> bool {
        self.backlog.len() >= CLIENT_BACKLOG
    }

    pub(super) fn resize(&self, Size { rows, columns }: Size) {
        self.terminal.iter().for_each(|terminal| terminal.resize(rows, columns));
    }

    /// Takes all of `text`, or none of it. On a terminal, each line ends as Enter does.
    pub(super) fn send(&mut self, text: &str, eof: bool) -> Result<(), Refusal> {
        if self.terminal.as_ref().is_some_and(Terminal::takes_enter) {
            self.take(&text.replace("\r\n", "\r").replace('\n', "\r"), eof)
        } else {
            self.take(text, eof)
        }
    }

    /// Takes what an xterm sends for one key. `modes` are those of the job's terminal, if it has one.
    pub(super) fn press(&mut self, key: &str, modes: Option<&Modes>) -> Result<(), Refusal> {
        match (modes, key) {
            (Some(modes), "\x1b[A" | "\x1b[B" | "\x1b[C" | "\x1b[D" | "\x1b[H" | "\x1b[F")
                if modes.has_application_cursor() =>
            {
                self.take(&key.replace('[', "O"), false)
            }
            (None, "\r") => self.take("\n", false),
            (None, _) if key != "\t" && key.starts_with(char::is_control) => {
                Err(Refusal::for_good(
                    "that key needs a terminal, and the job was started without one (`pty`)",
                ))
            }
            _ => self.take(key, false),
        }
    }

    /// Takes an attached client's bytes as they are. Gives `false` if the job reads no more.
    pub(super) fn pass(&mut self, bytes: &[u8], eof: bool) -> bool {
        self.is_open() && self.queue(bytes, eof).is_ok()
    }

    /// Sends the terminal's replies to queries. Gives `false` in line mode, where the job could not
    /// read them, and they would be echoed and spoil the next line that is typed.
    pub(super) fn reply(&mut self, replies: &str) -> bool {
        if self.is_backed_up() || self.terminal.as_ref().is_none_or(Terminal::is_in_line_mode) {
            return false;
        }
        self.backlog.extend(replies.as_bytes());
        let _ = self.flush();
        true
    }

    fn take(&mut self, text: &str, eof: bool) -> Result<(), Refusal> {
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
        if self.terminal.as_ref().is_some_and(Terminal::is_in_line_mode) {
            let mut lengths: Vec<_> = text.split(['\n', '\r']).map(str::len).collect();
            lengths[0] += self.column;
            if lengths.iter().any(|&length| length > MAX_TERMINAL_LINE) {
                return Err(Refusal::for_good(format!(
                    "a terminal takes lines of at most {MAX_TERMINAL_LINE} bytes, so nothing was \
                     sent; use stdin without a terminal for longer ones"
                )));
            }
        }
        self.queue(text.as_bytes(), eof)
            .map_err(|_| Refusal::for_good("the job has closed its stdin"))
    }

    fn queue(&mut self, bytes: &[u8], eof: bool) -> io::Result<()> {
        self.backlog.extend(bytes);
        let Some(terminal) = &self.terminal else {
            self.is_closing = eof;
            return self.flush();
        };
        let last_line = bytes.iter().rev().position(|byte| b"\r\n".contains(byte));
        self.column = last_line.unwrap_or(self.column + bytes.len());
        if eof {
            self.backlog.extend(terminal.end_of_input(std::mem::take(&mut self.column) > 0));
        }
        self.flush()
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
