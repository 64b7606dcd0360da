//! Room that is set aside for opening the store on a full disk.
//!
//! sled writes as it opens: a snapshot, and the rest of its last segment. Without room for that,
//! no runtime could start to stop the job that fills the disk, or to prune.

use std::{
    fs,
    io::Write as _,
    path::{Path, PathBuf},
};

use crate::directory::private_file;

const BYTES: u64 = 2 << 20;

pub(crate) struct Reserve {
    path: PathBuf,
    is_held: bool,
}

impl Reserve {
    pub(crate) fn beside(store: &Path) -> Self {
        let path = store.with_extension("reserve");
        Self { is_held: fs::metadata(&path).is_ok_and(|file| file.len() == BYTES), path }
    }

    /// Takes the room, unless it is held already or little else would be left.
    pub(crate) fn hold(&mut self) {
        if self.is_held || self.path.parent().and_then(free_bytes).is_none_or(|n| n < 2 * BYTES) {
            return;
        }
        let file = private_file().truncate(true).open(&self.path);
        self.is_held =
            file.and_then(|mut file| file.write_all(&vec![0xA5; BYTES as usize])).is_ok();
        if !self.is_held {
            self.release();
        }
    }

    pub(crate) fn release(&mut self) {
        let _ = fs::remove_file(&self.path);
        self.is_held = false;
    }
}

#[cfg(unix)]
fn free_bytes(directory: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(directory).ok()?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &Path) -> Option<u64> {
    None
}
