//! One job through the command line, on a disk whose syncs are slow.
//!
//! The same work goes to two daemons, and the syncs of one are delayed. The difference in time,
//! divided by the delay, is how many syncs the caller waited for.

use std::thread;

use anyhow::{Result, ensure};

use super::latency::{RUN, START_THEN_WAIT};
use crate::{
    queues::{Outlast, Queue as _},
    sample::{interleave, sized, time},
    slow_sync::{DELAY, SlowSync},
    table::{
        Figure::{Count, Seconds},
        Line,
    },
};

const WARM_UP: usize = 5;
const ROUNDS: usize = 101;

pub(super) fn measure() -> Result<Vec<Line>> {
    let mut lines = Vec::from(compare(START_THEN_WAIT, Outlast::start_then_wait)?);
    lines.extend(compare(RUN, Outlast::run_in_foreground)?);
    Ok(lines)
}

fn compare(work: &str, job: fn(&Outlast) -> Result<()>) -> Result<[Line; 2]> {
    let slow_sync = SlowSync::compile()?;
    let (slow, plain) = (Outlast::preloading(&slow_sync.library())?, Outlast::fresh()?);
    let sample = |outlast| {
        let seconds = time(|| job(outlast))?;
        // A sync that this caller did not wait for must not hold up the next one.
        thread::sleep(3 * DELAY);
        Ok(seconds)
    };
    // Those of the daemon's start belong to no job.
    slow_sync.take_delays()?;
    let [slow_time, plain_time] =
        interleave(WARM_UP, ROUNDS, [&mut || sample(&slow), &mut || sample(&plain)])?
            .map(|samples| samples.median());
    let mut delays = slow_sync.take_delays()?;

    let jobs = sized(WARM_UP) + sized(ROUNDS);
    slow.check_succeeded(jobs)?;
    plain.check_succeeded(jobs)?;
    ensure!(
        delays.len() >= jobs,
        "only {} syncs of {jobs} jobs were delayed; the daemon must sync through a shared libc",
        delays.len()
    );
    delays.sort_by(f64::total_cmp);
    ensure!(delays[0] >= DELAY.as_secs_f64(), "a delay took only {}", Seconds(delays[0]));

    let (delay, added) = (delays[delays.len() / 2], DELAY.as_millis());
    let each = Count(delays.len() as f64 / jobs as f64);
    Ok([
        Line::new(format!("{work}, with {added} ms added to each sync"), Seconds(slow_time))
            .beside("with nothing added", Seconds(plain_time))
            .method(format!("median of {ROUNDS}; the daemon's `fsync` and `fdatasync` are delayed")),
        Line::new("syncs that its caller waits for", Count((slow_time - plain_time) / delay))
            .method(format!(
                "the difference, divided by the measured delay of {}; {each} were delayed for each job",
                Seconds(delay)
            )),
    ])
}
