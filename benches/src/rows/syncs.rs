//! How often a job waits for the disk, counted by strace in every process that takes part.
//!
//! A probe marks where its jobs begin and end, so that opening and closing are left out.

use std::{fs, path::Path, process::Command};

use anyhow::{Context as _, Result, ensure};

use super::foreground::{Echoes, Way};
use crate::{
    apalis::{Apalis, Tuning},
    host::{self, Host},
    probe::Probe,
    process,
    queues::{Outlast, Queue as _},
    sample::sized,
    scratch,
    table::{Figure::Count, Line},
};

// Each takes how many jobs to have at once, and gives how many it ran.
pub(crate) const IN_PROCESS: Probe = Probe { name: "syncs-in-process", work: in_process };
pub(crate) const SHELL: Probe = Probe { name: "syncs-shell", work: shell };
pub(crate) const APALIS: Probe = Probe { name: "syncs-apalis", work: apalis };
pub(crate) const CLI: Probe = Probe { name: "syncs-cli", work: cli };
pub(crate) const FOREGROUND: Probe = Probe { name: "syncs-foreground", work: foreground };

/// Reading this link, which does not exist, leaves a mark in the trace.
const MARK: &str = "/outlast-bench-mark";
const METHOD: &str = "`fsync` and `fdatasync` from launch to acknowledgement, by strace";

pub(super) fn measure() -> Result<Vec<Line>> {
    let line = |work: &str, probe, at_once| {
        let trace = Trace::of(probe, at_once, "/sync")?;
        let ranges = Count(trace.calls(&["sync_file_range"]) / trace.jobs);
        let line = Line::new(format!("syncs for each {work}"), Count(trace.syncs()? / trace.jobs));
        anyhow::Ok(line.method(format!("{METHOD}; and {ranges} `sync_file_range`")))
    };
    let beside_apalis = |work, at_once| {
        let theirs = Trace::of(&APALIS, at_once, "/sync")?;
        let theirs = Count(theirs.syncs()? / theirs.jobs);
        anyhow::Ok(line(work, &IN_PROCESS, at_once)?.beside("apalis-sqlite", theirs))
    };
    Ok(vec![
        beside_apalis("in-process job, alone", 1)?,
        beside_apalis("in-process job, 256 at once", 256)?,
        line("shell job, alone", &SHELL, 1)?,
        line("shell job, 256 at once", &SHELL, 256)?,
        line("`start` then `wait`", &CLI, 1)?,
    ])
}

/// How many system calls of 1,000 foreground calls touch the state directory.
pub(super) fn foreground_disk_use() -> Result<f64> {
    let trace = Trace::of(&FOREGROUND, 1, "%file,%desc")?;
    let touches = |calls: &str| calls.lines().filter(|call| call.contains(&trace.state)).count();
    ensure!(touches(&trace.after) > 0, "strace did not see even a background job's writes");
    Ok(touches(&trace.marked) as f64)
}

struct Trace {
    jobs: f64,
    state: String,
    /// The calls between the marks, one a line.
    marked: String,
    after: String,
}

impl Trace {
    fn of(probe: &Probe, at_once: usize, calls: &str) -> Result<Self> {
        let (state, log) = (scratch::directory()?, tempfile::NamedTempFile::new()?);
        let mut strace = Command::new(process::find("strace")?);
        // With the filter no other call is slowed, which would change how commits are grouped.
        strace.args(["-f", "--seccomp-bpf", "-y", "-e", &format!("trace={calls},/^readlink")]);
        let jobs = probe.run_under(strace.arg("-o").arg(log.path()), state.path(), at_once)?;
        let log = fs::read_to_string(log)?;
        let marked = log.split_once(MARK).and_then(|(_, rest)| rest.split_once(MARK));
        let (marked, after) = marked.context("the trace lacks its marks")?;
        let state = state.path().display().to_string();
        Ok(Self { jobs, state, marked: marked.into(), after: after.into() })
    }

    fn calls(&self, names: &[&str]) -> f64 {
        let calls = names.iter().map(|name| self.marked.matches(&format!(" {name}(")).count());
        calls.sum::<usize>() as f64
    }

    fn syncs(&self) -> Result<f64> {
        let syncs = self.calls(&["fsync", "fdatasync"]);
        ensure!(syncs > 0.0, "{} durable jobs made no sync", self.jobs);
        Ok(syncs)
    }
}

fn marked(jobs: usize, work: impl FnOnce(usize) -> Result<()>) -> Result<f64> {
    let _ = fs::read_link(MARK);
    work(jobs)?;
    let _ = fs::read_link(MARK);
    Ok(jobs as f64)
}

/// Enough for the start and the end of the run to count for little.
fn enough(at_once: usize) -> usize {
    sized((4 * at_once).max(100))
}

fn in_process(directory: &Path, at_once: usize) -> Result<f64> {
    let host = Host::open(directory)?;
    marked(enough(at_once), |jobs| host.churn(jobs, at_once, host::nothing))
}

fn shell(directory: &Path, at_once: usize) -> Result<f64> {
    let host = Host::open(directory)?;
    marked(enough(at_once), |jobs| host.churn(jobs, at_once, || host.script("true")))
}

fn apalis(directory: &Path, at_once: usize) -> Result<f64> {
    let tuning = Tuning { connections: 1, concurrency: at_once };
    let apalis = host::block_on(Apalis::open(directory, tuning))?;
    marked(enough(at_once), |jobs| host::block_on(apalis.churn(jobs, at_once)).map(drop))
}

fn cli(_: &Path, _: usize) -> Result<f64> {
    let outlast = Outlast::fresh()?;
    marked(enough(1), |jobs| (0..jobs).try_for_each(|_| outlast.start_then_wait()))
}

fn foreground(directory: &Path, _: usize) -> Result<f64> {
    let echoes = Echoes::open(directory)?;
    let calls = marked(1000, |calls| {
        echoes.time(Way::Tool, calls as u64 / 2)?;
        echoes.time(Way::Spawn, calls as u64 / 2)?;
        // A read of the store waits for any write that those calls queued.
        host::block_on(async { Ok(echoes.host.session.inbox().await.map(drop)?) })
    })?;
    // This shows that the trace can see a write.
    echoes.host.churn(1, 1, host::nothing)?;
    Ok(calls)
}
