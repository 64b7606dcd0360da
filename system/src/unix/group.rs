//! A child process together with all that it starts.

use std::{
    io,
    os::fd::{AsFd as _, OwnedFd},
    process::Stdio,
};

use rustix::process::{Pid, kill_process_group};
use tokio::process::{Child, ChildStdin, Command};

use super::processes::signal;
use crate::Order;

/// A command for a program, by its path or its name.
pub fn command(program: &std::ffi::OsStr) -> Command {
    Command::new(program)
}

/// Whether a start failed because the file is no program for this machine.
pub fn is_no_program(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENOEXEC)
}

/// A process group.
pub struct Group {
    id: Option<Pid>,
    guard: Option<Child>,
}

impl Group {
    /// Starts the command in a new group. Do not signal the group after the child has been waited
    /// for, since its id may have been reused.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let child = command.process_group(0).spawn()?;
        Ok((Self { id: id_of(&child), guard: None }, child))
    }

    /// Starts the command in a group that is killed when this process exits, or at
    /// [`end`](Self::end).
    pub fn spawn_tied(command: &mut Command) -> io::Result<(Self, Child)> {
        // A guard process leads the group, and kills it when the guard's stdin closes. The kernel
        // closes that even if we are killed. The group includes whatever a launcher such as npx
        // starts.
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"]).process_group(0);
        let guard =
            guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let id = id_of(&guard);
        let child = command.process_group(Pid::as_raw(id)).spawn()?;
        Ok((Self { id, guard: Some(guard) }, child))
    }

    /// Signals all the processes in the group.
    pub fn tell(&self, order: Order) {
        let _ = self.id.map(|group| kill_process_group(group, signal(order)));
    }

    /// Kills what is left of a tied group.
    pub async fn end(self) {
        if let Some(mut guard) = self.guard {
            // Waiting closes its input.
            let _ = guard.wait().await;
        }
    }
}

fn id_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.cast_signed())
}

/// Tells how much of what was written to a child's stdin it has yet to read.
pub struct Backlog(OwnedFd);

impl Backlog {
    /// A write of up to this many bytes lands whole.
    pub const PIECE: usize = libc::PIPE_BUF;

    /// Watches this pipe, and holds it open.
    pub fn of(stdin: &ChildStdin) -> io::Result<Self> {
        stdin.as_fd().try_clone_to_owned().map(Self)
    }

    /// The number of unread bytes, or zero if the system cannot tell.
    pub fn bytes(&self) -> u64 {
        rustix::io::ioctl_fionread(&self.0).unwrap_or(0)
    }
}
