//! `DIR/config.toml`: which plugins run, and how.

mod mcp;
mod mistake;
mod notify;
mod permissions;
mod remote;
mod shell;

use std::{collections::BTreeMap, fs, io, num::NonZeroUsize, path::Path, time::Duration};

use anyhow::{Context as _, Result};
pub(crate) use mcp::Environment;
use mcp::{McpTable, Resolved, Unusable};
use mistake::Mistake;
pub(crate) use notify::NotifyTable;
use outlast::{
    Generation, Permission, Policies, Policy, Retention,
    mcp::McpTasks,
    remote::{Remote, Remotes},
    shell::{Keeper, Shell},
};
use outlast_protocol::units;
pub(crate) use permissions::Permissions;
use remote::RemoteTable;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use shell::ShellTable;
use toml::Spanned;

/// The plugins that need no table. Unless the config lists its own, they start in this order, and
/// the MCP servers after them.
const PLUGINS: &[&str] = &["shell", "jobs", "execute"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    plugins: Option<Vec<Spanned<String>>>,
    defaults: ToolTable,
    tool: BTreeMap<Spanned<String>, ToolTable>,
    shell: ShellTable,
    mcp: BTreeMap<Spanned<String>, McpTable>,
    queue: BTreeMap<String, QueueTable>,
    remote: BTreeMap<Spanned<String>, RemoteTable>,
    retention: RetentionTable,
    pub(crate) notify: Option<NotifyTable>,
}

/// `[queue.NAME]`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct QueueTable {
    parallel: NonZeroUsize,
}

/// `[defaults]` and `[tool.NAME]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct ToolTable {
    #[serde(with = "units::duration")]
    timeout: Option<Duration>,
    #[serde(with = "units::duration")]
    idle_timeout: Option<Duration>,
    #[serde(with = "units::duration")]
    background_after: Option<Duration>,
    allow_background: Option<bool>,
    permission: Option<Permission>,
    /// Confirms that this is an external job's tool name, and not a misspelling of one of the
    /// daemon's tools.
    external: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct RetentionTable {
    #[serde(with = "units::duration")]
    max_age: Option<Duration>,
    #[serde(with = "units::size")]
    max_size: Option<u64>,
}

impl Config {
    /// Reads the file. One that does not exist is an empty one.
    pub(crate) fn load(path: &Path) -> Result<Self> {
        match fs::read_to_string(path) {
            Ok(text) => Self::parse(&text).with_context(|| format!("{} is wrong", path.display())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let config = toml::from_str::<Self>(text).map_err(Mistake::from);
        config.and_then(Self::check).map_err(|mistake| mistake.locate(text))
    }

    fn check(self) -> Result<Self, Mistake> {
        for (name, table) in &self.mcp {
            let wrong = |why| Mistake::new(name.span(), format!("[mcp.{name}]: {why}"));
            table.check(name.get_ref()).map_err(wrong)?;
        }
        for (name, table) in &self.remote {
            let wrong = |why| Mistake::new(name.span(), format!("[remote.{name}]: {why}"));
            table.check(name.get_ref()).map_err(wrong)?;
        }
        let known = self.known_plugins();
        let listed = self.plugins.as_deref().unwrap_or_default();
        for (index, plugin) in listed.iter().enumerate() {
            check_name("plugin", plugin, &known)?;
            if listed[..index].contains(plugin) {
                let message = format!("the plugin {:?} is listed twice", plugin.get_ref());
                return Err(Mistake::new(plugin.span(), message));
            }
        }
        // Each of `PLUGINS` has one tool, with the plugin's name. For an MCP server's tools, only
        // the prefix is known before it starts.
        let served = self.mcp.keys().map(|server| format!("{server}_TOOL"));
        let tools: Vec<_> = PLUGINS.iter().map(ToString::to_string).chain(served).collect();
        for (tool, _) in self.tool.iter().filter(|(_, table)| !table.external) {
            let name = tool.get_ref();
            let is_served = self.mcp.keys().any(|server| name.starts_with(&format!("{server}_")));
            // An external job can have any tool name, so an unknown name is allowed. But one that
            // is a single edit from a known name is probably a typo.
            let is_near =
                |one: &str, other: &str| strsim::osa_distance(&one.to_lowercase(), other) <= 1;
            let prefix = name.split('_').next().unwrap_or_default();
            let is_typo = PLUGINS.iter().any(|known| is_near(name, known))
                || self.mcp.keys().any(|server| is_near(prefix, server.get_ref()));
            if is_typo && !is_served {
                check_name("tool", tool, &tools)
                    .map_err(|it| it.advise("if the name is right, add `external = true`"))?;
            }
        }
        Ok(self)
    }

    fn known_plugins(&self) -> Vec<String> {
        let servers = self.mcp.keys().map(|server| format!("mcp.{server}"));
        PLUGINS.iter().map(ToString::to_string).chain(servers).collect()
    }

    pub(crate) fn retention(&self) -> Retention {
        let mut retention = Retention::default();
        retention.max_age = self.retention.max_age.unwrap_or(retention.max_age);
        retention.max_size = self.retention.max_size.unwrap_or(retention.max_size);
        retention
    }

    pub(crate) fn policies(&self) -> Policies {
        let defaults = Policies::default().defaults(self.defaults.policy());
        let queues =
            self.queue.iter().fold(defaults, |all, (name, it)| all.queue(name, it.parallel));
        self.tool.iter().fold(queues, |all, (name, table)| all.tool(name.get_ref(), table.policy()))
    }

    pub(crate) fn permissions(&self) -> Permissions {
        let own = |(name, table): (&Spanned<String>, &ToolTable)| {
            Some((name.get_ref().clone(), table.permission?))
        };
        let of_remote = |(name, table): (&Spanned<String>, &RemoteTable)| {
            Some((name.get_ref().clone(), table.permission?))
        };
        Permissions {
            remotes: self.remote.iter().filter_map(of_remote).collect(),
            default: self.defaults.permission.unwrap_or(Permission::Allow),
            tools: self.tool.iter().filter_map(own).collect(),
        }
    }

    pub(crate) fn shell(&self, keeper: &Keeper) -> Shell {
        self.shell.shell(keeper)
    }

    pub(crate) fn remotes(&self) -> BTreeMap<&str, Remote> {
        self.remote.iter().map(|(name, table)| (&**name.get_ref(), table.remote())).collect()
    }

    /// The recoverer of MCP tasks. It covers every server that has a table, even one that `plugins`
    /// leaves out.
    pub(crate) fn mcp_tasks(&self, environment: &Environment) -> McpTasks {
        McpTasks::new(self.mcp.iter().filter_map(|(name, table)| {
            Some(table.server(name.get_ref(), table.resolve(environment).ok()?, environment))
        }))
    }

    /// The plugins to activate, in order. A plugin's count in `failures` is part of its revision,
    /// so the runtime starts a failed plugin again at the next reload.
    pub(crate) fn generations(
        &self,
        keeper: &Keeper,
        remotes: &Remotes,
        environment: &Environment,
        failures: &BTreeMap<String, u64>,
    ) -> Result<Vec<Generation>> {
        let ids = match &self.plugins {
            Some(listed) => listed.iter().map(|id| id.get_ref().clone()).collect(),
            None => self.known_plugins(),
        };
        let generation = |id: &str| {
            let attempt = failures.get(id);
            Ok(match id {
                "shell" => {
                    // The tool's description names the remotes.
                    let revision =
                        revision(&(attempt, &self.shell, Vec::from_iter(self.remote.keys())))?;
                    Generation::new(id, revision, self.shell(keeper).remotes(remotes.clone()))
                }
                "jobs" => Generation::new(id, revision(&attempt)?, outlast::jobs::Jobs),
                "execute" => {
                    Generation::new(id, revision(&attempt)?, outlast::execute::Execute::default())
                }
                _ => self.server(id, environment, attempt)?,
            })
        };
        let is_on = |id: &&String| self.server_table(id).is_none_or(|(_, it)| it.is_enabled());
        ids.iter().filter(is_on).map(|id| generation(id)).collect()
    }

    fn server_table(&self, id: &str) -> Option<(&str, &McpTable)> {
        let (name, table) = self.mcp.get_key_value(id.strip_prefix("mcp.")?)?;
        Some((name.get_ref(), table))
    }

    /// The plugin of one MCP server. If its entry cannot run, for example because a variable is
    /// unset, only this plugin fails.
    fn server(&self, id: &str, all: &Environment, attempt: Option<&u64>) -> Result<Generation> {
        let (name, table) =
            self.server_table(id).with_context(|| format!("unknown plugin {id:?}"))?;
        let entry = match table.resolve(all) {
            Ok(entry) => entry,
            Err(why) => {
                let revision = revision(&(attempt, &why))?;
                return Ok(Generation::new(id, revision, Unusable { name: name.into(), why }));
            }
        };
        let inherited = all.without(&self.shell.withhold);
        let stable = matches!(entry, Resolved::Stdio { .. }).then(|| inherited.stable());
        let revision = revision(&(attempt, table, &entry, stable))?;
        Ok(Generation::new(id, revision, table.server(name, entry, &inherited)))
    }
}

impl ToolTable {
    fn policy(&self) -> Policy {
        let mut policy = Policy::default();
        policy.timeout = self.timeout;
        policy.idle_timeout = self.idle_timeout;
        policy.background_after = self.background_after;
        policy.allow_background = self.allow_background;
        policy
    }
}

fn check_name(kind: &str, name: &Spanned<String>, valid: &[String]) -> Result<(), Mistake> {
    if valid.contains(name.get_ref()) {
        return Ok(());
    }
    let valid: Vec<_> = valid.iter().map(String::as_str).collect();
    Err(Mistake::unknown(name.span(), kind, name.get_ref(), &valid))
}

/// A hash of a table's values. Comments and layout do not affect it.
fn revision(table: &impl Serialize) -> Result<u64> {
    let digest = Sha256::digest(serde_json::to_vec(table)?);
    Ok(u64::from_le_bytes(std::array::from_fn(|index| digest[index])))
}
