//! `DIR/config.toml`: which plugins run, and how.

mod mistake;
mod permissions;

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, Result, bail};
use mistake::Mistake;
use outlast::{
    Generation, Permission, Policies, Policy, Retention,
    shell::{Keeper, Shell},
};
use outlast_protocol::units;
pub(crate) use permissions::Permissions;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use toml::Spanned;

/// Every plugin, in the order that they start in when the config gives none.
const PLUGINS: &[&str] = &["shell", "jobs", "execute"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    plugins: Option<Vec<Spanned<String>>>,
    defaults: ToolTable,
    tool: BTreeMap<Spanned<String>, ToolTable>,
    shell: ShellTable,
    retention: RetentionTable,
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
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct ShellTable {
    program: Option<PathBuf>,
    withhold: Vec<String>,
    #[serde(with = "units::size")]
    max_log: Option<u64>,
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
        config.and_then(Self::check_names).map_err(|mistake| mistake.locate(text))
    }

    fn check_names(self) -> Result<Self, Mistake> {
        let listed = self.plugins.as_deref().unwrap_or_default();
        for (index, plugin) in listed.iter().enumerate() {
            check_name("plugin", plugin, PLUGINS)?;
            if listed[..index].contains(plugin) {
                let message = format!("the plugin {:?} is listed twice", plugin.get_ref());
                return Err(Mistake::new(plugin.span(), message));
            }
        }
        // Each plugin has one tool, of its own name.
        self.tool.keys().try_for_each(|tool| check_name("tool", tool, PLUGINS))?;
        Ok(self)
    }

    pub(crate) fn retention(&self) -> Retention {
        let mut retention = Retention::default();
        retention.max_age = self.retention.max_age.unwrap_or(retention.max_age);
        retention.max_bytes = self.retention.max_size.unwrap_or(retention.max_bytes);
        retention
    }

    pub(crate) fn policies(&self) -> Policies {
        let defaults = Policies::default().defaults(self.defaults.policy());
        self.tool
            .iter()
            .fold(defaults, |all, (name, table)| all.tool(name.get_ref(), table.policy()))
    }

    pub(crate) fn permissions(&self) -> Permissions {
        let own = |(name, table): (&Spanned<String>, &ToolTable)| {
            Some((name.get_ref().clone(), table.permission?))
        };
        Permissions {
            default: self.defaults.permission.unwrap_or(Permission::Allow),
            tools: self.tool.iter().filter_map(own).collect(),
        }
    }

    pub(crate) fn shell(&self, keeper: &Keeper) -> Shell {
        let mut shell = Shell::new(keeper.clone()).withhold(self.shell.withhold.clone());
        if let Some(program) = &self.shell.program {
            shell = shell.program(program);
        }
        if let Some(bytes) = self.shell.max_log {
            shell = shell.max_log(bytes);
        }
        shell
    }

    /// The plugins to activate, in order.
    pub(crate) fn generations(&self, keeper: &Keeper) -> Result<Vec<Generation>> {
        let ids = match &self.plugins {
            Some(listed) => listed.iter().map(|id| id.get_ref().as_str()).collect(),
            None => PLUGINS.to_vec(),
        };
        let generation = |id| match id {
            "shell" => Ok(Generation::new(id, revision(&self.shell)?, self.shell(keeper))),
            "jobs" => Ok(Generation::new(id, 0, outlast::jobs::Jobs)),
            "execute" => Ok(Generation::new(id, 0, outlast::execute::Execute::default())),
            _ => bail!("unknown plugin {id:?}"),
        };
        ids.into_iter().map(generation).collect()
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

fn check_name(kind: &str, name: &Spanned<String>, valid: &[&str]) -> Result<(), Mistake> {
    if valid.contains(&name.get_ref().as_str()) {
        return Ok(());
    }
    Err(Mistake::unknown(name.span(), kind, name.get_ref(), valid))
}

/// Changes with a table's values, and not with its comments or layout.
fn revision(table: &impl Serialize) -> Result<u64> {
    let digest = Sha256::digest(serde_json::to_vec(table)?);
    Ok(u64::from_le_bytes(std::array::from_fn(|index| digest[index])))
}
