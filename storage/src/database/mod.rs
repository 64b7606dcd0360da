//! sled, made to sync its commits quickly, to notice that it has lost some, and to shrink.

mod blobs;
mod commit_counter;
pub(crate) mod compaction;
mod journal;
mod segments;
mod spare;
#[cfg(test)]
mod tests;

use std::{fs::File, io, ops::Bound, path::Path, thread, time::Duration};

use sled::IVec;

use self::{blobs::Blobs, commit_counter::CommitCounter, journal::Journal};
use crate::{
    CrashPoint,
    directory::sync_directory,
    error::{caught, is_full},
    keys,
    reserve::Reserve,
    table::{Changes, overlaid},
};

// What sled keeps in its directory, beside its snapshots.
const LOG: &str = "db";
const SETTINGS: &str = "conf";
const BLOBS: &str = "blobs";

pub(crate) struct Database {
    tree: sled::Db,
    /// sled's own log file.
    pub(crate) file: File,
    pub(crate) blobs: Blobs,
    pub(crate) journal: Journal,
    /// What the commits in the journal have changed. Reads see this in place of sled.
    unmerged: Changes,
    commits: u64,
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
        let config = sled::Config::new().path(path).flush_every_ms(None).cache_capacity(8 << 20);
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
        let (merged, first_number) = (number(keys::COMMITS)?, number(keys::FIRST_NUMBER)?);
        let (mut journal, later) = Journal::open(path, merged)?;
        let commits = merged + later.len() as u64;
        CrashPoint::StoreOpened.reach();
        commit_counter::check(path, commits)?;
        journal.prepare()?;
        // At its first number, sled records where the next opening must count from. That record is
        // synced below, since a commit to the journal would not sync it.
        tree.generate_id()?;
        let database = Self {
            tree,
            file,
            blobs: Blobs::open(path)?,
            journal,
            unmerged: later.into_iter().flatten().collect(),
            commits,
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

    pub(crate) fn get(&self, key: &[u8]) -> sled::Result<Option<IVec>> {
        self.unmerged.get(key).map_or_else(|| self.tree.get(key), |value| Ok(value.clone()))
    }

    /// The entries in a range of keys, in order.
    pub(crate) fn range(
        &self,
        range: (Bound<Vec<u8>>, Bound<Vec<u8>>),
    ) -> impl Iterator<Item = sled::Result<(IVec, IVec)>> {
        overlaid(self.tree.range(range.clone()), self.unmerged.range(range))
    }

    /// A number greater than any committed before, even across a crash.
    pub(crate) fn next_number(&self) -> sled::Result<u64> {
        Ok(self.first_number + self.tree.generate_id()?)
    }

    /// Makes and syncs a commit, unless the journal has no room for it. Reads never see one that failed.
    pub(crate) fn store_in_journal(&mut self, changes: &Changes) -> io::Result<bool> {
        let has_room = self.journal.append(changes)?;
        if has_room {
            self.unmerged.extend(changes.clone());
            self.count_commit();
        }
        Ok(has_room)
    }

    /// Makes and syncs a commit of any size, and merges the journal. Reads may see one that failed.
    pub(crate) fn store_in_sled(&mut self, changes: &Changes) -> io::Result<()> {
        self.merge_with(changes, self.commits + 1).map(|()| self.count_commit())
    }

    fn count_commit(&mut self) {
        CrashPoint::BatchSynced.reach();
        self.commits += 1;
        self.counter.note(self.commits);
    }

    /// Moves the journal's commits into sled.
    pub(crate) fn merge(&mut self) -> io::Result<()> {
        match self.unmerged.is_empty() {
            true => Ok(()),
            false => self.merge_with(&Changes::new(), self.commits),
        }
    }

    /// Writes the journal's commits and `changes` as one batch, which lands whole or not at all.
    /// The journal is not written again before that is synced, so a crash loses nothing.
    fn merge_with(&mut self, changes: &Changes, commits: u64) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in self.unmerged.iter().chain(changes) {
            match value {
                Some(value) => batch.insert(&key[..], value),
                None => batch.remove(&key[..]),
            }
        }
        batch.insert(keys::COMMITS, &commits.to_be_bytes());
        self.tree.apply_batch(batch)?;
        CrashPoint::BatchApplied.reach();
        self.sync(|| CrashPoint::BatchFlushed.reach())?;
        self.unmerged.clear();
        self.journal.restart(commits);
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
