//! An ordered map on sled, with commits that are really synced and failures that are undone.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write as _},
    ops::Bound,
    path::{Path, PathBuf},
};

use itertools::{EitherOrBoth, Itertools as _};
use sled::IVec;

use crate::{
    Error,
    database::{Database, compaction},
    error::{caught, is_full},
    reserve::{Reserve, check_room},
};

/// Writes that land together or not at all. `None` removes the key.
pub(crate) type Changes = BTreeMap<Vec<u8>, Option<IVec>>;

/// How much is written before a snapshot is worth its cost. It is about 5,000 jobs.
const SNAPSHOT_AFTER: usize = 4 << 20;
/// After this much, a snapshot no longer waits for an idle moment. It bounds what the next start
/// must replay if this process is killed.
const SNAPSHOT_BY: usize = 12 << 20;

pub(crate) struct Table {
    path: PathBuf,
    /// Absent only after an attempt to reopen has failed.
    database: Option<Database>,
    /// What reads see in place of the database: the staged writes or, after a failed commit, the
    /// values from before it. sled may go on returning a write that it failed to store.
    overlay: Changes,
    /// The error of a failed commit, or of a read that found the disk full. After either, sled
    /// keeps failing until it is reopened.
    failure: OnceCell<Error>,
    reserve: Reserve,
    /// The bytes that have been committed since sled last took a snapshot.
    bytes_since_snapshot: usize,
    /// Only for a table in memory, whose overlay is all that there is: the next number.
    counter: Option<Cell<u64>>,
}

impl Table {
    pub(crate) fn open(path: PathBuf) -> Result<Self, Error> {
        let mut reserve = Reserve::beside(&path);
        let database =
            compaction::finish(&path).and_then(|()| Database::open_with_room(&path, &mut reserve));
        let database = Some(database.map_err(Error::io("open the store", &path))?);
        Ok(Self {
            path,
            database,
            overlay: Changes::new(),
            failure: OnceCell::new(),
            reserve,
            bytes_since_snapshot: 0,
            counter: None,
        })
    }

    #[cfg(test)]
    pub(crate) fn in_memory() -> Self {
        let (path, overlay, counter) = (PathBuf::new(), Changes::new(), Some(Cell::new(0)));
        let reserve = Reserve::beside(&path);
        Self {
            path,
            database: None,
            overlay,
            failure: OnceCell::new(),
            reserve,
            bytes_since_snapshot: 0,
            counter,
        }
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.counter.is_none()
    }

    fn database(&self) -> Result<&Database, Error> {
        self.database.as_ref().ok_or_else(|| self.failure.get().cloned().unwrap_or(Error::Closed))
    }

    pub(crate) fn failed_to(&self, action: &'static str) -> impl Fn(io::Error) -> Error {
        Error::io(action, &self.path)
    }

    /// sled may write as it reads, to tidy a page.
    fn unreadable(&self, cause: sled::Error) -> Error {
        let cause = io::Error::from(cause);
        let is_full = is_full(&cause);
        let error = self.failed_to("read the store")(cause);
        if is_full {
            let _ = self.failure.set(error.clone());
        }
        error
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<IVec>, Error> {
        match self.overlay.get(key) {
            Some(value) => Ok(value.clone()),
            None if self.counter.is_some() => Ok(None),
            None => self.database()?.get(key).map_err(|cause| self.unreadable(cause)),
        }
    }

    /// The entries whose keys start with `prefix` and sort after `prefix` + `after`, in order.
    pub(crate) fn scan(
        &self,
        prefix: &[u8],
        after: &[u8],
    ) -> Result<impl Iterator<Item = Result<(IVec, IVec), Error>> + use<'_>, Error> {
        let range = (Bound::Excluded([prefix, after].concat()), Bound::Excluded(end_of(prefix)));
        let database = self.is_on_disk().then(|| self.database()).transpose()?;
        let stored = database.map(|database| database.range(range.clone())).into_iter().flatten();
        let entries = overlaid(stored, self.overlay.range(range));
        Ok(entries.map(|entry| entry.map_err(|cause| self.unreadable(cause))))
    }

    /// A number greater than any committed before, even across a crash.
    pub(crate) fn next_number(&self) -> Result<u64, Error> {
        if let Some(counter) = &self.counter {
            return Ok(counter.replace(counter.get() + 1));
        }
        self.database()?.next_number().map_err(|cause| self.unreadable(cause))
    }

    /// Reopens a table that has failed, if there is room now. Reads need this too: sled may refuse
    /// them, and most writes begin with one.
    pub(crate) fn revive(&mut self) {
        if self.failure.take().is_some()
            && let Err(cause) = caught(|| self.reopen()).flatten()
        {
            let failure = self.failed_to("write to the store")(cause);
            self.failure = failure.into();
        }
    }

    /// Whether the table is ready for [`stage`](Self::stage).
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn stage(&mut self, changes: Changes) {
        self.overlay.extend(changes);
    }

    /// Stores and syncs all that is staged, or none of it.
    pub(crate) fn commit(&mut self) -> Result<(), Error> {
        let staged = std::mem::take(&mut self.overlay);
        if staged.is_empty() {
            return Ok(());
        }
        let bytes = size_of(&staged);
        check_room(&self.path, bytes).map_err(self.failed_to("write to the store"))?;
        match self.write(|database| database.store_in_journal(&staged)) {
            Ok(true) => {}
            journaled => self.store_in_sled_or_undo(&staged, journaled.map(drop))?,
        }
        self.reserve.hold();
        self.bytes_since_snapshot += bytes;
        Ok(())
    }

    /// Takes a commit that did not get into the journal. `tried` says whether that was a failure.
    /// A failed commit may be on disk all the same, so the values from before it are kept, and
    /// stored again when the table is reopened.
    fn store_in_sled_or_undo(
        &mut self,
        staged: &Changes,
        tried: Result<(), Error>,
    ) -> Result<(), Error> {
        let before = staged.keys().map(|key| Ok((key.clone(), self.get(key)?)));
        let before = caught(|| before.collect::<Result<Changes, Error>>());
        let before = before.map_err(self.failed_to("read the store"))??;
        let stored = tried.and_then(|()| self.write(|database| database.store_in_sled(staged)));
        stored.inspect_err(|error| {
            tracing::error!(%error, "a commit failed; writes are refused until there is room");
            self.overlay = before;
            self.failure = error.clone().into();
        })
    }

    fn write<T>(&mut self, write: impl FnOnce(&mut Database) -> io::Result<T>) -> Result<T, Error> {
        let database = self.database.as_mut().ok_or(Error::Closed)?;
        caught(|| write(database)).flatten().map_err(self.failed_to("write to the store"))
    }

    /// The weight of up to `limit` entries past the key `after`, and the last of their keys.
    pub(crate) fn weigh(&self, after: &[u8], limit: usize) -> Result<(u64, Option<IVec>), Error> {
        let range = (Bound::Excluded(after.into()), Bound::Unbounded);
        let (mut bytes, mut last) = (0, None);
        for entry in self.database()?.range(range).take(limit) {
            let (key, value) = entry.map_err(|cause| self.unreadable(cause))?;
            (bytes, last) = (bytes + compaction::weight(&key, &value), Some(key));
        }
        Ok((bytes, last))
    }

    /// Writes the table anew. Its entries weigh `bytes`, and nothing may be staged.
    pub(crate) fn compact(&mut self, bytes: u64) -> Result<(), Error> {
        self.check()?;
        let (path, database) = (self.path.clone(), self.database()?);
        let failed = Error::io("compact the store", &path);
        check_room(&path, 2 * bytes as usize).map_err(&failed)?;
        caught(|| compaction::begin(&path, database)).flatten().map_err(&failed)?;
        self.database = None;
        let reopened = caught(|| self.reopen()).flatten().map_err(&failed);
        reopened.inspect_err(|error| self.failure = error.clone().into())
    }

    pub(crate) fn is_snapshot_due(&self) -> bool {
        self.bytes_since_snapshot > SNAPSHOT_AFTER
    }

    pub(crate) fn is_snapshot_overdue(&self) -> bool {
        self.bytes_since_snapshot > SNAPSHOT_BY
    }

    /// Moves the journal's commits into sled, as the table is closed. If that fails, the next start
    /// finds them in the journal.
    pub(crate) fn merge(&mut self) {
        if self.check().is_ok()
            && check_room(&self.path, 0).is_ok()
            && let Err(error) = self.write(Database::merge)
        {
            tracing::warn!(%error, "the latest commits stay in the journal");
        }
    }

    /// Makes sled take a snapshot, so that the next start need not replay a long log. sled takes
    /// one only when it opens, so this reopens it, provided that `is_safe` is set and the disk has
    /// room.
    pub(crate) fn snapshot_if_due(&mut self, is_safe: bool) {
        if !self.is_snapshot_due() {
            return;
        }
        let has_room =
            check_room(&self.path, std::mem::take(&mut self.bytes_since_snapshot)).is_ok();
        if is_safe
            && has_room
            && self.check().is_ok()
            && let Err(cause) = caught(|| self.reopen()).flatten()
        {
            let failure = self.failed_to("reopen the store")(cause);
            self.failure = failure.into();
        }
    }

    fn reopen(&mut self) -> io::Result<()> {
        compaction::finish(&self.path)?;
        // The failed database still serves reads, so keep it until opening is likely to work.
        probe_for_room(&self.path)?;
        self.database = None;
        let database = Database::open_with_room(&self.path, &mut self.reserve)?;
        // Not to the journal. After a failed sync, its last entry may be readable and yet not on disk.
        self.database.insert(database).store_in_sled(&self.overlay)?;
        self.overlay.clear();
        self.bytes_since_snapshot = 0;
        tracing::info!("the store was reopened, and takes writes");
        Ok(())
    }
}

/// The bytes of all the keys and values.
pub(crate) fn size_of(changes: &Changes) -> usize {
    changes.iter().map(|(key, value)| key.len() + value.as_deref().map_or(0, <[u8]>::len)).sum()
}

/// The entries as they are with these changes made. Both must be in the order of their keys.
pub(crate) fn overlaid<'a>(
    entries: impl Iterator<Item = sled::Result<(IVec, IVec)>>,
    changes: impl Iterator<Item = (&'a Vec<u8>, &'a Option<IVec>)>,
) -> impl Iterator<Item = sled::Result<(IVec, IVec)>> {
    let both = entries.merge_join_by(changes, |entry, (key, _)| {
        entry.as_ref().map_or(std::cmp::Ordering::Less, |(stored, _)| stored[..].cmp(key))
    });
    both.filter_map(|either| match either {
        EitherOrBoth::Left(entry) => Some(entry),
        EitherOrBoth::Right((key, value)) | EitherOrBoth::Both(_, (key, value)) => {
            Some(Ok((key[..].into(), value.clone()?)))
        }
    })
}

/// The first key after all that start with `prefix`, whose last byte is a separator.
fn end_of(prefix: &[u8]) -> Vec<u8> {
    let mut end = prefix.to_vec();
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    end
}

fn probe_for_room(directory: &Path) -> io::Result<()> {
    let path = directory.join("probe");
    let written = File::create(&path).and_then(|mut file| {
        file.write_all(&vec![0xA5; 1 << 20])?;
        file.sync_data()
    });
    written.and(fs::remove_file(path))
}

#[cfg(test)]
mod tests;
