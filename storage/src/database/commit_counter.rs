//! Noticing that the database has lost commits.
//!
//! sled and the journal both take damage for the torn end of a crash: they drop all that follows,
//! and open without a word. So each commit is counted in the database and, once synced, in a file
//! beside it. That file is never synced, so it can lag, but it is ahead only if commits were lost.

use std::{
    fs::{self, File},
    io::{self, Seek as _, Write as _},
    path::Path,
};

pub(super) const NAME: &str = "commits";

pub(super) struct CommitCounter(File);

impl CommitCounter {
    pub(super) fn open(store: &Path) -> io::Result<Self> {
        File::options().create(true).truncate(false).write(true).open(store.join(NAME)).map(Self)
    }

    /// Notes that this many commits are on disk. A failure only leaves the file lagging.
    pub(super) fn note(&self, commits: u64) {
        let mut file = &self.0;
        let _ = file.rewind().and_then(|()| file.write_all(format!("{commits:020}\n").as_bytes()));
    }
}

/// The count that was last noted in a directory.
pub(super) fn noted(directory: &Path) -> u64 {
    let text = fs::read_to_string(directory.join(NAME));
    text.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

/// Refuses a store in which fewer commits are `found` than were noted.
pub(super) fn check(store: &Path, found: u64) -> io::Result<()> {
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
