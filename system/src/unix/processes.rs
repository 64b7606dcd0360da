//! Looking at other processes, and at this one's limits.

use std::{path::Path, thread, time::Duration};

use rustix::process::{self, Pid, Signal};

pub(crate) use super::native::{all_pids, children, environment};
use super::{is_portable, native};
pub use super::{
    native::{
        arguments, boot_id, can_see, compare_with, has_path_open, inner_id, inspect, output_path,
        peer_of, pid_namespace, sees_own_processes,
    },
    own::{keep_private, open_files, original_open_files, run_before_main, share_one_heap, umask},
};
use crate::Order;

/// Whether the process has this very file open, and not a copy. That shows too that its id is of this
/// pid namespace.
pub fn has_open(pid: i32, file: &Path) -> bool {
    sees_own_processes() && native::has_open(pid, file)
}

/// Signals one process. A stopped one is woken, or it would never see a TERM.
pub fn tell(pid: i32, order: Order) {
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = process::kill_process(pid, signal(order))
            .and_then(|()| process::kill_process(pid, Signal::CONT));
    }
}

pub(super) fn signal(order: Order) -> Signal {
    match order {
        Order::Terminate => Signal::TERM,
        Order::Kill => Signal::KILL,
        Order::Continue => Signal::CONT,
    }
}

/// Ends this process as a crash would.
pub fn kill_self() {
    tell(std::process::id().cast_signed(), Order::Kill);
}

/// The process that started this one.
pub fn parent_id() -> u32 {
    std::os::unix::process::parent_id()
}

/// Whether a process exits within `limit`, or has already. With no limit, this returns only then.
pub fn exits_within(pid: u32, limit: Option<Duration>) -> bool {
    let Some(pid) = pid.try_into().ok().and_then(Pid::from_raw) else { return true };
    if !is_portable()
        && let Some(has_exited) = native::await_exit(pid, limit)
    {
        return has_exited;
    }
    let is_zombie =
        || inspect(pid.as_raw_pid()).is_some_and(|it| it.is_dead) && sees_own_processes();
    let (mut waited, mut pause) = (Duration::ZERO, Duration::from_millis(5));
    while process::test_kill_process(pid).is_ok() && !is_zombie() {
        if limit.is_some_and(|limit| waited >= limit) {
            return false;
        }
        thread::sleep(pause);
        (waited, pause) = (waited + pause, (pause * 2).min(Duration::from_millis(500)));
    }
    true
}

/// Whether two names are those of one environment variable.
pub fn is_same_variable(one: &std::ffi::OsStr, other: &std::ffi::OsStr) -> bool {
    one == other
}
