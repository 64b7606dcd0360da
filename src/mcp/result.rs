//! A job's ending as a tool's result.

use outlast::{Attachment, JobState, Report};
use outlast_protocol::{internal::ReportInternals as _, text::Limit};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

/// The tools whose text already contains everything in their structured value.
const TEXT_IS_COMPLETE: [&str; 2] = ["execute", "jobs"];

/// The result, within `room`. With `is_alone` false, notices come before it.
pub(super) fn of(mut report: Report, room: Limit, is_alone: bool) -> CallToolResult {
    let structured = take_structured(&mut report, if is_alone { room.bytes } else { 0 });
    let mut content = vec![ContentBlock::text(text_of(&report, room))];
    let whole = report.result.unwrap_or_default();
    let details = &whole.metadata.unwrap_or_default()["outlast/files"];
    let place = |index| format!("outlast://{}/files/{index}", report.job.id);
    for (at, file) in whole.files.into_iter().enumerate() {
        content.push(with_details(block(file, place(at)), &details[at.to_string()]));
    }
    let mut result = match report.job.state {
        JobState::Succeeded => CallToolResult::success(content),
        _ => CallToolResult::error(content),
    };
    result.structured_content = structured;
    result
}

fn text_of(report: &Report, room: Limit) -> String {
    shorter_page(report, room).unwrap_or_else(|| report.text_within(room))
}

/// Shortens a page of output from the `jobs` tool that does not fit. It cuts the end and gives the
/// offset to continue from. Cutting the start would drop lines that no later page has.
fn shorter_page(report: &Report, room: Limit) -> Option<String> {
    let page =
        report.result.as_ref().filter(|it| report.job.tool == "jobs" && !room.admits(&it.text))?;
    let numbers = page.metadata.as_ref()?["outlast/lines"].as_array()?;
    let note = |last: &Value| format!("[Lines up to {last}. For more, use `offset` {last}.]");
    let mut left = room.less(&note(numbers.last()?));
    let (mut shown, mut last) = (String::new(), None);
    for (line, number) in page.text.split_inclusive('\n').zip(numbers) {
        if last.is_some() && !left.admits(line) {
            break;
        }
        (left, last) = (left.less(line), Some(number));
        shown += line;
    }
    Some(shown + &note(last?))
}

/// Restores the fields that the original MCP server gave a block, such as a link's description.
fn with_details(block: ContentBlock, details: &Value) -> ContentBlock {
    let Some(details) = details.as_object() else { return block };
    let mut whole = json!(block);
    for (name, value) in details {
        whole[name] = value.clone();
    }
    serde_json::from_value(whole).unwrap_or(block)
}

/// The result's structured content, if it is safe to send.
///
/// Some hosts show the model the structured content instead of the text. So it is sent only if it
/// is a small object, the job succeeded, and no notices come before it. Otherwise the value is
/// added to the text, if there is room.
fn take_structured(report: &mut Report, max_bytes: usize) -> Option<Value> {
    let Report { job, result, .. } = report;
    let value =
        result.as_ref()?.structured.as_ref().filter(|_| !TEXT_IS_COMPLETE.contains(&&*job.tool))?;
    let is_small = value.to_string().len() <= max_bytes;
    if job.state == JobState::Succeeded && value.is_object() && is_small {
        return Some(value.clone());
    }
    report.append_structured();
    None
}

/// `place` stands in for a missing URI, which MCP requires of a resource.
fn block(file: Attachment, place: String) -> ContentBlock {
    let Attachment { name, mime_type, uri, text, data, .. } = file;
    let media = mime_type.as_deref().and_then(|mime| mime.split_once('/')).map(|(kind, _)| kind);
    let media = media.filter(|&kind| uri.is_none() && matches!(kind, "image" | "audio"));
    let uri = uri.unwrap_or(place);
    // Given invalid base 64, a host would reject the whole result, along with the notices in it.
    if data.as_deref().is_some_and(|data| !is_base64(data)) {
        return ContentBlock::text(format!("[{uri} cannot be shown: its data is not base 64]"));
    }
    let embedded = |field: &str, content: String| {
        let resource = json!({"uri": uri, "mimeType": mime_type, field: content});
        json!({"type": "resource", "resource": resource})
    };
    let block: Value = match (media, data, text) {
        (Some(kind), Some(data), _) => json!({"type": kind, "mimeType": mime_type, "data": data}),
        (_, Some(data), _) => embedded("blob", data),
        (_, _, Some(text)) => embedded("text", text),
        _ => {
            let name = name.as_ref().unwrap_or(&uri);
            json!({"type": "resource_link", "uri": uri, "name": name, "mimeType": mime_type})
        }
    };
    serde_json::from_value(block)
        .unwrap_or_else(|why| ContentBlock::text(format!("[{uri} cannot be shown: {why}]")))
}

fn is_base64(data: &str) -> bool {
    let mut digits =
        data.trim_end().trim_end_matches('=').bytes().filter(|it| !it.is_ascii_whitespace());
    digits.clone().count() % 4 != 1
        && digits.all(|it| it.is_ascii_alphanumeric() || b"+/".contains(&it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_file_keeps_its_content() {
        let mut link = Attachment::default();
        link.uri = Some("file:///b".into());
        for (file, kind, path, content) in [
            (Attachment::base64("image/png", "AAEC"), "image", "/data", "AAEC"),
            (Attachment::base64("audio/wav", "AAEC"), "audio", "/data", "AAEC"),
            (Attachment::base64("application/pdf", "AAEC"), "resource", "/resource/blob", "AAEC"),
            (Attachment::text("a.txt", "words"), "resource", "/resource/text", "words"),
            (link, "resource_link", "/uri", "file:///b"),
        ] {
            let block = json!(block(file, "outlast://job/files/0".into()));
            assert_eq!(block["type"], kind);
            assert_eq!(block.pointer(path), Some(&json!(content)), "{block}");
        }
    }
}
