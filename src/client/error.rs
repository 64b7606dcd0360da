//! Why a client's request failed.

use crate::{InvalidId, text::with_causes};

/// The daemon refused a request, or could not be reached. A job that ran and failed is not an
/// error: its state reports the failure.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: String,
    message: String,
}

impl Error {
    /// A name for the kind of error that programs can rely on. A refusal has the runtime's own
    /// [code](crate::Error::code). The other codes are those of the Python and TypeScript SDKs:
    /// `no_daemon`, `cannot_start`, `directory_gone`, and `lost`, which means that no answer came,
    /// so the request may or may not have had its effect.
    pub fn code(&self) -> &str {
        &self.code
    }

    pub(super) fn invalid(why: impl ToString) -> Self {
        Self { code: "invalid".into(), message: why.to_string() }
    }

    pub(super) fn other(why: impl ToString) -> Self {
        Self { code: "system".into(), message: why.to_string() }
    }
}

#[doc(hidden)]
impl From<outlast_client::Error> for Error {
    fn from(error: outlast_client::Error) -> Self {
        use outlast_client::Error::{CannotStart, DirectoryGone, Invalid, NoDaemon};
        let code = match &error {
            Invalid(_) => "invalid",
            NoDaemon(_) => "no_daemon",
            CannotStart(_) => "cannot_start",
            DirectoryGone(_) => "directory_gone",
            error => error.code().unwrap_or("lost"),
        };
        Self { code: code.into(), message: with_causes(&error) }
    }
}

impl From<InvalidId> for Error {
    fn from(error: InvalidId) -> Self {
        Self::invalid(error)
    }
}
