//! sled, made to sync its commits, to notice that it has lost some, and to shrink.

mod atomic;
mod blobs;
mod commit_counter;
pub(crate) mod compaction;
mod segments;
mod spare;
#[cfg(test)]
mod tests;

use std::{cell::Cell, fs::File, io, path::Path, thread, time::Duration};

use self::{blobs::Blobs, commit_counter::CommitCounter};
use crate::{
    CrashPoint,
    directory::sync_directory,
    error::{caught, is_full},
    keys,
    reserve::Reserve,
    table::Changes,
};

// What sled keeps in its directory, beside its snapshots.
const LOG: &str = "db";
const SETTINGS: &str = "conf";
const BLOBS: &str = "blobs";

pub(crate) struct Database {
    pub(crate) tree: sled::Db,
    /// sled's own log file.
    pub(crate) file: File,
    pub(crate) blobs: Blobs,
    commits: Cell<u64>,
    counter: CommitCounter,
    first_number: u64,
}

impl Database {
    /// Opens the database. If the disk is too full for that, tries again without the spare copy,
    /// after freeing the room that was reserved.
    pub(crate) fn open_with_room(path: &Path, reserve: &mut Reserve) -> io::Result<Self> {
        match spare::keeping_spare(path, || caught(|| Self::open(path))?) {
            Err(error) if is_full(&error) => {
                tracing::warn!(%error, "the store is opened in the room that was set aside");
                reserve.release();
                caught(|| Self::open(path))?
            }
            opened => opened,
        }
    }

    fn open(path: &Path) -> io::Result<Self> {
        let config = sled::Config::new().path(path).flush_every_ms(None).cache_capacity(4 << 20);
        let config = config.segment_size(segments::SEGMENT as usize);
        let mut opened = config.open();
        // sled lets go of its lock a little after it is dropped.
        for _ in 0..200 {
            if !opened
                .as_ref()
                .is_err_and(|error| error.to_string().contains("could not acquire lock"))
            {
                break;
            }
            thread::sleep(Duration::from_millis(5));
            opened = config.open();
        }
        let (tree, file) = (opened?, File::options().write(true).open(path.join(LOG))?);
        let number = |key| {
            let bytes = tree.get(key)?.and_then(|number| number[..].try_into().ok());
            sled::Result::Ok(bytes.map_or(0, u64::from_be_bytes))
        };
        let commits = atomic::finish(&tree, number(keys::COMMITS)?)?;
        let first_number = number(keys::FIRST_NUMBER)?;
        CrashPoint::StoreOpened.reach();
        commit_counter::check(path, commits)?;
        let blobs = Blobs::open(path)?;
        let database = Self {
            tree,
            file,
            blobs,
            commits: commits.into(),
            counter: CommitCounter::open(path)?,
            first_number,
        };
        // A killed process may have written what it never synced, and that can now be read.
        database.sync(|| ())?;
        // Each time, since the process that created these may have been killed before it got here.
        File::options().write(true).open(path.join(SETTINGS))?.sync_all()?;
        sync_directory(path)?;
        Ok(database)
    }

    /// A number greater than any committed before, even across a crash.
    pub(crate) fn next_number(&self) -> sled::Result<u64> {
        Ok(self.first_number + self.tree.generate_id()?)
    }

    pub(crate) fn store(&self, changes: &Changes) -> io::Result<()> {
        let commits = self.commits.get() + 1;
        atomic::write(&self.tree, changes, commits)?;
        CrashPoint::BatchApplied.reach();
        self.sync(|| CrashPoint::BatchFlushed.reach())?;
        CrashPoint::BatchSynced.reach();
        self.commits.set(commits);
        self.counter.note(commits);
        Ok(())
    }

    /// On Linux sled's `flush` only calls `sync_file_range`, which does not survive a power cut.
    fn sync(&self, once_flushed: impl FnOnce()) -> io::Result<()> {
        // First, so that the log never points to a file that is not on disk.
        self.blobs.sync_new()?;
        self.tree.flush()?;
        once_flushed();
        self.file.sync_data()
    }
}
