//! `start` then `wait` of one job, through the command line.

use anyhow::Result;

use crate::{
    queues::{Outlast, Pueue, Queue, Spooler},
    sample::{interleave, sized, time},
    table::{Figure::Seconds, Line},
};

const WORK: &str = "`start` then `wait` of `sh -c true`";

pub(super) fn measure() -> Result<Vec<Line>> {
    Ok(vec![
        beside::<Spooler>("task-spooler", 20, 300)?.ratio_at_most(1.5).method("median of 300"),
        beside::<Pueue>("pueue", 1, 3)?.method("median of only 3: `pueue wait` looks every 2 s"),
    ])
}

fn beside<Peer: Queue>(name: &str, warm_up: usize, rounds: usize) -> Result<Line> {
    let (outlast, peer) = (Outlast::fresh()?, Peer::fresh()?);
    let mut ours = || time(|| outlast.start_then_wait());
    let mut theirs = || time(|| peer.start_then_wait());
    let [ours, theirs] = interleave(warm_up, rounds, [&mut ours, &mut theirs])?;
    let jobs = sized(warm_up) + sized(rounds);
    outlast.check_succeeded(jobs)?;
    peer.check_succeeded(jobs)?;
    Ok(Line::new(WORK, Seconds(ours.median())).beside(name, Seconds(theirs.median())))
}
