//! Room on the disk: enough for each commit, and some set aside for opening the store.
//!
//! sled writes as it opens: a snapshot, and the rest of its last segment. Without room for that,
//! no runtime could start to stop the job that fills the disk, or to prune.

use std::{
    env, fs,
    io::{self, Write as _},
    path::{Path, PathBuf},
};

use outlast_system::files::free_bytes;

use crate::directory::private_file;

const BYTES: u64 = 2 << 20;
/// For the pages that sled rewrites along with a commit.
const HEADROOM: u64 = 256 << 10;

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

/// Refuses a commit of this many bytes before sled can run out of room in it. After that sled may
/// refuse reads too, until there is room to reopen it.
pub(crate) fn check_room(store: &Path, bytes: usize) -> io::Result<()> {
    // A test can turn the check off, to act as if another writer took the room just after it.
    let skips_check =
        cfg!(feature = "crash-points") && env::var_os("OUTLAST_BLIND_TO_ROOM").is_some();
    match free_bytes(store) {
        Some(free) if free < HEADROOM + 2 * bytes as u64 && !skips_check => {
            Err(io::ErrorKind::StorageFull.into())
        }
        _ => Ok(()),
    }
}
