//! `outlast prune`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{
    units::{format_size, parse_duration, parse_size},
    wire::{PruneReport, PruneRequest},
};

use super::{Exit, Output};

#[derive(Args)]
pub(super) struct Prune {
    /// Remove jobs that ended longer ago than this; 0 means all [default: the config's retention.max_age]
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    max_age: Option<Duration>,
    /// Remove the oldest jobs until the logs and results fit in this size [default: the config's
    /// retention.max_size]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
}

impl Prune {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let request = PruneRequest { max_age: self.max_age, max_size: self.max_size };
        out.print(&client.prune(request)?, describe)?;
        Ok(Exit::OK)
    }
}

fn describe(report: &PruneReport) -> String {
    let jobs = |count| format!("{count} finished job{}", if count == 1 { "" } else { "s" });
    let freed = format_size(report.freed_bytes);
    let mut words = format!("Removed {} and freed {freed}.\n", jobs(report.removed));
    for (count, reason) in [
        (report.kept_recent, "within the limits of age and size"),
        (report.kept_unacknowledged, "with a notice in an inbox; `outlast inbox --ack` clears it"),
        (report.kept_with_leftovers, "with processes still running; `outlast cancel` stops them"),
        (report.kept_out_of_reach, "with files on a remote that cannot be reached"),
    ] {
        if count > 0 {
            words += &format!("Kept {} {reason}.\n", jobs(count));
        }
    }
    words
}
