//! Where a daemon and its clients meet.

use std::{
    fs::OpenOptions,
    os::unix::{
        ffi::OsStrExt as _,
        fs::{MetadataExt as _, OpenOptionsExt as _},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail};
use sha2::{Digest as _, Sha256};

/// The longest path that a Unix socket's address holds.
const MAX_SOCKET_PATH: usize = if cfg!(target_os = "linux") { 107 } else { 103 };

/// A state directory that no other user can write to, so its socket can be trusted.
#[derive(Debug, Clone)]
pub(crate) struct Home {
    pub(crate) directory: PathBuf,
    pub(crate) socket: PathBuf,
}

impl Home {
    /// Creates the directory, or checks it.
    pub(crate) fn prepare(directory: &Path) -> Result<Self> {
        // Canonical, so that every spelling of the directory leads to one socket.
        let directory = outlast_actors::make_private(directory)
            .and_then(|()| directory.canonicalize())
            .with_context(|| format!("cannot use the state directory {}", directory.display()))?;
        let mut socket = directory.join("daemon.sock");
        if socket.as_os_str().len() > MAX_SOCKET_PATH {
            // Not `TMPDIR`, which differs from one client to the next.
            let short = format!("/tmp/outlast-{}", rustix::process::geteuid().as_raw());
            outlast_actors::make_private(short.as_ref())
                .with_context(|| format!("cannot use {short} for the socket"))?;
            socket = format!("{short}/{}.sock", path_hash(&directory, 32)).into();
        }
        // One that was left from a time when others could write here.
        if let Ok(file) = socket.metadata()
            && file.uid() != rustix::process::geteuid().as_raw()
        {
            bail!("the socket {} belongs to another user (uid {})", socket.display(), file.uid());
        }
        Ok(Self { directory, socket })
    }

    /// How to create a file in the directory, which others may be able to enter.
    pub(crate) fn private_file() -> OpenOptions {
        let mut options = OpenOptions::new();
        options.create(true).write(true).mode(0o600);
        options
    }

    pub(crate) fn config(&self) -> PathBuf {
        self.directory.join("config.toml")
    }

    /// Locked while a daemon starts, until it listens. It is the directory itself, so it needs no
    /// room and no right to write.
    pub(crate) fn start_lock(&self) -> std::io::Result<std::fs::File> {
        std::fs::File::open(&self.directory)
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.directory.join("daemon.log")
    }
}

/// This many hexadecimal digits that stand for `path`.
pub(crate) fn path_hash(path: &Path, digits: usize) -> String {
    format!("{:x}", Sha256::digest(path.as_os_str().as_bytes())).chars().take(digits).collect()
}
