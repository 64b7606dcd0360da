//! The words in which a person is asked for permission. They hide nothing without saying so.

use outlast_protocol::Job;
use serde_json::Value;

use crate::Context;

/// Room for the warning and the mark in a prompt that is cut.
const NOTES_BYTES: usize = 256;

pub(super) fn of(job: &Job, input: &Value) -> String {
    fit(quote(job, input))
}

/// Quotes what would run, so that no control character in it can hide a part.
fn quote(job: &Job, input: &Value) -> String {
    let tool = &job.tool;
    match (&job.command, &job.cwd, input) {
        (Some(command), Some(cwd), _) => {
            // A variable can change what a command does. The prompt is stored, so it holds no values.
            let names: Vec<_> =
                input["env"].as_object().into_iter().flat_map(|env| env.keys()).collect();
            let setting =
                if names.is_empty() { String::new() } else { format!(", setting {names:?},") };
            let place = match (&job.remote, input["workdir"].as_str()) {
                (Some(remote), Some(directory)) => format!("on {remote} in {directory:?}"),
                (Some(remote), None) => format!("on {remote}"),
                (None, _) => format!("in {cwd:?}"),
            };
            format!("Allow {tool} to run {command:?}{setting} {place}?")
        }
        (Some(command), None, Value::Null) => format!("Allow {tool} to run {command:?}?"),
        (.., Value::Null) => format!("Allow {}?", job.title),
        _ => format!("Allow {tool} with {}?", escape_unprintable(&input.to_string())),
    }
}

/// JSON escapes only the first 32 control characters, and none that reorders text.
fn escape_unprintable(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            ' '..='~' => text.push(character),
            _ => text.extend(character.escape_debug()),
        }
    }
    text
}

/// Leaves out the middle of a prompt that is too long. The warning leads, since a narrow screen
/// shows only the start.
fn fit(prompt: String) -> String {
    if prompt.len() <= Context::MAX_PROMPT_BYTES {
        return prompt;
    }
    let half = (Context::MAX_PROMPT_BYTES - NOTES_BYTES) / 2;
    let start = &prompt[..prompt.floor_char_boundary(half)];
    let end = &prompt[prompt.ceil_char_boundary(prompt.len() - half)..];
    let hidden = prompt.len() - start.len() - end.len();
    format!(
        "Warning: {hidden} bytes of this request are not shown, and allowing it allows them too. \
         {start}[{hidden} bytes not shown]{end}"
    )
}
