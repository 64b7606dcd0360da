//! Telling whether Claude Code has stopped a background Bash call, or is quitting.
//!
//! Claude Code sends the call the same signal in both cases, and then kills its whole process tree.
//! So a process outside that tree waits to see whether Claude Code exits, and cancels the job if it
//! does not.

use std::{io, time::Duration};

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::JobId;

use super::host;
use crate::{cli::hook_process::detached_command, wake::Pairing};

/// When Claude Code signals its commands in order to quit, it usually exits within this time.
const USUAL_EXIT: Duration = Duration::from_secs(3);
/// How long quitting can take when Claude Code runs slow hooks.
const SLOW_EXIT: Duration = Duration::from_secs(90);

#[derive(Args)]
pub(in crate::cli) struct CancelUnlessQuitting {
    pub(super) job: JobId,
    /// Outlast's MCP server was running when the call began
    #[arg(long)]
    pub(super) has_server: bool,
}

impl CancelUnlessQuitting {
    /// Starts the process that waits, outside the call's process tree.
    pub(super) fn spawn(self, client: &Client) -> io::Result<()> {
        let job = self.job.to_string();
        let mut command = detached_command(client, &["claude", "cancel-unless-quitting", &job])?;
        command.args(self.has_server.then_some("--has-server")).spawn().map(drop)
    }

    pub(super) fn run(self, client: &Client) -> Result<()> {
        let host = host();
        // Claude Code closes its MCP servers before it runs its exit hooks. If our server is gone,
        // Claude Code is quitting, however slowly.
        let is_closing = || self.has_server && Pairing::find(client.home(), host).is_none();
        let has_quit = host.exits_within(Some(USUAL_EXIT))
            || (is_closing() && host.exits_within(Some(SLOW_EXIT)));
        if !has_quit && !client.show(&self.job.to_string())?.job.state.is_final() {
            client.cancel(self.job)?.ack()?;
        }
        Ok(())
    }
}
