//! Who has a state directory, and how a host gets its own back from a daemon.
//!
//! The command line starts a daemon in any directory that has no owner. If a host (a program that
//! embeds the runtime) has used that directory before, the daemon is only a *guest* there. When the
//! host comes back, it holds a lock on the file `owner` while it waits. The guest sees that lock,
//! and stops.

use std::{
    env, fmt,
    fs::{self, File, TryLockError},
    io::{self, Write as _},
    path::Path,
};

use outlast_protocol::text::one_line;
use outlast_system::files;

use crate::directory::private_file;

const FILE: &str = "owner";

/// What sort of program opens a directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// One that embeds the runtime.
    Host,
    /// The daemon, in a directory of its own.
    Daemon,
    /// The daemon, in a host's directory, until that host is back.
    Guest,
}

impl Role {
    fn word(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Daemon => "daemon",
            Self::Guest => "guest",
        }
    }
}

/// The process that has a directory open, or last had.
#[derive(Debug, Clone)]
pub struct Owner {
    /// Its process id.
    pub pid: u32,
    /// What sort of program it is.
    pub role: Role,
    /// The name of its file.
    pub program: String,
}

impl Owner {
    /// The last that was recorded. The first release records none.
    pub fn last(directory: &Path) -> Option<Self> {
        let text = fs::read_to_string(directory.join(FILE)).ok()?;
        let mut words = text.lines().next()?.splitn(3, ' ');
        let (pid, word) = (words.next()?.parse().ok()?, words.next()?);
        let role = [Role::Host, Role::Daemon, Role::Guest].into_iter().find(|it| it.word() == word);
        Some(Self { pid, role: role?, program: one_line(words.next()?, 64) })
    }

    /// The record of the process with this id, which holds the directory's lock.
    pub fn with_pid(directory: &Path, pid: Option<u32>) -> Option<Self> {
        Self::last(directory).filter(|owner| Some(owner.pid) == pid)
    }

    /// Whether a host is waiting for the directory's guest to leave.
    pub fn is_host_waiting(directory: &Path) -> bool {
        File::open(directory.join(FILE)).is_ok_and(|file| {
            let outcome = files::try_lock(&file);
            files::unlock(&file);
            matches!(outcome, Err(TryLockError::WouldBlock))
        })
    }

    /// Asks the directory's guest to leave, for as long as the returned file is kept open. This
    /// fails if the guest is testing the lock at that instant, so the caller must try again.
    pub(crate) fn ask_guest_to_leave(directory: &Path) -> Option<File> {
        File::open(directory.join(FILE)).ok().filter(|file| files::try_lock_shared(file).is_ok())
    }

    /// Records this process, which must hold the directory's lock.
    pub(crate) fn record(directory: &Path, role: Role) -> io::Result<()> {
        let program = env::current_exe().unwrap_or_default();
        let program = one_line(&program.file_name().unwrap_or_default().to_string_lossy(), 64);
        let line = format!("{} {} {program}\n", std::process::id(), role.word());
        // The file is overwritten in place, so that it needs no new space, and a waiting host's
        // lock stays on the same file.
        let mut file = private_file().open(directory.join(FILE))?;
        file.write_all(line.as_bytes())?;
        file.set_len(line.len() as u64)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pid, role, program } = self;
        match role {
            Role::Host => write!(f, "the program `{program}` (pid {pid}), which embeds Outlast"),
            Role::Daemon | Role::Guest => write!(f, "the daemon (pid {pid})"),
        }
    }
}
