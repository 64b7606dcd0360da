//! Stopping a job's processes without its keeper's help.
//!
//! The processes are found through the job's record and a variable in their environment. Neither is
//! proof. A copy of the state directory leads to the original's processes, and a recorded pid can
//! belong to another boot or another pid namespace. So nothing is signalled until the processes are
//! known to be ours.

use std::{
    thread,
    time::{Duration, Instant},
};

use outlast_actors::{GRACE, JobId, Leftover, text};
use outlast_system::{CAN, Order, Process, processes};

use super::{
    census::Census,
    files::{JobFiles, MainProcess},
};

/// The most processes that are named.
const NAMED: usize = 16;
/// The pause between two looks at processes that were told to go.
const PERIOD: Duration = Duration::from_millis(25);

/// What became of a job's processes.
#[derive(Default)]
pub(super) struct Stopped {
    /// Whether any was signalled.
    pub(super) found_any: bool,
    /// The processes that are still there.
    pub(super) survivors: Vec<Leftover>,
    /// Why the survivors were left alone, or why there may be others.
    caveat: Option<String>,
}

impl Stopped {
    /// Says why the job was lost, and names whatever of it may still run.
    pub(super) fn explain(&self, why: &str) -> String {
        let named = self.survivors.iter().map(|it| format!("{} (pid {})", it.command, it.pid));
        let named = named.collect::<Vec<_>>().join(", ");
        match (&self.caveat, named.is_empty()) {
            (None, true) => why.into(),
            (None, false) => format!("{why}. These outlived SIGKILL: {named}"),
            (Some(caveat), true) => format!("{why}. {caveat}"),
            (Some(caveat), false) => format!("{caveat}: {named}"),
        }
    }
}

/// Stops the processes that are surely the job's, and then its keeper if it has one. Blocks.
///
/// The keeper goes last because it has adopted the job's orphans: while it lives, they can be traced.
pub(super) fn stop(files: &JobFiles, job: JobId, mut keeper: &[Process]) -> Stopped {
    let (main, mut stopped) = (files.main_process(), Stopped::default());
    if main.as_ref().is_some_and(MainProcess::is_of_another_boot) {
        return stopped;
    }
    let mut known = Vec::new();
    let (mut termed_at, mut killed_at) = (None::<Instant>, None::<Instant>);
    loop {
        let census = Census::take();
        let members = members(&census, job, main.as_ref(), keeper, &known);
        let named = || {
            members.iter().take(NAMED).map(|it| leftover(it.pid as u32, &it.command())).collect()
        };
        if members.is_empty() && keeper.is_empty() {
            stopped.caveat = main.filter(|_| !stopped.found_any).and_then(out_of_sight);
            return stopped;
        }
        if keeper.is_empty() && is_copy(&census, files, job, main.as_ref(), &members) {
            let caveat = "this state directory is a copy, which cannot follow the job. Its \
                          processes belong to the original, and were left running";
            return Stopped { found_any: false, survivors: named(), caveat: Some(caveat.into()) };
        }
        if members.is_empty() {
            // The keeper may have started the job since the census, so one more round follows.
            signal(std::mem::take(&mut keeper), Order::Kill);
        } else if killed_at.is_some_and(|at| at.elapsed() > GRACE) {
            stopped.survivors = named();
            return stopped;
        } else if termed_at.is_none_or(|at| at.elapsed() > GRACE) {
            let (which, at) = match termed_at {
                None => (Order::Terminate, &mut termed_at),
                Some(_) => (Order::Kill, &mut killed_at),
            };
            signal(members.iter().copied(), which);
            at.get_or_insert_with(Instant::now);
            stopped.found_any = true;
            crash_point!(OrphansSignalled);
        }
        known = members.iter().map(|process| (process.pid, process.started)).collect();
        thread::sleep(PERIOD);
    }
}

pub(super) fn leftover(pid: u32, command: &str) -> Leftover {
    Leftover::new(pid, text::one_line(command, 120))
}

/// Signals each of these processes, unless its pid has been reused.
pub(super) fn signal<'a>(which_ones: impl IntoIterator<Item = &'a Process>, which: Order) {
    for process in which_ones.into_iter().filter(|process| process.exists()) {
        processes::tell(process.pid, which);
    }
}

/// The living processes of the job. `known` lists those that the last census found.
fn members<'a>(
    census: &'a Census,
    job: JobId,
    main: Option<&MainProcess>,
    keeper: &[Process],
    known: &[(i32, u64)],
) -> Vec<&'a Process> {
    let mut roots = census.marked_with(job);
    roots.extend(known.iter().filter_map(|&(pid, started)| census.get(pid, started)));
    for keeper in keeper.iter().filter(|keeper| keeper.exists()) {
        roots.extend(census.table.children(keeper.pid));
    }
    if let Some(main) = main {
        match (main.started, main.is_of_this_namespace()) {
            (Some(started), true) => {
                roots.extend(census.get(main.pid, started));
                roots.extend(census.left_in_group(main.keeper as i32, main.pid, started));
            }
            (Some(started), false) => {
                let is_main = |it: &&Process| {
                    main.namespace.zip(Some(main.pid)) == processes::inner_id(it.pid)
                };
                roots.extend(census.started_at(started).filter(is_main));
            }
            (None, _) => {}
        }
    }
    census.table.family(roots)
}

/// Whether this state directory is a copy, which is so if the job's record was written in another
/// directory. Keepers of the first release do not record their directory. For those, the sign of a
/// copy is a living keeper that holds a lock file of this job other than ours.
fn is_copy(
    census: &Census,
    files: &JobFiles,
    job: JobId,
    main: Option<&MainProcess>,
    members: &[&Process],
) -> bool {
    if let Some(recorded) = main.and_then(|main| main.directory) {
        return files.identity() != Some(recorded);
    }
    let parents = members.iter().filter_map(|member| census.table.get(member.parent));
    parents
        .filter(|parent| parent.is_keeper())
        .any(|it| processes::has_path_open(it.pid, &format!("/{job}/lock")))
}

/// A warning for a job of which no process was found, if its processes could be hidden from us.
fn out_of_sight(main: MainProcess) -> Option<String> {
    let is_in_sight =
        !CAN.leave_orphans || main.started.is_some() && processes::can_see(main.namespace);
    (!is_in_sight).then(|| {
        format!(
            "Its processes cannot be seen from here, and may still run: the main one had pid {} \
             where the job was started",
            main.pid
        )
    })
}
