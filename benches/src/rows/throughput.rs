//! Many jobs from several clients, through the command line.

use std::{panic, thread};

use anyhow::Result;

use crate::{
    queues::{Outlast, Pueue, Queue, Spooler},
    sample::{interleave, sized, time},
    table::{Figure::JobsPerSecond, Line},
};

const CLIENTS: usize = 4;
const JOBS: usize = 1000;
const PUEUE_JOBS: usize = 200;
const WARM_UP_JOBS: usize = 8;
const ROUNDS: usize = 3;

pub(super) fn measure() -> Result<Vec<Line>> {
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

    let work = "1,000 such jobs from 4 clients";
    let method = format!("median of {ROUNDS}, each on a new daemon");
    Ok(vec![
        Line::new(format!("{work}, each awaited before the next"), ours_singly)
            .beside("task-spooler", spooler_singly)
            .ratio_at_least(0.7)
            .method(&method),
        Line::new(format!("{work}, awaited at the end"), ours)
            .beside("task-spooler", spooler)
            .ratio_at_least(0.7)
            .method(&method),
        Line::new(format!("{work}, awaited at the end"), ours)
            .beside("pueue", pueue)
            .ratio_at_least(10.0)
            .method(format!("{method}; pueue gets only {PUEUE_JOBS} jobs, to bound the run")),
    ])
}

fn rate<Q: Queue>(jobs: usize, client: fn(&Q, usize) -> Result<()>) -> Result<f64> {
    let (queue, jobs) = (Q::fresh()?, sized(jobs));
    together(&queue, WARM_UP_JOBS)?;
    let seconds = time(|| {
        thread::scope(|scope| {
            let clients = [(); CLIENTS].map(|()| scope.spawn(|| client(&queue, jobs / CLIENTS)));
            clients.into_iter().try_for_each(|client| {
                client.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
            })
        })
    })?;
    queue.check_succeeded(WARM_UP_JOBS + jobs)?;
    Ok(jobs as f64 / seconds)
}

fn singly(queue: &impl Queue, jobs: usize) -> Result<()> {
    (0..jobs).try_for_each(|_| queue.start_then_wait())
}

fn together(queue: &impl Queue, jobs: usize) -> Result<()> {
    queue.wait_all(&(0..jobs).map(|_| queue.start()).collect::<Result<Vec<_>>>()?)
}
