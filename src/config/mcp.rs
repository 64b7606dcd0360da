//! `[mcp.NAME]`: one MCP server.

use std::{collections::BTreeMap, path::PathBuf};

use outlast::mcp::McpServer;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct McpTable {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<PathBuf>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

impl McpTable {
    /// The server, or what is wrong with the table.
    pub(super) fn server(&self, name: &str) -> Result<McpServer, &'static str> {
        let Self { command, args, env, cwd, url, headers } = self;
        if name.is_empty()
            || !name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it))
        {
            return Err("a name takes only letters, digits, `_` and `-`");
        }
        match (command, url) {
            (Some(_), Some(_)) | (None, None) => Err("give either `command` or `url`"),
            (Some(_), None) if !headers.is_empty() => Err("`headers` goes with `url`"),
            (Some(_), None) if cwd.as_ref().is_some_and(|cwd| cwd.is_relative()) => {
                Err("`cwd` must be an absolute path")
            }
            (Some(command), None) => {
                let server = McpServer::stdio(name, command).args(args);
                let server = env.iter().fold(server, |server, (name, to)| server.env(name, to));
                Ok(cwd.iter().fold(server, McpServer::cwd))
            }
            (None, Some(_)) if !args.is_empty() || !env.is_empty() || cwd.is_some() => {
                Err("`args`, `env` and `cwd` go with `command`")
            }
            (None, Some(url)) if !["http://", "https://"].iter().any(|it| url.starts_with(it)) => {
                Err("`url` must start with http:// or https://")
            }
            (None, Some(url)) => {
                let server = McpServer::http(name, url);
                Ok(headers.iter().fold(server, |server, (name, to)| server.header(name, to)))
            }
        }
    }
}
