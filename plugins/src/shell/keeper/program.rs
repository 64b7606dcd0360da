//! The program that keepers run, and the host's handle on the nursery that forks them.

use std::{
    fs::File,
    io::{self, Write as _},
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
};

use outlast_system::{
    keeper::{self, Lent, Nursery, PendingKeeper},
    transport::Stream,
};

use super::CAN_BE_KEEPER;
use crate::shell::{
    survey::{Findings, Survey},
    wire,
};

/// The program that keepers run.
///
/// The first job starts it, and every keeper is forked from that process, which exits when this and
/// its clones are dropped. It is replaced if the host changes its user or groups or, on Linux, its
/// umask, capabilities or seccomp filters. After any other confinement, make a new `Keeper`.
#[derive(Debug, Clone)]
pub struct Keeper(Source);

#[derive(Debug, Clone)]
enum Source {
    /// A program whose nursery the host starts when it needs one.
    Own(Arc<Nursery>),
    /// A nursery that a client started for one call.
    Lent(Arc<Lent>),
}

/// This program cannot be a keeper.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NoKeeper {
    /// Starting it would run the host's own `main` again.
    #[error(
        "this program cannot keep shell jobs: call `outlast::keeper::run_if_requested()` first in \
         `main`. In tests, write `outlast::keeper::before_main!();` once. Or use `Keeper::at` with \
         the `outlast` binary"
    )]
    NotRequested,
    /// Its file cannot be found.
    #[error("cannot find this program's file: {0}")]
    NotFound(io::Error),
}

impl Keeper {
    /// This program, which must have called [`run_if_requested`](super::run_if_requested).
    pub fn current_exe() -> Result<Self, NoKeeper> {
        if !CAN_BE_KEEPER.load(Ordering::Relaxed) {
            return Err(NoKeeper::NotRequested);
        }
        keeper::own_program().map(Self::at).map_err(NoKeeper::NotFound)
    }

    /// Another program that calls [`run_if_requested`](super::run_if_requested), such as `outlast`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(Source::Own(Nursery::new(path.into()).into()))
    }

    pub(in crate::shell) fn lent(orders: Stream, at_most_once: bool) -> io::Result<Self> {
        Lent::new(orders, at_most_once).map(|lent| Self(Source::Lent(lent.into())))
    }

    pub(in crate::shell) fn is_lent(&self) -> bool {
        matches!(self.0, Source::Lent(_))
    }

    /// Makes the survey in the sandbox where the keeper would run. Blocks.
    pub(in crate::shell) fn survey(&self, survey: Survey) -> Result<Findings, String> {
        let Source::Lent(nursery) = &self.0 else { return survey.make() };
        let ask = || {
            let mut stream = nursery.consult()?;
            stream.write_all(&wire::line(&survey)?)?;
            io::Result::Ok(serde_json::from_reader(io::BufReader::new(stream))?)
        };
        ask().map_err(|cause| {
            format!("{} does not answer; its sandbox may have ended: {cause}", self.name())
        })?
    }

    /// Starts a keeper for the job with this launch line, held lock and directory. Blocks.
    pub(in crate::shell) fn start(
        &self,
        launch: &[u8],
        lock: &File,
        directory: &Path,
    ) -> io::Result<PendingKeeper> {
        match &self.0 {
            Source::Own(nursery) => nursery.start_keeper(launch, lock, directory),
            Source::Lent(nursery) => nursery.start_keeper(launch, lock, directory),
        }
    }

    /// Makes the next launch start a new nursery.
    pub(in crate::shell) fn retire_nursery(&self) {
        if let Source::Own(nursery) = &self.0 {
            nursery.retire();
        }
    }

    /// What to call it in an error.
    pub(in crate::shell) fn name(&self) -> String {
        match &self.0 {
            Source::Own(nursery) => format!("the keeper {}", nursery.program().display()),
            Source::Lent(_) => "the keeper on the caller's side".into(),
        }
    }
}
