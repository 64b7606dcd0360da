//! Why a request to the runtime was refused.

use std::path::{Path, PathBuf};

use outlast_protocol::{InvalidId, Job, JobId, SessionId, lifecycle::Refusal};
use outlast_storage::{Owner, Role};

/// Any error. It is what tools, plugins and recoverers fail with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A refusal by the runtime. A job that ran and failed is not one: its state says that.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another runtime owns the directory. The message says whose that is, and what to do.
    #[error("{} is in use by another Outlast runtime{}", path.display(), owner_and_remedy(path, *pid))]
    #[non_exhaustive]
    Locked {
        /// The directory.
        path: PathBuf,
        /// The owner's process id.
        pid: Option<u32>,
    },
    /// The directory was written by a later version of Outlast.
    #[error("{} has storage format {found}, newer than the {supported} that this Outlast reads; upgrade Outlast", path.display())]
    #[non_exhaustive]
    NewerFormat {
        /// The directory.
        path: PathBuf,
        /// Its format.
        found: u32,
        /// The newest format that this version reads.
        supported: u32,
    },
    /// The disk failed, or a record on it is damaged.
    #[error("{0}")]
    Storage(String),
    /// Something that the runtime relies on failed, other than the disk.
    #[error("{0}")]
    System(String),
    /// No active plugin has the tool.
    #[error("unknown tool {name:?}; the active tools are: {}", if active.is_empty() { "none".into() } else { active.join(", ") })]
    #[non_exhaustive]
    UnknownTool {
        /// The name that was called.
        name: String,
        /// The names that can be.
        active: Vec<String>,
    },
    /// No job has this id, id prefix or name.
    #[error("unknown job {0:?}")]
    UnknownJob(String),
    /// Nothing is known of the session.
    #[error("unknown session {:?}: it has no jobs", .0.as_str())]
    UnknownSession(SessionId),
    /// The question was answered or withdrawn, or never asked.
    #[error("no open question {0:?}; it may have been answered or withdrawn")]
    UnknownQuestion(String),
    /// The request makes no sense as it stands.
    #[error("{0}")]
    Invalid(String),
    /// The request does not fit the state that things are in.
    #[error("{0}")]
    Conflict(String),
    /// The request needs a job that goes on.
    #[error("{0} has ended")]
    Ended(JobId),
    /// The permission hook refused the call. Nothing ran.
    #[error("permission denied: {0}")]
    Denied(String),
    /// The request is past a stated limit.
    #[error("{0}")]
    Limit(String),
    /// [`Runtime::drain`](crate::Runtime::drain) ran out of time with these jobs unfinished.
    #[error("jobs are still unfinished: {}", .0.iter().map(|job| format!("{} ({})", job.id, job.title)).collect::<Vec<_>>().join(", "))]
    Unfinished(Vec<Job>),
    /// These jobs were told to stop, but they run on machines that cannot be reached. Each stays
    /// `stopping` until its machine answers, and then ends with one notice as usual.
    #[error("{}. The stop is recorded, and is carried out when the machine answers", .0.iter().map(|job| format!("{} {}", job.id, job.summary())).collect::<Vec<_>>().join("; "))]
    OutOfReach(Vec<Job>),
    /// The runtime has shut down, or the actor that had the request died before it answered.
    #[error("the Outlast runtime stopped before it answered")]
    ShutDown,
}

impl Error {
    /// A name for the kind of error that programs can rely on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Locked { .. } => "locked",
            Self::NewerFormat { .. } => "newer_format",
            Self::Storage(_) => "storage",
            Self::System(_) => "system",
            Self::UnknownTool { .. } => "unknown_tool",
            Self::UnknownJob(_) => "unknown_job",
            Self::UnknownSession(_) => "unknown_session",
            Self::UnknownQuestion(_) => "unknown_question",
            Self::Invalid(_) => "invalid",
            Self::Conflict(_) => "conflict",
            Self::Ended(_) => "ended",
            Self::Denied(_) => "denied",
            Self::Limit(_) => "limit",
            Self::Unfinished(_) => "unfinished",
            Self::OutOfReach(_) => "out_of_reach",
            Self::ShutDown => "shut_down",
        }
    }

    pub(crate) fn storage(error: outlast_storage::Error) -> Self {
        use outlast_storage::Error as Storage;
        match error {
            Storage::Locked { path, pid } => Self::Locked { path, pid },
            Storage::NewerFormat { path, found, supported } => {
                Self::NewerFormat { path, found, supported }
            }
            Storage::Closed => Self::ShutDown,
            other => Self::Storage(other.to_string()),
        }
    }

    pub(crate) fn refusal(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Storage(why) => Self::Storage(why),
            Refusal::Conflict(why) => Self::Conflict(why),
        }
    }

    pub(crate) fn unknown(job: JobId) -> Self {
        Self::UnknownJob(job.to_string())
    }
}

/// The rest of the message of [`Error::Locked`]. The variant has only the pid, so this reads the
/// directory's record of that process.
fn owner_and_remedy(directory: &Path, pid: Option<u32>) -> String {
    match Owner::with_pid(directory, pid) {
        Some(owner) if owner.role == Role::Host => format!(
            ": {owner}. End that program, or use another directory. If it opens its runtime with \
             `outlast::serve`, the command line and `outlast::Client` can share it"
        ),
        Some(owner) => format!(
            ": {owner}. Share it through `outlast::Client`, or stop it with `outlast stop --dir \
             {directory:?}`, and shell jobs go on"
        ),
        None => format!(
            "{}. End that process, or use another directory",
            pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default()
        ),
    }
}

impl From<InvalidId> for Error {
    fn from(error: InvalidId) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<actix::MailboxError> for Error {
    fn from(_: actix::MailboxError) -> Self {
        Self::ShutDown
    }
}

/// An error with its causes, on one line.
pub(crate) fn describe(error: &BoxError) -> String {
    outlast_protocol::text::with_causes(&**error)
}
