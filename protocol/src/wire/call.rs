//! Launching a job.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;
use crate::{Caller, Job, JobId, Report, SessionId, units};

/// The body of `POST /v1/sessions/{s}/calls`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct CallRequest {
    /// The name of an active tool.
    pub tool: String,
    /// What the tool's `input_schema` describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// Answer at once. A notice follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background: Option<bool>,
    /// A repeat with the same key gets the first call's job, and runs nothing. It is remembered
    /// for 90 days, even if the job is pruned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// In place of `key`: one that the client made up for its own retries. It goes with its job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_key: Option<String>,
    /// For Outlast's own clients: `retry_key` was just made up, and has never been sent before.
    #[serde(default, skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub first_try: bool,
    /// The host's own id for the call, which its notices carry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// A name to use in place of the job's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The external job that it is nested in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<JobId>,
    /// Stop it after this long.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub timeout: Option<Duration>,
    /// Stop it after this long without output or progress.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub idle_timeout: Option<Duration>,
    /// Move it to the background after this long.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub background_after: Option<Duration>,
    /// Counts only where the call, the config and the tool set no `background_after`.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub default_background_after: Option<Duration>,
    /// Answer within this long of the request's arrival, if need be from the background. Neither
    /// the config nor an open question puts that off.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub detach_within: Option<Duration>,
    /// The caller follows the job as a task, and fetches its ending by itself. A streamed answer
    /// withholds the notice even if the job is in the background, and no claimed batch takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_task: Option<bool>,
    /// The surroundings to run in. Left out: the daemon's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    /// For Outlast's own clients: a socket comes with the request, which leads to the process that
    /// starts this call's commands.
    #[serde(default, skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub nursery: bool,
}

/// The body of `POST /v1/jobs/{id}/restart`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct RestartRequest {
    /// The session that asks. Any other than the job's own leaves that session a notice of the stop.
    pub session: Option<SessionId>,
    /// Variables to add. Those that the job was given must be given again.
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub env: BTreeMap<String, crate::OsText>,
    /// Answer only once the new job is ready or has ended. It is refused if it cannot become ready.
    pub wait_ready: bool,
    /// A repeat with the same key gets the first one's job, and restarts nothing.
    pub retry_key: Option<String>,
    /// The surroundings to run in, but for the directory. Left out: the daemon's.
    pub caller: Option<Caller>,
    /// For Outlast's own clients: as a call's `nursery`.
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub nursery: bool,
}

/// The answer to a call.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(untagged)]
pub enum Settled {
    /// It ended in the foreground.
    Finished(Report),
    /// It is in the background, and a notice follows.
    Detached(Job),
}

/// The query of a call.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct Delivery {
    /// Answer in frames, a line of JSON each.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: bool,
}
