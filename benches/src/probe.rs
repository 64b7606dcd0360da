//! Work in a process of its own: this program, started again.
//!
//! That gives a memory figure a fresh heap, strace something to follow, and recovery a real crash.

use std::{env, path::Path, process::Command};

use anyhow::{Context as _, Result};

use crate::{
    process,
    rows::{launch, pending, recovery, syncs},
};

pub(crate) const FLAG: &str = "--probe";

/// Takes a state directory and a count, and gives one number.
pub(crate) struct Probe {
    pub(crate) name: &'static str,
    pub(crate) work: fn(&Path, usize) -> Result<f64>,
}

const PROBES: &[Probe] = &[
    launch::HOST,
    pending::CRASH,
    recovery::KILLED,
    recovery::OPEN,
    syncs::APALIS,
    syncs::CLI,
    syncs::FOREGROUND,
    syncs::IN_PROCESS,
    syncs::SHELL,
];

impl Probe {
    pub(crate) fn run(&self, directory: &Path, count: usize) -> Result<f64> {
        self.finish(&mut Command::new(env::current_exe()?), directory, count)
    }

    /// Runs it under a program that takes a command as its last arguments.
    pub(crate) fn run_under(
        &self,
        wrapper: &mut Command,
        directory: &Path,
        count: usize,
    ) -> Result<f64> {
        self.finish(wrapper.arg(env::current_exe()?), directory, count)
    }

    fn finish(&self, command: &mut Command, directory: &Path, count: usize) -> Result<f64> {
        command.args([FLAG, self.name]).arg(directory).arg(count.to_string());
        Ok(process::output(command)?.parse()?)
    }
}

/// The probe's own side.
pub(crate) fn serve(name: &str, directory: &str, count: usize) -> Result<()> {
    let probe = PROBES.iter().find(|probe| probe.name == name);
    let probe = probe.with_context(|| format!("unknown probe {name:?}"))?;
    println!("{}", (probe.work)(directory.as_ref(), count)?);
    Ok(())
}
