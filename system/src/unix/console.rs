//! This process's terminal and standard streams.

use std::{
    io::{self, IsTerminal as _},
    os::fd::{AsFd as _, BorrowedFd},
    time::Duration,
};

use rustix::{
    fs::{FileType, fstat},
    io::{Errno, ioctl_fionread},
    process::getpgrp,
    stdio,
    termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios},
};

use super::transport::{Watch, poll};
use crate::Out;

/// The settings of the terminal on stdin.
#[derive(Clone)]
pub struct Settings(Termios);

impl Settings {
    /// `None` if stdin is no terminal.
    pub fn current() -> Option<Self> {
        termios::tcgetattr(io::stdin()).ok().map(Self)
    }

    /// Whether another process has set this key to arrive at once.
    pub fn passes(&self, key: u8) -> bool {
        self.0.special_codes[SpecialCodeIndex::VEOL] == key
    }

    /// These settings, changed so that `key` arrives at once. With `each_key` all keys do, and none
    /// is echoed.
    pub fn passing(&self, key: u8, each_key: bool) -> Self {
        let mut ours = self.0.clone();
        // As a second end of line, it arrives at once while line editing stays on.
        ours.special_codes[SpecialCodeIndex::VEOL] = key;
        if each_key {
            ours.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            ours.special_codes[SpecialCodeIndex::VMIN] = 1;
            ours.special_codes[SpecialCodeIndex::VTIME] = 0;
        }
        Self(ours)
    }

    /// These settings, changed so that every key and every byte of output passes unchanged.
    pub fn raw(&self, key: u8) -> Self {
        let mut raw = self.0.clone();
        raw.make_raw();
        raw.special_codes[SpecialCodeIndex::VEOL] = key;
        if !io::stdout().is_terminal() {
            // What shows is then another program's output, which expects the usual newlines.
            raw.output_modes = self.0.output_modes;
        }
        Self(raw)
    }

    /// Applies the settings to the terminal.
    pub fn apply(&self) -> io::Result<()> {
        Ok(termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0)?)
    }
}

/// Whether stdin is a terminal that this process may read.
pub fn in_foreground() -> bool {
    termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group == getpgrp())
}

/// The rows and the columns of the terminal on stdin, if it knows them.
pub fn size() -> Option<(u16, u16)> {
    let size = termios::tcgetwinsize(io::stdin()).ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some((size.ws_row, size.ws_col))
}

/// The width of the terminal that an output goes to, if it does.
pub fn columns(out: Out) -> Option<u16> {
    Some(termios::tcgetwinsize(descriptor(out)).ok()?.ws_col).filter(|&columns| columns > 0)
}

/// Whether a newline on stderr stays in its column, as it does on a raw terminal.
pub fn needs_carriage_return() -> bool {
    termios::tcgetattr(io::stderr()).is_ok_and(|it| !it.output_modes.contains(OutputModes::OPOST))
}

fn descriptor(out: Out) -> BorrowedFd<'static> {
    if out == Out::Stdout { stdio::stdout() } else { stdio::stderr() }
}

/// Writes any bytes, with no buffer. It waits even if another process has made the output non-blocking.
pub fn write_all(out: Out, mut bytes: &[u8]) -> io::Result<()> {
    let target = descriptor(out);
    while !bytes.is_empty() {
        match rustix::io::write(target, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                drop(poll(&mut [Watch::new(&target, false, true)], None))
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Reads stdin. It waits even if another process has made stdin non-blocking.
pub fn read(buffer: &mut [u8]) -> io::Result<usize> {
    let source = stdio::stdin();
    loop {
        match rustix::io::read(source.as_fd(), &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => {
                drop(poll(&mut [Watch::new(&source, true, false)], None))
            }
            // `nohup` puts a descriptor that cannot be read in place of a terminal.
            Err(Errno::BADF) => return Ok(0),
            read => return Ok(read?),
        }
    }
}

fn kind_of_stdin() -> Option<FileType> {
    fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode)).ok()
}

/// Whether stdin is a pipe or a file. The null device is neither.
pub fn is_stdin_redirected() -> bool {
    matches!(kind_of_stdin(), Some(FileType::Fifo | FileType::RegularFile))
}

/// Whether stdin has bytes to read, or is a pipe that may yet bring some. Nothing is read.
pub fn has_input() -> bool {
    let stdin = io::stdin();
    let is_quiet =
        || poll(&mut [Watch::new(&stdin, true, false)], Some(Duration::ZERO)).is_ok_and(|it| !it);
    let is_open_pipe = kind_of_stdin() == Some(FileType::Fifo) && is_quiet();
    is_open_pipe || (!stdin.is_terminal() && ioctl_fionread(&stdin).is_ok_and(|bytes| bytes > 0))
}
