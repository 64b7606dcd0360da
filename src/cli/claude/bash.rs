//! A Bash call of Claude Code, run as a job. `integrations/claude/prefix.sh` starts this in its place.
//!
//! Claude Code reads this process's output and exit code, and tells the model itself. So the notice
//! is acknowledged if Claude Code lives to do that, and is needed only otherwise.

use std::{
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result};
use clap::Args;
use outlast::{JobId, JobState};
use outlast_client::{Client, Error};
use outlast_protocol::wire::{CLAUDE_BASH, CallRequest, Settled};
use outlast_system::{Signal, daemon::hand_over, processes};
use serde_json::json;

use super::{host, transcript::Confirm};
use crate::{
    cli::{
        Exit,
        attached::Attached,
        deadline,
        foreground::speaks_for_itself,
        output::{remark, standing, write},
        place,
        race::Race,
        wake::left_behind,
    },
    wake::Pairing,
};

/// How long the daemon has to answer, before a command runs without it.
const READY_WITHIN: Duration = Duration::from_secs(5);
/// Claude Code is gone this soon after it has signalled its commands, if it did so to quit.
const USUAL_EXIT: Duration = Duration::from_secs(3);
/// The same, if hooks hold it up.
const SLOW_EXIT: Duration = Duration::from_secs(90);

pub(super) fn probe(client: &Client) -> Result<()> {
    client.deadline(deadline(READY_WITHIN)).status()?;
    write(b"ready\n")
}

#[derive(Args)]
pub(in crate::cli) struct Bash {
    /// The command that Claude Code would have run. The last word is the script
    #[arg(required = true)]
    argv: Vec<OsString>,
}

impl Bash {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        let session = place::session_in(place::CLAUDE_SESSION)?;
        let client = session.map_or_else(|| client.clone(), |session| client.acting_as(session));
        // Claude Code sends a call's output to `TASK.output`.
        let output =
            processes::output_path().filter(|it| it.extension().is_some_and(|it| it == "output"));
        let request = self.request(output.as_deref());
        let race = Race::new();
        let call = Attached::new(&client, &race, &request);

        let mut signals = race.catch(&[Signal::Terminate, Signal::Interrupt])?;
        let own_output = output.clone();
        let has_server = Pairing::find(client.home(), host()).is_some();
        call.enter(move |call| {
            signals.next();
            let job = call.signalled_job()?;
            if output.is_none_or(|output| background_mark(&output).exists()) {
                Judge { job, has_server }.leave(&call.client)?;
            } else {
                call.settle();
                call.client.cancel(job)?.ack()?;
            }
            Ok(Some(Exit::CANCELLED))
        })?;
        // With Claude Code killed, nobody reads this process. The job goes on, and its notice waits.
        call.enter(|_| Ok(host().exits_within(None).then_some(Exit::GOES_ON)))?;
        call.enter(move |call| match attend(call, request, own_output.as_deref())? {
            Some(exit) => Ok(Some(exit)),
            None => Err(hand_over(Command::new(&self.argv[0]).args(&self.argv[1..]), false, false))
                .with_context(|| format!("cannot run {}", self.argv[0].display())),
        })?;
        call.outcome(&race)
    }

    fn request(&self, output: Option<&Path>) -> CallRequest {
        let argv: Vec<_> = self.argv.iter().cloned().map(outlast::OsText::from).collect();
        let script = self.argv.last().map(|script| script.to_string_lossy());
        let title = script.map(|script| command_in(&script).unwrap_or_else(|| script.to_string()));
        let mut input = json!({"argv": argv, "description": title});
        // Claude Code's own choice, which Outlast would replace.
        if let Ok(editor) = env::var("GIT_EDITOR") {
            input["env"] = json!({"GIT_EDITOR": editor});
        }
        let task = output.and_then(Path::file_stem).unwrap_or_default();
        CallRequest {
            tool: "shell".into(),
            input: Some(input),
            call_id: Some(format!("{CLAUDE_BASH}{}", task.display())),
            // Only Claude Code can free its turn.
            background_after: Some(Duration::ZERO),
            caller: Some(outlast_plugins::shell::current_caller()),
            ..CallRequest::default()
        }
    }
}

/// Stays with the job to its end. Gives `None` only if it is certain that the command has not run.
fn attend(
    call: &Arc<Attached>,
    request: CallRequest,
    output: Option<&Path>,
) -> Result<Option<Exit>> {
    let launch = match call.launch(request) {
        Err(error) if error.downcast_ref().is_some_and(is_refusal) => return Ok(None),
        launch => launch?,
    };
    let job = launch.job.id;
    // Claude Code's rules have allowed it, and nobody would see a question of Outlast's.
    if launch.job.state == JobState::Waiting {
        call.client.cancel(job)?.ack()?;
    }
    let printing = call.print_output()?;
    let (report, claim) = match launch.settle()?.split() {
        (Settled::Finished(report), claim) => (report, claim),
        (Settled::Detached(_), _) => call.client.wait(job, None, false)?.split(),
    };
    call.settle();
    anyhow::ensure!(matches!(printing.join(), Ok(false)), "cannot show the output of {job}");
    let confirm = output.and_then(|output| confirmation(job, output));
    let is_handed_over = confirm.is_some_and(|it| it.leave(&call.client).is_ok());
    if !is_handed_over && host().lives() {
        claim.ack()?;
    }
    if report.job.never_ran {
        return Ok(None);
    }
    // What `cmd &` leaves running is meant to stay.
    if !speaks_for_itself(&report.job) && report.job.leftovers.is_empty() {
        remark(standing(&report.job));
    }
    Ok(Some(Exit::of(&report.job)))
}

fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Invalid(_))
        || error.code().is_some_and(|code| !["conflict", "shut_down"].contains(&code))
}

/// The model's own command, which Claude Code wraps in `... && eval 'COMMAND' ...`.
fn command_in(script: &str) -> Option<String> {
    let words: Vec<_> = shlex::Shlex::new(script).collect();
    Some(words.windows(3).rfind(|it| it[..2] == ["&&", "eval"])?[2].clone())
}

/// Notes that the call with this output is in the background, and so is to outlast Claude Code. The
/// job may not exist yet, so the note is a file among Claude Code's temporary ones. It holds
/// the path of the conversation that will be told of the ending, unless that is a subagent's.
pub(super) fn mark_background(output: &Path, conversation: Option<&str>) -> io::Result<()> {
    fs::write(background_mark(output), conversation.unwrap_or_default())
}

/// What is to see that the model is told of this call's ending, if that is not sure to happen at once.
fn confirmation(job: JobId, output: &Path) -> Option<Confirm> {
    let conversation = PathBuf::from(fs::read_to_string(background_mark(output)).ok()?);
    let folder = conversation.parent().filter(|_| conversation.exists())?.into();
    Some(Confirm { job, task: output.file_stem()?.to_str()?.into(), folder })
}

fn background_mark(output: &Path) -> PathBuf {
    output.with_extension("outlast")
}

/// Claude Code sends the same signal to stop a call as when it quits, and then kills the call's whole
/// tree. So a process outside that tree waits to see which it was.
#[derive(Args)]
pub(in crate::cli) struct Judge {
    job: JobId,
    /// Outlast's MCP server was running when the call began
    #[arg(long)]
    has_server: bool,
}

impl Judge {
    fn leave(self, client: &Client) -> io::Result<()> {
        let job = self.job.to_string();
        let arguments = ["claude", "judge", &job, "--has-server"];
        left_behind(client, &arguments[..3 + usize::from(self.has_server)])?.spawn().map(drop)
    }

    pub(super) fn run(self, client: &Client) -> Result<()> {
        let host = host();
        // It closes its MCP servers before it runs the hooks that can make quitting slow.
        let is_closing = || self.has_server && Pairing::find(client.home(), host).is_none();
        let has_quit = host.exits_within(Some(USUAL_EXIT))
            || (is_closing() && host.exits_within(Some(SLOW_EXIT)));
        if !has_quit && !client.show(&self.job.to_string())?.job.state.is_final() {
            client.cancel(self.job)?.ack()?;
        }
        Ok(())
    }
}
