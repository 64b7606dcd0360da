//! Jobs whose work runs in the client.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Answer, Job, JobId, Progress, ToolResult, units};

/// The body of `POST /v1/sessions/{s}/external`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct RegisterRequest {
    /// Any word for the kind of work. The config's `[tool.NAME]` applies to it.
    pub tool: String,
    /// One line that says what it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What it was called with. A person who is asked for permission sees this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// A repeat with the same key gets the first job, and no token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A random token of the client's own. It makes this request safe to repeat: only a repeat with
    /// the same token gets the token back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// The host's own id for the call, which its notices carry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// A name to use in place of the job's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The external job that it is nested in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<JobId>,
    /// Start it in the background. A notice follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background: Option<bool>,
    /// `false` bars it from the background.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_background: Option<bool>,
    /// How long the work has run already.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub elapsed: Option<Duration>,
    /// How long the job lasts with no renewal. Left out: 15s.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub lease: Option<Duration>,
    /// Ask it to stop after this long.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub timeout: Option<Duration>,
    /// Ask it to stop after this long without output or progress.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub idle_timeout: Option<Duration>,
    /// Move it to the background after this long.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub background_after: Option<Duration>,
}

/// The answer to a registration.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Registered {
    /// The job.
    pub job: Job,
    /// What renews and ends the job. If it is null, do not run the work: the job is someone else's,
    /// or has ended.
    pub token: Option<String>,
    /// What to show a model, if the job is in the background or has ended. Otherwise it is empty.
    pub text: String,
}

/// The body of `POST /v1/external/{id}/renew`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct RenewRequest {
    /// What the registration gave.
    pub token: String,
    /// How far the work has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<ProgressReport>,
    /// Text to add to the job's output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// How many bytes the owner wrote before `output`. With it, a repeat adds nothing twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_offset: Option<u64>,
    /// A question for a person. Repeat it until the reply has an `answer`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask: Option<Ask>,
    /// The `id` of a question that needs no answer any more, or whose answer has been read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdraw: Option<String>,
    /// Whether the work waits on a person by its own means, which stops its clocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Wait this long for the job to be detached or asked to stop, or for the answer to `ask`.
    #[serde(default, with = "units::duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, example = "30s"))]
    pub wait: Option<Duration>,
}

/// Progress, in words or in numbers.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(
    untagged,
    expecting = "`progress` must be text, or an object with `message`, `done` or `total`"
)]
pub enum ProgressReport {
    /// What the work is doing.
    Text(String),
    /// That, or how much is done.
    Steps(Progress),
}

#[doc(hidden)]
impl From<ProgressReport> for Progress {
    fn from(report: ProgressReport) -> Self {
        match report {
            ProgressReport::Text(message) => message.into(),
            // By way of `with_message`, which makes one short line of it.
            ProgressReport::Steps(mut steps) => match steps.message.take() {
                Some(message) => steps.with_message(&message),
                None => steps,
            },
        }
    }
}

/// A question for a person.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(untagged, expecting = "`ask` must be text, or an object with a `prompt`")]
pub enum Ask {
    /// The question in words.
    Text(String),
    /// The question with its options.
    Whole {
        /// The question in words.
        prompt: String,
        /// The JSON Schema of the value that is wanted. The owner must check the answer itself.
        #[serde(default)]
        schema: Option<Value>,
        /// The owner's name for it, under which the answer is kept until it is withdrawn. Without
        /// one, the question is known by its prompt, and its answer is given once.
        #[serde(default)]
        id: Option<String>,
    },
}

/// The answer to a renewal or an ending: the job, and two more fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Renewed {
    /// The job.
    #[serde(flatten)]
    pub job: Job,
    /// What to show a model, if the job is in the background or has ended. Otherwise it is empty.
    pub text: String,
    /// The answer to this request's `ask`, once it has come.
    pub answered: Option<Answered>,
}

/// A person's answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Answered {
    /// `"allow"`, `"deny"`, or any other value, null too.
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    pub value: Answer,
}

/// The body of `POST /v1/external/{id}/end`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct EndRequest {
    /// What the registration gave.
    pub token: String,
    /// How the work ended.
    pub state: EndState,
    /// What it gave back. Without this, its output is its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<ToolResult>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Text to add to the job's output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// How many bytes the owner wrote before `output`. With it, a repeat adds nothing twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_offset: Option<u64>,
}

/// How an owner's work ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum EndState {
    /// It succeeded.
    Succeeded,
    /// It failed.
    Failed,
    /// It has stopped. If the job was asked to, the cause of that decides its state.
    Cancelled,
}

/// Which work must be registered before it runs, because the config may forbid it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Rules {
    /// Whether that holds for a tool that is not in `except`.
    pub register_first: bool,
    /// The tools for which the opposite holds.
    pub except: Vec<String>,
    /// Changes with each reload. It counts only while this daemon runs.
    pub revision: u64,
}

/// The query of `GET /v1/external/rules`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct RulesRequest {
    /// Answer only once the rules have another revision than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<u64>,
}
