//! `outlast restart`.

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::{OsText, wire::RestartRequest};

use super::{
    Exit, Output,
    options::variable,
    start::{announce, explain_wait},
};

#[derive(Args)]
pub(super) struct Restart {
    /// A job's id, id prefix or name
    #[arg(value_name = "ID")]
    job: String,
    /// Wait until the new job is ready. If it ends first, print its last output and fail
    #[arg(long)]
    wait_ready: bool,
    /// Set an environment variable. Values are not stored, so repeat each --env that the job was
    /// started with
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
        // With `wait_ready`, the daemon answers only once the new job is ready or has ended.
        let job = client.restart(client.resolve(Some(&self.job))?, request)?;
        explain_wait(&job, out);
        announce(client, &job, self.wait_ready, out)
    }
}
