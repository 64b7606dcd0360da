//! How work ends, and why it is asked to.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{JobState, SessionId, Timestamp};

/// Everything that a tool gives back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ToolResult {
    /// What a model reads.
    pub text: String,
    /// What a program reads.
    pub structured: Option<Value>,
    /// Images, resources and other files.
    pub files: Vec<Attachment>,
    /// Facts for the host, which a model is not shown.
    pub metadata: Option<Value>,
}

impl ToolResult {
    /// A result that is only text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A structured value, with its JSON as the text.
    pub fn structured(value: Value) -> Self {
        Self { text: value.to_string(), structured: Some(value), ..Self::default() }
    }

    /// Adds a file.
    pub fn with_file(mut self, file: Attachment) -> Self {
        self.files.push(file);
        self
    }

    /// Sets the metadata.
    pub fn with_metadata(self, metadata: Value) -> Self {
        Self { metadata: Some(metadata), ..self }
    }
}

/// What only the runtime does with a [`ToolResult`].
#[easy_ext::ext(ToolResultInternals)]
pub impl ToolResult {
    /// Its structured value, unless the text already shows that value.
    fn value_beyond_text(&self) -> Option<&Value> {
        let is_in_text = |value: &Value| {
            self.text.ends_with(value.as_str().unwrap_or(&value.to_string()))
                || serde_json::from_str(&self.text).is_ok_and(|parsed: Value| parsed == *value)
        };
        self.structured.as_ref().filter(|value| !is_in_text(value))
    }

    /// Roughly how many bytes it takes.
    fn size(&self) -> usize {
        let values =
            self.structured.iter().chain(&self.metadata).map(|value| value.to_string().len());
        let files = self
            .files
            .iter()
            .flat_map(|file| [&file.name, &file.mime_type, &file.uri, &file.text, &file.data]);
        self.text.len()
            + values.sum::<usize>()
            + files.map(|part| part.as_ref().map_or(1, String::len)).sum::<usize>()
    }
}

/// A file in a result: its content, or where to find it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Attachment {
    /// A name to show.
    pub name: Option<String>,
    /// Its media type.
    pub mime_type: Option<String>,
    /// Where it is, or came from.
    pub uri: Option<String>,
    /// Its content, if that is text.
    pub text: Option<String>,
    /// Its content in base 64, if that is not text.
    pub data: Option<String>,
}

impl Attachment {
    /// A text file.
    pub fn text(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: Some(name.into()), text: Some(text.into()), ..Self::default() }
    }

    /// Binary content, already in base 64.
    pub fn base64(mime_type: impl Into<String>, data: impl Into<String>) -> Self {
        Self { mime_type: Some(mime_type.into()), data: Some(data.into()), ..Self::default() }
    }
}

/// A process that was still running when its job's main process exited.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Leftover {
    /// Its process id at that time. Shown, never signalled.
    pub pid: u32,
    /// Its command line.
    pub command: String,
}

impl Leftover {
    /// The process with this id and command line.
    pub fn new(pid: u32, command: impl Into<String>) -> Self {
        Self { pid, command: command.into() }
    }
}

/// How a job's work ended.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Ending {
    state: JobState,
    /// The process's exit code.
    pub exit_code: Option<i32>,
    /// The signal that ended the process.
    pub signal: Option<i32>,
    /// What went wrong, in words.
    pub error: Option<String>,
    /// For work that was stopped: whether it was seen to be gone.
    pub stop_confirmed: Option<bool>,
    /// Whether it is certain that none of the work began.
    pub never_ran: bool,
    /// What the tool gave back. Without it, the job's output is its result.
    pub result: Option<ToolResult>,
    /// Processes that live on.
    pub leftovers: Vec<Leftover>,
    /// When the work ended, if that was before the runtime learned of it.
    pub at: Option<Timestamp>,
    /// A next step to suggest to the reader. If there is no `result`, it is added after the output,
    /// both in the job's result and in its notice.
    pub advice: Option<String>,
    /// Everything that the work has written to its own log. If this is set, the runtime takes it
    /// for the log's content and size, and does not read the file. That makes a short job end sooner.
    pub whole_log: Option<String>,
}

impl Ending {
    fn new(state: JobState, error: Option<String>) -> Self {
        Self {
            state,
            error,
            exit_code: None,
            signal: None,
            stop_confirmed: None,
            never_ran: false,
            result: None,
            leftovers: Vec::new(),
            at: None,
            advice: None,
            whole_log: None,
        }
    }

    /// The work succeeded.
    pub fn succeeded() -> Self {
        Self::new(JobState::Succeeded, None)
    }

    /// The work failed for this reason.
    pub fn failed(error: impl Into<String>) -> Self {
        Self::new(JobState::Failed, Some(error.into()))
    }

    /// A process exited by itself with this code.
    pub fn exited(code: i32) -> Self {
        let state = if code == 0 { JobState::Succeeded } else { JobState::Failed };
        Self { exit_code: Some(code), ..Self::new(state, None) }
    }

    /// The work was lost, and may have had effects.
    pub fn interrupted(why: impl Into<String>) -> Self {
        Self::new(JobState::Interrupted, Some(why.into()))
    }

    /// The work was lost, and it is certain that it never began. The job ends `interrupted`, with
    /// `never_ran` set.
    pub fn never_started(why: impl Into<String>) -> Self {
        Self { never_ran: true, ..Self::interrupted(why) }
    }

    /// The work was told to stop, and was seen to be gone.
    pub fn stopped(cause: StopCause) -> Self {
        Self::after_stop(cause, true)
    }

    /// The work was told to stop, and may still be running.
    pub fn abandoned(cause: StopCause) -> Self {
        Self::after_stop(cause, false)
    }

    pub(crate) fn after_stop(cause: StopCause, confirmed: bool) -> Self {
        let (state, why) = match cause {
            StopCause::Cancel => (JobState::Cancelled, None),
            StopCause::CallerLeft => (JobState::Cancelled, Some("its caller stopped waiting")),
            StopCause::ParentEnded => (JobState::Cancelled, Some("the job that called it ended")),
            StopCause::Timeout => (JobState::TimedOut, Some("it ran past its timeout")),
            StopCause::IdleTimeout => {
                (JobState::TimedOut, Some("it was silent past its idle timeout"))
            }
            StopCause::Shutdown => (JobState::Interrupted, Some("the runtime shut down")),
        };
        Self { stop_confirmed: Some(confirmed), ..Self::new(state, why.map(Into::into)) }
    }

    /// Adds what the tool gave back.
    pub fn with_result(self, result: ToolResult) -> Self {
        Self { result: Some(result), ..self }
    }

    /// The state that the job ends in. Always a final one.
    pub fn state(&self) -> JobState {
        self.state
    }
}

impl From<ToolResult> for Ending {
    fn from(result: ToolResult) -> Self {
        Self::succeeded().with_result(result)
    }
}

impl From<String> for Ending {
    fn from(text: String) -> Self {
        ToolResult::text(text).into()
    }
}

impl From<&str> for Ending {
    fn from(text: &str) -> Self {
        ToolResult::text(text).into()
    }
}

impl From<Value> for Ending {
    fn from(value: Value) -> Self {
        ToolResult::structured(value).into()
    }
}

impl From<()> for Ending {
    fn from((): ()) -> Self {
        Self::succeeded()
    }
}

/// Why a job is asked to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopCause {
    /// Someone cancelled it, or interrupted or deleted its session.
    Cancel,
    /// Its foreground call was dropped.
    CallerLeft,
    /// The job that it is nested in ended.
    ParentEnded,
    /// Its timeout ran out.
    Timeout,
    /// Its idle timeout ran out.
    IdleTimeout,
    /// The runtime is shutting down, and the work cannot outlast it.
    Shutdown,
}

/// A request to stop: its cause and its requester.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stop {
    /// Why.
    pub cause: StopCause,
    /// The session that asked, if one did.
    pub by: Option<SessionId>,
}

impl From<StopCause> for Stop {
    fn from(cause: StopCause) -> Self {
        Self { cause, by: None }
    }
}
