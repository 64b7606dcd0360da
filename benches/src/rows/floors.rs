//! What a shell job cannot do without, with none of Outlast's logic: its processes, its files, its
//! requests and its commits. Steps overlap wherever Outlast's can.

use std::{
    fs,
    io::{Read as _, Write as _},
    path::Path,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context as _, Result, ensure};
use tempfile::TempDir;

use super::throughput::{CLIENTS, JOBS, rate, singly, time_clients};
use crate::{
    bare_daemon::BareDaemon,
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

/// A job's lock, its two sockets, its log, and the records of its options, its process and its exit.
const FILES: usize = 7;
/// For each line that it reads, it forks a keeper that runs the shell, and then prints a line.
const NURSERY: &str = "while read -r _; do (/bin/sh -c true; exit) && echo || exit; done";

pub(super) fn measure() -> Result<Vec<Line>> {
    let by_verbs = |jobs: &BareJobs, count| (0..count).try_for_each(|_| jobs.start_then_wait());
    Ok(vec![
        start_up()?,
        bare_job("`start` then `wait`", BareJobs::start_then_wait, Spooler::start_then_wait)?,
        bare_job("`run`", BareJobs::run, Spooler::run_in_foreground)?,
        bare_rate("the command line", by_verbs)?,
        bare_rate("an SDK", BareJobs::by_sdk)?,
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

/// Jobs in outline. `outlast --version` stands for each of Outlast's own processes.
struct BareJobs {
    outlast: Outlast,
    daemon: BareDaemon,
    home: TempDir,
    count: AtomicUsize,
}

impl BareJobs {
    fn new() -> Result<Self> {
        let (home, outlast) = (scratch::home()?, Outlast::fresh()?);
        let daemon = BareDaemon::start(home.path())?;
        Ok(Self { outlast, daemon, home, count: AtomicUsize::new(0) })
    }

    fn start_then_wait(&self) -> Result<()> {
        let shell = self.launch()?;
        self.verb()?;
        finish(shell)?;
        // The ending, and then the acknowledgement.
        self.daemon.request(true)?;
        self.daemon.request(true)
    }

    fn run(&self) -> Result<()> {
        finish(self.launch()?)?;
        // `run` does not wait for the commit of its acknowledgement.
        self.daemon.request(true)?;
        self.daemon.request(false)
    }

    fn by_sdk(&self, jobs: usize) -> Result<()> {
        let mut nursery =
            self.shell(NURSERY).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pipes = nursery.stdin.take().zip(nursery.stdout.take());
        let (mut orders, mut exits) = pipes.context("the nursery has no pipes")?;
        for _ in 0..jobs {
            self.daemon.request(true)?;
            self.make_files()?;
            orders.write_all(b"\n")?;
            exits.read_exact(&mut [0])?;
            self.daemon.request(true)?;
            self.daemon.request(true)?;
        }
        drop(orders);
        finish(nursery)
    }

    /// The first verb, the keeper's start beside the launch's commit, the files and the shell.
    fn launch(&self) -> Result<Child> {
        self.verb()?;
        let keeper = self.outlast.command().arg("--version").stdout(Stdio::null()).spawn()?;
        self.daemon.request(true)?;
        finish(keeper)?;
        self.make_files()?;
        Ok(self.shell("true").spawn()?)
    }

    fn verb(&self) -> Result<()> {
        self.outlast.run(&["--version"]).map(drop)
    }

    fn make_files(&self) -> Result<()> {
        let directory =
            self.home.path().join(self.count.fetch_add(1, Ordering::Relaxed).to_string());
        fs::create_dir(&directory)?;
        Ok((0..FILES).try_for_each(|file| fs::write(directory.join(file.to_string()), ""))?)
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = process::private(Path::new("/bin/sh"), self.home.path());
        shell.args(["-c", script]);
        shell
    }
}

fn finish(mut child: Child) -> Result<()> {
    let status = child.wait()?;
    ensure!(status.success(), "a process of the floor ended with {status}");
    Ok(())
}

fn bare_job(
    verbs: &str,
    bare_job: fn(&BareJobs) -> Result<()>,
    their_job: fn(&Spooler) -> Result<()>,
) -> Result<Line> {
    let (jobs, spooler) = (BareJobs::new()?, Spooler::fresh()?);
    let mut floor = || time(|| bare_job(&jobs));
    let mut theirs = || time(|| their_job(&spooler));
    let [floor, theirs] = interleave(WARM_UP, ROUNDS, [&mut floor, &mut theirs])?;
    spooler.check_succeeded(sized(WARM_UP) + sized(ROUNDS))?;

    Ok(Line::new(format!("floor of {verbs}"), Seconds(floor.median()))
        .beside("task-spooler's whole job", Seconds(theirs.median()))
        .method(format!("median of {ROUNDS}")))
}

fn bare_rate(face: &str, client: fn(&BareJobs, usize) -> Result<()>) -> Result<Line> {
    let mut floor = || {
        let (jobs, each) = (BareJobs::new()?, sized(JOBS) / CLIENTS);
        Ok((each * CLIENTS) as f64 / time_clients(|_| client(&jobs, each))?)
    };
    let mut theirs = || rate::<Spooler>(JOBS, singly);
    let [floor, theirs] = interleave(0, RATE_ROUNDS, [&mut floor, &mut theirs])?;

    Ok(Line::new(format!("floor of {CLIENTS} clients of {face}"), JobsPerSecond(floor.median()))
        .beside("task-spooler's whole jobs", JobsPerSecond(theirs.median()))
        .method(format!("median of {RATE_ROUNDS}, each job awaited before the next")))
}
