//! Printing errors: in words, or under `--json` in the format of the daemon's own errors.

use std::{
    fmt::Display,
    io::{self, Write as _},
};

use outlast_client::Error;
use outlast_protocol::{
    InvalidId, text,
    wire::{Failure, Refusal},
};

use super::{
    Output,
    output::{json, remark},
};

impl Output {
    /// Prints an error on stderr, with the next step if one is known.
    pub(super) fn error(self, error: &anyhow::Error) {
        let (message, hint) = (format!("{error:#}"), error.downcast_ref().and_then(hint));
        match hint {
            Some(hint) if self.json => self.failure(code(error), format_args!("{message}; {hint}")),
            _ => {
                self.failure(code(error), message);
                hint.into_iter().for_each(remark);
            }
        }
    }

    /// Prints one failure on stderr. `code` names its kind in the JSON form.
    pub(super) fn failure(self, code: &str, message: impl Display) {
        if !self.json {
            return remark(message);
        }
        let message = text::clean(message.to_string().as_bytes()).trim_end().into();
        if let Ok(line) = json(&Refusal { error: Failure { code: code.into(), message } }) {
            let _ = io::stderr().write_all((line + "\n").as_bytes());
        }
    }
}

/// The daemon's code if it refused, and otherwise one of the command line's own.
fn code(error: &anyhow::Error) -> &str {
    match error.downcast_ref() {
        Some(Error::Refused(failure)) => &failure.code,
        Some(Error::Invalid(_)) => "invalid",
        Some(Error::NoDaemon(_) | Error::CannotStart(_)) => "no_daemon",
        Some(Error::Lost(_) | Error::TimedOut(_) | Error::DirectoryGone(_)) => "no_answer",
        Some(Error::Outdated) => "outdated",
        None if error.is::<InvalidId>() => "invalid",
        _ => "failed",
    }
}

/// What the command line can add to an error of the client.
fn hint(error: &Error) -> Option<&'static str> {
    match (error, error.code()) {
        (Error::NoDaemon(_), _) => Some("OUTLAST_NO_AUTOSTART forbids starting one"),
        (_, Some("unknown_job")) => {
            Some("a name counts only in its own session; `outlast list -aA` gives every id")
        }
        _ => None,
    }
}
