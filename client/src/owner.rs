//! What can be learnt about a daemon without its help, from the locks that it holds.

use std::{
    fs::{File, TryLockError},
    io,
};

use outlast_system::{files, processes};

use crate::Home;

/// The process that holds a state directory's lock.
#[derive(Debug, Clone, Copy)]
pub struct Owner {
    /// Its process id, as its own namespace knows it.
    pub pid: Option<u32>,
    /// Whether `pid` was confirmed to name that same process in our own namespace.
    pub is_visible: bool,
    /// Whether a signal or a debugger has stopped it.
    pub is_stopped: bool,
}

impl Home {
    /// The process that has the directory open, whether or not it listens.
    pub fn owner(&self) -> Option<Owner> {
        let path = self.directory.join("lock");
        let lock = File::open(&path).ok().filter(is_held)?;
        let text = io::read_to_string(&lock).unwrap_or_default();
        let pid = text.split_whitespace().next().and_then(|pid| pid.parse().ok());
        let visible = pid.filter(|&pid| pid != std::process::id()).map(u32::cast_signed);
        let visible = visible.filter(|&pid| processes::has_open(pid, &path));
        Some(Owner {
            pid,
            is_visible: visible.is_some(),
            is_stopped: visible.and_then(processes::inspect).is_some_and(|it| it.is_stopped),
        })
    }

    /// Whether a daemon has been started, and does not listen yet.
    pub fn is_starting(&self) -> bool {
        self.start_lock().is_ok_and(|lock| is_held(&lock))
    }

    /// Why the daemon may not be answering, and what to do about it.
    pub fn explain_silence(&self) -> String {
        let (owner, log) = (self.owner(), self.log());
        let log = log.display();
        let it = match owner {
            Some(Owner { pid: Some(pid), is_stopped: true, .. }) => {
                return format!(
                    "a signal has stopped it (pid {pid}); `kill -CONT {pid}` resumes it"
                );
            }
            Some(Owner { pid: Some(pid), is_visible: true, .. }) => format!("it (pid {pid})"),
            Some(Owner { pid: Some(pid), .. }) => format!("it (pid {pid} where it runs)"),
            _ => "it".into(),
        };
        match owner {
            _ if self.is_starting() => format!("{it} is still starting; try again, or see {log}"),
            Some(_) => format!(
                "{it} still holds the state directory; try again, or see {log}. If you kill it, \
                 shell jobs go on, and the next daemon picks them up"
            ),
            None => format!("none holds the state directory now; try again, or see {log}"),
        }
    }
}

/// Whether another process holds the lock. Testing takes the lock for an instant, which is
/// harmless, because a process that wants it keeps trying for a while.
fn is_held(lock: &File) -> bool {
    let outcome = files::try_lock_shared(lock);
    files::unlock(lock);
    matches!(outcome, Err(TryLockError::WouldBlock))
}
