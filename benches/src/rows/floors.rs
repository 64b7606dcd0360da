//! The parts of a command-line job's cost in which Outlast runs no job.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::Result;
use tempfile::TempDir;

use super::throughput::{CLIENTS, JOBS, rate, singly, time_clients};
use crate::{
    bare_store::BareStore,
    process,
    queues::{Outlast, Queue as _, Spooler},
    sample::{interleave, sized, time},
    scratch,
    table::{
        Figure::{JobsPerSecond, Seconds},
        Line,
    },
};

const WARM_UP: usize = 20;
const ROUNDS: usize = 300;
const RATE_ROUNDS: usize = 3;

/// A job's marker, its ending and its acknowledgement.
const COMMITS: usize = 3;
/// Its lock, its two sockets, its log, and the records of its options, its process and its exit.
const FILES: usize = 7;
/// `start`, the keeper and `wait`.
const START_THEN_WAIT_PROCESSES: usize = 3;
/// `run` and the keeper.
const RUN_PROCESSES: usize = 2;
/// Its keeper is a fork, which is left out.
const SDK_PROCESSES: usize = 0;

pub(super) fn measure() -> Result<Vec<Line>> {
    Ok(vec![
        start_up()?,
        bare_job("`start` then `wait`", START_THEN_WAIT_PROCESSES, Spooler::start_then_wait)?,
        bare_job("`run`", RUN_PROCESSES, Spooler::run_in_foreground)?,
        bare_rate("the command line", START_THEN_WAIT_PROCESSES)?,
        bare_rate("an SDK", SDK_PROCESSES)?,
    ])
}

fn start_up() -> Result<Line> {
    let (outlast, spooler) = (Outlast::fresh()?, Spooler::fresh()?);
    let mut ours = || time(|| outlast.run(&["--version"]).map(drop));
    let mut theirs = || time(|| spooler.run(&["-V"]).map(drop));
    let [ours, theirs] = interleave(WARM_UP, ROUNDS, [&mut ours, &mut theirs])?;
    Ok(Line::new("floor: `outlast --version`", Seconds(ours.median()))
        .beside("`tsp -V`", Seconds(theirs.median()))
        .method(format!("median of {ROUNDS}")))
}

/// What a job cannot do without. `outlast --version` stands for each of Outlast's own processes.
struct BareJobs {
    processes: usize,
    outlast: Outlast,
    store: BareStore,
    home: TempDir,
    count: AtomicUsize,
}

impl BareJobs {
    fn new(processes: usize) -> Result<Self> {
        let (home, outlast) = (scratch::directory()?, Outlast::fresh()?);
        let store = BareStore::open(home.path())?;
        Ok(Self { processes, outlast, store, home, count: AtomicUsize::new(0) })
    }

    fn run_one(&self) -> Result<()> {
        let home = self.home.path();
        let directory = home.join(format!("job{}", self.count.fetch_add(1, Ordering::Relaxed)));
        (0..self.processes).try_for_each(|_| self.outlast.run(&["--version"]).map(drop))?;
        fs::create_dir(&directory)?;
        (0..FILES).try_for_each(|file| fs::write(directory.join(file.to_string()), ""))?;
        process::output(process::private(Path::new("/bin/sh"), home).args(["-c", "true"]))?;
        (0..COMMITS).try_for_each(|_| self.store.commit().map(drop))
    }
}

fn steps(processes: usize) -> String {
    format!(
        "{processes} of `outlast --version`, {FILES} files, the shell and {COMMITS} sled commits"
    )
}

fn bare_job(verbs: &str, processes: usize, their_job: fn(&Spooler) -> Result<()>) -> Result<Line> {
    let (jobs, spooler) = (BareJobs::new(processes)?, Spooler::fresh()?);
    let mut floor = || time(|| jobs.run_one());
    let mut theirs = || time(|| their_job(&spooler));
    let [floor, theirs] = interleave(WARM_UP, ROUNDS, [&mut floor, &mut theirs])?;
    spooler.check_succeeded(sized(WARM_UP) + sized(ROUNDS))?;

    let work = format!("floor: the processes, files and commits of {verbs}");
    Ok(Line::new(work, Seconds(floor.median()))
        .beside("task-spooler's whole job", Seconds(theirs.median()))
        .method(format!("median of {ROUNDS}; {}, one after another", steps(processes))))
}

fn bare_rate(face: &str, processes: usize) -> Result<Line> {
    let mut floor = || {
        let (jobs, each) = (BareJobs::new(processes)?, sized(JOBS) / CLIENTS);
        let seconds = time_clients(|_| (0..each).try_for_each(|_| jobs.run_one()))?;
        Ok((each * CLIENTS) as f64 / seconds)
    };
    let mut theirs = || rate::<Spooler>(JOBS, singly);
    let [floor, theirs] = interleave(0, RATE_ROUNDS, [&mut floor, &mut theirs])?;

    let work = format!("floor: the processes, files and commits of {CLIENTS} clients of {face}");
    Ok(Line::new(work, JobsPerSecond(floor.median()))
        .beside("task-spooler's whole jobs", JobsPerSecond(theirs.median()))
        .method(format!("median of {RATE_ROUNDS}; {}", steps(processes))))
}
