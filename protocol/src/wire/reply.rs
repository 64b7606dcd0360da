//! The forms of a reply that many routes share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{Job, NoticeId};

/// One line of a streamed answer. Later versions may add kinds: pass over those.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Frame<T> {
    /// A call's job, as soon as it exists.
    Launched(Box<Job>),
    /// The answer. The notices that it makes needless are withheld while the connection stays open:
    /// pass the answer on, acknowledge them, then close.
    Answer {
        /// What a plain answer would be.
        value: T,
        /// The notices to acknowledge.
        withheld: Vec<NoticeId>,
    },
    /// Why there is no answer.
    Error(Failure),
}

/// The first bytes of a [`Frame::Answer`], as the daemon writes one.
pub const ANSWER_START: &[u8] = br#"{"answer":"#;

/// Whether this line is a [`Frame`] of a kind from a later version.
pub fn is_unknown_frame(line: &[u8]) -> bool {
    let is_known = |kind: &String| matches!(kind.as_str(), "launched" | "answer" | "error");
    serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(line)
        .is_ok_and(|frame| !frame.keys().any(is_known))
}

/// An answer, with one more field.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WithText<T> {
    /// The answer.
    #[serde(flatten)]
    pub value: T,
    /// What to show a model: the result, or the placeholder of a job in the background.
    #[serde(default)]
    pub text: String,
}

/// The answer to a request that has nothing to tell but that it was done.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Done {}

/// The body of every refusal.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Refusal {
    /// Why the request was refused.
    pub error: Failure,
}

/// An error, as the daemon gives it.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[error("{message}")]
pub struct Failure {
    /// The kind of error, for programs.
    pub code: String,
    /// Its cause, for people.
    pub message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_known_by_its_first_bytes() {
        let answer = Frame::Answer { value: 1, withheld: Vec::new() };
        assert!(serde_json::to_vec(&answer).unwrap().starts_with(ANSWER_START));
    }
}
