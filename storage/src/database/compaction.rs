//! Giving the room of removed records back to the disk.
//!
//! sled reuses some of that room, but its file hardly ever shrinks. So a store that is mostly dead is
//! written anew in a directory beside it, which then takes its place.

use std::{
    fs, io,
    ops::Bound::Unbounded,
    path::{Path, PathBuf},
};

use super::{Database, LOG};
use crate::{CrashPoint, directory::sync_directory, keys, make_private, table::Changes};

/// A store is compacted only if its file is more than this many times the [`weight`] of its
/// entries. A freshly written store takes up to three times their weight, and must not be compacted
/// again.
const FACTOR: u64 = 5;
/// What a store may take beyond that, so that a small one is never rewritten.
const SLACK: u64 = 2 << 20;
/// The bytes that are copied in one commit.
const STEP: usize = 1 << 20;

/// A key counts for more than a value, since sled writes it again and again as its index grows.
pub(crate) fn weight(key: &[u8], value: &[u8]) -> u64 {
    (4 * key.len() + value.len()) as u64
}

/// The store is worth rewriting if its entries weigh less than this.
pub(crate) fn threshold(store: &Path) -> u64 {
    if !outlast_system::CAN.rename_what_is_open {
        return 0;
    }
    fs::metadata(store.join(LOG)).map_or(0, |log| log.len().saturating_sub(SLACK) / FACTOR)
}

fn draft(store: &Path) -> PathBuf {
    store.with_extension("compacting")
}

/// Where the old store is moved to. While this path exists, the draft is complete, and is the real
/// store.
fn replaced(store: &Path) -> PathBuf {
    store.with_extension("replaced")
}

/// Copies all entries into a draft, and retires the store. After that `old` must take no commit, and
/// [`finish`] puts the draft in its place. After an error the store is as it was.
pub(crate) fn begin(store: &Path, old: &Database) -> io::Result<()> {
    if store.is_symlink() {
        return Err(io::Error::other("it is a link, and a new one would not be where that leads"));
    }
    finish(store)?;
    let begun = copy(old, &draft(store)).and_then(|()| {
        sync_parent(store)?;
        CrashPoint::CompactionDrafted.reach();
        fs::rename(store, replaced(store))
    });
    begun.inspect_err(|_| drop(remove(&draft(store))))
}

/// Completes a compaction that has retired the store, or removes what any other left behind.
pub(crate) fn finish(store: &Path) -> io::Result<()> {
    if !replaced(store).try_exists()? {
        return remove(&draft(store));
    }
    // Each step is synced before the next, so that no power cut can keep only the later one.
    if draft(store).try_exists()? {
        CrashPoint::StoreRetired.reach();
        sync_parent(store)?;
        // A start that came in between has made an empty directory here.
        let _ = fs::remove_dir(store);
        fs::rename(draft(store), store)?;
    }
    CrashPoint::StoreReplaced.reach();
    sync_parent(store)?;
    remove(&replaced(store))?;
    sync_parent(store)
}

fn copy(old: &Database, draft: &Path) -> io::Result<()> {
    make_private(draft)?;
    let mut new = Database::open(draft)?;
    let (mut changes, mut bytes) = (Changes::new(), 0);
    for entry in old.range((Unbounded, Unbounded)) {
        let (key, value) = entry?;
        // The new store counts its own commits.
        if key == keys::COMMITS {
            continue;
        }
        bytes += key.len() + value.len();
        changes.insert(key.to_vec(), Some(value));
        if bytes >= STEP {
            new.store_in_sled(&std::mem::take(&mut changes))?;
            bytes = 0;
        }
    }
    // A new database counts from zero again, and a new notice must not sort before the old ones.
    changes.insert(keys::FIRST_NUMBER.into(), Some((&old.next_number()?.to_be_bytes()).into()));
    new.store_in_sled(&changes)
}

fn sync_parent(store: &Path) -> io::Result<()> {
    store.parent().map_or(Ok(()), sync_directory)
}

fn remove(directory: &Path) -> io::Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
