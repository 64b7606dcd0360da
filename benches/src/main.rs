//! Outlast's benchmarks. `benches/run` installs the peers, builds this and runs it.
//!
//! Each row measures its sides in turns, in one run, with syncing on, and fails unless the work
//! really happened. Work that needs a process of its own runs in a [`probe`].

mod apalis;
mod bare_daemon;
mod bare_store;
mod host;
mod probe;
mod process;
mod queues;
mod rows;
mod sample;
mod scratch;
mod sdk;
mod slow_sync;
mod table;

use std::{env, fs, thread, time::Instant};

use anyhow::{Context as _, Result, ensure};

use crate::rows::{ROWS, Row};

fn main() -> Result<()> {
    outlast::keeper::run_if_requested();
    let arguments: Vec<_> = env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [probe::FLAG, name, directory, count] => probe::serve(name, directory, count.parse()?),
        // For the floor of a command in opencode, whose benchmark kills this process.
        ["--floor", directory] => {
            let _floor = rows::floors::set_up(directory.as_ref(), "/bin/bash".as_ref())?;
            loop {
                thread::park();
            }
        }
        ["criterion"] => rows::foreground::under_criterion(),
        ["-h" | "--help"] => {
            println!(
                "usage: benches/run [ROW...]\n       benches/run criterion | hosts\nrows: {}",
                names()
            );
            Ok(())
        }
        [] => report(ROWS),
        chosen => report(&chosen.iter().copied().map(find).collect::<Result<Vec<_>>>()?),
    }
}

fn names() -> String {
    ROWS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

fn find(sought: &str) -> Result<Row> {
    let row = ROWS.iter().find(|(name, _)| *name == sought).copied();
    row.with_context(|| format!("unknown row {sought:?}; the rows are {}", names()))
}

/// A row that falls short is a result. One that cannot be measured is an error.
fn report(rows: &[Row]) -> Result<()> {
    let (started, machine, mut failed) = (Instant::now(), machine()?, Vec::new());
    if sample::is_smoke_run() {
        println!("**A smoke run: the counts are far below those named, and no figure holds.**\n");
    }
    println!("{}", table::HEAD);
    for (name, measure) in rows {
        match measure() {
            Ok(lines) => lines.iter().for_each(|line| println!("{line}")),
            Err(error) => {
                println!("| {name} | | | | | **failed** | |");
                failed.push(format!("{name}: {error:#}"));
            }
        }
    }
    scratch::remove_homes()?;
    println!("\n{machine} The run took {} s.", started.elapsed().as_secs());
    ensure!(failed.is_empty(), "some rows could not be measured\n{}", failed.join("\n"));
    Ok(())
}

fn machine() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = process::field(&cpus, "model name").unwrap_or(env::consts::ARCH);
    let cores = thread::available_parallelism()?;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(format!(
        "{cores} cores of {model}, Linux {}, state on {}, load {} at the start.",
        kernel.trim(),
        scratch::file_system()?,
        load.split(' ').next().unwrap_or_default(),
    ))
}
