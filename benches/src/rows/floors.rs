//! What a shell job cannot do without, with none of Outlast's logic. `bare_job.c` has the steps.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{
    bare_daemon::BareDaemon,
    process,
    queues::{Outlast, Queue as _, Spooler},
    sample::{interleave, sized, time},
    scratch,
    table::{Figure::Seconds, Line},
};

const WARM_UP: usize = 20;
const ROUNDS: usize = 300;

pub(super) fn measure() -> Result<Vec<Line>> {
    Ok(vec![start_up()?, run()?])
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

fn run() -> Result<Line> {
    let (home, spooler) = (scratch::home()?, Spooler::fresh()?);
    let (program, _daemon) = set_up(home.path(), "/bin/sh".as_ref())?;
    let bare_job = || process::output(process::private(&program, home.path()).args(["-c", "true"]));
    let mut floor = || time(|| bare_job().map(drop));
    let mut theirs = || time(|| spooler.run_in_foreground());
    let [floor, theirs] = interleave(WARM_UP, ROUNDS, [&mut floor, &mut theirs])?;

    let jobs = sized(WARM_UP) + sized(ROUNDS);
    spooler.check_succeeded(jobs)?;
    let started =
        fs::read_dir(&home)?.flatten().filter(|it| it.path().join("process.json").exists());
    ensure!(started.count() == jobs, "the floor did not run {jobs} jobs");
    Ok(Line::new("floor of `run`", Seconds(floor.median()))
        .beside("`tsp -f`", Seconds(theirs.median()))
        .method(format!("median of {ROUNDS}")))
}

/// Makes a program in `directory` that has the name of `shell` and runs it as a bare job, and starts
/// the daemon that the program needs.
pub(crate) fn set_up(directory: &Path, shell: &Path) -> Result<(PathBuf, BareDaemon)> {
    let (source, program) =
        (directory.join("bare_job.c"), directory.join(shell.file_name().unwrap_or_default()));
    fs::write(&source, include_str!("../bare_job.c"))?;
    process::output(
        Command::new("cc")
            .args(["-O2", "-static", "-Wall", "-Werror", "-o"])
            .args([&program, &source])
            .args([format!("-DDIRECTORY={directory:?}"), format!("-DSHELL={shell:?}")]),
    )?;
    Ok((program, BareDaemon::start(directory)?))
}
