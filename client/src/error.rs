//! Why a request failed.

use std::{io, path::PathBuf};

use outlast_protocol::wire::Failure;

/// The outcome of a request.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The daemon answered with an error.
    #[error(transparent)]
    Refused(#[from] Failure),
    /// The request makes no sense, or names nothing.
    #[error("{0}")]
    Invalid(String),
    /// Nothing listens in this state directory, and the client may not start a daemon.
    #[error("no daemon is running in {}; run `outlast serve`", .0.display())]
    NoDaemon(PathBuf),
    /// The state directory was moved, deleted or replaced during the request.
    #[error(
        "the state directory {} was moved, deleted or replaced; a shell job that had started goes \
         on, and is recorded wherever that directory is now", .0.display()
    )]
    DirectoryGone(PathBuf),
    /// A daemon was started, and exited with this complaint.
    #[error("cannot start the daemon: {0}")]
    CannotStart(String),
    /// The connection broke before the reply was whole, and trying again did not or could not help.
    #[error("lost the connection to the daemon: {0}")]
    Lost(String),
    /// The reply is not what this client expects.
    #[error("cannot read the daemon's reply; if it is of another version, run `outlast stop`: {0}")]
    Unreadable(String),
    /// The daemon is of an earlier version, which lacks this request.
    #[error(
        "the running daemon is older than this program; run `outlast stop`, and shell jobs go on"
    )]
    Outdated,
    /// The client's [deadline](crate::Client::deadline) has passed, or the daemon shows no sign of
    /// life. The request may have had its effect. The text is the likely cause and the next step.
    #[error("the daemon did not answer in time: {0}")]
    TimedOut(String),
    /// The client's [`Closer`](crate::Closer) was used. The request may have had its effect.
    #[error("the request was given up")]
    Closed,
    /// The system refused something.
    #[error("cannot {action}")]
    Io {
        /// What was tried.
        action: String,
        /// The system's answer.
        source: io::Error,
    },
}

impl Error {
    /// The code with which the daemon refused, if it did.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused(failure) => Some(&failure.code),
            _ => None,
        }
    }

    pub(crate) fn io(action: impl ToString, source: impl Into<io::Error>) -> Self {
        Self::Io { action: action.to_string(), source: source.into() }
    }

    pub(crate) fn lost(cause: impl ToString) -> Self {
        Self::Lost(cause.to_string())
    }

    pub(crate) fn unreadable(cause: impl ToString) -> Self {
        Self::Unreadable(cause.to_string())
    }
}
