//! What a host does in a keeper's place, when the keeper is dead or silent.
//!
//! A keeper may have been stopped by a signal or a debugger, or may be stuck in a system call. A
//! host that wants its job stopped wakes it and gives it time. Then it stops the processes itself.

use std::time::Duration;

use outlast_actors::{GRACE, JobId};
use outlast_system::{Order, Process, processes};

use super::{
    census::Census,
    files::JobFiles,
    orphans,
    recover::Fate,
    wire::{Cause, Exit},
};

/// How often a keeper is woken while a stop is pending, since it can be stopped again.
pub(super) const WAKE_PERIOD: Duration = Duration::from_millis(250);

/// How long a keeper has to carry out a stop, if its job has this `grace` between TERM and KILL. A
/// healthy keeper records an ending at least a second sooner, even if a process outlives KILL.
pub(super) fn keeper_patience(grace: Duration) -> Duration {
    grace + GRACE + Duration::from_secs(1)
}

/// When the runtime may give up on a stop. It leaves time for the keeper, and then for a takeover.
pub(super) fn stop_deadline(grace: Duration) -> Duration {
    keeper_patience(grace) + 4 * GRACE
}

/// Wakes the job's keeper if a signal has stopped it. Blocks.
pub(super) fn wake_keeper(files: &JobFiles) {
    for keeper in find_keeper(files, |process| process.is_stopped) {
        processes::tell(keeper.pid, Order::Continue);
    }
}

/// The processes that pass `wanted` and are certainly this job's keeper, because they have its lock
/// file open. There is at most one, except while the nursery is forking it.
fn find_keeper(files: &JobFiles, wanted: fn(&Process) -> bool) -> Vec<Process> {
    if !files.keeper_lives().unwrap_or(false) {
        return Vec::new();
    }
    let lock = files.lock();
    let is_keeper = |it: &Process| it.is_keeper() && processes::has_open(it.pid, &lock);
    // The record is only a hint that saves a search. It is written after the job has started.
    let recorded = files.main_process().and_then(|main| processes::inspect(main.keeper as i32));
    match recorded.filter(is_keeper) {
        Some(keeper) => Vec::from_iter(Some(keeper).filter(wanted)),
        None => {
            Census::take().table.iter().filter(|it| wanted(it) && is_keeper(it)).cloned().collect()
        }
    }
}

/// Ends a job whose keeper has not carried out a stop in time. Blocks.
///
/// `may_be_unstarted` says that the job was launched since the machine started, and was not seen to run.
pub(super) fn end_job(files: &JobFiles, job: JobId, cause: Cause, may_be_unstarted: bool) -> Fate {
    let is_unstarted = may_be_unstarted && files.forbid_start();
    // Find the keeper before reading the exit record. If it has just exited, the record is then
    // there.
    let keeper = find_keeper(files, |_| true);
    if is_unstarted {
        orphans::signal(&keeper, Order::Kill);
        return Fate::NeverStarted;
    }
    if let Ok(Some(exit)) = files.exit() {
        if exit.leftovers.is_empty() {
            orphans::signal(&keeper, Order::Kill);
        }
        return Fate::Ended(exit);
    }
    let stopped = orphans::stop(files, job, &keeper);
    if keeper.is_empty() {
        return Fate::Lost(stopped.explain("its keeper does not answer, and cannot be found"));
    }
    let leftovers = stopped.survivors.into_iter().map(Into::into).collect();
    Fate::Ended(Exit { leftovers, ..Exit::new(cause) })
}

/// Stops what a finished job left running, when its keeper has not done so in time. Blocks.
pub(super) fn end_leftovers(files: &JobFiles, job: JobId) -> Result<(), &'static str> {
    let keeper = find_keeper(files, |_| true);
    if !orphans::stop(files, job, &keeper).survivors.is_empty() {
        return Err("it outlived SIGKILL");
    }
    if keeper.is_empty() && files.keeper_lives().unwrap_or(true) {
        return Err("its keeper does not answer, and cannot be found");
    }
    Ok(())
}
