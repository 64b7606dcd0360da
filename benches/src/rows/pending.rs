//! The memory of in-process jobs that have not ended.

use std::{future, mem, path::Path};

use anyhow::{Result, ensure};
use futures::{StreamExt as _, TryStreamExt as _, stream};
use outlast::{BoxError, JobQuery, Spec};
use tokio::sync::Semaphore;

use crate::{
    host::{self, Host},
    probe::Probe,
    process,
    sample::sized,
    scratch,
    table::{Figure::Bytes, Line},
};

/// Launches jobs that never end, gives the bytes that each took, and exits with their markers on
/// disk.
pub(crate) const CRASH: Probe = Probe { name: "crash", work: crash };

pub(super) fn measure() -> Result<Vec<Line>> {
    let each = CRASH.run(scratch::directory()?.path(), sized(100_000))?;
    Ok(vec![
        Line::new("100,000 pending in-process jobs, each", Bytes(each))
            .at_most(Bytes(4e3))
            .method("growth of a new host's RSS"),
    ])
}

fn crash(directory: &Path, jobs: usize) -> Result<f64> {
    static STARTED: Semaphore = Semaphore::const_new(0);

    let host = Host::open(directory)?;
    let before = process::resident_bytes(std::process::id())?;
    let after = host::block_on(async {
        let launch = async |_| {
            let forever = |_| {
                STARTED.add_permits(1);
                future::pending::<Result<(), BoxError>>()
            };
            host.session.spawn(Spec::new("forever").background(), forever).await.map(drop)
        };
        stream::iter(0..jobs).map(Ok).try_for_each_concurrent(256, launch).await?;
        STARTED.acquire_many(jobs.try_into()?).await?.forget();
        let after = process::resident_bytes(std::process::id())?;
        let pending = host.runtime.jobs(JobQuery::all_sessions().unfinished()).await?.jobs.len();
        ensure!(pending == jobs, "{pending} of {jobs} jobs are pending");
        Ok(after)
    })?;
    // No shutdown, which would end the jobs.
    mem::forget(host);
    Ok((after - before) / jobs as f64)
}
