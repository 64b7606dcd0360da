//! A Bash call of Claude Code, run as a job. `integrations/claude/prefix.sh` starts this in place
//! of the command.
//!
//! Claude Code reads this process's output and exit code, and passes them to the model itself. So
//! the job's notice is acknowledged if Claude Code is still alive when the job ends. Otherwise the
//! notice stays in the inbox for the resumed conversation.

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
use outlast_client::{Client, Error};
use outlast_protocol::{
    JobId, JobState,
    wire::{CLAUDE_BASH, CallRequest, Settled},
};
use outlast_system::{Signal, daemon::hand_over, processes};
use serde_json::json;

use super::{host, quitting::CancelUnlessQuitting, transcript::AckWhenTold};
use crate::{
    cli::{
        Exit, deadline,
        foreground_call::ForegroundCall,
        output::{ended_as_usual, remark, standing, write},
        place,
        printing::Reader,
        race::Race,
    },
    wake::Pairing,
};

/// If the daemon does not answer within this time, the command runs without Outlast.
const READY_WITHIN: Duration = Duration::from_secs(5);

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
        let call = ForegroundCall::with_output(&client, &race, &request);

        let mut signals = race.catch(&[Signal::Terminate, Signal::Interrupt])?;
        let own_output = output.clone();
        let has_server = Pairing::find(client.home(), host()).is_some();
        call.spawn(move |call| {
            signals.next();
            let job = call.signalled_job()?;
            if output.is_none_or(|output| background_mark(&output).exists()) {
                CancelUnlessQuitting { job, has_server }.spawn(&call.client)?;
            } else {
                call.settle();
                call.client.cancel(job)?.ack()?;
            }
            Ok(Some(Exit::CANCELLED))
        })?;
        // If Claude Code is killed, nobody reads this output, so this process exits. The job keeps
        // running, and its notice waits in the inbox.
        call.spawn(|_| Ok(host().exits_within(None).then_some(Exit::GOES_ON)))?;
        call.spawn(move |call| match attend(call, request, own_output.as_deref())? {
            Some(exit) => Ok(Some(exit)),
            None => Err(hand_over(Command::new(&self.argv[0]).args(&self.argv[1..]), false, false))
                .with_context(|| format!("cannot run {}", self.argv[0].display())),
        })?;
        call.outcome(&race)
    }

    fn request(&self, output: Option<&Path>) -> CallRequest {
        let argv: Vec<_> = self.argv.iter().cloned().map(outlast_protocol::OsText::from).collect();
        let script = self.argv.last().map(|script| script.to_string_lossy());
        let title = script.map(|script| command_in(&script).unwrap_or_else(|| script.to_string()));
        let mut input = json!({"argv": argv, "description": title});
        // Claude Code sets `GIT_EDITOR` itself. Unless it is passed explicitly, the shell tool
        // replaces it.
        if let Ok(editor) = env::var("GIT_EDITOR") {
            input["env"] = json!({"GIT_EDITOR": editor});
        }
        let task = output.and_then(Path::file_stem).unwrap_or_default();
        CallRequest {
            tool: "shell".into(),
            input: Some(input),
            call_id: Some(format!("{CLAUDE_BASH}{}", task.display())),
            // Never detach: Claude Code's turn stays blocked until Claude Code itself moves the
            // call to the background.
            background_after: Some(Duration::ZERO),
            caller: Some(outlast_plugins::shell::current_caller()),
            ..CallRequest::default()
        }
    }
}

/// Launches the job and prints its output until it ends. Returns `None` only if the command has
/// certainly not run, so that the caller can run it directly.
fn attend(
    call: &Arc<ForegroundCall>,
    request: CallRequest,
    output: Option<&Path>,
) -> Result<Option<Exit>> {
    let launch = match call.launch(request) {
        Err(error) if error.downcast_ref().is_some_and(is_refusal) => return Ok(None),
        launch => launch?,
    };
    let job = launch.job.id;
    // The job waits for permission, but nobody would see Outlast's question. Claude Code's own
    // rules have already allowed the command, so the job is cancelled and the command runs
    // directly.
    if launch.job.state == JobState::Waiting {
        call.client.cancel(job)?.ack()?;
    }
    let printing = call.print_output(Reader::Agent)?;
    let (report, claim) = match launch.settle()?.split() {
        (Settled::Finished(report), claim) => (report, claim),
        (Settled::Detached(_), _) => call.client.wait(job, None, false)?.split(),
    };
    call.settle();
    anyhow::ensure!(matches!(printing.join(), Ok(false)), "cannot show the output of {job}");
    let helper = output.and_then(|output| ack_helper(job, output));
    let is_handed_over = helper.is_some_and(|it| it.spawn(&call.client).is_ok());
    if !is_handed_over && host().lives() {
        claim.ack()?;
    }
    if report.job.never_ran {
        return Ok(None);
    }
    // Leftover processes get no remark, because `cmd &` leaves them on purpose.
    if !ended_as_usual(&report.job) && report.job.leftovers.is_empty() {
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

/// Records that Claude Code has moved the call with this output file to the background, so its job
/// should outlast Claude Code.
///
/// The job may not exist yet, so the record is a file next to the output. It holds the path of the
/// transcript that will get the ending, and is empty for a subagent's call.
pub(super) fn mark_background(output: &Path, conversation: Option<&str>) -> io::Result<()> {
    fs::write(background_mark(output), conversation.unwrap_or_default())
}

/// For a background call, the helper that acknowledges the ending once the model has it. `None` if
/// the call is in the foreground, or its transcript is unknown.
fn ack_helper(job: JobId, output: &Path) -> Option<AckWhenTold> {
    let conversation = PathBuf::from(fs::read_to_string(background_mark(output)).ok()?);
    let folder = conversation.parent().filter(|_| conversation.exists())?.into();
    Some(AckWhenTold { job, task: output.file_stem()?.to_str()?.into(), folder })
}

fn background_mark(output: &Path) -> PathBuf {
    output.with_extension("outlast")
}
