//! A child process together with all that it starts.

use std::{ffi::OsStr, io};

use tokio::process::{Child, ChildStdin, Command};
use windows_sys::Win32::Foundation::ERROR_BAD_EXE_FORMAT;

use super::job_object::JobObject;
use crate::Order;

/// A command for a program, by its path or its name. `npx` is `npx.cmd` here, which std does not try.
pub fn command(program: &OsStr) -> Command {
    Command::new(which::which(program).map_or(program.into(), |found| found.into_os_string()))
}

/// Whether a start failed because the file is no program for this machine.
pub fn is_no_program(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_BAD_EXE_FORMAT.cast_signed())
}

/// A Job Object. The first process joins just after it starts, so a child that it starts in that
/// instant is not in the group.
pub struct Group(JobObject);

impl Group {
    /// Starts the command in a new group.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        Self(JobObject::new(false)?).take_in(command)
    }

    /// Starts the command in a group that is killed when this process exits, or at
    /// [`end`](Self::end).
    pub fn spawn_tied(command: &mut Command) -> io::Result<(Self, Child)> {
        Self(JobObject::new(true)?).take_in(command)
    }

    fn take_in(self, command: &mut Command) -> io::Result<(Self, Child)> {
        let child = command.spawn()?;
        // It fails for a process that has exited already.
        let _ = child.raw_handle().map(|process| self.0.add(process));
        Ok((self, child))
    }

    /// Signals all the processes in the group. Windows can only kill them.
    pub fn tell(&self, order: Order) {
        if order != Order::Continue {
            self.0.kill();
        }
    }

    /// Kills what is left of a tied group.
    pub async fn end(self) {}
}

/// Tells how much of what was written to a child's stdin it has yet to read.
pub struct Backlog;

impl Backlog {
    /// A write of up to this many bytes lands whole.
    pub const PIECE: usize = 4096;

    /// Watches this pipe.
    pub fn of(_: &ChildStdin) -> io::Result<Self> {
        Ok(Self)
    }

    /// Always zero, because Windows cannot tell.
    pub fn bytes(&self) -> u64 {
        0
    }
}
