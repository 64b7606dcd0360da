//! The parts of a command-line job's cost in which Outlast runs no job.

use std::{fs, path::Path};

use anyhow::Result;

use crate::{
    bare_store::BareStore,
    process,
    queues::{Outlast, Queue as _, Spooler},
    sample::{interleave, sized, time},
    scratch,
    table::{Figure::Seconds, Line},
};

const WARM_UP: usize = 20;
const ROUNDS: usize = 300;

/// A job's marker, its ending and its acknowledgement.
const COMMITS: usize = 3;
/// Its lock, its two sockets, its log, and the records of its options, its process and its exit.
const FILES: usize = 7;
/// `start`, the keeper and `wait`.
const START_THEN_WAIT_PROCESSES: usize = 3;
/// `run` and the keeper.
const RUN_PROCESSES: usize = 2;

pub(super) fn measure() -> Result<Vec<Line>> {
    Ok(vec![
        start_up()?,
        bare_job("`start` then `wait`", START_THEN_WAIT_PROCESSES, Spooler::start_then_wait)?,
        bare_job("`run`", RUN_PROCESSES, Spooler::run_in_foreground)?,
    ])
}

fn start_up() -> Result<Line> {
    let (outlast, spooler) = (Outlast::fresh()?, Spooler::fresh()?);
    let mut ours = || time(|| outlast.run(&["--version"]).map(drop));
    let mut theirs = || time(|| spooler.run(&["-V"]).map(drop));
    let [ours, theirs] = interleave(WARM_UP, ROUNDS, [&mut ours, &mut theirs])?;
    Ok(Line::new("floor: `outlast --version`", Seconds(ours.median()))
        .beside("`tsp -V`", Seconds(theirs.median()))
        .method(format!("median of {ROUNDS}")))
}

/// `outlast --version` stands for each of Outlast's own processes.
fn bare_job(verbs: &str, processes: usize, their_job: fn(&Spooler) -> Result<()>) -> Result<Line> {
    let (home, outlast, spooler) = (scratch::directory()?, Outlast::fresh()?, Spooler::fresh()?);
    let (store, mut jobs) = (BareStore::open(home.path())?, 0..);
    let mut floor = || {
        let directory = home.path().join(format!("job{:?}", jobs.next()));
        time(|| {
            (0..processes).try_for_each(|_| outlast.run(&["--version"]).map(drop))?;
            fs::create_dir(&directory)?;
            (0..FILES).try_for_each(|file| fs::write(directory.join(file.to_string()), ""))?;
            process::output(
                process::private(Path::new("/bin/sh"), home.path()).args(["-c", "true"]),
            )?;
            (0..COMMITS).try_for_each(|_| store.commit().map(drop))
        })
    };
    let mut theirs = || time(|| their_job(&spooler));
    let [floor, theirs] = interleave(WARM_UP, ROUNDS, [&mut floor, &mut theirs])?;
    spooler.check_succeeded(sized(WARM_UP) + sized(ROUNDS))?;

    let work = format!("floor: the processes, files and commits of {verbs}");
    let steps = format!(
        "{processes} of `outlast --version`, {FILES} files, the shell and {COMMITS} sled commits"
    );
    Ok(Line::new(work, Seconds(floor.median()))
        .beside("task-spooler's whole job", Seconds(theirs.median()))
        .method(format!("median of {ROUNDS}; {steps}, one after another")))
}
