//! Runs a job in the sandbox, and with the limits, of a caller in another process.
//!
//! A process that the caller starts inherits the caller's mounts, sandbox, limits and priority. So
//! Outlast's own clients start a nursery, the process that keepers are forked from, for each call,
//! and lend it to the host. For any other caller, the host compares the caller's process with
//! itself: it copies the limits, and refuses the call if the sandboxes differ.

use std::io;

use outlast_actors::Caller;
use outlast_system::{Limits, processes, transport::Stream};

use super::Keeper;

/// A caller's sandbox and limits. As an [extension](Caller::extension) of a `Caller`, it decides
/// where the shell jobs of that call and of its nested calls run.
#[derive(Debug)]
pub struct Ground(Kind);

#[derive(Debug)]
enum Kind {
    /// The caller has lent a nursery that runs in its sandbox.
    Lent(Keeper),
    /// The caller is in the host's sandbox. These are its limits that differ from the host's.
    Shared(Limits),
    /// The caller is in another sandbox, which differs in this way.
    Apart(String),
}

impl Ground {
    /// The ground of the nursery at the other end of this socket. If the call is known to launch one
    /// job `at_most_once`, the nursery itself becomes its keeper.
    pub fn lent(nursery: Stream, at_most_once: bool) -> io::Result<Self> {
        Keeper::lent(nursery, at_most_once).map(Kind::Lent).map(Self)
    }

    /// The ground of the process `pid`, as far as it can be read from here. `None` stands for a
    /// process in a pid namespace that the host cannot see.
    pub fn of_process(pid: Option<i32>) -> Self {
        Self(processes::compare_with(pid).map_or_else(Kind::Apart, Kind::Shared))
    }
}

/// Returns the keeper program for a job of this caller, and the limits that the job must be given.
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
