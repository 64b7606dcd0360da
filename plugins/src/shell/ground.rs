//! Where a caller in another process stands, and how its job comes to run there.
//!
//! A process that the caller starts has the caller's mounts, sandbox, limits and priority with no
//! further work. So Outlast's own clients start a nursery for each call, and lend it to the host. For
//! any other caller the host compares that process with itself: it copies the limits, and refuses a
//! caller whose sandbox is not its own.

use std::io;

use outlast_actors::Caller;
use outlast_system::{Limits, processes, transport::Stream};

use super::Keeper;

/// Where a caller stands. As an [extension](Caller::extension) of a `Caller`, it decides where the
/// shell jobs of that call and of its nested calls run.
#[derive(Debug)]
pub struct Ground(Kind);

#[derive(Debug)]
enum Kind {
    Lent(Keeper),
    /// In the host's own sandbox, with these limits that differ from the host's.
    Shared(Limits),
    /// Out of the host's reach, for this reason.
    Apart(String),
}

impl Ground {
    /// The ground of the nursery at the other end of this socket. If the call is known to launch one
    /// job `at_most_once`, the nursery itself becomes its keeper.
    pub fn lent(nursery: Stream, at_most_once: bool) -> io::Result<Self> {
        Keeper::lent(nursery, at_most_once).map(Kind::Lent).map(Self)
    }

    /// The ground of this process, as far as it can be read from here. `None` is a process of a pid
    /// namespace that this one cannot see into.
    pub fn of_process(pid: Option<i32>) -> Self {
        Self(processes::compare_with(pid).map_or_else(Kind::Apart, Kind::Shared))
    }
}

/// The keeper program for a job of this caller, and the limits that it must take on.
pub(super) fn choose<'a>(
    caller: &'a Caller,
    own: &'a Keeper,
) -> Result<(&'a Keeper, Limits), String> {
    match caller.extension::<Ground>().map(|ground| &ground.0) {
        None => Ok((own, Limits::default())),
        Some(Kind::Lent(keeper)) => Ok((keeper, Limits::default())),
        Some(Kind::Shared(limits)) => Ok((own, limits.clone())),
        Some(Kind::Apart(difference)) => Err(format!(
            "the caller has {difference} than the daemon, so the command would not run where its \
             caller stands. {}",
            match outlast_system::CAN.lend_keepers {
                true =>
                    "Start it with this version's `outlast` command, or give the caller a state directory of its own",
                false => "Give the caller a state directory of its own",
            }
        )),
    }
}
