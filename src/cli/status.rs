//! `outlast status`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Output, output::table};
use crate::client::Client;

#[derive(Args)]
pub(super) struct Status {
    /// Print one short line, for a status bar
    #[arg(long)]
    line: bool,
}

impl Status {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<Exit> {
        out.print(&client.status().await?, |status| {
            if self.line {
                return format!("{} running", status.running);
            }
            let fields = [
                ("pid", status.pid.to_string()),
                ("version", status.version.clone()),
                ("socket", status.socket.display().to_string()),
                ("session", client.session().to_string()),
                ("running", status.running.to_string()),
                ("recovered", status.recovered.to_string()),
            ];
            table(fields.map(|(name, value)| vec![name.into(), value]))
        })?;
        Ok(Exit::OK)
    }
}
