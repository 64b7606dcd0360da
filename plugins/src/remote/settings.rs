//! One remote, as its user sets it up.

use serde::{Deserialize, Serialize};

use super::engine::{Engine, Process, Slurm};

/// Another machine, or a cluster, that jobs can run on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Remote {
    pub(super) place: Place,
    pub(super) sbatch: Vec<String>,
    pub(super) sync_git: bool,
}

/// How a [`Remote`] is stored in a job's marker. This keeps that format out of the public API.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Remote")]
pub(super) struct StoredRemote {
    place: Place,
    sbatch: Vec<String>,
    sync_git: bool,
}

/// Where a remote's jobs are found. Remotes with the same place share a connection.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Place {
    /// `None` is this machine.
    pub(super) ssh: Option<String>,
    pub(super) ssh_args: Vec<String>,
    pub(super) dir: String,
    is_slurm: bool,
}

impl Place {
    pub(super) fn engine(&self) -> &'static dyn Engine {
        if self.is_slurm { &Slurm } else { &Process }
    }
}

impl Remote {
    /// A destination of the system's `ssh`, such as an alias or `user@host`. Jobs run there as plain
    /// processes.
    pub fn ssh(destination: impl Into<String>) -> Self {
        let mut remote = Self::local_slurm();
        (remote.place.ssh, remote.place.is_slurm) = (Some(destination.into()), false);
        remote
    }

    /// The Slurm cluster that this machine can submit to.
    pub fn local_slurm() -> Self {
        let place =
            Place { ssh: None, ssh_args: Vec::new(), dir: "~/outlast".into(), is_slurm: true };
        Self { place, sbatch: Vec::new(), sync_git: false }
    }

    /// Adds options for `ssh`.
    pub fn ssh_args(mut self, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.place.ssh_args.extend(options.into_iter().map(Into::into));
        self
    }

    /// Submits jobs to Slurm, with these options for `sbatch`.
    pub fn slurm(mut self, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.place.is_slurm = true;
        self.sbatch.extend(options.into_iter().map(Into::into));
        self
    }

    /// Sets the directory there that holds the jobs' files. The default is `~/outlast`. Under Slurm,
    /// the compute nodes must see it too.
    pub fn dir(mut self, directory: impl Into<String>) -> Self {
        self.place.dir = directory.into();
        self
    }

    /// Gives each job its own copy of the caller's git working tree. It needs rsync on both sides.
    pub fn sync_git(self) -> Self {
        Self { sync_git: true, ..self }
    }

    /// Says what is wrong with these settings, if no job could run with them.
    pub fn validate(&self) -> Result<(), String> {
        if !outlast_system::CAN.count_on_sh {
            return Err(format!("remote jobs are not supported on {}", outlast_system::NAME));
        }
        let Place { ssh, ssh_args, dir, .. } = &self.place;
        let mut words = ssh.iter().chain(ssh_args).chain([dir]).chain(&self.sbatch);
        if let Some(word) = words.find(|word| word.is_empty() || word.contains(['\0', '\n'])) {
            return Err(format!("{word:?} is empty, or holds a line break or a NUL"));
        }
        match ssh {
            Some(it) if it.starts_with('-') || it.contains(char::is_whitespace) => {
                Err(format!("{it:?} is no destination for ssh; options go in `ssh_args`"))
            }
            None if !ssh_args.is_empty() => Err("`ssh_args` needs `ssh`".into()),
            _ => self.sbatch.iter().try_for_each(|option| Slurm::check_option(option)),
        }
    }
}
