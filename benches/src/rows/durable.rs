//! In-process background jobs, from launch to acknowledgement.

use anyhow::{Context as _, Result};

use crate::{
    apalis::{Apalis, Tuning},
    host::{self, Host},
    sample::{interleave, sized, time},
    scratch,
    table::{Figure::JobsPerSecond, Line},
};

const AT_ONCE: usize = 256;
/// The same for both sides, since either may slow as its history grows.
const JOBS: usize = 4000;
const TRIAL_JOBS: usize = 512;
const ROUNDS: usize = 3;

pub(super) fn measure() -> Result<Vec<Line>> {
    let best = best_tuning()?;
    let [ours, theirs] = interleave(1, ROUNDS, [&mut outlast, &mut || apalis(best, JOBS)])?;
    let work = "in-process jobs, launch to acknowledgement, 256 at once";
    Ok(vec![
        Line::new(work, JobsPerSecond(ours.median()))
            .beside("apalis-sqlite", JobsPerSecond(theirs.median()))
            .ratio_at_least(10.0)
            .method(format!(
                "median of {ROUNDS} runs of {JOBS} jobs, launched one by one; apalis with \
                 `synchronous=FULL`, woken by callback, at its best in a trial: {best}"
            )),
    ])
}

/// Ten connections are apalis's default. With one, writers queue in the pool and never meet
/// SQLite's busy handler, which sleeps.
fn best_tuning() -> Result<Tuning> {
    let mut trials = Vec::new();
    for connections in [1, 2, 10] {
        for concurrency in [1, 4, 16, 64, AT_ONCE] {
            let tuning = Tuning { connections, concurrency };
            match apalis(tuning, TRIAL_JOBS) {
                Ok(rate) => trials.push((rate, tuning)),
                // Many writers can starve one another until the busy handler gives up.
                Err(error) => eprintln!("apalis failed at {tuning}: {error:#}"),
            }
        }
    }
    let best = trials.into_iter().max_by(|one, other| one.0.total_cmp(&other.0));
    Ok(best.context("apalis failed every trial")?.1)
}

fn outlast() -> Result<f64> {
    let directory = scratch::directory()?;
    let host = Host::open(directory.path())?;
    let jobs = sized(JOBS);
    Ok(jobs as f64 / time(|| host.churn(jobs, AT_ONCE, host::nothing))?)
}

fn apalis(tuning: Tuning, jobs: usize) -> Result<f64> {
    let (directory, jobs) = (scratch::directory()?, sized(jobs));
    host::block_on(async {
        let apalis = Apalis::open(directory.path(), tuning).await?;
        let seconds = apalis.churn(jobs, AT_ONCE).await?;
        apalis.close().await;
        Ok(jobs as f64 / seconds)
    })
}
