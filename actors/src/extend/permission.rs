//! The host's say on every call.

use std::sync::Arc;

use futures::future::BoxFuture;
use outlast_protocol::Job;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What judges each call.
pub(crate) enum Hook {
    /// A host's own code, which may block or panic, and so runs on the tools' threads.
    Code(Arc<dyn Fn(PermissionRequest) -> BoxFuture<'static, Permission> + Send + Sync>),
    /// The daemon's lookup in its config, which can run on the actors' thread.
    Rules(Box<dyn Fn(&PermissionRequest) -> Permission + Send + Sync>),
}

/// The permission hook's verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Permission {
    /// Run it.
    Allow,
    /// Refuse it. No job is made.
    Deny,
    /// Make the job, and run nothing until a person allows it.
    Ask,
}

/// A call that has not started.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PermissionRequest {
    /// The job that it would be.
    pub job: Job,
    /// The tool's input. For the host's own work it is [`Spec::input`](crate::Spec::input), or null.
    pub input: Value,
    /// The [other names](crate::Tool::listed_as) of the job's tool. The call may have used any of
    /// them, so a hook that decides by name should check these as well as `job.tool`.
    pub aliases: Vec<String>,
}
