//! Syncing the files that sled writes for its largest nodes, and never syncs itself.
//!
//! Values are too small to end up there, but an index node that is full of very long keys is not.

use std::{
    cell::Cell,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use super::BLOBS;
use crate::directory::sync_directory;

pub(crate) struct Blobs {
    directory: PathBuf,
    /// The newest that is synced. Each is named for its place in sled's log.
    synced: Cell<Option<u64>>,
}

impl Blobs {
    /// Syncs all that there are.
    pub(crate) fn open(store: &Path) -> io::Result<Self> {
        let blobs = Self { directory: store.join(BLOBS), synced: Cell::new(None) };
        blobs.scan()?;
        Ok(blobs)
    }

    /// With none, this is one `stat`, and needs no free descriptor.
    pub(crate) fn sync_new(&self) -> io::Result<()> {
        if fs::metadata(&self.directory)?.modified()? == UNIX_EPOCH { Ok(()) } else { self.scan() }
    }

    fn scan(&self) -> io::Result<()> {
        // A real time is too coarse to show every later change. If this fails, each merge scans.
        let _ = File::open(&self.directory).and_then(|it| it.set_modified(UNIX_EPOCH));
        let mut newest = self.synced.get();
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if number <= self.synced.get() {
                continue;
            }
            match File::options().write(true).open(entry.path()) {
                // sled removes old ones on a thread of its own.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => file?.sync_data()?,
            }
            newest = newest.max(number);
        }
        if self.synced.replace(newest) != newest {
            sync_directory(&self.directory)?;
        }
        Ok(())
    }

    #[cfg(test)]
    pub(crate) fn newest_synced(&self) -> Option<u64> {
        self.synced.get()
    }
}
