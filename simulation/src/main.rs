//! Checks Outlast's six promises over seeded random histories.
//!
//! Real: the `Lifecycle`, the `Ledger` with its keys and records, notices and `BatchBuilder`.
//! Modelled, in [`world`]: the actors' wiring, the storage thread, the disk, the work and the host.
//! A change to the wiring in `outlast-actors` needs the same change there.
//!
//! No plugin code runs here, so for the sixth promise this shows only that the checks would catch a
//! job that depends on one. The real plugin host is tested in `tests/embedded/generations.rs`.

mod fault;
mod promises;
mod step;
#[cfg(test)]
mod tests;
mod world;

use std::{fmt, ops::Range, process::ExitCode};

use crate::{fault::Fault, promises::Broken, step::Step, world::Tally};

/// A history that breaks a promise, and no longer does with any one step left out.
struct Failure {
    seed: u64,
    fault: Option<Fault>,
    steps: Vec<Step>,
    broken: Broken,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.broken)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "    {step:?}"))?;
        write!(
            f,
            "    and then all is left to finish\nReplay: --seed {} --histories 1",
            self.seed
        )?;
        self.fault.iter().try_for_each(|fault| write!(f, " --fault {fault:?}"))
    }
}

fn search(seeds: Range<u64>, fault: Option<Fault>) -> Result<Tally, Failure> {
    let mut tally = Tally::default();
    for seed in seeds {
        let steps = step::history(seed);
        if let Err(broken) = world::run(&steps, fault, &mut tally) {
            return Err(shrink(Failure { seed, fault, steps, broken }));
        }
    }
    Ok(tally)
}

fn shrink(failure: Failure) -> Failure {
    let shorter = (0..failure.steps.len()).rev().find_map(|index| {
        let mut steps = failure.steps.clone();
        steps.remove(index);
        let broken = world::run(&steps, failure.fault, &mut Tally::default()).err()?;
        (broken.promise == failure.broken.promise).then_some(Failure { steps, broken, ..failure })
    });
    shorter.map_or(failure, shrink)
}

fn arguments() -> Option<(Range<u64>, Option<Fault>)> {
    let (mut seed, mut histories, mut fault) = (0_u64, 10_000, None);
    let mut words = std::env::args().skip(1);
    while let Some(flag) = words.next() {
        let value = words.next()?;
        match flag.as_str() {
            "--seed" => seed = value.parse().ok()?,
            "--histories" => histories = value.parse().ok()?,
            "--fault" => fault = Some(Fault::ALL.into_iter().find(|f| format!("{f:?}") == value)?),
            _ => return None,
        }
    }
    Some((seed..seed.checked_add(histories)?, fault))
}

fn main() -> ExitCode {
    let Some((seeds, fault)) = arguments() else {
        eprintln!("Usage: outlast-simulation [--histories COUNT] [--seed FIRST] [--fault NAME]");
        eprintln!("Faults: {:?}", Fault::ALL);
        return ExitCode::from(2);
    };
    match search(seeds.clone(), fault) {
        Ok(tally) => {
            println!("Every promise held for seeds {seeds:?}.");
            tally.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
            ExitCode::SUCCESS
        }
        Err(failure) => {
            println!("{failure}");
            ExitCode::FAILURE
        }
    }
}
