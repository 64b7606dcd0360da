//! From a shell job's exit to its notice at the host.

use std::{
    process::Command,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context as _, Result, ensure};
use futures::StreamExt as _;
use outlast::{JobState, Notices, shell::Keeper};

use crate::{
    bare_store::BareStore,
    host::{self, Host},
    queues::Outlast,
    sample::interleave,
    scratch,
    table::{Figure::Seconds, Line},
};

const ROUNDS: usize = 500;

/// The sleep lets the launch finish first. The clock is read just before the exit, so the figure
/// errs against Outlast by the time that `date` takes to print and die.
const SCRIPT: &str = "sleep 0.005; exec date +%s%N";

pub(super) fn measure() -> Result<Vec<Line>> {
    let [state, own_state, store] =
        [scratch::directory()?, scratch::directory()?, scratch::directory()?];
    // The first has the keeper that the daemon has. The second's is this large program.
    let host = Host::with_keeper(state.path(), Keeper::at(Outlast::program()?))?;
    let (own_host, sled) = (Host::open(own_state.path())?, BareStore::open(store.path())?);
    let (mut notices, mut own_notices) = (host.session.notices(), own_host.session.notices());
    let mut ours = || host::block_on(delay(&host, &mut notices));
    let mut own = || host::block_on(delay(&own_host, &mut own_notices));
    let mut floor = || Ok(bare_exit()? + sled.commit_batch()?);
    let [ours, own, commit, floor] =
        interleave(20, ROUNDS, [&mut ours, &mut own, &mut || sled.commit(), &mut floor])?;

    let line = |percent| {
        let work = format!("a shell job's exit to its notice, p{percent}");
        Line::new(work, Seconds(ours.percentile(percent)))
            .beside("the floor below", Seconds(floor.percentile(percent)))
            .method(format!("{ROUNDS} jobs, timed from just before the exit"))
    };
    Ok(vec![
        line(50).ratio_at_most(1.5),
        line(99),
        Line::new(
            "the same at p50, if the host's own program is the keeper",
            Seconds(own.median()),
        )
        .beside("the floor below", Seconds(floor.median())),
        Line::new(
            "floor: that exit seen by its parent, then an atomic sled batch",
            Seconds(floor.median()),
        )
        .beside("a synced sled commit", Seconds(commit.median()))
        .method("p50, with no Outlast code"),
    ])
}

fn bare_exit() -> Result<f64> {
    let output = Command::new("/bin/sh").args(["-c", SCRIPT]).output()?;
    since_exit(UNIX_EPOCH.elapsed()?, &String::from_utf8(output.stdout)?)
}

fn since_exit(seen: Duration, text: &str) -> Result<f64> {
    let exited = text.lines().find_map(|line| line.parse().ok()).map(Duration::from_nanos);
    let exited = exited.with_context(|| format!("no time in {text}"))?;
    Ok(seen.checked_sub(exited).context("the clock went back")?.as_secs_f64())
}

async fn delay(host: &Host, notices: &mut Notices) -> Result<f64> {
    let job = host.session.call(host.script(SCRIPT)?.background()).await?.id();
    let batch = notices.next().await.context("the runtime stopped")?;
    let arrived = UNIX_EPOCH.elapsed()?;

    let text = batch.text();
    let is_right = matches!(&batch[..], [it] if it.job == job && it.state == JobState::Succeeded);
    ensure!(is_right, "expected the success of {job}, and got {text}");
    batch.ack().await?;
    since_exit(arrived, &text)
}
