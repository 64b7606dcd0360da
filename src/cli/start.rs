//! `outlast start`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use outlast_client::Client;
use outlast_protocol::{Job, wire::CallRequest};

use super::{
    Exit, Output,
    options::JobOptions,
    output::{remark, standing},
    place,
};

#[derive(Args, Debug, Default)]
#[command(group(ArgGroup::new("ready").args(["ready_pattern", "ready_port"]).multiple(true)))]
pub(super) struct Start {
    /// Wait until the job is ready. If it ends first, print its last output and fail
    #[arg(long, requires = "ready")]
    wait_ready: bool,
    #[command(flatten)]
    pub(super) job: JobOptions,
}

impl Start {
    pub(super) fn of(job: JobOptions) -> Self {
        Self { job, ..Self::default() }
    }

    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let call = CallRequest { background: Some(true), ..self.job.into_call()? };
        let mut job = client.call(call)?.job;
        explain_wait(&job, out);
        if self.wait_ready {
            job = client.wait_ready(job.id)?.job;
        }
        announce(client, &job, self.wait_ready, out)
    }
}

/// Says which jobs, or which queue, a new job has to wait for.
pub(super) fn explain_wait(job: &Job, out: Output) {
    if out.json {
        return;
    }
    for earlier in &job.after {
        remark(format_args!("{} is to run after {earlier}", job.id));
    }
    if let Some(what) = job.waits_for.as_ref().filter(|it| it.queue.is_some()) {
        remark(format_args!("{} waits for {what}", job.id));
    }
}

/// Prints a job that was launched in the background. With `must_be_ready`, the caller has waited
/// until the job was ready or had ended, and a job that is not ready is a failure.
pub(super) fn announce(
    client: &Client,
    job: &Job,
    must_be_ready: bool,
    out: Output,
) -> Result<Exit> {
    let mut exit = Exit::OK;
    if must_be_ready && !job.ready {
        let report = client.show(&job.id.to_string())?;
        remark(format_args!("{} ended before it was ready:\n{}", job.id, report.text()));
        exit = Exit::of(job).or(Exit::FAILED);
    } else if job.never_ran && !out.json {
        remark(standing(job));
    }
    if place::is_in_temporary_sandbox() && !job.state.is_final() {
        remark(
            "this job will be stopped when the sandbox of this command ends; to keep one \
             running, start it with Outlast's `shell` tool",
        );
    }
    out.print(job, |job| job.id.to_string())?;
    Ok(exit)
}
