//! Many jobs from several clients, through the command line and through an SDK.

use std::{array, panic, thread};

use anyhow::Result;

use crate::{
    queues::{Outlast, Pueue, Queue, Spooler},
    sample::{interleave, sized, time},
    sdk::Sdk,
    table::{Figure::JobsPerSecond, Line},
};

const WORK: &str = "1,000 such jobs from 4 clients";
const CLIENTS: usize = 4;
const JOBS: usize = 1000;
const PUEUE_JOBS: usize = 200;
const WARM_UP_JOBS: usize = 8;
const ROUNDS: usize = 3;

pub(super) fn command_line() -> Result<Vec<Line>> {
    let [ours, spooler, pueue, ours_singly, spooler_singly] = interleave(
        0,
        ROUNDS,
        [
            &mut || rate::<Outlast>(JOBS, together),
            &mut || rate::<Spooler>(JOBS, together),
            &mut || rate::<Pueue>(PUEUE_JOBS, together),
            &mut || rate::<Outlast>(JOBS, singly),
            &mut || rate::<Spooler>(JOBS, singly),
        ],
    )?
    .map(|samples| JobsPerSecond(samples.median()));

    let method = format!("median of {ROUNDS}, each on a new daemon");
    Ok(vec![
        Line::new(format!("{WORK}, each awaited before the next"), ours_singly)
            .beside("task-spooler", spooler_singly)
            .ratio_at_least(0.5)
            .method(&method),
        Line::new(format!("{WORK}, awaited at the end"), ours)
            .beside("task-spooler", spooler)
            .ratio_at_least(0.5)
            .method(&method),
        Line::new(format!("{WORK}, awaited at the end"), ours)
            .beside("pueue", pueue)
            .method(format!("{method}; pueue gets only {PUEUE_JOBS} jobs, to bound the run")),
    ])
}

/// task-spooler has no SDK, so its side is its command line.
pub(super) fn sdk() -> Result<Vec<Line>> {
    let [ours, spooler, ours_singly, spooler_singly] = interleave(
        0,
        ROUNDS,
        [
            &mut || sdk_rate(Sdk::together),
            &mut || rate::<Spooler>(JOBS, together),
            &mut || sdk_rate(Sdk::singly),
            &mut || rate::<Spooler>(JOBS, singly),
        ],
    )?
    .map(|samples| JobsPerSecond(samples.median()));

    let line = |awaited, ours, theirs| {
        Line::new(format!("{WORK} of the Rust SDK, {awaited}"), ours)
            .beside("task-spooler's command line", theirs)
            .ratio_at_least(0.8)
            .method(format!("median of {ROUNDS}, each on a new daemon"))
    };
    Ok(vec![
        line("each awaited before the next", ours_singly, spooler_singly),
        line("awaited at the end", ours, spooler),
    ])
}

fn rate<Q: Queue>(jobs: usize, client: fn(&Q, usize) -> Result<()>) -> Result<f64> {
    let (queue, jobs) = (Q::fresh()?, sized(jobs));
    together(&queue, WARM_UP_JOBS)?;
    let seconds = time_clients(|_| client(&queue, jobs / CLIENTS))?;
    queue.check_succeeded(WARM_UP_JOBS + jobs)?;
    Ok(jobs as f64 / seconds)
}

fn sdk_rate(client: fn(&Sdk, usize) -> Result<()>) -> Result<f64> {
    let (outlast, jobs) = (Outlast::fresh()?, sized(JOBS));
    let sdks = (0..CLIENTS).map(|index| Sdk::connect(&outlast, &format!("client-{index}")));
    let sdks = sdks.collect::<Result<Vec<_>>>()?;
    sdks.iter().try_for_each(|sdk| sdk.together(WARM_UP_JOBS / CLIENTS))?;
    let seconds = time_clients(|index| client(&sdks[index], jobs / CLIENTS))?;
    outlast.check_succeeded(WARM_UP_JOBS + jobs)?;
    Ok(jobs as f64 / seconds)
}

/// The seconds until all the clients are done. Each has a thread, and is given its index.
fn time_clients(client: impl Fn(usize) -> Result<()> + Sync) -> Result<f64> {
    let client = &client;
    time(|| {
        thread::scope(|scope| {
            let threads: [_; CLIENTS] = array::from_fn(|index| scope.spawn(move || client(index)));
            threads.into_iter().try_for_each(|thread| {
                thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
            })
        })
    })
}

fn singly(queue: &impl Queue, jobs: usize) -> Result<()> {
    (0..jobs).try_for_each(|_| queue.start_then_wait())
}

fn together(queue: &impl Queue, jobs: usize) -> Result<()> {
    queue.wait_all(&(0..jobs).map(|_| queue.start()).collect::<Result<Vec<_>>>()?)
}
