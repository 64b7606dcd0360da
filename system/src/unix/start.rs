//! A program that is about to be started, by std or in Linux's quicker way (`vfork.rs`).

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt as _},
    process::Command,
};

/// The parts that cannot be read back from a `Command` are kept beside it.
pub(super) struct Start {
    /// Its first argument.
    pub(super) name: OsString,
    /// Its other arguments, and its whole environment. No word may hold a NUL: `Command` would put
    /// other text in its place.
    pub(super) command: Command,
    /// Its stdin, stdout and stderr.
    pub(super) streams: [OwnedFd; 3],
}

impl Start {
    pub(super) fn into_command(self) -> Command {
        let Self { name, mut command, streams: [input, output, errors] } = self;
        command.arg0(name).stdin(input).stdout(output).stderr(errors);
        command
    }
}

/// A stream that is empty, and discards what is written.
pub(super) fn nothing() -> io::Result<OwnedFd> {
    File::options().read(true).write(true).open("/dev/null").map(Into::into)
}
