//! One job at a time, through the command line.

use anyhow::Result;

use crate::{
    queues::{Outlast, Pueue, Queue, Spooler},
    sample::{interleave, sized, time},
    table::{Figure::Seconds, Line},
};

pub(super) const START_THEN_WAIT: &str = "`start` then `wait` of `sh -c true`";
pub(super) const RUN: &str = "`run` of `sh -c true`";

pub(super) fn start_then_wait() -> Result<Vec<Line>> {
    let [ours, theirs] = medians(20, 300, Outlast::start_then_wait, Spooler::start_then_wait)?;
    let spooler = Line::new(START_THEN_WAIT, Seconds(ours))
        .beside("task-spooler", Seconds(theirs))
        .ratio_at_most(2.0)
        .method("median of 300");

    let [ours, theirs] = medians(1, 3, Outlast::start_then_wait, Pueue::start_then_wait)?;
    let pueue = Line::new(START_THEN_WAIT, Seconds(ours))
        .beside("pueue", Seconds(theirs))
        .method("median of only 3: `pueue wait` looks every 2 s");
    Ok(vec![spooler, pueue])
}

pub(super) fn run() -> Result<Vec<Line>> {
    let [ours, theirs] = medians(20, 300, Outlast::run_in_foreground, Spooler::run_in_foreground)?;
    Ok(vec![
        Line::new(RUN, Seconds(ours))
            .beside("`tsp -f`", Seconds(theirs))
            .ratio_at_most(1.8)
            .method("median of 300"),
    ])
}

/// The seconds that one job takes on each side.
fn medians<Peer: Queue>(
    warm_up: usize,
    rounds: usize,
    our_job: fn(&Outlast) -> Result<()>,
    their_job: fn(&Peer) -> Result<()>,
) -> Result<[f64; 2]> {
    let (outlast, peer) = (Outlast::fresh()?, Peer::fresh()?);
    let mut ours = || time(|| our_job(&outlast));
    let mut theirs = || time(|| their_job(&peer));
    let samples = interleave(warm_up, rounds, [&mut ours, &mut theirs])?;
    let jobs = sized(warm_up) + sized(rounds);
    outlast.check_succeeded(jobs)?;
    peer.check_succeeded(jobs)?;
    Ok(samples.map(|samples| samples.median()))
}
