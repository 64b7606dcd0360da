//! What the daemon and its clients send each other, beyond the types of the protocol crate.
//!
//! A daemon refuses a field that it does not know, and it outlives upgrades. So a request leaves out
//! what is unset, and only the use of a new option needs a new daemon.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use outlast::{Caller, Job, JobId, NoticeId, Report, SessionId};
use outlast_protocol::units;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

/// The header of `GET /v1/jobs` whose value is the `after` of the next page.
pub(crate) const NEXT_PAGE: &str = "outlast-next";

/// The body of `POST /v1/sessions/{s}/calls`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallRequest {
    /// The name of an active tool.
    pub(crate) tool: String,
    /// What the tool's `input_schema` describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) input: Option<Value>,
    /// Answer at once. A notice follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) background: Option<bool>,
    /// A repeat with the same key gets the first call's job, and runs nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    /// The host's own id for the call, which its notices carry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) call_id: Option<String>,
    /// A name to use in place of the job's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    /// Stop it after this long.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "30s")]
    pub(crate) timeout: Option<Duration>,
    /// Stop it after this long without output or progress.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "30s")]
    pub(crate) idle_timeout: Option<Duration>,
    /// Move it to the background after this long.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "30s")]
    pub(crate) background_after: Option<Duration>,
    /// Counts only where the call, the config and the tool set no `background_after`.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "30s")]
    pub(crate) default_background_after: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) caller: Option<Caller>,
}

/// The answer to a call.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum Settled {
    /// It ended in the foreground.
    Finished(Report),
    /// It is in the background, and a notice follows.
    Detached(Job),
}

/// The query of a call.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Delivery {
    /// Answer in frames, a line of JSON each.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) stream: bool,
}

/// One line of a streamed answer. Later versions may add kinds: pass over those.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Frame<T> {
    /// A call's job, as soon as it exists.
    Launched(Box<Job>),
    /// The answer. The notices that it makes needless are withheld while the connection stays open:
    /// pass the answer on, acknowledge them, then close.
    Answer { value: T, withheld: Vec<NoticeId> },
    /// Why there is no answer.
    Error(Failure),
}

/// Whether this line is a [`Frame`] of a kind from a later version.
pub(crate) fn is_unknown_frame(line: &[u8]) -> bool {
    let is_known = |kind: &String| matches!(kind.as_str(), "launched" | "answer" | "error");
    serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(line)
        .is_ok_and(|frame| !frame.keys().any(is_known))
}

/// Who asks. A job's name is looked up in this session.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Acting {
    /// Who asks. A job's name is looked up in this session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<SessionId>,
}

/// The parameters of `POST /v1/jobs/{id}/wait`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WaitRequest {
    /// Who asks. The job's own session collects its notice by waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<SessionId>,
    /// After this long, answer with the job as it stands.
    #[serde(with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "30s")]
    #[param(value_type = Option<String>, example = "30s")]
    pub(crate) timeout: Option<Duration>,
    /// Leave the notice in the inbox.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) peek: bool,
    /// Answer as soon as the job is ready, too. This collects no notice.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) ready: bool,
    /// Answer in frames, a line of JSON each.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) stream: bool,
}

/// The parameters of `POST /v1/jobs/{id}/cancel`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CancelRequest {
    /// Who asks. The job's own session gets no notice of what it cancels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<SessionId>,
    /// Answer in frames, a line of JSON each.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) stream: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Cancelled {
    pub(crate) id: JobId,
    /// `false` if there was nothing to stop.
    pub(crate) cancelled: bool,
}

/// The query of `GET /v1/jobs`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ListRequest {
    /// Left out: every session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<SessionId>,
    /// Add the finished jobs that need no more attention.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) all: bool,
    /// The most jobs on the page: at least 1. Any more than 1,000 counts as 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) limit: Option<usize>,
    /// The `outlast-next` header of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) after: Option<String>,
}

/// The query of `GET /v1/jobs/{id}/log`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LogRequest {
    /// Where a job's name is looked up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<SessionId>,
    /// The byte to start at.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) offset: u64,
    /// Go on until the job ends.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) follow: bool,
    /// Put the line `OFFSET LENGTH` before each run of bytes, so that a reader can resume. Gaps then
    /// show in the offsets, and are not marked.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) framed: bool,
}

/// The line that stands for output that was dropped at the cap.
pub(crate) fn gap_mark(bytes: u64) -> Vec<u8> {
    format!("\n[outlast: {bytes} bytes of output were dropped here]\n").into_bytes()
}

/// The query of `GET /v1/sessions`.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SessionsRequest {
    /// Only the sessions that have unacknowledged notices. It must be `true`.
    pub(crate) pending: bool,
}

/// The query of `GET /v1/sessions/{s}/notices`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NoticesRequest {
    /// Wait this long for one batch. Left out: all that is pending now.
    #[serde(with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[param(value_type = Option<String>, example = "30s")]
    pub(crate) wait: Option<Duration>,
}

/// The body of `POST /v1/sessions/{s}/acks`, and its answer.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Acks {
    pub(crate) ids: Vec<NoticeId>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Status {
    pub(crate) pid: u32,
    /// Where it listens.
    #[schema(value_type = String)]
    pub(crate) socket: PathBuf,
    /// Unfinished jobs, of every session.
    pub(crate) running: usize,
    /// Jobs that were pending when this daemon started.
    pub(crate) recovered: usize,
    pub(crate) version: String,
}

/// The parameters of `POST /v1/stop`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StopRequest {
    /// Cancel the jobs first.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) cancel_jobs: bool,
}

/// The daemon that is about to exit.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Stopped {
    pub(crate) pid: u32,
}

/// The body of every refusal.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Refusal {
    pub(crate) error: Failure,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error, ToSchema)]
#[error("{message}")]
pub(crate) struct Failure {
    /// The kind of error, for programs.
    pub(crate) code: String,
    /// Its cause, for people.
    pub(crate) message: String,
}

/// The body of `POST /v1/jobs/{id}/input`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct InputRequest {
    /// Written exactly: no newline is added.
    pub(crate) text: String,
    /// Close the job's input afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) eof: bool,
}

/// The body of `POST /v1/questions/{id}/answer`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AnswerRequest {
    /// `"allow"`, `"deny"`, or the value that an elicitation asked for.
    #[schema(value_type = Value)]
    pub(crate) answer: outlast::Answer,
}

/// The parameters of `POST /v1/prune`. What is left out is as the config has it.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PruneRequest {
    /// Remove the jobs that ended longer ago than this.
    #[serde(with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "30s")]
    #[param(value_type = Option<String>, example = "30s")]
    pub(crate) max_age: Option<Duration>,
    /// Remove the oldest jobs until this much is left.
    #[serde(with = "units::size", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "1GiB")]
    #[param(value_type = Option<String>, example = "1GiB")]
    pub(crate) max_size: Option<u64>,
}

/// The answer to a request that has nothing to tell but that it was done.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Done {}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use outlast::QuestionKind;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_leaves_out_what_is_unset() {
        assert_eq!(json!(CallRequest::default()), json!({"tool": ""}));
        assert_eq!(json!(InputRequest::default()), json!({"text": ""}));
        for query in [
            json!(Delivery::default()),
            json!(Acting::default()),
            json!(WaitRequest::default()),
            json!(CancelRequest::default()),
            json!(ListRequest::default()),
            json!(LogRequest::default()),
            json!(NoticesRequest::default()),
            json!(StopRequest::default()),
            json!(PruneRequest::default()),
        ] {
            assert_eq!(query, json!({}));
        }
    }

    #[test]
    fn what_a_later_daemon_adds_is_told_from_damage() {
        assert!(is_unknown_frame(br#"{"progress": {"done": 1}}"#));
        assert!(!is_unknown_frame(br#"{"answer": "damaged"}"#) && !is_unknown_frame(b"{"));
        let kind: QuestionKind = serde_json::from_str(r#""later""#).unwrap();
        assert_eq!(kind, QuestionKind::Other);
    }
}
