//! Shell jobs, each under its own keeper.
//!
//! The keeper is a small detached process. It is the job's parent, writes its log, runs its
//! timeouts and records its ending. So a job keeps running and obeying its limits while no host is
//! alive, and the next host re-attaches and reports the real exit code.
//!
//! The host only follows: it relays stops and input to the keeper, and the keeper's news to the job.
//! It signals a process itself only when the keeper is dead or silent (`takeover.rs`).

pub mod attachment;
mod census;
mod environment;
mod exec;
mod files;
mod follow;
mod ground;
pub mod keeper;
mod launch;
mod orphans;
mod recover;
mod remote;
mod restart;
mod screen;
mod survey;
mod takeover;
mod tool;
mod watchdog;
mod wire;

use std::path::PathBuf;

pub use environment::current_caller;
pub use exec::Exec;
pub use ground::Ground;
pub use keeper::{Keeper, NoKeeper};
use outlast_actors::{BoxError, LogWriter, Plugin, Scope};
pub use restart::{can_become_ready, restart};
use wildmatch::WildMatch;

use crate::remote::Remotes;

/// The `shell` tool, its plugin and its recoverer.
///
/// Register it with `Builder::recoverer`, so that its jobs are recovered whichever plugins are
/// active, and activate it as a generation to offer the tool.
#[derive(Debug, Clone)]
#[must_use]
pub struct Shell {
    keeper: Keeper,
    program: PathBuf,
    withheld: Vec<WildMatch>,
    max_log: u64,
    max_jobs: usize,
    groups_only: bool,
    remotes: Remotes,
}

impl Shell {
    /// A shell whose jobs run under `keeper`.
    pub fn new(keeper: Keeper) -> Self {
        Self {
            keeper,
            program: outlast_system::shell::default_program(),
            withheld: Vec::new(),
            max_log: LogWriter::DEFAULT_CAP,
            max_jobs: 4096,
            groups_only: false,
            remotes: Remotes::default(),
        }
    }

    /// Sets the program that runs scripts, as `PROGRAM -c SCRIPT`. The default is `/bin/bash`,
    /// which models expect, or `/bin/sh` where there is none. On Windows it is Git Bash, else `pwsh`,
    /// else `cmd`, and each gets the options that it needs.
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Keeps environment variables of these names from jobs. `*` matches any run of characters.
    pub fn withhold(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.withheld.extend(names.into_iter().map(|name| WildMatch::new(name.as_ref())));
        self
    }

    /// Sets the cap on the log of a job that names none. The default is 64 MiB.
    pub fn max_log(self, bytes: u64) -> Self {
        Self { max_log: bytes, ..self }
    }

    /// Sets how many shell jobs may be unfinished at once. Each takes a keeper and one of the host's
    /// descriptors. The default is 4,096.
    pub fn max_jobs(self, limit: usize) -> Self {
        Self { max_jobs: limit, ..self }
    }

    /// Lets jobs run on these other machines. Register the same value with `Builder::recoverer`.
    pub fn remotes(self, remotes: Remotes) -> Self {
        Self { remotes, ..self }
    }

    /// Makes keepers search for a job's processes, as they do on macOS, and not adopt them.
    #[doc(hidden)]
    pub fn process_groups_only(self) -> Self {
        Self { groups_only: true, ..self }
    }
}

impl Plugin for Shell {
    async fn start(&self, scope: Scope) -> Result<(), BoxError> {
        Ok(scope.add_tool(self.clone())?)
    }
}
