//! An ordered map on sled, with commits that are really synced and failures that are undone.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
    fs::{self, File},
    io::{
        self,
        ErrorKind::{QuotaExceeded, StorageFull},
        Write as _,
    },
    ops::Bound,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use itertools::{EitherOrBoth, Itertools as _};
use sled::IVec;

use crate::{
    CrashPoint, Error,
    blobs::Blobs,
    directory::sync_directory,
    error::caught,
    keys,
    reserve::{Reserve, check_room},
    witness::{self, Witness},
};

/// Writes that land together or not at all. `None` removes the key.
pub(crate) type Changes = BTreeMap<Vec<u8>, Option<IVec>>;

pub(crate) struct Table {
    path: PathBuf,
    /// Absent only after an attempt to reopen has failed.
    database: Option<Database>,
    /// What reads see in place of the database: the staged writes or, after a failed commit, the
    /// values from before it. sled may go on returning a write that it failed to store.
    overlay: Changes,
    /// A failed commit, or a read that found the disk full. Either sticks to sled until that is
    /// reopened.
    failure: OnceCell<Error>,
    reserve: Reserve,
    /// Only for a table in memory, whose overlay is all that there is: the next number.
    counter: Option<Cell<u64>>,
}

impl Table {
    pub(crate) fn open(path: PathBuf) -> Result<Self, Error> {
        let mut reserve = Reserve::beside(&path);
        let database = Database::open_with_room(&path, &mut reserve);
        let database = Some(database.map_err(Error::io("open the store", &path))?);
        Ok(Self {
            path,
            database,
            overlay: Changes::new(),
            failure: OnceCell::new(),
            reserve,
            counter: None,
        })
    }

    pub(crate) fn in_memory() -> Self {
        let (path, overlay, counter) = (PathBuf::new(), Changes::new(), Some(Cell::new(0)));
        let reserve = Reserve::beside(&path);
        Self { path, database: None, overlay, failure: OnceCell::new(), reserve, counter }
    }

    /// Gives one table in memory the contents of another.
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.overlay.clone_from(&other.overlay);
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
            None => self.database()?.tree.get(key).map_err(|cause| self.unreadable(cause)),
        }
    }

    /// The entries whose keys start with `prefix` and sort after `prefix` + `after`, in order.
    pub(crate) fn scan(
        &self,
        prefix: &[u8],
        after: &[u8],
    ) -> Result<impl Iterator<Item = Result<(IVec, IVec), Error>> + use<'_>, Error> {
        let range = (Bound::Excluded([prefix, after].concat()), Bound::Excluded(end_of(prefix)));
        let database = self.counter.is_none().then(|| self.database()).transpose()?;
        let stored =
            database.map(|database| database.tree.range(range.clone())).into_iter().flatten();
        let merged = stored.merge_join_by(self.overlay.range(range), |stored, (key, _)| {
            stored.as_ref().map_or(std::cmp::Ordering::Less, |(stored, _)| stored[..].cmp(key))
        });
        Ok(merged.filter_map(|entry| match entry {
            EitherOrBoth::Left(stored) => Some(stored.map_err(|cause| self.unreadable(cause))),
            EitherOrBoth::Right((key, value)) | EitherOrBoth::Both(_, (key, value)) => {
                Some(Ok((key[..].into(), value.clone()?)))
            }
        }))
    }

    /// A number greater than any committed before, even across a crash.
    pub(crate) fn next_number(&self) -> Result<u64, Error> {
        if let Some(counter) = &self.counter {
            return Ok(counter.replace(counter.get() + 1));
        }
        self.database()?.tree.generate_id().map_err(|cause| self.unreadable(cause))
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
        let bytes =
            staged.iter().map(|(key, value)| key.len() + value.as_deref().map_or(0, <[u8]>::len));
        check_room(&self.path, bytes.sum()).map_err(self.failed_to("write to the store"))?;
        let before = staged.keys().map(|key| Ok((key.clone(), self.get(key)?)));
        let before = caught(|| before.collect::<Result<Changes, Error>>());
        let before = before.map_err(self.failed_to("read the store"))??;
        let database = self.database()?;
        let stored = caught(|| database.store(&staged)).flatten();
        stored.map_err(Error::io("write to the store", &self.path)).inspect_err(|error| {
            tracing::error!(%error, "a commit failed; writes are refused until there is room");
            self.overlay = before;
            self.failure = error.clone().into();
        })?;
        self.reserve.hold();
        Ok(())
    }

    fn reopen(&mut self) -> io::Result<()> {
        // The failed database still serves reads, so keep it until opening is likely to work.
        probe_for_room(&self.path)?;
        self.database = None;
        let database = Database::open_with_room(&self.path, &mut self.reserve)?;
        self.database.insert(database).store(&self.overlay)?;
        self.overlay.clear();
        tracing::info!("the store takes writes again");
        Ok(())
    }
}

/// The first key after all that start with `prefix`, whose last byte is a separator.
fn end_of(prefix: &[u8]) -> Vec<u8> {
    let mut end = prefix.to_vec();
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    end
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), StorageFull | QuotaExceeded)
}

fn probe_for_room(directory: &Path) -> io::Result<()> {
    let path = directory.join("probe");
    let written = File::create(&path).and_then(|mut file| {
        file.write_all(&vec![0xA5; 1 << 20])?;
        file.sync_data()
    });
    written.and(fs::remove_file(path))
}

struct Database {
    tree: sled::Db,
    /// sled's own log file.
    file: File,
    blobs: Blobs,
    commits: Cell<u64>,
    witness: Witness,
}

impl Database {
    /// If there is no room to open it, does without the spare copy and gives up the reserve.
    fn open_with_room(path: &Path, reserve: &mut Reserve) -> io::Result<Self> {
        match witness::keeping_spare(path, || caught(|| Self::open(path))?) {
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
        let (tree, file) = (opened?, File::options().write(true).open(path.join("db"))?);
        let commits = tree
            .get(keys::COMMITS)?
            .and_then(|count| count[..].try_into().ok())
            .map_or(0, u64::from_be_bytes);
        CrashPoint::StoreOpened.reach();
        witness::check(path, commits)?;
        let blobs = Blobs::open(path)?;
        let database =
            Self { tree, file, blobs, commits: commits.into(), witness: Witness::open(path)? };
        // A killed process may have written what it never synced, and that can now be read.
        database.sync(|| ())?;
        // Each time, since the process that created these may have been killed before it got here.
        File::options().write(true).open(path.join("conf"))?.sync_all()?;
        sync_directory(path)?;
        Ok(database)
    }

    fn store(&self, changes: &Changes) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(&key[..], value),
                None => batch.remove(&key[..]),
            }
        }
        let commits = self.commits.get() + 1;
        batch.insert(keys::COMMITS, &commits.to_be_bytes());
        self.tree.apply_batch(batch)?;
        CrashPoint::BatchApplied.reach();
        self.sync(|| CrashPoint::BatchFlushed.reach())?;
        CrashPoint::BatchSynced.reach();
        self.commits.set(commits);
        self.witness.note(commits);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(entries: &[(&str, Option<&str>)]) -> Changes {
        entries.iter().map(|(key, value)| (key.as_bytes().into(), value.map(IVec::from))).collect()
    }

    fn contents(table: &Table) -> Vec<String> {
        let entries = table.scan(b"a/", b"").unwrap().map(Result::unwrap);
        entries
            .map(|(key, value)| format!("{}={}", key.escape_ascii(), value.escape_ascii()))
            .collect()
    }

    #[test]
    fn an_index_node_of_long_keys_is_synced_with_its_commit() {
        let dir = tempfile::tempdir().unwrap();
        let mut table = Table::open(dir.path().into()).unwrap();
        let made_a_blob = (0..50).any(|batch| {
            let key = |number| format!("{:01024}", batch * 100 + number).into_bytes();
            table.stage((0..100).map(|number| (key(number), Some(IVec::default()))).collect());
            table.commit().unwrap();
            let names = fs::read_dir(dir.path().join("blobs")).unwrap();
            let newest = names.map(|it| it.unwrap().file_name().to_str()?.parse().ok()).max();
            assert!(table.database().unwrap().blobs.newest_synced() >= newest.flatten());
            newest.is_some()
        });
        assert!(made_a_blob);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_blob_that_cannot_be_synced_fails_the_commit() {
        let dir = tempfile::tempdir().unwrap();
        let mut table = Table::open(dir.path().into()).unwrap();
        std::os::unix::fs::symlink("/dev/null", dir.path().join("blobs/1")).unwrap();
        table.stage(changes(&[("a/1", Some("new"))]));
        table.commit().unwrap_err();
        assert_eq!(contents(&table), [""; 0]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_failed_commit_is_never_seen_and_is_undone_on_disk() {
        let dir = tempfile::tempdir().unwrap();
        let mut table = Table::open(dir.path().into()).unwrap();
        table.stage(changes(&[("a/1", Some("old")), ("a/2", Some("old")), ("b/1", Some("other"))]));
        table.commit().unwrap();

        // sled takes the write, and then the sync fails: a device cannot be synced.
        table.database.as_mut().unwrap().file = File::open("/dev/null").unwrap();
        table.stage(changes(&[("a/1", None), ("a/2", Some("new")), ("a/3", Some("new"))]));
        assert_eq!(contents(&table), ["a/2=new", "a/3=new"]);
        table.commit().unwrap_err();
        assert_eq!(contents(&table), ["a/1=old", "a/2=old"]);

        // As a reopening that failed leaves it.
        table.database = None;
        table.revive();
        assert_eq!(contents(&table), ["a/1=old", "a/2=old"]);
        drop(table);
        assert_eq!(contents(&Table::open(dir.path().into()).unwrap()), ["a/1=old", "a/2=old"]);
    }

    #[test]
    fn a_read_that_found_the_disk_full_has_the_store_reopened() {
        let dir = tempfile::tempdir().unwrap();
        let mut table = Table::open(dir.path().into()).unwrap();
        table.unreadable(io::Error::other("a bad sector").into());
        table.check().unwrap();
        table.unreadable(io::Error::from(StorageFull).into());
        table.check().unwrap_err();
        table.revive();
        table.check().unwrap();
    }
}
