//! What the daemon and its clients send each other, beyond the types of the protocol crate.

use std::{path::PathBuf, time::Duration};

use outlast::{Caller, Job, JobId, NoticeId, Report, SessionId};
use outlast_protocol::units;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The header of `GET /v1/jobs` whose value is the `after` of the next page.
pub(crate) const NEXT_PAGE: &str = "outlast-next";

/// The body of `POST /v1/sessions/{s}/calls`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallRequest {
    pub(crate) tool: String,
    pub(crate) input: Option<Value>,
    pub(crate) background: Option<bool>,
    pub(crate) key: Option<String>,
    pub(crate) call_id: Option<String>,
    pub(crate) name: Option<String>,
    #[serde(default, with = "units::duration")]
    pub(crate) timeout: Option<Duration>,
    #[serde(default, with = "units::duration")]
    pub(crate) idle_timeout: Option<Duration>,
    #[serde(default, with = "units::duration")]
    pub(crate) background_after: Option<Duration>,
    pub(crate) caller: Option<Caller>,
}

/// The answer to a call.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Settled {
    /// It ended in the foreground.
    Finished(Report),
    /// It is in the background, and a notice follows.
    Detached(Job),
}

/// The query of a call.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Delivery {
    /// Answer in [`Frame`]s.
    pub(crate) stream: bool,
}

/// One line of a streamed answer.
#[derive(Debug, Serialize, Deserialize)]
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

/// Who asks. A job's name is looked up in this session.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Acting {
    pub(crate) session: Option<SessionId>,
}

/// The parameters of `POST /v1/jobs/{id}/wait`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WaitRequest {
    pub(crate) session: Option<SessionId>,
    /// After this long, answer with the job as it stands.
    #[serde(with = "units::duration")]
    pub(crate) timeout: Option<Duration>,
    /// Leave the notice in the inbox.
    pub(crate) peek: bool,
    /// Answer as soon as the job is ready, too. This collects no notice.
    pub(crate) ready: bool,
    pub(crate) stream: bool,
}

/// The parameters of `POST /v1/jobs/{id}/cancel`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CancelRequest {
    pub(crate) session: Option<SessionId>,
    pub(crate) stream: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Cancelled {
    pub(crate) id: JobId,
    /// `false` if there was nothing to stop.
    pub(crate) cancelled: bool,
}

/// The query of `GET /v1/jobs`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ListRequest {
    /// Left out: every session.
    pub(crate) session: Option<SessionId>,
    /// Add the finished jobs that need no more attention.
    pub(crate) all: bool,
    pub(crate) limit: Option<usize>,
    pub(crate) after: Option<String>,
}

/// The query of `GET /v1/jobs/{id}/log`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LogRequest {
    pub(crate) session: Option<SessionId>,
    pub(crate) offset: u64,
    /// Go on until the job ends.
    pub(crate) follow: bool,
    /// Put the line `OFFSET LENGTH` before each run of bytes, so that a reader can resume. Gaps then
    /// show in the offsets, and are not marked.
    pub(crate) framed: bool,
}

/// The line that stands for output that was dropped at the cap.
pub(crate) fn gap_mark(bytes: u64) -> Vec<u8> {
    format!("\n[outlast: {bytes} bytes of output were dropped here]\n").into_bytes()
}

/// The query of `GET /v1/sessions/{s}/notices`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NoticesRequest {
    /// Wait this long for one batch. Left out: all that is pending now.
    #[serde(with = "units::duration")]
    pub(crate) wait: Option<Duration>,
}

/// The body of `POST /v1/sessions/{s}/acks`, and its answer.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Acks {
    pub(crate) ids: Vec<NoticeId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) pid: u32,
    pub(crate) socket: PathBuf,
    /// Unfinished jobs, of every session.
    pub(crate) running: usize,
    /// Jobs that were pending when this daemon started.
    pub(crate) recovered: usize,
    pub(crate) version: String,
}

/// The parameters of `POST /v1/stop`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StopRequest {
    pub(crate) cancel_jobs: bool,
}

/// The daemon that is about to exit.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stopped {
    pub(crate) pid: u32,
}

/// The body of every refusal.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) error: Failure,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(crate) code: String,
    pub(crate) message: String,
}

/// The body of `POST /v1/jobs/{id}/input`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct InputRequest {
    /// Written exactly: no newline is added.
    pub(crate) text: String,
    /// Close the job's input afterwards.
    pub(crate) eof: bool,
}

/// The body of `POST /v1/questions/{id}/answer`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AnswerRequest {
    pub(crate) answer: outlast::Answer,
}

/// The parameters of `POST /v1/prune`. What is left out is as the config has it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PruneRequest {
    #[serde(with = "units::duration")]
    pub(crate) older_than: Option<Duration>,
    #[serde(with = "units::size")]
    pub(crate) max_size: Option<u64>,
}

/// The answer to a request that has nothing to tell but that it was done.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Done {}
