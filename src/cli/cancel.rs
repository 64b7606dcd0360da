//! `outlast cancel`.

use anyhow::Result;
use clap::Args;
use futures::{StreamExt as _, stream};

use super::{Exit, Output, output::remark};
use crate::{client::Client, http::wire::Cancelled};

/// How many jobs are stopped at once. Each takes a descriptor.
const AT_ONCE: usize = 200;

#[derive(Args)]
pub(super) struct Cancel {
    /// Ids, starts of ids, or names
    #[arg(value_name = "ID", required = true)]
    jobs: Vec<String>,
}

impl Cancel {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let cancel = async |job: &String| client.cancel(client.resolve(Some(job)).await?).await;
        let mut answers = stream::iter(&self.jobs).map(cancel).buffered(AT_ONCE);
        let mut exit = Exit::OK;
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(held) => {
                    out.print(&held.value, describe)?;
                    held.ack().await?;
                }
                // One wrong id does not spare the other jobs.
                Err(error) => {
                    remark(format_args!("{error:#}"));
                    exit = Exit::ERROR;
                }
            }
        }
        Ok(exit)
    }
}

fn describe(Cancelled { id, cancelled }: &Cancelled) -> String {
    if *cancelled { format!("{id} was cancelled") } else { format!("{id} had already ended") }
}
