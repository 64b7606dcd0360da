//! `DIR/config.toml`: which plugins run, and how.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, Result, bail};
use outlast::{
    Generation, Policies, Policy,
    shell::{Keeper, Shell},
};
use outlast_protocol::units;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use toml::Spanned;

/// Every plugin, in the order that they start in when the config gives none.
const PLUGINS: &[&str] = &["shell", "jobs"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    plugins: Option<Vec<Spanned<String>>>,
    defaults: ToolTable,
    tool: BTreeMap<String, ToolTable>,
    shell: ShellTable,
}

/// `[defaults]` and `[tool.NAME]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ToolTable {
    #[serde(with = "units::duration")]
    timeout: Option<Duration>,
    #[serde(with = "units::duration")]
    idle_timeout: Option<Duration>,
    #[serde(with = "units::duration")]
    background_after: Option<Duration>,
    allow_background: Option<bool>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ShellTable {
    program: Option<PathBuf>,
    withhold: Vec<String>,
    #[serde(with = "units::size")]
    max_log: Option<u64>,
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
        let config: Self = toml::from_str(text)?;
        let listed = config.plugins.as_deref().unwrap_or_default();
        for (index, plugin) in listed.iter().enumerate() {
            let line = text[..plugin.span().start].matches('\n').count() + 1;
            let id = plugin.get_ref();
            if !PLUGINS.contains(&id.as_str()) {
                bail!("line {line}: unknown plugin {id:?}; there are: {}", PLUGINS.join(", "));
            }
            if listed[..index].contains(plugin) {
                bail!("line {line}: the plugin {id:?} is listed twice");
            }
        }
        Ok(config)
    }

    pub(crate) fn policies(&self) -> Policies {
        let defaults = Policies::default().defaults(self.defaults.policy());
        self.tool.iter().fold(defaults, |all, (name, table)| all.tool(name, table.policy()))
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

/// Changes with a table's values, and not with its comments or layout.
fn revision(table: &impl Serialize) -> Result<u64> {
    let digest = Sha256::digest(serde_json::to_vec(table)?);
    Ok(u64::from_le_bytes(std::array::from_fn(|index| digest[index])))
}
