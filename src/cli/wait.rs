//! `outlast wait`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{Report, units::parse_duration};

use super::{Exit, GRACE, Output, deadline, output::standing, several};

#[derive(Args, Debug, Default)]
pub(super) struct Wait {
    /// Job ids, id prefixes or names [default: the session's latest job]
    #[arg(value_name = "ID")]
    jobs: Vec<String>,
    /// Return as soon as one of the jobs ends
    #[arg(long)]
    any: bool,
    /// Stop waiting after this long, and exit with 75. The jobs keep running
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Leave the jobs' notices in the inbox
    #[arg(long)]
    peek: bool,
}

impl Wait {
    pub(super) fn of(jobs: Vec<String>) -> Self {
        Self { jobs, ..Self::default() }
    }

    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let deadline = self.timeout.map(deadline);
        let client = deadline.map_or_else(|| client.clone(), |at| client.due(at, GRACE));
        let mut jobs = Vec::new();
        for reference in &self.jobs {
            jobs.push(client.resolve(Some(reference))?);
        }
        if jobs.is_empty() {
            jobs.push(client.resolve(None)?);
        }
        let count = jobs.len();
        let words = |report: &Report| match count {
            1 => outlast_protocol::text::plain(&report.text()),
            _ => format!("==> {} <==\n{}", standing(&report.job), report.output),
        };
        let wait = |job| {
            let (client, peek) = (client.clone(), self.peek);
            move || client.wait(job, deadline, peek).map(|held| vec![held])
        };
        let batches: Box<dyn Iterator<Item = _>> = match self.any && count > 1 {
            true => Box::new(several::as_they_come(jobs.into_iter().map(wait).collect())?),
            false => Box::new(client.wait_each(jobs, deadline, self.peek)),
        };

        let (mut exit, mut unfinished) = (Exit::OK, Vec::new());
        for batch in batches {
            let (ended, others): (Vec<_>, _) =
                batch?.into_iter().partition(|held| held.value.job.state.is_final());
            unfinished.extend(others.into_iter().map(|held| held.value));
            let mut told = Vec::new();
            let printed = ended.iter().try_for_each(|held| {
                out.print(&held.value, words).map(|()| told.extend(held.claim.notices()))
            });
            client.ack(told)?;
            printed?;
            exit = ended.iter().map(|held| Exit::of(&held.value.job)).fold(exit, Exit::or);
            if self.any && !ended.is_empty() {
                return Ok(exit);
            }
        }
        unfinished.iter().try_for_each(|report| out.print(report, words))?;
        Ok(if unfinished.is_empty() { exit } else { Exit::GOES_ON })
    }
}
