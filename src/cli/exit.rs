//! Exit codes.

use outlast_protocol::{Job, JobState};

pub(super) const HELP: &str = "\
Exit codes:
  the job's own, or 128+N if signal N ended it
  1    a tool without an exit code failed
  2    wrong usage
  75   the job goes on: it was detached, the wait expired, or its remote is out of reach
  124  the job timed out
  125  the job was interrupted, or Outlast itself failed
  130  the job was cancelled";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Exit(u8);

impl Exit {
    pub(crate) const OK: Self = Self(0);
    pub(crate) const FAILED: Self = Self(1);
    pub(super) const USAGE: Self = Self(2);
    /// What makes Claude Code start a turn with a hook's stderr.
    pub(super) const REWAKE: Self = Self(2);
    pub(super) const GOES_ON: Self = Self(75);
    pub(super) const TIMED_OUT: Self = Self(124);
    pub(super) const ERROR: Self = Self(125);
    pub(super) const CANCELLED: Self = Self(130);
    /// What a shell reports for a program that SIGPIPE ended.
    pub(super) const BROKEN_PIPE: Self = Self(141);

    pub(crate) fn code(self) -> u8 {
        self.0
    }

    pub(super) fn of(job: &Job) -> Self {
        match job.state {
            JobState::Succeeded => Self::OK,
            JobState::Failed => {
                let code = shell_code(job).and_then(|code| u8::try_from(code).ok());
                code.filter(|&code| code != 0).map_or(Self::FAILED, Self)
            }
            JobState::TimedOut => Self::TIMED_OUT,
            JobState::Cancelled => Self::CANCELLED,
            state if state.is_final() => Self::ERROR,
            _ => Self::GOES_ON,
        }
    }

    /// The exit code for an error. If a cancel cannot reach the job's remote, the job goes on, and
    /// Outlast itself has not failed.
    pub(super) fn after(error: &anyhow::Error) -> Self {
        match error.downcast_ref().and_then(outlast_client::Error::code) {
            Some("out_of_reach") => Self::GOES_ON,
            _ => Self::ERROR,
        }
    }

    /// The first of the two that is not a success.
    pub(super) fn or(self, later: Self) -> Self {
        if self == Self::OK { later } else { self }
    }
}

/// The job's exit code as a shell would report it: 128+N if signal N ended it.
pub(super) fn shell_code(job: &Job) -> Option<i32> {
    job.signal.map(|signal| 128 + signal).or(job.exit_code)
}
