//! The hooks that return at once. Claude Code adds what they print to the model's context.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use outlast_client::Client;
use outlast_protocol::{
    Job, Notice, SessionId, internal::NoticeInternals as _, session::Wanted, text,
    wire::claude_task,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ROOM, bash, conversation, is_unattended, text_for_model};
use crate::cli::{GRACE, deadline, hook_process::hook_input, output::write};

/// The most jobs that a resumed conversation is reminded of.
const MAX_REMINDED: usize = 8;

#[derive(Deserialize)]
pub(super) struct Input {
    pub(super) session_id: SessionId,
    #[serde(default)]
    pub(super) hook_event_name: String,
    /// Why a session starts, such as `resume` or `clear`.
    #[serde(default)]
    pub(super) source: String,
    transcript_path: Option<String>,
    /// Present only for a subagent's calls.
    agent_id: Option<String>,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    #[serde(default)]
    tool_response: Value,
}

pub(super) fn run(client: &Client) -> Result<()> {
    let input: Input = hook_input()?;
    if input.tool_name == "Bash" {
        // This hook runs after every Bash call, so it must be quick, and does not contact the
        // daemon.
        let output = input.tool_response["backgroundOutputPath"].as_str().map(PathBuf::from);
        let conversation = input.transcript_path.as_deref().filter(|_| input.agent_id.is_none());
        return Ok(output.map_or(Ok(()), |output| bash::mark_background(&output, conversation))?);
    }
    let client = conversation(&client.due(deadline(Duration::ZERO), GRACE), &input)?;
    match (&*input.hook_event_name, &*input.tool_name) {
        ("SessionStart", _) => remind(&client),
        ("UserPromptSubmit", _) => tell_pending(&client),
        ("PostToolUse", "TaskStop") => stop(&client, &input.tool_input),
        ("PostToolUse", _) => tell_log_path(&client, &input.tool_response),
        // `PreToolUse` only needs the sessions to be linked, which `conversation` has done.
        _ => Ok(()),
    }
}

fn unfinished(client: &Client) -> Result<Vec<Job>> {
    let mut jobs = client.jobs()?;
    jobs.retain(|job| !job.state.is_final() && job.parent.is_none());
    Ok(jobs)
}

/// Tells a conversation that was resumed, cleared or compacted what is still running.
fn remind(client: &Client) -> Result<()> {
    let jobs = unfinished(client)?;
    if jobs.is_empty() {
        return Ok(());
    }
    let mut lines = vec![String::from(
        "These jobs of this conversation are still running under Outlast, even if Claude Code says \
         that they were stopped. Each ending will be told once, so do not start them again. The \
         `jobs` tool reads or cancels them.",
    )];
    lines.extend(jobs.iter().take(MAX_REMINDED).map(|job| {
        let task = claude_task(&job.call_id).map(|task| format!(" (Bash task {task})"));
        // `<` is escaped, as it is in notices, so that a title cannot imitate Claude Code's own
        // tags.
        let title = text::one_line(&job.title, 100).replace('<', "&lt;");
        format!("- {}{}: `{title}`", job.id, task.unwrap_or_default())
    }));
    if jobs.len() > MAX_REMINDED {
        lines.push(format!("- and {} more", jobs.len() - MAX_REMINDED));
    }
    write(format!("{}\n", lines.join("\n")).as_bytes())
}

/// Adds the pending notices to the prompt that the user has just sent.
fn tell_pending(client: &Client) -> Result<()> {
    let (pending, mut claim) = if is_unattended() {
        let (outlook, claim) = client.claim_outlook(Wanted::Any, Duration::ZERO)?.split();
        (outlook.notices, claim)
    } else {
        // The terminal UI fetches the endings of its MCP tasks itself, so those are left out.
        client.claim_pending()?.split()
    };
    let notices = Notice::fit(pending, ROOM);
    if !notices.is_empty() {
        write(format!("{}\n", text_for_model(&notices)).as_bytes())?;
        claim.narrow(&notices);
        claim.ack()?;
    }
    Ok(())
}

/// Cancels the job of a Bash call that `TaskStop` has stopped. The hook returns only when the job
/// is gone, because the model's next step may need its port.
fn stop(client: &Client, input: &Value) -> Result<()> {
    let Some(task) = input["task_id"].as_str().or(input["shell_id"].as_str()) else {
        return Ok(());
    };
    for job in unfinished(client)?.iter().filter(|job| claude_task(&job.call_id) == Some(task)) {
        client.cancel(job.id)?.ack()?;
    }
    Ok(())
}

/// Tells the model where an MCP task's output goes. Claude Code replaces our placeholder with its
/// own, which does not say.
fn tell_log_path(client: &Client, response: &Value) -> Result<()> {
    let text = response[0]["text"].as_str().filter(|text| text.starts_with("MCP tool "));
    let task = text.and_then(|text| text.split_once(" started server-side task "));
    let Some(id) = task.and_then(|(_, rest)| rest.split(['.', ',']).next()) else { return Ok(()) };
    let job = client.show(id)?.job;
    if job.log_path.is_none() {
        return Ok(());
    }
    let context = format!("The output of {id} goes to {}", job.whereabouts());
    let output = json!({"hookEventName": "PostToolUse", "additionalContext": context});
    write(json!({"hookSpecificOutput": output}).to_string().as_bytes())
}
