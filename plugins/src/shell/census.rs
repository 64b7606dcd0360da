//! A scan of all processes, shared by everyone who needs one at the same time.
//!
//! When hundreds of keepers die together, one scan for each job would take quadratic time.

use std::{collections::HashMap, sync::Arc, time::Instant};

use outlast_actors::JobId;
use outlast_system::{DAEMON_NAME, JOB_VARIABLE, Process, ProcessTable};
use parking_lot::Mutex;

static LATEST: Mutex<Option<Arc<Census>>> = Mutex::new(None);

pub(super) struct Census {
    began: Instant,
    pub(super) table: ProcessTable,
    /// The processes that carry each job's id in their environment.
    marked: HashMap<JobId, Vec<i32>>,
    /// The processes that carry none, by their session and their process group.
    unmarked: HashMap<(i32, i32), Vec<i32>>,
}

impl Census {
    /// Returns a census that began after this call did, so that it misses no earlier process.
    /// Blocks.
    pub(super) fn take() -> Arc<Self> {
        let (asked, mut latest) = (Instant::now(), LATEST.lock());
        latest.take_if(|census| census.began < asked);
        latest.get_or_insert_with(|| Arc::new(Self::read())).clone()
    }

    fn read() -> Self {
        let (began, table) = (Instant::now(), ProcessTable::read());
        let (mut marked, mut unmarked) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for process in table.iter() {
            match process.variable(JOB_VARIABLE).and_then(|id| id.parse().ok()) {
                Some(job) => marked.entry(job).or_default().push(process.pid),
                None => {
                    unmarked.entry((process.session, process.group)).or_default().push(process.pid)
                }
            }
        }
        Self { began, table, marked, unmarked }
    }

    /// The process with this id, unless the id has been reused by a later process.
    pub(super) fn get(&self, pid: i32, started: u64) -> Option<&Process> {
        self.table.get(pid).filter(|process| process.started == started)
    }

    pub(super) fn started_at(&self, started: u64) -> impl Iterator<Item = &Process> {
        self.table.iter().filter(move |process| process.started == started)
    }

    /// The processes that carry this job's id. If the job started an Outlast daemon, that daemon's
    /// MCP servers may have inherited the id. They serve other jobs too, so they are left out.
    pub(super) fn marked_with(&self, job: JobId) -> Vec<&Process> {
        let pids = self.marked.get(&job).map_or(&[][..], Vec::as_slice);
        let is_its_daemon = |it: &Process| it.name == DAEMON_NAME && pids.contains(&it.pid);
        let marked = pids.iter().filter_map(|&pid| self.table.get(pid));
        marked
            .filter(|process| {
                !process.is_outlast() && !self.table.ancestors(process).any(is_its_daemon)
            })
            .collect()
    }

    /// The processes that cleared their environment, but stayed in the session of a dead keeper and
    /// in the group of its job's main process.
    pub(super) fn left_in_group(&self, keeper: i32, main: i32, started: u64) -> Vec<&Process> {
        // If the keeper's pid has been reused, the session with that id is no longer the job's.
        let is_reused = self.table.get(keeper).is_some_and(|it| it.started > started);
        let pids = self.unmarked.get(&(keeper, main)).filter(|_| !is_reused).into_iter().flatten();
        pids.filter_map(|&pid| self.table.get(pid))
            .filter(|it| it.started >= started && !it.is_outlast())
            .collect()
    }
}
