//! Launching from a host that holds much memory, which a `fork` would have to map again.

use std::{hint::black_box, path::Path};

use anyhow::{Result, ensure};
use outlast::JobState;

use crate::{
    host::{self, Host},
    probe::Probe,
    process,
    sample::{interleave, time},
    scratch,
    table::{Figure::Seconds, Line},
};

const JOBS: usize = 50;
const ROUNDS: usize = 5;

/// Holds this many bytes, and gives the median seconds of a shell job.
pub(crate) const HOST: Probe = Probe { name: "launch", work: launch };

pub(super) fn measure() -> Result<Vec<Line>> {
    let holding = |bytes| HOST.run(scratch::directory()?.path(), bytes);
    let [large, small] = interleave(0, ROUNDS, [&mut || holding(1 << 30), &mut || holding(0)])?;
    Ok(vec![
        Line::new("`sh -c true` from a host holding 1 GiB", Seconds(large.median()))
            .beside("a small host", Seconds(small.median()))
            .ratio_at_most(1.2)
            .method(format!("launch to ending; median of {ROUNDS} hosts, each of {JOBS} jobs")),
    ])
}

fn launch(directory: &Path, bytes: usize) -> Result<f64> {
    let ballast = black_box(vec![1_u8; bytes]);
    let host = Host::open(directory)?;
    let job = async || {
        let report = host.session.call(host.script("true")?).await?.ended().await?;
        ensure!(report.job.state == JobState::Succeeded, "the job failed: {}", report.text());
        Ok(())
    };
    let [seconds] = interleave(5, JOBS, [&mut || time(|| host::block_on(job()))])?;
    let resident = process::resident_bytes(std::process::id())?;
    ensure!(resident >= ballast.len() as f64, "the host holds only {resident} bytes");
    Ok(seconds.median())
}
