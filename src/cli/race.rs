//! Doing several things at once, each on a thread, until one of them decides how the verb ends.
//!
//! One thread does nothing but wait for the first result. So a stalled stdout or a silent daemon
//! blocks only the thread that uses it, and that thread ends with the process.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, Sender, channel},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow};
use outlast_system::{
    Signal,
    signals::{self, Caught},
};

use super::Exit;

/// The side of the race that receives the result.
pub(super) struct Race {
    pub(super) spawner: Spawner,
    outcomes: Receiver<Result<Exit>>,
    is_over: Arc<AtomicBool>,
}

/// Adds threads to a [`Race`], from any thread.
#[derive(Clone)]
pub(super) struct Spawner(Sender<Result<Exit>>);

impl Race {
    pub(super) fn new() -> Self {
        let (sender, outcomes) = channel();
        Self { spawner: Spawner(sender), outcomes, is_over: Arc::default() }
    }

    /// As [`Spawner::spawn`].
    pub(super) fn spawn(
        &self,
        work: impl FnOnce() -> Result<Option<Exit>> + Send + 'static,
    ) -> Result<JoinHandle<bool>> {
        self.spawner.spawn(work)
    }

    /// Catches these signals until the race is dropped. After that they have their usual effect, so
    /// they can still kill a process that is blocked writing its last message.
    pub(super) fn catch(&self, wanted: &[Signal]) -> Result<Caught> {
        signals::catch(wanted, &self.is_over).context("cannot catch signals")
    }

    pub(super) fn outcome(&self) -> Result<Exit> {
        self.outcomes.recv()?
    }

    pub(super) fn outcome_within(&self, limit: Duration) -> Option<Result<Exit>> {
        self.outcomes.recv_timeout(limit).ok()
    }
}

impl Drop for Race {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

impl Spawner {
    /// Runs `work` on a thread. An exit code or an error ends the race, and `None` leaves it open.
    /// The thread's own result says whether it ended the race.
    pub(super) fn spawn(
        &self,
        work: impl FnOnce() -> Result<Option<Exit>> + Send + 'static,
    ) -> Result<JoinHandle<bool>> {
        let this = self.clone();
        thread::Builder::new().spawn(move || this.run(work)).context("cannot start a thread")
    }

    /// As [`spawn`](Self::spawn), on this thread.
    pub(super) fn run(&self, work: impl FnOnce() -> Result<Option<Exit>>) -> bool {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("a thread panicked")));
        outcome.transpose().map(|outcome| self.0.send(outcome)).is_some()
    }
}
