//! The stored record of an unfinished job.

use crate::{Clocks, Job, JobId, Stop, lifecycle::Detached};

/// All that a restart needs to know of an unfinished job.
#[derive(Debug, Clone, PartialEq)]
pub struct Marker {
    /// The job.
    pub job: Job,
    /// Its place among all launches. It is the time of the launch in microseconds, unless the clock
    /// was set back: a later launch always has a greater number.
    pub order: u64,
    /// The key that it was launched with.
    pub key: Option<Key>,
    /// How to find its work again. Without this, the work dies with the process.
    pub durable: Option<Durable>,
    /// Why it is in the background. `job.background` only shows whether this is set.
    pub detached: Option<Detached>,
    /// The stop that was asked for.
    pub stop: Option<Stop>,
    /// What was left of its timeout, and the whole periods of its other clocks.
    pub clocks: Clocks,
    /// Whether it is barred from the background.
    pub foreground_only: bool,
    /// Whether its caller follows it as a task, and fetches the ending by itself.
    pub by_task: bool,
    /// Whether it still waits for a person's permission, so that nothing has run.
    pub awaits_permission: bool,
    /// Whether an orderly shutdown set its work aside. After a crash this is `false`.
    pub was_suspended: bool,
    /// If it was cancelled because it can never run, the reason: a job that it waited for has
    /// failed, for example.
    pub why_cancelled: Option<String>,
    /// The job whose process made the call.
    pub launcher: Option<JobId>,
}

impl From<Job> for Marker {
    fn from(job: Job) -> Self {
        Self {
            order: job.started_at.as_micros(),
            job,
            key: None,
            durable: None,
            detached: None,
            stop: None,
            clocks: Clocks::default(),
            foreground_only: false,
            by_task: false,
            awaits_permission: false,
            was_suspended: false,
            why_cancelled: None,
            launcher: None,
        }
    }
}

/// A launch key, with a digest of the call that used it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    /// The caller's key.
    pub name: String,
    /// The digest.
    pub fingerprint: [u8; 16],
    /// Whether someone chose it, and may use it again much later. Otherwise a client made it up to
    /// retry one request, and it is forgotten with its job.
    pub is_chosen: bool,
}

/// What a recoverer needs to find work that outlasts the process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Durable {
    kind: String,
    version: u32,
    payload: Vec<u8>,
}

impl Durable {
    /// Work of this `kind`, with a `payload` in the format that the kind calls `version`.
    pub fn new(kind: impl Into<String>, version: u32, payload: impl Into<Vec<u8>>) -> Self {
        Self { kind: kind.into(), version, payload: payload.into() }
    }

    /// The kind, which names its recoverer.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The version of the payload's format.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The payload.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }
}
