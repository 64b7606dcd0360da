//! `outlast reload`.

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::wire::Activation;

use super::{Exit, Output, output::table};

#[derive(Args)]
pub(super) struct Reload {}

impl Reload {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let activation = client.reload()?;
        out.print(&activation, describe)?;
        for (plugin, error) in &activation.errors {
            out.failure("plugin", format_args!("the plugin {plugin} did not start: {error}"));
        }
        Ok(if activation.failed.is_empty() { Exit::OK } else { Exit::ERROR })
    }
}

fn describe(Activation { kept, stopped, started, failed, .. }: &Activation) -> String {
    let groups = [("kept", kept), ("stopped", stopped), ("started", started), ("failed", failed)];
    let groups = groups.into_iter().filter(|(_, plugins)| !plugins.is_empty());
    table(groups.map(|(what, plugins)| vec![what.into(), plugins.join(", ")]))
}
