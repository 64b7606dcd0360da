//! Noticing that the database has lost commits.
//!
//! sled takes damage in its log for the torn end of a crash: it drops all that follows, and opens
//! without a word. So each commit is counted in the database and, once synced, in a file beside it.
//! That file is never synced, so it can lag, but it is ahead only if commits were lost.

use std::{
    fs::{self, File},
    io::{self, Seek as _, Write as _},
    path::{Path, PathBuf},
};

use crate::CrashPoint;

const NAME: &str = "commits";
/// sled removes the files here that a damaged log no longer leads to.
const BLOBS: &str = "blobs";
/// The extension of a spare while it is being put back.
const RETURNING: &str = "returning";

pub(crate) struct Witness(File);

impl Witness {
    pub(crate) fn open(store: &Path) -> io::Result<Self> {
        File::options().create(true).truncate(false).write(true).open(store.join(NAME)).map(Self)
    }

    /// Notes that this many commits are on disk. A failure only leaves the file lagging.
    pub(crate) fn note(&self, commits: u64) {
        let mut file = &self.0;
        let _ = file.rewind().and_then(|()| file.write_all(format!("{commits:020}\n").as_bytes()));
    }
}

/// Refuses a store in which fewer commits are `found` than were noted.
pub(crate) fn check(store: &Path, found: u64) -> io::Result<()> {
    let expected = noted(store);
    if found >= expected {
        return Ok(());
    }
    let why = format!(
        "it is damaged: only {found} of its {expected} commits can be read. Restore it, or remove \
         {} to go on without the later ones",
        store.join(NAME).display()
    );
    Err(io::Error::new(io::ErrorKind::InvalidData, why))
}

/// If `open` fails, puts the files back as they were, since sled changes them as it opens.
pub(crate) fn keeping_spare<T>(
    store: &Path,
    open: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    finish_putting_back(store)?;
    let (spare, expected) = (store.with_extension("spare"), noted(store));
    // A whole spare is left by a start that died, perhaps after sled had changed the files.
    let has_spare =
        expected > 0 && (noted(&spare) == expected || make_spare(store, &spare).is_ok());
    if !has_spare {
        // Part of a copy would take the last of the room. A loss is noticed without one.
        discard(&spare);
    }
    CrashPoint::SpareMade.reach();
    let opened = open();
    if opened.is_err() && has_spare {
        put_back(&spare, store)?;
    }
    discard(&spare);
    opened
}

/// The count in a directory's witness.
fn noted(directory: &Path) -> u64 {
    let text = fs::read_to_string(directory.join(NAME));
    text.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

/// A spare is whole for as long as it has a witness, which comes last and goes first.
fn make_spare(store: &Path, spare: &Path) -> io::Result<()> {
    discard(spare);
    crate::make_private(&spare.join(BLOBS))?;
    for name in sled_files(store)? {
        fs::copy(store.join(&name), spare.join(&name))?;
    }
    CrashPoint::SpareCopied.reach();
    fs::copy(store.join(NAME), spare.join(NAME)).map(drop)
}

fn discard(spare: &Path) {
    let _ = fs::remove_file(spare.join(NAME));
    let _ = fs::remove_dir_all(spare);
}

/// Only renames, which need no room. The first of them decides it, and any later start can finish.
fn put_back(spare: &Path, store: &Path) -> io::Result<()> {
    let kept = sled_files(spare)?;
    for name in &kept {
        File::options().write(true).open(spare.join(name))?.sync_data()?;
    }
    for name in sled_files(store)?.iter().filter(|name| !kept.contains(name)) {
        fs::remove_file(store.join(name))?;
    }
    fs::rename(spare, store.with_extension(RETURNING))?;
    finish_putting_back(store)
}

fn finish_putting_back(store: &Path) -> io::Result<()> {
    let returning = store.with_extension(RETURNING);
    if !returning.try_exists()? {
        return Ok(());
    }
    for name in sled_files(&returning)? {
        fs::rename(returning.join(&name), store.join(&name))?;
        CrashPoint::PuttingBack.reach();
    }
    CrashPoint::PutBack.reach();
    fs::remove_dir_all(returning)
}

/// Their paths from `directory`.
fn sled_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for part in ["", BLOBS].map(Path::new).into_iter().filter(|it| directory.join(it).exists()) {
        for entry in fs::read_dir(directory.join(part))? {
            let name = part.join(entry?.file_name());
            files.extend(
                (directory.join(&name).is_file() && name != Path::new(NAME)).then_some(name),
            );
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_that_fails_leaves_every_file_as_it_was() {
        let directory = tempfile::tempdir().unwrap();
        let store = directory.path().join("store");
        fs::create_dir_all(store.join(BLOBS)).unwrap();
        let files = ["db", "blobs/7"].map(|name| store.join(name));
        files.iter().for_each(|file| fs::write(file, "kept").unwrap());
        Witness::open(&store).unwrap().note(1);

        let open = || {
            files.iter().try_for_each(fs::remove_file)?;
            check(&store, 0)
        };
        assert_eq!(keeping_spare(&store, open).unwrap_err().kind(), io::ErrorKind::InvalidData);
        assert_eq!(files.map(|file| fs::read_to_string(file).unwrap()), ["kept"; 2]);
    }
}
