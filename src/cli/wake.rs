//! `outlast wake`, which the hooks of `outlast setup` run when an agent's turn ends.

use std::{
    env, io,
    process::{Command, Stdio},
};

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueEnum};
use outlast::{Notice, SessionId};
use outlast_client::{Client, Home};
use outlast_protocol::text::Limit;
use serde::Deserialize;

use super::{Exit, claude};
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
                leave_waiter(&client.acting_as(session_id))?;
            }
        }
        Ok(Exit::OK)
    }
}

#[derive(Deserialize)]
struct CodexInput {
    session_id: SessionId,
}

pub(super) fn hook_input<T: serde::de::DeserializeOwned>() -> Result<T> {
    serde_json::from_reader(io::stdin().lock())
        .context("stdin is not the JSON that a hook is given")
}

/// Starts the waiter as a separate process, because Codex's turn does not end until its hook has
/// exited.
fn leave_waiter(client: &Client) -> Result<()> {
    let waiter = left_behind(client, &["wake", "codex", "--detached"]);
    waiter.and_then(|mut it| it.spawn()).map(drop).context("cannot start the waiter")
}

/// A command that runs this program with `arguments`, and keeps running after this process exits.
/// Its stderr goes to the daemon's log.
pub(super) fn left_behind(client: &Client, arguments: &[&str]) -> io::Result<Command> {
    let log = Home::private_file().append(true).open(client.home().log())?;
    let mut command = Command::new(env::current_exe()?);
    command.args(arguments).arg("--dir").arg(&client.home().directory);
    command.arg(format!("--session={}", client.session()));
    outlast_system::daemon::set_apart(&mut command);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    Ok(command)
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
