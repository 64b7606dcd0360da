//! Opening after a crash, and what a long history does to opening and listing.

use std::{mem, path::Path, time::Instant};

use anyhow::{Result, ensure};
use outlast::{JobState, RecoveredJob, RecoveryAction};
use tempfile::TempDir;

use super::pending::CRASH;
use crate::{
    host::{self, Host},
    probe::Probe,
    queues::{Outlast, Queue as _},
    sample::{Samples, interleave, sized, time},
    scratch,
    table::{Figure::Seconds, Line},
};

const ROUNDS: usize = 3;
const HISTORY: usize = 100_000;

/// Gives the seconds that opening takes, and checks that it ended this many jobs.
pub(crate) const OPEN: Probe = Probe { name: "open", work: open };

/// Takes this many jobs to their acknowledgement, and exits with no shutdown, as a killed host does.
pub(crate) const KILLED: Probe = Probe { name: "killed", work: killed };

pub(super) fn markers() -> Result<Vec<Line>> {
    let side = |markers| {
        let state = crashed(scratch::directory()?, markers)?;
        anyhow::Ok(move || reopen(&state, markers))
    };
    let [small, medium, large] =
        interleave(0, ROUNDS, [&mut side(1000)?, &mut side(10_000)?, &mut side(100_000)?])?
            .map(|samples| samples.median());

    let method = format!("median of {ROUNDS}, until every notice is stored");
    // Linear is 1x. The rest is room for noise and for the depth of the store's tree.
    let linear = |work, seconds, fewer, theirs: f64| {
        Line::new(work, Seconds(seconds))
            .beside(format!("ten times that of {fewer}"), Seconds(10.0 * theirs))
            .ratio_at_most(1.5)
            .method(&method)
    };
    Ok(vec![
        Line::new("recovery of 1,000 markers", Seconds(small)).method(&method),
        linear("recovery of 10,000 markers", medium, "1,000", small),
        linear("recovery of 100,000 markers", large, "10,000", medium),
    ])
}

pub(super) fn history() -> Result<Vec<Line>> {
    let (old, new) = (with_history(HISTORY)?, with_history(0)?);
    let [open_old, open_new] =
        interleave(0, ROUNDS, [&mut || reopen(&old, 0), &mut || reopen(&new, 0)])?;

    let kills = (with_killed_host(HISTORY)?, with_killed_host(0)?);
    let [killed_old, killed_new] =
        interleave(0, ROUNDS, [&mut || reopen(&kills.0, 0), &mut || reopen(&kills.1, 0)])?;

    let crashed_copy = |state: &TempDir| crashed(scratch::copy_of(state.path())?, 1000);
    let crashes = (crashed_copy(&old)?, crashed_copy(&new)?);
    let [recover_old, recover_new] = interleave(
        0,
        ROUNDS,
        [&mut || reopen(&crashes.0, 1000), &mut || reopen(&crashes.1, 1000)],
    )?;

    let (old, new) = (Outlast::serve(old)?, Outlast::serve(new)?);
    let (mut list_old, mut list_new) = (lister(&old)?, lister(&new)?);
    let [list_old, list_new] = interleave(5, 51, [&mut list_old, &mut list_new])?;
    let list_all = time(|| {
        let lines = old.run(&["list", "--all"])?.lines().count();
        ensure!(lines > sized(HISTORY), "`list --all` printed only {lines} lines");
        Ok(())
    })?;

    let line = |work, seconds| Line::new(format!("{work} with 100,000 finished jobs"), seconds);
    let beside_none = |work, old: Samples, new: Samples, rounds| {
        line(work, Seconds(old.median()))
            .beside("with none", Seconds(new.median()))
            .method(format!("median of {rounds}"))
    };
    Ok(vec![
        beside_none("open", open_old, open_new, ROUNDS).ratio_at_most(20.0),
        beside_none("open after a kill of the host,", killed_old, killed_new, ROUNDS)
            .ratio_at_most(20.0),
        beside_none("recovery of 1,000 markers", recover_old, recover_new, ROUNDS),
        beside_none("`list`", list_old, list_new, 51),
        line("`list --all`", Seconds(list_all)).method("one run"),
    ])
}

fn with_history(jobs: usize) -> Result<TempDir> {
    let state = scratch::directory()?;
    Host::open(state.path())?.churn(sized(jobs), 256, host::nothing)?;
    Ok(state)
}

fn with_killed_host(jobs: usize) -> Result<TempDir> {
    let state = scratch::directory()?;
    KILLED.run(state.path(), sized(jobs))?;
    Ok(state)
}

fn killed(directory: &Path, jobs: usize) -> Result<f64> {
    let host = Host::open(directory)?;
    host.churn(jobs, 256, host::nothing)?;
    mem::forget(host);
    Ok(jobs as f64)
}

fn crashed(state: TempDir, markers: usize) -> Result<TempDir> {
    CRASH.run(state.path(), sized(markers))?;
    Ok(state)
}

/// On a copy, since recovery uses the markers up. Its files are in the page cache.
fn reopen(state: &TempDir, markers: usize) -> Result<f64> {
    OPEN.run(scratch::copy_of(state.path())?.path(), sized(markers))
}

fn open(directory: &Path, markers: usize) -> Result<f64> {
    let started = Instant::now();
    let host = Host::open(directory)?;
    let seconds = started.elapsed().as_secs_f64();

    let ended =
        host.runtime.recovered().jobs.iter().filter(|RecoveredJob { job, action, .. }| {
            (job.state, *action) == (JobState::Interrupted, RecoveryAction::Interrupted)
        });
    let (ended, notices) =
        (ended.count(), host::block_on(async { Ok(host.session.inbox().await?) })?);
    ensure!(
        (ended, notices.len()) == (markers, markers),
        "{markers} markers gave {ended} endings and {} notices",
        notices.len()
    );
    // The copy is thrown away, so a shutdown would only lengthen the run.
    mem::forget(host);
    Ok(seconds)
}

/// Times `list`, with one job for it to find.
fn lister(outlast: &Outlast) -> Result<impl FnMut() -> Result<f64>> {
    let id = outlast.start()?;
    Ok(move || {
        time(|| {
            ensure!(outlast.run(&["list"])?.contains(&id), "`list` does not show {id}");
            Ok(())
        })
    })
}
