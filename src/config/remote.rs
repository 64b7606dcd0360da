//! `[remote.NAME]`.

use outlast::{Permission, remote::Remote};
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct RemoteTable {
    ssh: Option<String>,
    ssh_args: Vec<String>,
    engine: Engine,
    dir: Option<String>,
    sync: Sync,
    sbatch: Vec<String>,
    pub(super) permission: Option<Permission>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Engine {
    #[default]
    Process,
    Slurm,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sync {
    #[default]
    None,
    Git,
}

impl RemoteTable {
    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
        if name.is_empty() || name.len() > 64 || !name.chars().all(is_plain) {
            return Err("a remote's name is up to 64 letters, digits, `-`, `_` and `.`".into());
        }
        match self.engine {
            Engine::Process if self.ssh.is_none() => {
                Err("give `ssh`, or `engine = \"slurm\"` for Slurm on this machine".into())
            }
            Engine::Process if !self.sbatch.is_empty() => {
                Err("`sbatch` needs `engine = \"slurm\"`".into())
            }
            _ => self.remote().validate(),
        }
    }

    pub(super) fn remote(&self) -> Remote {
        let remote = self.ssh.as_ref().map_or_else(Remote::local_slurm, Remote::ssh);
        let remote = self.dir.iter().fold(remote.ssh_args(&self.ssh_args), Remote::dir);
        let remote = if self.engine == Engine::Slurm { remote.slurm(&self.sbatch) } else { remote };
        if self.sync == Sync::Git { remote.sync_git() } else { remote }
    }
}
