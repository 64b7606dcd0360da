//! `outlast shim`, the hidden verb that stands in for opencode's shell.
//!
//! It acknowledges no notice, because only the plugin knows whether the model has seen the ending.

use std::{
    env,
    ffi::OsString,
    thread::{JoinHandle, sleep},
    time::Duration,
};

use anyhow::{Context as _, Result};
use clap::Args;
use outlast_client::{Client, Launch};
use outlast_protocol::{
    Job, OsText,
    wire::{CallRequest, Settled},
};
use outlast_system::Signal;
use serde::Deserialize;
use serde_json::json;

use super::{
    Exit, GRACE,
    foreground_call::ForegroundCall,
    output::{ended_as_usual, remark, standing, write},
    printing::Reader,
    race::Race,
};

/// The variable that holds the [`Options`], since a shell's arguments have no room for them.
const OPTIONS: &str = "OUTLAST_SHIM";

/// This process's arguments, with `-c SCRIPT` read as the verb `shim` when the plugin started it.
pub(super) fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = env::args_os().collect();
    let is_shell_call =
        matches!(&arguments[..], [_, .., flag, _] if flag == "-c" || flag == "-Command");
    if is_shell_call && env::var_os(OPTIONS).is_some() {
        arguments.splice(1..1, ["shim".into(), "--".into()]);
    }
    arguments
}

#[derive(Deserialize)]
struct Options {
    /// The job's name and call id. The first release's plugin looks for it in the output, as the
    /// sign that the ending was not shown.
    name: String,
    /// The shell that opencode would have started.
    shell: String,
    background: bool,
    /// Whether to keep running along with a background job, so that opencode lists the job.
    #[serde(default)]
    follow: bool,
    /// The job's timeout. With 0, the config decides.
    timeout_ms: u64,
}

#[derive(Args, Debug)]
pub(super) struct Shim {
    /// The arguments for the shell. The last one is the script
    #[arg(required = true)]
    pub(super) arguments: Vec<String>,
}

impl Shim {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        let options = env::var(OPTIONS).with_context(|| format!("cannot read {OPTIONS}"))?;
        let Options { name, shell, background, follow, timeout_ms } =
            serde_json::from_str(&options).with_context(|| format!("wrong {OPTIONS}"))?;
        let mut caller = outlast_plugins::shell::current_caller();
        if let Some(env) = &mut caller.env {
            env.retain(|(name, _)| !matches!(name, OsText::Text(name) if name == OPTIONS));
        }
        let argv = [&[shell], &self.arguments[..]].concat();
        let request = CallRequest {
            tool: "shell".into(),
            input: Some(json!({"argv": argv, "description": self.arguments.last()})),
            background: Some(background),
            name: Some(name.clone()),
            call_id: Some(name.clone()),
            timeout: (timeout_ms > 0).then(|| Duration::from_millis(timeout_ms)),
            caller: Some(caller),
            ..CallRequest::default()
        };
        let leaves = background && !follow;
        let race = Race::new();
        let call = ForegroundCall::with_output(client, &race, &request);
        // TERM is caught before the launch. When this process exits, the job then either does not
        // exist, or exists for the plugin to cancel.
        let mut terminated = race.catch(&[Signal::Terminate])?;
        let farewell = format!("no longer following {name}");
        call.spawn(move |call| {
            terminated.next();
            call.signalled_job()?;
            if leaves {
                // The other thread is about to print the placeholder and end the race. This wait
                // runs out only if stdout has stalled.
                sleep(GRACE);
            }
            // opencode also sends TERM when it reloads or quits, so the plugin decides whether to
            // cancel the job.
            remark(farewell);
            Ok(Some(Exit::GOES_ON))
        })?;
        let printing = (!leaves).then(|| call.print_output(Reader::Agent)).transpose()?;
        let lost = format!("lost sight of {name}");
        call.spawn(move |call| {
            let launch = call.launch(request).with_context(|| format!("cannot start {name}"))?;
            match printing {
                Some(printing) => attend(call, launch, printing).context(lost),
                None => write(placeholder(&name, &launch.job).as_bytes()).map(|()| Some(Exit::OK)),
            }
        })?;
        call.outcome(&race)
    }
}

/// Waits for the job's ending, and withholds its notice until all its output has been shown.
fn attend(
    call: &ForegroundCall,
    launch: Launch,
    printing: JoinHandle<bool>,
) -> Result<Option<Exit>> {
    let (report, _claim) = match launch.settle()?.split() {
        (Settled::Finished(report), claim) => (report, claim),
        // Outlast has detached the job, but opencode still waits for this process. So keep waiting
        // for the job.
        (Settled::Detached(job), _) => call.client.wait(job.id, None, false)?.split(),
    };
    call.settle();
    if printing.join().unwrap_or(true) {
        return Ok(None);
    }
    if !ended_as_usual(&report.job) {
        remark(standing(&report.job));
    }
    Ok(Some(Exit::of(&report.job)))
}

fn placeholder(name: &str, job: &Job) -> String {
    let log = job.log_path.iter().map(|log| format!("Its output goes to {}.\n", log.display()));
    format!(
        "The command goes on in the background as {id}, named {name}.\n{log}\
         One notice with its output and exit code will come when it ends. Do not poll or sleep: \
         do other work, or end your turn. `outlast cancel {id}` stops it.\n",
        id = job.id,
        log = log.collect::<String>(),
    )
}
