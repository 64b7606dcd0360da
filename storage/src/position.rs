//! The order of jobs in a list. Its text is part of the storage format.

use std::fmt;

use outlast_protocol::{Job, JobId};

/// A job's place in a timeline. The newest sorts first, as a value and as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    age: u64,
    pub(crate) job: JobId,
}

impl Position {
    /// Where `job` stands.
    pub fn of(job: &Job) -> Self {
        Self { age: u64::MAX - job.started_at.as_micros(), job: job.id }
    }

    /// The position that is written as `text`.
    pub fn parse(text: &str) -> Option<Self> {
        let (age, job) = text.split_at_checked(16)?;
        Some(Self { age: u64::from_str_radix(age, 16).ok()?, job: job.parse().ok()? })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{}", self.age, self.job)
    }
}
