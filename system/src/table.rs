//! A snapshot of the system's processes.

use std::collections::{HashMap, HashSet};

use crate::{DAEMON_NAME, KEEPER_NAME, processes};

/// A process, as it was at one moment.
#[derive(Debug, Clone)]
pub struct Process {
    /// Its id.
    pub pid: i32,
    /// Its parent's id.
    pub parent: i32,
    /// Its process group.
    pub group: i32,
    /// Its session.
    pub session: i32,
    /// When it started, in the system's own unit. Together with the id, this identifies the
    /// process.
    pub started: u64,
    /// Whether a signal has stopped it.
    pub is_stopped: bool,
    /// Its short name.
    pub name: String,
    /// Whether it is a zombie.
    pub is_dead: bool,
}

impl Process {
    /// The value that it was started with for this variable.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = |word: &String| Some(word.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        processes::environment(self.pid).iter().find_map(value)
    }

    /// Whether it still exists, and its id has not been reused.
    pub fn exists(&self) -> bool {
        processes::inspect(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Whether it has the name that keepers and nurseries have.
    pub fn is_keeper(&self) -> bool {
        self.name == KEEPER_NAME
    }

    /// Whether it is a daemon, a keeper or this process. Stopping a job spares these, because a
    /// daemon that the job happened to start serves other jobs too.
    pub fn is_outlast(&self) -> bool {
        [DAEMON_NAME, KEEPER_NAME].contains(&self.name.as_str())
            || self.pid as u32 == std::process::id()
    }

    /// Its command line, or else its name.
    pub fn command(&self) -> String {
        let line = processes::arguments(self.pid).join(" ");
        if line.is_empty() { self.name.clone() } else { line }
    }
}

/// Processes, and who started whom.
pub struct ProcessTable {
    processes: HashMap<i32, Process>,
    children: HashMap<i32, Vec<i32>>,
}

impl ProcessTable {
    fn of(processes: impl IntoIterator<Item = Process>) -> Self {
        let processes: HashMap<_, _> = processes.into_iter().map(|it| (it.pid, it)).collect();
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        processes.values().for_each(|it| children.entry(it.parent).or_default().push(it.pid));
        Self { processes, children }
    }

    /// Reads all the processes that can be seen.
    pub fn read() -> Self {
        Self::of(processes::all_pids().into_iter().filter_map(processes::inspect))
    }

    /// Reads these processes and their descendants. It reads all processes only if the kernel does
    /// not list children: a thousand keepers that each read every process would take minutes to
    /// stop.
    pub fn below(roots: &[i32]) -> Self {
        let mut found: Vec<_> = roots.iter().copied().filter_map(processes::inspect).collect();
        let (mut seen, mut parents) =
            (HashSet::<_>::from_iter(roots.iter().copied()), roots.to_vec());
        while let Some(parent) = parents.pop() {
            let Some(mut children) = processes::children(parent) else { return Self::read() };
            // The kernel's list can skip a child if a sibling is reaped as it is read.
            children.extend(processes::children(parent).into_iter().flatten());
            children.retain(|&child| seen.insert(child));
            found.extend(children.iter().copied().filter_map(processes::inspect));
            parents.extend(children);
        }
        Self::of(found)
    }

    /// The processes, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.processes.values()
    }

    /// The one with this id.
    pub fn get(&self, pid: i32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    /// The children of a process, other than Outlast's own.
    pub fn children(&self, pid: i32) -> impl Iterator<Item = &Process> {
        let children = self.children.get(&pid).into_iter().flatten();
        children.filter_map(|&child| self.get(child)).filter(|child| !child.is_outlast())
    }

    /// A process's parent, and so on upwards.
    pub fn ancestors<'a>(&'a self, process: &Process) -> impl Iterator<Item = &'a Process> {
        // The table is not read in one instant, so a reused id could form a cycle.
        std::iter::successors(self.get(process.parent), |it| self.get(it.parent))
            .take(self.processes.len())
    }

    /// The living processes that are roots or descend from one, other than through Outlast's own. The
    /// oldest comes first.
    pub fn family<'a>(&'a self, mut roots: Vec<&'a Process>) -> Vec<&'a Process> {
        let (mut family, mut seen) = (Vec::new(), HashSet::new());
        while let Some(process) = roots.pop() {
            if seen.insert(process.pid) {
                roots.extend(self.children(process.pid));
                family.extend((!process.is_dead).then_some(process));
            }
        }
        family.sort_by_key(|process| (process.started, process.pid));
        family
    }
}
