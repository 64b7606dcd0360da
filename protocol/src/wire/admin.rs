//! Looking after the daemon as a whole.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{Job, OsText, units};

/// The body of `POST /v1/reload`. It has no `Debug`, since it holds secrets.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct ReloadRequest {
    /// The environment for the MCP servers, as pairs of name and value. Left out: it stays as it is.
    pub env: Option<Vec<(OsText, OsText)>>,
    /// The caller's directory, in full. An MCP server that has to list its tools is started in that
    /// project.
    pub cwd: Option<String>,
}

/// What an activation did, by plugin id.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Activation {
    /// Left as they were.
    pub kept: Vec<String>,
    /// Closed, in the order that they were.
    pub stopped: Vec<String>,
    /// Started.
    pub started: Vec<String>,
    /// Not running at the revision asked for. Their previous generations run, if they had any.
    pub failed: Vec<String>,
    /// Why each of those failed.
    pub errors: BTreeMap<String, String>,
}

/// A plugin whose tools do not work at the moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Trouble {
    /// Its id.
    pub plugin: String,
    /// What becomes of it.
    pub state: TroubleState,
    /// The cause, and the next step.
    pub message: String,
}

/// What only the runtime does with a [`Trouble`].
#[easy_ext::ext(TroubleInternals)]
pub impl Trouble {
    /// The trouble of the plugin with this id.
    fn new(plugin: impl Into<String>, state: TroubleState, message: impl Into<String>) -> Self {
        Self { plugin: plugin.into(), state, message: message.into() }
    }
}

/// What becomes of a plugin that is in [`Trouble`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TroubleState {
    /// Nothing has failed, and its tools are still to come.
    Starting,
    /// It keeps trying by itself.
    Retrying,
    /// It is tried again only at its next revision.
    Failed,
}

/// The parameters of `GET /v1/tools`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default)]
pub struct ToolsRequest {
    /// The caller's directory, in full. An MCP server that has not yet listed its tools is started
    /// in that project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
}

/// What pruning removed and kept, in jobs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct PruneReport {
    /// Removed.
    pub removed: usize,
    /// The bytes of logs and results that went.
    pub freed_bytes: u64,
    /// Kept because they are within the retention.
    pub kept_recent: usize,
    /// Kept, without their logs and results, because a notice of theirs is unacknowledged.
    pub kept_unacknowledged: usize,
    /// Kept because processes that they left behind still run.
    pub kept_with_leftovers: usize,
    /// Kept because their files on another machine cannot be removed now.
    #[serde(default)]
    pub kept_out_of_reach: usize,
}

/// The parameters of `POST /v1/prune`. What is left out is as the config has it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema, utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct PruneRequest {
    /// Remove the jobs that ended longer ago than this.
    #[serde(with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    #[cfg_attr(feature = "openapi", param(value_type = Option<String>, example = "30s"))]
    pub max_age: Option<Duration>,
    /// Remove the oldest jobs until this much is left.
    #[serde(with = "units::size", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "1GiB"))]
    #[cfg_attr(feature = "openapi", param(value_type = Option<String>, example = "1GiB"))]
    pub max_size: Option<u64>,
}

/// The daemon, as `GET /v1/status` shows it.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Status {
    /// Its process id.
    pub pid: u32,
    /// Where it listens.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub socket: PathBuf,
    /// Unfinished jobs, of every session.
    pub running: usize,
    /// Jobs that were pending when this daemon started.
    pub recovered: usize,
    /// Its version of Outlast.
    pub version: String,
    /// The plugins whose tools do not work at the moment, such as an MCP server that is down.
    #[serde(default)]
    pub troubles: Vec<Trouble>,
}

/// The parameters of `POST /v1/stop`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema, utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct StopRequest {
    /// Cancel the jobs first.
    #[serde(skip_serializing_if = "is_default")]
    pub cancel_jobs: bool,
}

/// The daemon that is about to exit.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Stopped {
    /// Its process id.
    pub pid: u32,
    /// The jobs that it was asked to cancel, and whose work or leftovers it did not see stop.
    #[serde(default)]
    pub survivors: Vec<Job>,
}
