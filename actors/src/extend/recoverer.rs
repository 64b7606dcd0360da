//! Finding work again after a restart.

use std::path::Path;

use outlast_protocol::{Ending, Job};
use outlast_storage::Durable;

use crate::{BoxError, Work};

/// Knows one kind of work that outlasts the process.
///
/// Its methods run on threads that may block. Each is given the directory of the job's files.
pub trait Recoverer: Send + Sync + 'static {
    /// The [`Durable::kind`] that it recovers.
    fn kind(&self) -> &str;

    /// Finds out what became of a job's work. It must never start that work anew, and must be safe
    /// to repeat. After an error it is asked again, at growing intervals. Meanwhile the job shows
    /// the error, its timeout runs, and it can be cancelled.
    fn recover(&self, job: &Job, durable: &Durable, directory: &Path)
    -> Result<Recovery, BoxError>;

    /// Whether a job's nested calls go on after a restart. Give `true` if the work runs in another
    /// process, which is still waiting for them. By default a restart stops them.
    fn keeps_nested_calls(&self) -> bool {
        false
    }

    /// Whether processes that a finished job left behind may still run. That blocks its pruning.
    fn has_leftovers(&self, _job: &Job, _directory: &Path) -> bool {
        false
    }

    /// Stops those processes, and returns when they are gone. Gives `false` if there were none.
    fn stop_leftovers(&self, _job: &Job, _directory: &Path) -> Result<bool, BoxError> {
        Ok(false)
    }

    /// Removes the files that a finished job has outside its directory, such as on another machine.
    /// It is called just before that directory is removed. If it fails during pruning, the job is
    /// kept, and the next pruning calls it again.
    fn discard(&self, _job: &Job, _directory: &Path) -> Result<(), BoxError> {
        Ok(())
    }
}

/// What became of a job's work.
#[derive(Debug)]
#[non_exhaustive]
pub enum Recovery {
    /// It ended, and this is how.
    Ended(Ending),
    /// It goes on, and this follows it. A stop that was recorded is signalled to it at once.
    Resume(Work),
    /// It is gone, for this reason.
    Lost(String),
}
