//! `outlast wake`, which the hooks of `outlast setup` run when an agent's turn ends.

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueEnum};
use outlast_client::Client;
use outlast_protocol::{Notice, SessionId, text::Limit};
use serde::Deserialize;

use super::{
    Exit, claude,
    hook_process::{detached_command, hook_input},
};
use crate::wake::{Agent, deliver};

#[derive(Args)]
pub(super) struct Wake {
    /// The agent to wake
    host: Host,
    /// Wait for the notices of --session. The Codex hook starts this in the background
    #[arg(long)]
    detached: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Host {
    Claude,
    Codex,
}

impl Wake {
    pub(super) fn run(self, client: &Client) -> Result<Exit> {
        match self.host {
            Host::Claude => return claude::wake(client),
            Host::Codex if self.detached => while deliver(client, &Thread(client.session()))? {},
            Host::Codex => {
                let CodexInput { session_id } = hook_input()?;
                spawn_waiter(&client.acting_as(session_id))?;
            }
        }
        Ok(Exit::OK)
    }
}

#[derive(Deserialize)]
struct CodexInput {
    session_id: SessionId,
}

/// Starts the waiter as a separate process, because Codex's turn does not end until its hook has
/// exited.
fn spawn_waiter(client: &Client) -> Result<()> {
    let waiter = detached_command(client, &["wake", "codex", "--detached"]);
    waiter.and_then(|mut it| it.spawn()).map(drop).context("cannot start the waiter")
}

/// A conversation of Codex.
struct Thread<'a>(&'a SessionId);

impl Agent for Thread<'_> {
    const ROOM: Limit = Limit::RESULT;

    fn wake(&self, notices: &[Notice]) -> Result<()> {
        let mut codex = outlast_system::group::command("codex".as_ref()).into_std();
        codex.args(["queue", "--thread", self.0.as_str(), "--message", &Notice::text_of(notices)]);
        let status = codex.status().context("cannot run `codex queue`")?;
        ensure!(
            status.success(),
            "`codex queue` failed ({status}); the notices of {} stay",
            self.0
        );
        Ok(())
    }
}
