//! From a decided ending to what its session stores: the final job, its result and its notice.

use std::sync::Arc;

use super::Detached;
use crate::{
    Ending, JobState, Marker, Notice, Report, ToolResult, depth,
    internal::{
        JobInternals as _, NoticeInternals as _, ReportInternals as _, ToolResultInternals as _,
    },
    text::{Cleaned, Limit},
    units::format_size,
};

const MAX_RESULT_BYTES: usize = 16 << 20;

/// An ending, as the lifecycle decided it.
#[derive(Debug, PartialEq)]
pub struct Delivery {
    /// The job just before its ending.
    pub marker: Marker,
    /// How it ended.
    pub ending: Arc<Ending>,
    /// Whether the ending becomes a notice.
    pub has_notice: bool,
    /// Whether the store may hold a marker of the job.
    pub has_marker: bool,
}

/// A job that has ended, with all that is told and stored of it.
#[derive(Debug, PartialEq)]
pub struct Completion {
    /// The job in its final state.
    pub ended: Marker,
    /// Its whole result.
    pub result: ToolResult,
    /// The end of its log, or else of its result's text.
    pub output: String,
    /// Its notice.
    pub notice: Option<Notice>,
    /// Whether the store may hold a marker, which must go in the same commit.
    pub has_marker: bool,
    /// Whether the result is the one that the work meant to give.
    pub is_answer: bool,
    /// Roughly how many bytes its result and its log take.
    pub disk_bytes: u64,
}

impl Delivery {
    /// Whether [`complete`](Self::complete) has so little to do that any thread can do it.
    pub fn is_light(&self) -> bool {
        let is_short = |text: &String| text.len() < 4096;
        let is_light = |result: &ToolResult| {
            is_short(&result.text) && result.structured.is_none() && result.files.is_empty()
        };
        let Ending { whole_log, result, .. } = &*self.ending;
        (self.marker.job.log_path.is_none() || whole_log.as_ref().is_some_and(is_short))
            && result.as_ref().is_none_or(is_light)
    }

    /// Puts the ending together with `logged`, the end of the job's log if it has one.
    pub fn complete(&self, logged: Option<Cleaned>) -> Completion {
        let refused;
        let (ending, size) = match self.ending.result.as_ref().map_or(Ok(0), measure) {
            Ok(size) => (&*self.ending, size),
            Err(excess) => {
                refused = Ending::failed(format!("the work ran, but {excess}"));
                (&refused, 0)
            }
        };
        let mut ended = self.marker.clone();
        let at = self.ending.at.unwrap_or(ended.job.started_at);
        ended.job = ended.job.ended(ending, at);
        let job = &ended.job;

        let returned = ending.result.as_ref().map(|result| Cleaned::from_result(&result.text));
        let nothing = Cleaned::default();
        let shown = logged.as_ref().or(returned.as_ref()).unwrap_or(&nothing);
        let output = shown.bounded(Limit::RESULT, &job.whereabouts());
        let advise = |text: &str| match &ending.advice {
            Some(advice) if text.is_empty() || text.ends_with('\n') => {
                format!("{text}[{advice}]\n")
            }
            Some(advice) => format!("{text}\n[{advice}]\n"),
            None => text.to_owned(),
        };
        let notice = self.has_notice.then(|| {
            let notice = match (&returned, &ending.result) {
                (Some(text), Some(result)) => Notice::returned(job, text, result.files.len()),
                _ => Notice::completed(job, &shown.map(advise)),
            };
            // A cancelled job does not usually wake its session. But if it was cancelled because it
            // can never run, nobody chose that, and the session may be waiting for it.
            let wake = notice.wake || ended.why_cancelled.is_some();
            Notice { by_task: ended.by_task && ended.is_detached_deliberately(), wake, ..notice }
        });
        Completion {
            result: ending.result.clone().unwrap_or_else(|| ToolResult::text(advise(&output))),
            disk_bytes: size.max(output.len()) as u64,
            has_marker: self.has_marker,
            is_answer: is_answer(ending),
            ended,
            output,
            notice,
        }
    }
}

impl Completion {
    /// Whether the job goes into the history. A job with a marker always does. One without does so
    /// only if its result is long enough to be cut, since the model is then told to read the rest
    /// by the job's id.
    pub fn is_stored(&self) -> bool {
        // The threshold is half the limit, because the job's summary also counts towards the limit.
        let (text, limit) = (&self.result.text, Limit::RESULT);
        self.has_marker
            || self.ended.job.parent.is_none()
                && (text.len() > limit.bytes / 2 || text.lines().count() > limit.lines / 2)
    }

    /// Whether the job's caller is the one who reports this ending. A caller that was given a
    /// placeholder is not, unless it follows the job as a task.
    pub fn is_for_caller(&self) -> bool {
        self.ended.by_task || !self.ended.is_detached_deliberately()
    }

    /// Whether claims that the job holds on other jobs' notices pass to its caller, who will then
    /// acknowledge those notices. Claims from a nested call come with an `excerpt` of that call's
    /// result, and pass only if this job's result contains it.
    pub fn passes_on(&self, excerpt: Option<&Excerpt>) -> bool {
        let job = &self.ended.job;
        let repeats = |Excerpt(forms): &Excerpt| {
            let shown = Report::new(job.clone(), self.output.clone(), Some(self.result.clone()));
            let shown = shown.text();
            // A failed job is shown by its log. A match there may be only a trace of the nested
            // call, so it does not count.
            job.state == JobState::Succeeded
                && forms.iter().any(|form| !form.is_empty() && shown.contains(form))
        };
        !job.background && self.is_answer && excerpt.is_none_or(repeats)
    }
}

/// The forms in which a nested call's whole result can appear in its parent's result. If none is
/// found there, the notice is offered after all, since hearing news twice does less harm than never
/// hearing it.
#[derive(Debug)]
pub struct Excerpt(Vec<String>);

impl Excerpt {
    /// Its text as it is and inside a JSON string, and its structured value if that is an object.
    pub fn of(report: &Report) -> Self {
        let text = report.text();
        let quoted = serde_json::Value::from(text.as_str()).to_string();
        let value = report.result.as_ref().and_then(|result| result.structured.as_ref());
        let object = value.filter(|value| value.is_object()).map(ToString::to_string);
        let object = object.filter(|json| (3..=Limit::RESULT.bytes).contains(&json.len()));
        Self([quoted[1..quoted.len() - 1].to_owned(), text].into_iter().chain(object).collect())
    }
}

impl Marker {
    /// Whether its caller was given a placeholder.
    pub fn is_detached_deliberately(&self) -> bool {
        self.detached == Some(Detached::Deliberately)
    }
}

/// Whether the work got as far as giving its result. If it was stopped, was lost or failed on the
/// way, its ending carries none of the news that it had collected.
pub(super) fn is_answer(ending: &Ending) -> bool {
    let has_result = ending.result.is_some() || ending.state() == JobState::Succeeded;
    has_result && ending.stop_confirmed.is_none()
}

/// The size of a result, or the limit that it is past.
fn measure(result: &ToolResult) -> Result<usize, String> {
    let mut values = result.structured.iter().chain(&result.metadata);
    values.try_for_each(|value| depth::check("its result", value))?;
    let size = result.size();
    if size > MAX_RESULT_BYTES {
        let (size, limit) = (format_size(size as u64), format_size(MAX_RESULT_BYTES as u64));
        return Err(format!("its result of {size} is over the limit of {limit}"));
    }
    Ok(size)
}
