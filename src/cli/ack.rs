//! `outlast ack`.

use anyhow::Result;
use clap::Args;

use super::Exit;
use crate::client::Client;

#[derive(Args)]
pub(super) struct Ack {
    /// Notice ids. Repeating one is harmless
    #[arg(value_name = "NOTICE", required = true)]
    notices: Vec<String>,
}

impl Ack {
    pub(super) async fn run(self, client: &Client) -> Result<Exit> {
        client.ack(self.notices.iter().map(|id| id.parse()).collect::<Result<_, _>>()?).await?;
        Ok(Exit::OK)
    }
}
