//! The keeper: the process that a shell job runs under.
//!
//! It is one thread around one `poll`, and sleeps while the job is quiet. Being the only one to see
//! the job's exit, a cancel and a deadline, it alone decides which came first.

mod buffer;
mod client;
mod display;
mod holding;
mod input;
mod output;
mod peers;
mod program;
mod running;
mod spawn;

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering},
};

use outlast_system::KeeperTask;
use peers::Peer;
pub use program::{Keeper, NoKeeper};

use super::{
    survey::Survey,
    wire::{Cause, Exit, News},
};

static CAN_BE_KEEPER: AtomicBool = AtomicBool::new(false);

/// If this process was started as a keeper, does a keeper's work and exits. Otherwise returns at once.
///
/// Call it first in `main`, because a keeper also runs whatever comes before it. `main` may be
/// async, as under `#[tokio::main]`.
pub fn run_if_requested() {
    outlast_system::keeper::run_if_requested(run);
    CAN_BE_KEEPER.store(true, Ordering::Relaxed);
}

fn run(task: KeeperTask) -> io::Result<()> {
    match task {
        KeeperTask::Keep(handles) => return running::serve(handles),
        KeeperTask::Answer(host) => {
            let mut host = Peer::new(host);
            host.receive().map(Survey::make).iter().for_each(|findings| host.send(findings));
        }
        KeeperTask::Refuse(host, cause) => {
            let error = Some(format!("cannot start its keeper: {cause}"));
            Peer::new(host).send(&News::Ended(Exit { error, ..Exit::new(Cause::NotStarted) }));
        }
    }
    Ok(())
}

/// Calls [`run_if_requested`] before `main`, for a program whose `main` is not yours. Write
/// `outlast::keeper::before_main!();` once in each test binary that runs shell jobs.
///
/// It needs glibc, macOS or Windows. With musl, a program has no arguments before `main`.
#[macro_export]
macro_rules! keeper_before_main {
    () => {
        $crate::before_main!($crate::shell::keeper::run_if_requested);
    };
}
