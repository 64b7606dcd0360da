//! `[shell]`. A value that would make every job fail is refused when the file is read.

use std::{env, num::NonZeroUsize, path::PathBuf};

use outlast::shell::{Keeper, Shell};
use outlast_protocol::units;
use outlast_storage::LogWriter;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct ShellTable {
    #[serde(deserialize_with = "program")]
    program: Option<PathBuf>,
    pub(super) withhold: Vec<String>,
    #[serde(deserialize_with = "log_cap")]
    max_log: Option<u64>,
    max_jobs: Option<NonZeroUsize>,
}

impl ShellTable {
    pub(super) fn shell(&self, keeper: &Keeper) -> Shell {
        let mut shell = Shell::new(keeper.clone()).withhold(&self.withhold);
        if let Some(program) = &self.program {
            shell = shell.program(program);
        }
        if let Some(limit) = self.max_jobs {
            shell = shell.max_jobs(limit.get());
        }
        if let Some(bytes) = self.max_log {
            shell = shell.max_log(bytes);
        }
        shell
    }
}

/// Checks that the shell exists. A bare name is kept as it is, so that each job looks it up in its
/// own caller's `PATH`.
fn program<'de, D: Deserializer<'de>>(text: D) -> Result<Option<PathBuf>, D::Error> {
    let written = String::deserialize(text)?;
    let path = match (written.strip_prefix("~/"), env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(&written),
    };
    let is_relative = path.is_relative() && path.components().count() > 1;
    let why = match which::which(&path) {
        Ok(_) if !is_relative => return Ok(Some(path)),
        _ if written.contains(' ') => "is no program; give one with no arguments, such as a script",
        _ if path.is_absolute() => "is not a file that can be run",
        _ => "is not on the daemon's PATH; give its full path",
    };
    Err(D::Error::custom(format!("{written:?} {why}")))
}

fn log_cap<'de, D: Deserializer<'de>>(text: D) -> Result<Option<u64>, D::Error> {
    match units::size::deserialize(text)? {
        Some(..LogWriter::MIN_CAP) => Err(D::Error::custom("`max_log` must be at least 1KiB")),
        cap => Ok(cap),
    }
}
