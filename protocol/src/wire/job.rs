//! Finding a job, reading it and acting on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{Answer, JobId, SessionId, units};

/// Who asks. A job's name is looked up in this session.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema, utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct Acting {
    /// Who asks. A job's name is looked up in this session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
}

/// The parameters of `POST /v1/jobs/{id}/wait`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema, utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct WaitRequest {
    /// Who asks. The job's own session collects its notice by waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// After this long, answer with the job as it stands.
    #[serde(with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    #[cfg_attr(feature = "openapi", param(value_type = Option<String>, example = "30s"))]
    pub timeout: Option<Duration>,
    /// Leave the notice in the inbox.
    #[serde(skip_serializing_if = "is_default")]
    pub peek: bool,
    /// Answer as soon as the job is ready, too. This collects no notice.
    #[serde(skip_serializing_if = "is_default")]
    pub ready: bool,
    /// Answer as soon as the job is in the background, too, as its call would.
    #[serde(skip_serializing_if = "is_default")]
    pub detached: bool,
    /// Answer in frames, a line of JSON each.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: bool,
}

/// The parameters of `POST /v1/jobs/{id}/cancel`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema, utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct CancelRequest {
    /// Who asks. The job's own session gets no notice of what it cancels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// Answer in frames, a line of JSON each.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: bool,
}

/// The answer to `POST /v1/jobs/{id}/cancel`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Cancelled {
    /// The job.
    pub id: JobId,
    /// `false` if there was nothing to stop.
    pub cancelled: bool,
}

/// The query of `GET /v1/jobs`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct ListRequest {
    /// Left out: every session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// Only the jobs whose `cwd` is in this directory, which is given in full. A page can then be
    /// short or empty although another follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Add the finished jobs that need no more attention.
    #[serde(skip_serializing_if = "is_default")]
    pub all: bool,
    /// The most jobs on the page: at least 1. Any more than 1,000 counts as 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// The `outlast-next` header of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

/// The header of `GET /v1/jobs` whose value is the `after` of the next page.
pub const NEXT_PAGE: &str = "outlast-next";

/// The query of `GET /v1/jobs/{id}/log`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct LogRequest {
    /// Where a job's name is looked up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// The byte to start at.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: u64,
    /// Go on until the job ends.
    #[serde(skip_serializing_if = "is_default")]
    pub follow: bool,
    /// Put the line `OFFSET LENGTH` before each run of bytes, so that a reader can resume. Gaps then
    /// show in the offsets, and are not marked.
    #[serde(skip_serializing_if = "is_default")]
    pub framed: bool,
}

/// The line that stands for output that was dropped at the cap.
pub fn gap_mark(bytes: u64) -> Vec<u8> {
    format!("\n[outlast: {bytes} bytes of output were dropped here]\n").into_bytes()
}

/// The body of `POST /v1/jobs/{id}/input`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct InputRequest {
    /// No newline is added. On a terminal, a line ends as Enter does.
    pub text: String,
    /// Keys to press after the text, such as `q`, `enter`, `up` or `ctrl-c`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// Close the job's input afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub eof: bool,
}

/// The body of `POST /v1/questions/{id}/answer`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct AnswerRequest {
    /// `"allow"`, `"deny"`, or the value that an elicitation asked for.
    #[cfg_attr(feature = "openapi", schema(value_type = serde_json::Value))]
    pub answer: Answer,
}

/// The prefix of the call id of a job that stands in for one of Claude Code's Bash calls. The id of
/// Claude Code's task follows it.
pub const CLAUDE_BASH: &str = "claude-bash:";

/// The id of Claude Code's task, if `call_id` starts with [`CLAUDE_BASH`].
pub fn claude_task(call_id: &Option<String>) -> Option<&str> {
    call_id.as_deref()?.strip_prefix(CLAUDE_BASH)
}
