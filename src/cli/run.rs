//! `outlast run`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{units::parse_duration, wire::CallRequest};

use super::{
    Exit, Output,
    foreground::{self, Showing},
    keyboard::Typing,
    options::JobOptions,
};

#[derive(Args, Debug, Default)]
pub(super) struct Run {
    /// Move the job to the background after this long
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    background_after: Option<Duration>,
    /// For use in a pipeline: pass stdin to the job, and keep its stderr separate from its stdout
    #[arg(long, conflicts_with = "pty")]
    pipe: bool,
    #[command(flatten)]
    pub(super) job: JobOptions,
}

impl Run {
    pub(super) fn of(job: JobOptions) -> Self {
        Self { job, ..Self::default() }
    }

    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let background_after = Some(self.background_after.unwrap_or_default());
        let typing = self.job.typing();
        let mut call = CallRequest { background_after, ..self.job.into_call()? };
        if !self.pipe {
            return foreground::run(client, call, typing, Showing::Output, out);
        }
        // `--pipe` needs a keeper that gets its orders before it starts the job, and only a lent
        // keeper does.
        ensure!(
            outlast_system::CAN.lend_keepers,
            "--pipe is not supported on {}",
            outlast_system::NAME
        );
        call.input.get_or_insert_default()["stdin"] = true.into();
        foreground::run(client, call, Typing::Lines, Showing::Pipeline, out)
    }
}
