//! The job's processes: reaping them, finding them and signalling them.

use std::time::{Duration, Instant};

use rustix::{
    io::Errno,
    process::{self, Pid, Signal, WaitOptions},
};

use super::processes;
use crate::{JOB_VARIABLE, Order, Process, ProcessTable, Status};

/// The pause between two looks for new processes doubles, from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));

/// A job's processes, as its keeper sees them.
pub struct Tree {
    main: i32,
    tracking: Tracking,
    has_children: bool,
    status: Option<Status>,
}

/// How the keeper finds the job's processes.
pub(super) enum Tracking {
    /// The keeper adopts every orphan, so they are its descendants.
    Adopt,
    /// Orphans are adopted by the system. The keeper recognises one by its session, by the job's id
    /// in its environment, or from an earlier scan. A process escapes if it is started, changes its
    /// session, clears its environment and loses its parent, all between two scans.
    Search { job: String, known: Vec<(i32, u64)>, pause: Duration, next_look: Instant },
    /// No process can be seen, as in a sandbox with no /proc, so the job is its process group.
    Group,
}

impl Tracking {
    pub(super) fn search(job: String) -> Self {
        Self::Search { job, known: Vec::new(), pause: PAUSES.0, next_look: Instant::now() }
    }
}

impl Tree {
    pub(super) fn new(main: i32, tracking: Tracking) -> Self {
        Self { main, tracking, has_children: true, status: None }
    }

    /// The id of the main process.
    pub fn main(&self) -> i32 {
        self.main
    }

    /// When the main process started, if this process can see that.
    pub fn main_started(&self) -> Option<u64> {
        let is_visible = !matches!(self.tracking, Tracking::Group);
        processes::inspect(self.main).filter(|_| is_visible).map(|process| process.started)
    }

    /// How the main process ended, once it has been [reaped](Self::reap).
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    /// Whether the wakeups ring when the last process goes.
    pub fn reports_deaths(&self) -> bool {
        matches!(self.tracking, Tracking::Adopt)
    }

    /// Takes note of the processes that have exited.
    pub fn reap(&mut self) {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.main => {
                    let (code, signal) = (status.exit_status(), status.terminating_signal());
                    self.status.get_or_insert(Status { code, signal });
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                outcome => return self.has_children = outcome.is_ok(),
            }
        }
    }

    /// When [`track`](Self::track) is next due.
    pub fn next_look(&self) -> Option<Instant> {
        if let Tracking::Search { next_look, .. } = self.tracking { Some(next_look) } else { None }
    }

    /// Notes the children of the known processes, while those still have parents.
    pub fn track(&mut self, now: Instant) {
        let Tracking::Search { known, pause, next_look, .. } = &mut self.tracking else { return };
        if now < *next_look {
            return;
        }
        let is_same = |&(pid, started): &(i32, u64)| {
            processes::inspect(pid).filter(|it| it.started == started)
        };
        let mut roots: Vec<_> = known.iter().filter_map(is_same).map(|it| it.pid).collect();
        roots.extend(self.status.is_none().then_some(self.main));
        let table = ProcessTable::below(&roots);
        let family = table.family(roots.iter().filter_map(|&pid| table.get(pid)).collect());
        *known = family.iter().map(|it| (it.pid, it.started)).collect();
        (*next_look, *pause) = (now + *pause, (*pause * 2).min(PAUSES.1));
    }

    /// The ids and the command lines of up to `most` that are alive. It is empty only if none is.
    pub fn survivors(&mut self, most: usize) -> Vec<(u32, String)> {
        if matches!(self.tracking, Tracking::Group) {
            let group = Pid::from_raw(self.main);
            let lives =
                group.is_some_and(|it| process::test_kill_process_group(it) != Err(Errno::SRCH));
            return Vec::from_iter(lives.then(|| (self.main as u32, "its process group".into())));
        }
        // A scan misses a process that forks and exits as it is passed, so an empty one is repeated.
        for _ in 0..2 {
            self.reap();
            if !self.has_children && self.reports_deaths() {
                break;
            }
            let members = self.members();
            if !members.is_empty() {
                return members.iter().take(most).map(|it| (it.pid as u32, it.command())).collect();
            }
        }
        // A main process that is a zombie by now is in no scan.
        self.reap();
        Vec::new()
    }

    /// Signals all the job's processes.
    pub fn tell(&mut self, order: Order) {
        match (&self.tracking, Pid::from_raw(self.main)) {
            (Tracking::Group, Some(group)) => {
                let _ = process::kill_process_group(group, processes::signal(order))
                    .and_then(|()| process::kill_process_group(group, Signal::CONT));
            }
            _ => self.members().iter().for_each(|member| processes::tell(member.pid, order)),
        }
    }

    fn members(&mut self) -> Vec<Process> {
        let keeper = std::process::id().cast_signed();
        let table = if self.reports_deaths() {
            ProcessTable::below(&[keeper])
        } else {
            ProcessTable::read()
        };
        // The main process is the job's even if it is an Outlast daemon.
        let main = table.get(self.main).filter(|main| main.parent == keeper);
        let mut roots: Vec<_> = table.children(keeper).chain(main).collect();
        let Tracking::Search { job, known, .. } = &mut self.tracking else {
            return table.family(roots).into_iter().cloned().collect();
        };
        let since = table.get(keeper).map_or(0, |keeper| keeper.started);
        // A daemon that the job started may hand the job's id on to processes that serve others.
        let is_marked = |it: &Process| {
            !table.ancestors(it).any(Process::is_outlast)
                && it.variable(JOB_VARIABLE).as_ref() == Some(job)
        };
        let is_ours = |it: &&Process| {
            it.session == keeper || known.contains(&(it.pid, it.started)) || is_marked(it)
        };
        roots.extend(
            table.iter().filter(|it| it.started >= since && !it.is_outlast()).filter(is_ours),
        );
        let family = table.family(roots);
        *known = family.iter().map(|it| (it.pid, it.started)).collect();
        family.into_iter().cloned().collect()
    }
}
