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
        start_up()?,
    ])
}

/// The floor under the first line: its two processes, with nothing to do.
fn start_up() -> Result<Line> {
    let (outlast, spooler) = (Outlast::fresh()?, Spooler::fresh()?);
    let mut ours = || time(|| (0..2).try_for_each(|_| outlast.run(&["--version"]).map(drop)));
    let mut theirs = || time(|| spooler.start_then_wait());
    let [ours, theirs] = interleave(20, 300, [&mut ours, &mut theirs])?;
    Ok(Line::new("floor: `outlast --version`, twice", Seconds(ours.median()))
        .beside("task-spooler's whole job", Seconds(theirs.median()))
        .method("median of 300"))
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
