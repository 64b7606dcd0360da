//! The paths in a state directory that a daemon and its clients share.

use std::{
    fs::{File, OpenOptions},
    io,
    path::{Path, PathBuf},
};

use outlast_protocol::JobId;
use outlast_system::{files, transport};
use sha2::{Digest as _, Sha256};

use crate::{Error, Result};

/// A state directory that no other user can write to, so its socket can be trusted.
#[derive(Debug, Clone)]
pub struct Home {
    /// Its canonical path.
    pub directory: PathBuf,
    /// Where the daemon listens.
    pub socket: PathBuf,
}

impl Home {
    /// The state directory of a user who has named none.
    pub fn default_directory() -> Result<PathBuf> {
        let none = || Error::Invalid("there is no home directory; set OUTLAST_DIR".into());
        Ok(files::state_home().ok_or_else(none)?.join("outlast"))
    }

    /// Creates the directory, or checks it.
    pub fn prepare(directory: &Path) -> Result<Self> {
        // Canonical, so that every spelling of the directory leads to one socket.
        let directory =
            files::check_private(directory).and_then(|()| files::canonical(directory)).map_err(
                |why| Error::io(format!("use the state directory {}", directory.display()), why),
            )?;
        let socket = transport::daemon_socket(&directory, || path_hash(&directory, 32))
            .map_err(|why| Error::Invalid(why.to_string()))?;
        Ok(Self { directory, socket })
    }

    /// Options for creating a file that only this user can read, since others may be able to enter
    /// the directory.
    pub fn private_file() -> OpenOptions {
        files::private_file()
    }

    /// The daemon's config file.
    pub fn config(&self) -> PathBuf {
        self.directory.join("config.toml")
    }

    /// The directory of one job's log and its keeper's files.
    pub fn job_directory(&self, job: JobId) -> PathBuf {
        self.directory.join("jobs").join(job.to_string())
    }

    /// Locked while a daemon starts, until it listens.
    pub fn start_lock(&self) -> io::Result<File> {
        files::start_lock(&self.directory)
    }

    /// The daemon's own log.
    pub fn log(&self) -> PathBuf {
        self.directory.join("daemon.log")
    }
}

/// This many hexadecimal digits that stand for `path`.
pub fn path_hash(path: &Path, digits: usize) -> String {
    format!("{:x}", Sha256::digest(path.as_os_str().as_encoded_bytes()))
        .chars()
        .take(digits)
        .collect()
}
