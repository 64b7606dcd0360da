//! The commands that Claude Code runs: its hooks, and the wrapper of its Bash calls. `outlast
//! setup` writes them into its settings.

mod bash;
mod hook;
mod quitting;
mod transcript;
mod waiter;

use std::{env, fmt::Write as _};

use anyhow::Result;
use clap::Subcommand;
use outlast_client::{Client, Error};
use outlast_protocol::{Job, Notice, text::Limit, wire::claude_task};
pub(super) use waiter::wake;

use super::Exit;
use crate::wake::{Host, Pairing};

/// Claude Code shows a model only the start of a hook's output that is over 10,000 characters. This
/// leaves room for what [`text_for_model`] adds.
const ROOM: Limit = Limit { bytes: 8500, ..Limit::RESULT };

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Claude {
    /// Handle the hook event that is on stdin
    Hook,
    /// Print `ready` if the daemon answers, so that a Bash call can run as a job
    Probe,
    /// Run a Bash call as a job
    Bash(bash::Bash),
    /// Cancel the job of a Bash call that got a signal, unless Claude Code is quitting
    CancelUnlessQuitting(quitting::CancelUnlessQuitting),
    /// Acknowledge the ending of a background Bash call, once Claude Code has told its model
    AckWhenTold(transcript::AckWhenTold),
}

impl Claude {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        match self {
            Self::Hook => hook::run(client),
            Self::Probe => bash::probe(client),
            Self::Bash(bash) => return bash.run(client),
            Self::CancelUnlessQuitting(verb) => verb.run(client),
            Self::AckWhenTold(verb) => verb.run(client),
        }?;
        Ok(Exit::OK)
    }
}

/// Whether `job` is the Bash call that this very process runs in.
pub(super) fn is_this_call(job: &Job) -> bool {
    claude_task(&job.call_id).is_some() && env::var("OUTLAST_JOB") == Ok(job.id.to_string())
}

fn host() -> Host {
    Host::named_by("CLAUDE_PID")
}

/// A client for the conversation that ran a hook. If the MCP server knows the conversation by
/// another id, the two ids are linked.
fn conversation(client: &Client, input: &hook::Input) -> Result<Client> {
    let id = input.session_id.clone();
    let Some(server) = Pairing::find(client.home(), host()).filter(|server| *server != id) else {
        return Ok(client.acting_as(id));
    };
    // `/resume` goes to another conversation, where `/clear` only gives this one a new id.
    if input.source == "resume" {
        Pairing::switch(client.home(), host(), &id)?;
        return Ok(client.acting_as(id));
    }
    let client = client.acting_as(server);
    match client.link(id) {
        Ok(()) | Err(Error::Outdated) => Ok(client),
        Err(error) => Err(error.into()),
    }
}

/// Whether this is `claude -p`, which has no terminal UI and follows no MCP task.
fn is_unattended() -> bool {
    env::var("CLAUDE_CODE_SESSION_ATTENDED").is_ok_and(|it| it == "0")
}

/// Whether Claude Code is unattended and will exit after one prompt. Only its command line shows
/// that.
fn is_one_shot() -> bool {
    let arguments = outlast_system::processes::arguments(host().0.cast_signed()).join("=");
    is_unattended() && !arguments.contains("=--input-format=stream-json")
}

/// The notices as text for the model. After a restart, Claude Code wrongly tells the model that its
/// Bash calls were stopped, so the text corrects that.
fn text_for_model(notices: &[Notice]) -> String {
    let mut text = Notice::text_of(notices);
    for notice in notices {
        if let Some(task) = claude_task(&notice.call_id) {
            let _ = write!(text, "\n{} is the real ending of the Bash task {task}.", notice.job);
        }
    }
    if notices.iter().any(|notice| claude_task(&notice.call_id).is_some()) {
        text.push_str(
            " Such a task outlasts Claude Code, so disregard any word that it was stopped.",
        );
    }
    text
}
