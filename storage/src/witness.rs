//! Noticing that the database has lost commits.
//!
//! sled takes damage in its log for the torn end of a crash: it drops all that follows, and opens
//! without a word. So each commit is counted in the database and, once synced, in a file beside it.
//! That file is never synced, so it can lag, but it is ahead only if commits were lost.

use std::{
    fs::{self, File},
    io::{self, Seek as _, Write as _},
    path::Path,
};

const NAME: &str = "commits";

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

/// Opens the store with `open`, which also gives how many commits it holds. If that fails or some
/// are missing, the files are put back as they were, since sled changes them as it opens.
pub(crate) fn open_whole<T>(
    store: &Path,
    open: impl FnOnce() -> io::Result<(T, u64)>,
) -> io::Result<T> {
    let witness = store.join(NAME);
    let expected =
        fs::read_to_string(&witness).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0);
    let spare = store.with_extension("spare");
    let _ = fs::remove_dir_all(&spare);
    // With no room for a copy, the loss is still noticed.
    let has_spare = expected > 0 && copy_files(store, &spare).is_ok();

    let opened = open().and_then(|(database, found)| match found < expected {
        false => Ok(database),
        true => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!(
                "it is damaged: only {found} of its {expected} commits can be read. Restore it, or \
                 remove {} to go on without the later ones",
                witness.display()
            ),
        )),
    });
    if opened.is_err() && has_spare {
        put_back(&spare, store)?;
    }
    let _ = fs::remove_dir_all(&spare);
    opened
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    crate::make_private(to)?;
    files(from)?.iter().try_for_each(|name| fs::copy(from.join(name), to.join(name)).map(drop))
}

fn put_back(spare: &Path, store: &Path) -> io::Result<()> {
    let kept = files(spare)?;
    for name in &kept {
        File::options().write(true).open(spare.join(name))?.sync_data()?;
        fs::rename(spare.join(name), store.join(name))?;
    }
    files(store)?
        .iter()
        .filter(|name| !kept.contains(name))
        .try_for_each(|name| fs::remove_file(store.join(name)))
}

fn files(directory: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.iter().filter(|entry| entry.path().is_file()).map(fs::DirEntry::file_name).collect())
}
