//! The process of the agent that runs a hook or a command.

use std::{env, time::Duration};

use outlast_system::processes::{self, parent_id};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Host(pub(crate) u32);

impl Host {
    /// The process that this variable names, else this process's parent.
    pub(crate) fn named_by(variable: &str) -> Self {
        Self(env::var(variable).ok().and_then(|pid| pid.parse().ok()).unwrap_or_else(parent_id))
    }

    /// Whether the process has exited, or exits within `limit`. With no limit, this waits until it
    /// exits.
    pub(crate) fn exits_within(self, limit: Option<Duration>) -> bool {
        processes::exits_within(self.0, limit)
    }

    pub(crate) fn lives(self) -> bool {
        !self.exits_within(Some(Duration::ZERO))
    }
}
