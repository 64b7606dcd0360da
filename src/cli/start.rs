//! `outlast start`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use outlast::Job;
use outlast_client::Client;
use outlast_protocol::wire::CallRequest;

use super::{Exit, Output, options::JobOptions, output::remark, place};

#[derive(Args)]
#[command(group(ArgGroup::new("ready").args(["ready_pattern", "ready_port"]).multiple(true)))]
pub(super) struct Start {
    /// Wait until the job is ready. If it ends first, print its last output and fail
    #[arg(long, requires = "ready")]
    wait_ready: bool,
    #[command(flatten)]
    pub(super) job: JobOptions,
}

impl Start {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let call = CallRequest { background: Some(true), ..self.job.into_call()? };
        announce(client, client.call(call)?.job, self.wait_ready, out)
    }
}

/// Prints a job that was launched in the background, if asked only once it is ready.
pub(super) fn announce(
    client: &Client,
    mut job: Job,
    wait_ready: bool,
    out: Output,
) -> Result<Exit> {
    if !out.json {
        for earlier in &job.after {
            remark(format_args!("{} is to run after {earlier}", job.id));
        }
        if let Some(what) = job.waits_for.as_ref().filter(|it| it.queue.is_some()) {
            remark(format_args!("{} waits for {what}", job.id));
        }
    }
    let mut exit = Exit::OK;
    if wait_ready {
        let report = client.wait_ready(job.id)?;
        if !report.job.ready {
            remark(format_args!("{} ended before it was ready:\n{}", job.id, report.text()));
            exit = Exit::of(&report.job).or(Exit::FAILED);
        }
        job = report.job;
    } else if job.never_ran && !out.json {
        remark(format_args!("{} {}", job.id, job.summary()));
    }
    if place::is_in_passing_sandbox() && !job.state.is_final() {
        remark(
            "this job will be stopped when the sandbox of this command ends; to keep one \
                 running, start it with Outlast's `shell` tool",
        );
    }
    out.print(&job, |job| job.id.to_string())?;
    Ok(exit)
}
