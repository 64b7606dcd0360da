//! Listing the tools, and telling the host when they change.

use std::time::Duration;

use anyhow::Result;
use outlast::{Event, ToolInfo};
use outlast_client::{Async, Client};
use rmcp::model::Tool;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::Server;

/// How often a watcher looks for a daemon while there is none.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How long a host's handshake waits for servers that are starting. Codex gives up after ten seconds.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);

const INSTRUCTIONS: &str = "\
These tools run as jobs that outlast this conversation's process. A slow call moves to the \
background. Its result then comes once: as its task's result, or as an outlast-notice element \
before a later result from this server. If you can do nothing else without it, call `jobs` with the \
action `wait`.";

/// The list that the host was last given, if it has asked for one.
pub(super) type Listed = Option<Vec<ToolInfo>>;

impl Server {
    pub(super) async fn tools(&self) -> Result<Vec<Tool>> {
        let tools = self.client.tools().await?;
        self.listed.send_replace(Some(tools.clone()));
        let told = self.instructed.lock();
        Ok(tools.into_iter().map(|tool| describe(tool, &told)).collect())
    }

    /// Our own instructions, and those of the servers. If the daemon cannot give theirs in time,
    /// they reach the host with the list of tools.
    pub(super) async fn instructions(&self) -> String {
        let tools = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.client.tools()).await;
        let tools = tools.ok().and_then(Result::ok).unwrap_or_default();
        let theirs: Vec<_> = tools.into_iter().filter_map(|tool| tool.instructions).collect();
        let all = theirs.iter().fold(INSTRUCTIONS.to_owned(), |all, more| all + "\n\n" + more);
        *self.instructed.lock() = theirs;
        all
    }

    pub(super) fn tool_changes(&self) -> Changes {
        let listed = self.listed.subscribe();
        let known = listed.borrow().clone();
        Changes { client: self.client.clone(), listed, known }
    }
}

/// Describes a tool for the host. If the host did not get the server's instructions in the
/// handshake (`told`), they are added to the description.
fn describe(mut info: ToolInfo, told: &[String]) -> Tool {
    if let Some(instructions) = info.instructions.filter(|it| !told.contains(it)) {
        info.description = format!("{}\n\n{instructions}", info.description);
    }
    // A host refuses the whole list for one schema that is not an object's.
    let mut schema =
        if let Value::Object(schema) = info.input_schema { schema } else { Map::new() };
    schema.insert("type".into(), "object".into());
    let mut tool = Tool::new(info.name, info.description, schema);
    tool.annotations = info.annotations.and_then(|hints| serde_json::from_value(hints).ok());
    tool.title = tool.annotations.as_ref().and_then(|hints| hints.title.clone());
    // Claude Code would otherwise hide them behind its search for tools.
    if ["shell", "jobs"].contains(&&*tool.name) {
        tool.meta = serde_json::from_value(json!({"anthropic/alwaysLoad": true})).ok();
    }
    tool
}

/// Watches for the daemon's tools to differ from those that the host knows of.
pub(super) struct Changes {
    client: Client<Async>,
    listed: watch::Receiver<Listed>,
    known: Listed,
}

impl Changes {
    /// Returns at the next change. It waits out any absence of the daemon, and never starts one.
    pub(super) async fn next(&mut self) {
        while self.follow(&self.client.without_autostart()).await.is_err() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn follow(&mut self, client: &Client<Async>) -> Result<()> {
        let mut events = client.events();
        loop {
            tokio::select! {
                biased;
                // The host has just been given a list, which may already be out of date. Compare it
                // with the daemon's below.
                Ok(()) = self.listed.changed() => self.known.clone_from(&self.listed.borrow()),
                event = events.read() => if !matches!(event?, Event::Tools | Event::Missed) {
                    continue;
                },
            }
            let Some(known) = &mut self.known else { continue };
            let tools = client.tools().await?;
            if tools != *known {
                *known = tools;
                return Ok(());
            }
        }
    }
}
