//! `outlast restart`.

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{OsText, wire::RestartRequest};

use super::{Exit, Output, options::variable, start::announce};

#[derive(Args)]
pub(super) struct Restart {
    #[arg(value_name = "ID")]
    job: String,
    /// Return when it is ready, and fail with the end of its output if it ends first
    #[arg(long)]
    wait_ready: bool,
    /// Set a variable. Those that the job was given must be given again, since no value is stored
    #[arg(long, value_name = "K=V", value_parser = variable())]
    env: Vec<(String, OsText)>,
}

impl Restart {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let request = RestartRequest {
            env: self.env.into_iter().collect(),
            caller: Some(outlast_plugins::shell::current_caller()),
            wait_ready: self.wait_ready,
            ..RestartRequest::default()
        };
        let job = client.restart(client.resolve(Some(&self.job))?, request)?;
        announce(client, job, self.wait_ready, out)
    }
}
