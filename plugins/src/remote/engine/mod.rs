//! Engines start a job's wrapper on the far side, and report on it from outside.

mod slurm;

use std::collections::HashMap;

use outlast_actors::{Ending, JobId};
pub(super) use slurm::Slurm;

/// An engine only starts and observes. The wrapper ensures that a job runs once, and records its
/// ending.
pub(super) trait Engine: Sync {
    /// The NAME in its shell functions.
    fn name(&self) -> &'static str;

    /// Defines these shell functions:
    ///
    /// - `start_NAME JOB OPTION...` has the job's wrapper run.
    /// - `mind_NAME JOB WHO HOST PID` adds facts to each look at the job, given its claim.
    /// - `force_NAME JOB` ends a job whose wrapper has not started, or does not obey.
    /// - `check_NAME OPTION...` tries what a start needs.
    /// - `survey_NAME` lists the jobs, if it is a [scheduler](Self::scheduler).
    fn functions(&self) -> &'static str;

    /// The engine's name as users see it, if it has a queue of its own in which a job can wait.
    fn scheduler(&self) -> Option<&'static str> {
        None
    }

    /// Reads what `survey_NAME` printed.
    fn read_survey(&self, _listing: &str) -> HashMap<JobId, EngineState> {
        HashMap::new()
    }

    /// The ending that the engine itself gave a job, if its remarks on that job tell of one.
    fn read_remarks(&self, _remarks: &str) -> Option<Ending> {
        None
    }
}

/// What an engine knows of a job.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum EngineState {
    /// The job has yet to start. The text says what it waits for.
    Pending(String),
    Active,
    /// The engine ended the job, with this ending.
    Stopped(Box<Ending>),
    /// The job is over or was never there, as the text explains. Only its wrapper's record can say
    /// more.
    Absent(String),
}

/// Plain processes on the machine that the login reaches.
pub(super) struct Process;

impl Engine for Process {
    fn name(&self) -> &'static str {
        "process"
    }

    fn functions(&self) -> &'static str {
        include_str!("../far/process.sh")
    }
}
