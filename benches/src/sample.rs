//! Taking samples so that the machine's drift falls on every side alike.

use std::{
    env, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

/// How long anything may take before it counts as stuck.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Whether this run only checks that the rows work.
pub(crate) fn is_smoke_run() -> bool {
    env::var_os("OUTLAST_BENCH_SMOKE").is_some()
}

/// The count itself, or in a smoke run a fiftieth of it.
pub(crate) fn sized(count: usize) -> usize {
    if is_smoke_run() { count.div_ceil(50) } else { count }
}

/// One side's samples, in ascending order.
pub(crate) struct Samples(Vec<f64>);

impl Samples {
    pub(crate) fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// By nearest rank, so it is always a value that was seen.
    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}

/// Samples each side once a round. The sides take turns at going first, and the samples of the
/// first `warm_up` rounds are dropped.
pub(crate) fn interleave<const N: usize>(
    warm_up: usize,
    rounds: usize,
    sides: [&mut dyn FnMut() -> Result<f64>; N],
) -> Result<[Samples; N]> {
    let (warm_up, rounds) = (sized(warm_up), sized(rounds));
    let mut samples = [const { Vec::new() }; N];
    for round in 0..warm_up + rounds {
        for side in (0..N).map(|turn| (round + turn) % N) {
            samples[side].push(sides[side]()?);
        }
    }
    Ok(samples.map(|mut samples| {
        samples.drain(..warm_up);
        samples.sort_by(f64::total_cmp);
        Samples(samples)
    }))
}

/// How many seconds `work` takes.
pub(crate) fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64())
}

/// Polls for what another program gives no event for.
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
