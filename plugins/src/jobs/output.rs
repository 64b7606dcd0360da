//! The action `output`: the end of a job's output, a page of it, or the lines that match.

use outlast_actors::{BoxError, JobHandle, Line, LinePage, Search, ToolResult};
use serde_json::json;

use super::progress;

/// A page stays well within what a model is shown, or its start would be cut off.
const PAGE_LINES: usize = 1000;
const PAGE_BYTES: usize = 32 << 10;
/// A longer line comes in parts, so that one huge line of JSON can be paged through too.
const WIDTH: usize = 4096;

pub(super) async fn latest(job: &JobHandle, lines: Option<usize>) -> Result<ToolResult, BoxError> {
    let mut report = job.report().await?;
    let whole_output = report.output.clone();
    let all: Vec<_> = whole_output.lines().collect();
    if let Some(lines) = lines.filter(|&lines| lines < all.len()) {
        let shown = all[all.len() - lines..].join("\n");
        report.output = format!(
            "[The last {lines} lines. The rest is in {}]\n{shown}",
            report.job.whereabouts()
        );
    }
    // Some jobs, such as scripts, have both a log and a result.
    let has_more = report.job.command.is_none()
        && report.job.log_path.is_some()
        && report.result.take().is_some_and(|result| result.text != whole_output);
    if has_more {
        report.output += "\n[This is its log. With `offset` 0, its result follows that.]";
    }
    report.result = None;
    // A shell job's progress is its last line of output, which is shown already.
    let progress = if report.job.command.is_some() { String::new() } else { progress(&report.job) };
    Ok(ToolResult::text(report.text() + &progress))
}

/// Without an `offset`, `lines` means the last lines, as it does without a pattern.
pub(super) async fn search(
    job: &JobHandle,
    grep: Option<String>,
    offset: Option<u64>,
    lines: Option<usize>,
) -> Result<ToolResult, BoxError> {
    if lines == Some(0) {
        return Err("`lines` must be at least 1".into());
    }
    let limit = lines.unwrap_or(PAGE_LINES).min(PAGE_LINES);
    let mut search = Search::default().offset(offset.unwrap_or(0)).limit(limit).width(WIDTH);
    (search.grep, search.last) = (grep, offset.is_none() && lines.is_some());
    let mut page = job.search(search.clone()).await?;
    shorten(&mut page, search.last);

    let show = |line: &Line| match search.grep {
        Some(_) => format!("{}: {}", line.number, line.text),
        None => line.text.clone(),
    };
    let mut shown: Vec<_> = page.lines.iter().map(show).collect();
    let mut note = extent(&search, &page);
    if page.dropped > 0 && search.grep.is_some() {
        note += &format!(" {} bytes were dropped at the log's cap, unsearched.", page.dropped);
    }
    if page.lines.iter().any(|line| line.text.len() > WIDTH - char::MAX.len_utf8()) {
        note += &format!(" A line of over {WIDTH} bytes comes in parts.");
    }
    shown.push(format!("[{note} {} {}.]", job.id(), job.job().summary()));
    let result = ToolResult::text(shown.join("\n"));
    // With these, a host that shows less can end the page early, and say where the next begins.
    let numbers: Vec<_> = page.lines.iter().map(|line| line.number).collect();
    Ok(if search.last { result } else { result.with_metadata(json!({"outlast/lines": numbers})) })
}

/// Cuts the page to [`PAGE_BYTES`]. It keeps the first lines, or with `keeps_last` the last ones.
fn shorten(page: &mut LinePage, keeps_last: bool) {
    let mut bytes: usize = page.lines.iter().map(|line| line.text.len()).sum();
    while bytes > PAGE_BYTES {
        bytes -= page.lines.remove(if keeps_last { 0 } else { page.lines.len() - 1 }).text.len();
        page.more = true;
    }
}

/// What the page holds, and how to get the rest.
fn extent(search: &Search, page: &LinePage) -> String {
    let (Some(first), Some(last)) = (page.lines.first(), page.lines.last()) else {
        return match (&search.grep, search.offset) {
            (Some(_), 0) => "No line matches.".into(),
            (Some(_), offset) => format!("No line after line {offset} matches."),
            (None, 0) => "There is no output.".into(),
            (None, offset) => format!("There is no line after line {offset}."),
        };
    };
    let held = match search.grep {
        Some(_) => format!("Matching lines: {}.", page.lines.len()),
        None => format!("Lines {} to {}.", first.number, last.number),
    };
    match (page.more, search.last) {
        (false, _) => format!("{held} No more follow."),
        (true, true) => format!("{held} For earlier ones, use `offset` 0."),
        (true, false) => format!("{held} For more, use `offset` {}.", last.number),
    }
}
