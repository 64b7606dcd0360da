//! Where each host keeps its config, and what Outlast puts there.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use outlast_system::{CAN, NAME};

use super::{
    Parts, Program, Unwanted, claude, json,
    own_file::OwnFile,
    plugin::{self, Plugin},
    toml,
};
use crate::cli::heavy::{Host, Setup};

impl Setup {
    /// Whether Claude Code's own Bash calls are to be jobs. The prefix that does it is an sh script.
    fn takes_bash(&self) -> bool {
        CAN.count_on_sh && !self.no_bash && !self.remove
    }

    /// The plugin of a host that takes one.
    pub(super) fn plugin(&self, project: Option<&Path>) -> Result<Option<Plugin>> {
        let (folder, sources) = match self.host {
            Host::Opencode => (opencode_plugins(project)?.join("outlast"), &plugin::OPENCODE),
            Host::Pi => {
                let config = project.map(|root| root.join(".pi"));
                let config = or_home(config.or(variable("PI_CODING_AGENT_DIR")), ".pi/agent")?;
                (config.join("extensions/outlast"), &plugin::PI)
            }
            Host::Claude | Host::Codex => return Ok(None),
        };
        Ok(Some(Plugin { folder, sources }))
    }

    pub(super) fn parts(&self, program: &Program, project: Option<&Path>) -> Result<Parts> {
        let within = |name: &str| project.map(|root| root.join(name));
        let program = || program.clone();
        Ok(match self.host {
            Host::Opencode => {
                ensure!(
                    CAN.count_on_sh || self.remove,
                    "the opencode plugin is not supported on {NAME}: its shell shims need sh and \
                     symlinks. Add `outlast mcp` to opencode as an MCP server, or use WSL"
                );
                // The first release's plugin was this one file.
                let file = OwnFile::new("", "//", &program(), plugin::in_string_literal);
                let path = opencode_plugins(project)?.join("outlast.ts");
                vec![(path, Box::new(Unwanted(Box::new(file))))]
            }
            Host::Pi => Vec::new(),
            Host::Claude => claude::parts(&program(), project, self.takes_bash())?,
            Host::Codex => {
                let config =
                    or_home(within(".codex").or_else(|| variable("CODEX_HOME")), ".codex")?;
                vec![
                    (config.join("config.toml"), Box::new(toml::Server(program()))),
                    (
                        config.join("hooks.json"),
                        Box::new(json::Hook::new("Stop", &program(), "wake codex")),
                    ),
                ]
            }
        })
    }

    /// What is left for the user to do.
    pub(crate) fn next_step(&self) -> &'static str {
        match self.host {
            Host::Opencode => "restart opencode to load the plugin",
            Host::Pi => "restart pi to load the extension",
            Host::Claude if self.no_bash => "restart Claude Code to load the server and the hooks",
            Host::Claude if !self.takes_bash() => {
                "restart Claude Code to load the server and the hooks. Its own Bash calls are \
                 left alone, since the prefix that makes jobs of them needs sh"
            }
            Host::Claude => {
                "restart Claude Code. Its own Bash calls will run as jobs, through \
                 CLAUDE_CODE_SHELL_PREFIX, and those in the background will outlast it. Its \
                 permission rules and sandbox still hold. --no-bash leaves Bash alone"
            }
            Host::Codex => "restart Codex and trust the hook in /hooks, or no thread is woken",
        }
    }
}

fn opencode_plugins(project: Option<&Path>) -> Result<PathBuf> {
    let config = project
        .map(|root| root.join(".opencode"))
        .or_else(|| variable("OPENCODE_CONFIG_DIR"))
        .or_else(|| Some(variable("XDG_CONFIG_HOME")?.join("opencode")));
    Ok(or_home(config, ".config/opencode")?.join("plugins"))
}

pub(super) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(super) fn or_home(path: Option<PathBuf>, name: &str) -> Result<PathBuf> {
    path.or_else(|| Some(env::home_dir()?.join(name))).context("there is no home directory")
}
