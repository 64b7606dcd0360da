//! `outlast cancel`.

use std::env;

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{Job, JobState, wire::Cancelled};

use super::{Exit, Output, output::remark, several};

#[derive(Args)]
pub(super) struct Cancel {
    /// Job ids, id prefixes or names
    #[arg(value_name = "ID", required_unless_present = "all")]
    jobs: Vec<String>,
    /// Stop all the session's unfinished jobs
    #[arg(long, conflicts_with = "jobs")]
    all: bool,
}

impl Cancel {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        if !self.all {
            return cancel_each(client, self.jobs, out);
        }
        let mut jobs = client.jobs()?;
        // Nested jobs are cancelled with their parents. The job that this process runs in is
        // skipped, because cancelling it would kill this process.
        let own = env::var("OUTLAST_JOB").ok().and_then(|id| id.parse().ok());
        jobs.retain(|job| !job.state.is_final() && job.parent.is_none() && Some(job.id) != own);
        if jobs.is_empty() && !out.json {
            remark(format_args!("session {} has no unfinished job", client.session()));
        }
        // Waiting jobs are cancelled first. Otherwise they would start as the running ones free
        // their places in a queue.
        let (waiting, rest) = jobs.into_iter().partition(|job| job.state == JobState::Waiting);
        let ids = |jobs: Vec<Job>| jobs.iter().map(|job| job.id.to_string()).collect();
        Ok(cancel_each(client, ids(waiting), out)?.or(cancel_each(client, ids(rest), out)?))
    }
}

fn cancel_each(client: &Client, jobs: Vec<String>, out: Output) -> Result<Exit> {
    let cancel = |job: String| {
        let client = client.clone();
        move || {
            let held = client.cancel(client.resolve(Some(&job))?)?;
            let words = if out.json { String::new() } else { describe(&client, &held.value) };
            anyhow::Ok((held, words))
        }
    };
    let mut exit = Exit::OK;
    for answer in several::in_order(jobs.into_iter().map(cancel).collect()) {
        match answer {
            Ok((held, words)) => {
                out.print(&held.value, |_| words)?;
                held.ack()?;
            }
            // The other jobs are still cancelled after one wrong id.
            Err(error) => {
                out.error(&error);
                exit = exit.or(Exit::after(&error));
            }
        }
    }
    Ok(exit)
}

fn describe(client: &Client, Cancelled { id, cancelled }: &Cancelled) -> String {
    if !cancelled {
        return format!("{id} had already ended");
    }
    match client.show(&id.to_string()).map(|report| report.job.state) {
        // A job that was never stored is unknown by now. Such a job leaves nothing running, so it
        // was the job itself that was cancelled.
        Ok(JobState::Cancelled) | Err(_) => format!("{id} was cancelled"),
        Ok(state) => format!("{id} had ended as {state}; what it left running is stopped"),
    }
}
