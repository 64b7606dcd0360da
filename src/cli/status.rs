//! `outlast status`.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{
    Job, JobState, text,
    wire::{ListRequest, Trouble, TroubleState},
};

use super::{
    Exit, Output,
    output::table,
    table::{paint, state_style},
};

/// How long `--line` waits for the daemon, since a status bar is blocked meanwhile.
const LINE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(super) struct Status {
    /// Print one line that counts the session's pending jobs, or nothing if it has none
    #[arg(long)]
    line: bool,
    /// With --line, count the jobs of every session
    #[arg(long, short = 'A', requires = "line")]
    all_sessions: bool,
}

impl Status {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let client = if self.line { &client.due(Instant::now(), LINE_TIMEOUT) } else { client };
        if self.line && !out.json {
            let session = (!self.all_sessions).then(|| client.session().clone());
            let jobs = client.list(ListRequest { session, ..ListRequest::default() })?;
            out.print(&jobs, |jobs| badge(jobs))?;
            return Ok(Exit::OK);
        }
        out.print(&client.status()?, |status| {
            let fields = [
                ("pid", status.pid.to_string()),
                ("version", status.version.clone()),
                ("socket", status.socket.display().to_string()),
                ("session", client.session().to_string()),
                ("running", status.running.to_string()),
                ("recovered", status.recovered.to_string()),
            ];
            let fields = table(fields.map(|(name, value)| vec![name.into(), value]));
            let troubles = status.troubles.iter().map(|it| format!("\n\n{}", describe(it)));
            format!("{}{}", fields.trim_end(), troubles.collect::<String>())
        })?;
        Ok(Exit::OK)
    }
}

/// A plugin's trouble, with every line after the first indented.
pub(super) fn describe(trouble: &Trouble) -> String {
    let state = if trouble.state == TroubleState::Starting { "is starting" } else { "is failing" };
    let words = format!("{} {state}: {}", trouble.plugin, trouble.message);
    text::clean(words.as_bytes()).replace('\n', "\n  ")
}

/// The line that `--line` prints. Questions and failures come first, and in capitals, since a
/// status bar may show no colour.
fn badge(jobs: &[Job]) -> String {
    use JobState::*;
    let count = |states: &[JobState]| jobs.iter().filter(|job| states.contains(&job.state)).count();
    let questions = jobs.iter().map(|job| job.questions.len()).sum();
    let held = jobs.iter().filter(|job| job.state == Waiting && job.questions.is_empty()).count();
    let parts = [
        (questions, if questions == 1 { "QUESTION" } else { "QUESTIONS" }, Waiting),
        (count(&[Failed, TimedOut, Interrupted]), "FAILED", Failed),
        (count(&[Running, Stopping]), "running", Running),
        (held, "waiting", Stopping),
        (count(&[Succeeded]), "done", Succeeded),
        (count(&[Cancelled]), "cancelled", Cancelled),
    ];
    let parts = parts.into_iter().filter(|&(count, ..)| count > 0);
    let parts =
        parts.map(|(count, what, like)| paint(&format!("{count} {what}"), state_style(like)));
    parts.collect::<Vec<_>>().join(", ")
}
