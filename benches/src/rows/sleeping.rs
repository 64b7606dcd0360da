//! What shell jobs cost while they do nothing.

use std::{collections::BTreeSet, fs, path::Path, thread, time::Duration};

use anyhow::{Result, ensure};
use outlast::JobState;
use serde_json::Value;

use crate::{
    process,
    queues::{Outlast, Queue as _},
    sample::{sized, until},
    table::{
        Figure::{Bytes, Count},
        Line,
    },
};

const JOBS: usize = 1000;
/// tokio's spare blocking threads wake once, to exit, 10 s after their last work.
const SETTLE: Duration = Duration::from_secs(11);
const WATCH: Duration = Duration::from_secs(5);

pub(super) fn measure() -> Result<Vec<Line>> {
    let (outlast, jobs) = (Outlast::fresh()?, sized(JOBS));
    let mut keepers = BTreeSet::new();
    for _ in 0..jobs {
        let id = outlast.run(&["start", "--", "sleep", "600"])?;
        let job = outlast.directory().join("jobs").join(id);
        until("a job has a keeper", || Ok(keeper(&job).map(|pid| keepers.insert(pid)).is_some()))?;
    }
    ensure!(keepers.len() == jobs, "{jobs} jobs have {} keepers", keepers.len());
    thread::sleep(SETTLE);

    let keepers = Vec::from_iter(keepers);
    let [of_daemon, of_keepers] = wake_ups([&[outlast.pid()], &keepers])?;
    let memory: f64 = keepers.into_iter().map(process::proportional_bytes).sum::<Result<_>>()?;
    let daemon = process::resident_bytes(outlast.pid())?;
    let running = outlast.jobs()?.iter().filter(|job| job.state == JobState::Running).count();
    ensure!(running == jobs, "{running} of {jobs} jobs still run");

    Ok(vec![
        Line::new("1,000 sleeping shell jobs: a keeper's memory", Bytes(memory / jobs as f64))
            .at_most(Bytes(400e3))
            .method("mean PSS"),
        Line::new("1,000 sleeping shell jobs: wake-ups", Count((of_daemon + of_keepers) as f64))
            .at_most(Count(0.0))
            .method(format!(
                "context switches in {WATCH:?}, from {SETTLE:?} after the last launch: \
                 {of_daemon} of the daemon, {of_keepers} of the keepers"
            )),
        Line::new("1,000 sleeping shell jobs: the daemon's memory", Bytes(daemon)).method("RSS"),
    ])
}

fn keeper(job: &Path) -> Option<u32> {
    let process: Value = serde_json::from_slice(&fs::read(job.join("process.json")).ok()?).ok()?;
    process["keeper"].as_u64()?.try_into().ok()
}

/// The context switches of each group of processes, over the same stretch of time.
fn wake_ups(groups: [&[u32]; 2]) -> Result<[u64; 2]> {
    let before = groups.map(process::context_switches);
    thread::sleep(WATCH);
    let after = groups.map(process::context_switches);
    let mut counts = [0; 2];
    for ((before, after), count) in before.into_iter().zip(after).zip(&mut counts) {
        let mut before = before?;
        for (thread, switches) in after? {
            *count += switches - before.remove(&thread).unwrap_or(0);
        }
        // A thread that has gone woke at least once.
        *count += before.len() as u64;
    }
    Ok(counts)
}
