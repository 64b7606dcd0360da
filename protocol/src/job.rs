//! A job as hosts and clients see it.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    Ending, JobId, Leftover, Question, SessionId, Timestamp, WaitsFor, text, units::format_duration,
};

/// Tells a model how to read the rest of a text that was cut. It follows the name of that text.
pub(crate) const HOW_TO_PAGE: &str = "which `jobs` pages through with `output` and `offset` 0";

/// Where a job stands. The last five states are final. Version 1 of the HTTP API will have no others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobState {
    /// At work.
    Running,
    /// Waiting on a person, or for what `waits_for` names.
    Waiting,
    /// Asked to stop, and not yet seen to have.
    Stopping,
    /// The work succeeded.
    Succeeded,
    /// A non-zero exit, an outside signal, a tool's error or panic, or no start at all.
    Failed,
    /// Stopped by its timeout or idle timeout.
    TimedOut,
    /// Stopped on request.
    Cancelled,
    /// The work was lost, and may have had effects.
    Interrupted,
}

impl JobState {
    /// Whether the job has ended.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting | Self::Stopping)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Stopping => "stopping",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
        })
    }
}

/// How far a job has come. A shell job's message is its last line of output.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub message: Option<String>,
    /// How much is done.
    pub done: Option<f64>,
    /// How much there is to do.
    pub total: Option<f64>,
}

impl Progress {
    /// `done` steps out of `total`.
    pub fn steps(done: f64, total: Option<f64>) -> Self {
        Self { message: None, done: Some(done), total }
    }

    /// Adds what the job is doing.
    pub fn with_message(self, message: &str) -> Self {
        Self { message: Some(text::one_line(message, 200)), ..self }
    }
}

impl From<&str> for Progress {
    fn from(message: &str) -> Self {
        Self::default().with_message(message)
    }
}

impl From<String> for Progress {
    fn from(message: String) -> Self {
        message.as_str().into()
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.done.map(|done| match self.total {
            Some(total) => format!("{done}/{total}"),
            None => done.to_string(),
        });
        let parts: Vec<_> = steps.iter().chain(&self.message).map(String::as_str).collect();
        f.pad(&parts.join(" "))
    }
}

/// A snapshot of one job, without its output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Job {
    /// Its id.
    pub id: JobId,
    /// The session that is told of its ending.
    pub session: SessionId,
    /// The tool that was called.
    pub tool: String,
    /// One line that says what it does.
    pub title: String,
    /// A name that no other unfinished job of the session has.
    pub name: Option<String>,
    /// The command of a shell job, cut to 128 KiB.
    pub command: Option<String>,
    /// The directory of a shell job. For one on a remote, the directory here that it was launched from.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub cwd: Option<PathBuf>,
    /// The host's own id for the call.
    pub call_id: Option<String>,
    /// Where it stands.
    pub state: JobState,
    /// Whether its ending comes as a notice.
    pub background: bool,
    /// The process's exit code.
    pub exit_code: Option<i32>,
    /// The signal that ended the process.
    pub signal: Option<i32>,
    /// What went wrong, in words.
    pub error: Option<String>,
    /// For a stopped job: `false` if the work was not seen to be gone.
    pub stop_confirmed: Option<bool>,
    /// Whether it is known to have ended before any of its work began.
    #[serde(default)]
    pub never_ran: bool,
    /// The session that asked it to stop.
    pub stopped_by: Option<SessionId>,
    /// When it was launched or, if it had to wait for a queue or a job, when it began to run.
    pub started_at: Timestamp,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// How long it had run when this snapshot was taken.
    pub elapsed_ms: u64,
    /// Its latest progress.
    pub progress: Option<Progress>,
    /// The file of its raw output.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub log_path: Option<PathBuf>,
    /// The job that it is nested in.
    pub parent: Option<JobId>,
    /// The session of a subagent.
    pub child_session: Option<SessionId>,
    /// Whether its ready pattern or port was seen.
    pub ready: bool,
    /// What it is waiting to be told.
    pub questions: Vec<Question>,
    /// Processes that were still running when it ended.
    pub leftovers: Vec<Leftover>,
    /// The queue that it was launched into.
    #[serde(default)]
    pub queue: Option<String>,
    /// The jobs that it was launched to run after.
    #[serde(default)]
    pub after: Vec<JobId>,
    /// What it must wait for before it runs.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<WaitsFor>))]
    pub waits_for: Option<Box<WaitsFor>>,
    /// The remote that it runs on. While it is unfinished, an `error` says that this cannot be reached.
    #[serde(default)]
    pub remote: Option<String>,
}

impl Job {
    /// How long it had run when this snapshot was taken.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.elapsed_ms)
    }

    /// Where it stands, in words: `failed with exit code 7 after 1.2s`.
    pub fn summary(&self) -> String {
        let elapsed = format_duration(self.elapsed());
        let mut words = match (self.state, self.exit_code, self.signal) {
            (JobState::Waiting, ..) if let Some(what) = &self.waits_for => {
                format!("is waiting for {what} ({elapsed} so far)")
            }
            (state, ..) if !state.is_final() => format!("is {state} ({elapsed} so far)"),
            (JobState::TimedOut, ..) => format!("timed out after {elapsed}"),
            (state @ (JobState::Cancelled | JobState::Interrupted), ..) => {
                format!("was {state} after {elapsed}")
            }
            (state, Some(code), _) => format!("{state} with exit code {code} after {elapsed}"),
            (state, ..) => format!("{state} after {elapsed}"),
        };
        words.extend(self.remote.iter().map(|remote| format!(" on {remote}")));
        if let Some(error) = &self.error {
            words += &format!(": {error}");
        }
        if self.stop_confirmed == Some(false) {
            words += ". It was asked to stop but was not seen to, and may still be running";
            words.extend(self.child_session.iter().map(|child| format!(" in the session {child}")));
        } else if self.never_ran && (self.state == JobState::Interrupted || self.remote.is_some()) {
            words += ". Nothing ran, so it is safe to start it again";
        } else if self.state == JobState::Interrupted {
            words += ". It may have had effects, and was not run again";
        }
        if !self.leftovers.is_empty() {
            let named =
                self.leftovers.iter().map(|left| format!("{} (pid {})", left.command, left.pid));
            let named = named.collect::<Vec<_>>().join(", ");
            words += &format!(". Left running: {named}. Cancel {} to stop that", self.id);
        }
        words
    }

    /// Where to find the output that was cut from a result or a notice, in words for a model. It is
    /// the path of the job's log, or, if there is no log, how to page through the result.
    pub fn whereabouts(&self) -> String {
        match &self.log_path {
            Some(path) => text::clean(path.as_os_str().as_encoded_bytes()),
            None => self.its_result(),
        }
    }

    pub(crate) fn its_result(&self) -> String {
        format!("the result of {}, {HOW_TO_PAGE}", self.id)
    }
}

/// What only the runtime does with a [`Job`].
#[easy_ext::ext(JobInternals)]
pub impl Job {
    /// A running foreground job with nothing else known of it.
    fn new(id: JobId, session: SessionId, tool: String, started_at: Timestamp) -> Self {
        Self {
            id,
            session,
            title: tool.clone(),
            tool,
            name: None,
            command: None,
            cwd: None,
            call_id: None,
            state: JobState::Running,
            background: false,
            exit_code: None,
            signal: None,
            error: None,
            stop_confirmed: None,
            never_ran: false,
            stopped_by: None,
            started_at,
            ended_at: None,
            elapsed_ms: 0,
            progress: None,
            log_path: None,
            parent: None,
            child_session: None,
            ready: false,
            questions: Vec::new(),
            leftovers: Vec::new(),
            queue: None,
            after: Vec::new(),
            waits_for: None,
            remote: None,
        }
    }

    /// Whether it is on a machine that cannot be reached now, so that a stop may take any time.
    fn is_out_of_reach(&self) -> bool {
        self.remote.is_some() && self.error.is_some() && !self.state.is_final()
    }

    /// Whether its own directory is in `project`, a path with no symbolic link in it.
    fn is_in(&self, project: &Path) -> bool {
        // A job records its directory as text.
        self.cwd.as_ref().is_some_and(|cwd| cwd.starts_with(&*project.to_string_lossy()))
    }

    /// This job with its elapsed time brought up to `now`.
    fn at(mut self, now: Timestamp) -> Self {
        self.elapsed_ms = self.ended_at.unwrap_or(now).since(self.started_at).as_millis() as u64;
        self
    }

    /// This job after `ending`.
    fn ended(self, ending: &Ending, now: Timestamp) -> Self {
        let job = Self {
            state: ending.state(),
            exit_code: ending.exit_code,
            signal: ending.signal,
            error: ending.error.as_deref().map(|error| text::message(error, 4096)),
            stop_confirmed: ending.stop_confirmed,
            never_ran: ending.never_ran,
            stopped_by: self.stopped_by.filter(|_| ending.stop_confirmed.is_some()),
            ended_at: Some(ending.at.unwrap_or(now)),
            progress: None,
            questions: Vec::new(),
            waits_for: None,
            leftovers: ending.leftovers.clone(),
            ..self
        };
        job.at(now)
    }
}
