//! What a job's caller is given: its report, or a placeholder.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Job, JobState, ToolResult,
    internal::ToolResultInternals as _,
    text::{self, Limit},
};

/// A job with what it printed and gave back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Report {
    /// The job.
    #[serde(flatten)]
    pub job: Job,
    /// Its output, or else its result's text: cleaned and bounded.
    pub output: String,
    /// The tool's whole result, once the job has ended.
    pub result: Option<ToolResult>,
}

impl Report {
    /// Appends the structured value to the result's text, for a reader that is shown only text.
    /// Nothing is added if the text already has the value. If both would not fit in a result, a
    /// line that says where to find the value is added instead.
    pub fn append_structured(&mut self) {
        let Some(result) = &mut self.result else { return };
        let Some(json) = result.value_beyond_text().map(Value::to_string) else { return };
        result.text += &match result.text.len() + json.len() < Limit::RESULT.bytes {
            true => format!("\n{json}"),
            false => format!("\n[A long structured value is in {}.]", self.job.its_result()),
        };
    }

    /// What to show a model: the result, cut to the size limit, and then the job's status unless it
    /// succeeded cleanly. A tool's own text is not cleaned, so pass this through `text::plain`
    /// before printing it on a terminal.
    pub fn text(&self) -> String {
        self.text_within(Limit::RESULT)
    }
}

/// What only the runtime does with a [`Report`].
#[easy_ext::ext(ReportInternals)]
pub impl Report {
    /// Puts the parts together.
    fn new(job: Job, output: String, result: Option<ToolResult>) -> Self {
        Self { job, output, result }
    }

    /// As [`Report::text`], for a host that shows less.
    fn text_within(&self, limit: Limit) -> String {
        let text = self.result.as_ref().map_or(&self.output, |result| &result.text);
        let all_went_well = self.job.state == JobState::Succeeded && self.job.leftovers.is_empty();
        let status = format!("[{} {}]", self.job.id, as_sentence(self.job.summary()));
        let limit = if all_went_well { limit } else { limit.less(&status) };
        // If the text is cut, the reader is told where the rest is. A job can have both a log and a
        // separate result text, and the rest of that text is not in the log.
        let rest =
            if *text == self.output { self.job.whereabouts() } else { self.job.its_result() };
        let body = text::bounded(text, limit, &rest);
        match (body.trim_end(), all_went_well) {
            ("", _) => status,
            (_, true) => body,
            (body, false) => format!("{body}\n{status}"),
        }
    }
}

/// What a caller gets in place of a result when its call moves to the background.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Placeholder {
    /// The job as it was then.
    pub job: Job,
}

impl From<Job> for Placeholder {
    fn from(job: Job) -> Self {
        Self { job }
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.job.id;
        match &self.job.waits_for {
            Some(what) => write!(f, "In the background as {id}, which first waits for {what}.")?,
            None => write!(f, "Running in the background as {id}.")?,
        }
        f.write_str(
            " One notice with its result will follow when it ends. \
             Do not poll, sleep or start it again: go on with other work, or end your turn.",
        )?;
        match &self.job.log_path {
            Some(_) => write!(f, " Its output goes to {}", self.job.whereabouts()),
            None => Ok(()),
        }
    }
}

/// An error may bring a full stop of its own.
fn as_sentence(words: String) -> String {
    if words.ends_with('.') { words } else { words + "." }
}
