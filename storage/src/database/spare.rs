//! Keeping a damaged store as it was, though sled changes its files as it opens them.
//!
//! Before the store is opened, a *spare* copy is made, which is put back if opening fails. It holds
//! only the parts that sled could destroy. For a sound store, that is just the end of its log.

use std::{
    fs::{self, File},
    io::{self, Seek as _, SeekFrom, Write as _},
    path::{Path, PathBuf},
};

use super::{
    BLOBS, LOG, SETTINGS,
    commit_counter::{NAME, noted},
    segments::{self, SEGMENT},
};
use crate::CrashPoint;

/// The extension of a spare while it is being put back.
const RETURNING: &str = "returning";

/// If `open` fails, puts the files back as they were, since sled changes them as it opens.
pub(super) fn keeping_spare<T>(
    store: &Path,
    open: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    finish_putting_back(store)?;
    let (spare, expected) = (store.with_extension("spare"), noted(store));
    // If a complete spare is already there, an earlier start died, perhaps after sled had changed
    // the files. That spare is then the better copy, and is kept.
    let has_spare =
        expected > 0 && (noted(&spare) == expected || make_spare(store, &spare).is_ok());
    if !has_spare {
        // The disk is probably full, and a partial copy would only use up the last of the room.
        // Lost commits are still noticed without a spare.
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

/// Makes the spare. The file that counts commits is copied last and removed first, so a spare that
/// has it is complete.
fn make_spare(store: &Path, spare: &Path) -> io::Result<()> {
    discard(spare);
    crate::make_private(&spare.join(BLOBS))?;
    for name in sled_files(store)? {
        let (from, to) = (store.join(&name), spare.join(&name));
        if name == Path::new(LOG) {
            copy_segments(&File::open(from)?, &File::create(to)?, segments::at_risk(store)?)?;
        // Opening overwrites no part of a snapshot, a blob or the journal, so a link keeps them.
        } else if name == Path::new(SETTINGS) || fs::hard_link(&from, &to).is_err() {
            fs::copy(from, to)?;
        }
    }
    CrashPoint::SpareCopied.reach();
    fs::copy(store.join(NAME), spare.join(NAME)).map(drop)
}

/// Gives `to` the length of `from`, and those of these segments that hold anything.
fn copy_segments(
    from: &File,
    mut to: &File,
    offsets: impl IntoIterator<Item = u64>,
) -> io::Result<()> {
    to.set_len(from.metadata()?.len())?;
    for offset in offsets {
        let segment = segments::read(from, offset, SEGMENT)?;
        if !segments::is_blank(&segment) {
            to.seek(SeekFrom::Start(offset))?;
            to.write_all(&segment)?;
        }
    }
    Ok(())
}

fn discard(spare: &Path) {
    let _ = fs::remove_file(spare.join(NAME));
    let _ = fs::remove_dir_all(spare);
}

/// Restores the store's files from the spare. Once the spare has been renamed, a later start can
/// finish this if the process dies.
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
        let (from, to) = (returning.join(&name), store.join(&name));
        if name == Path::new(LOG) {
            restore_log(&File::open(from)?, &File::options().read(true).write(true).open(to)?)?;
        } else {
            fs::rename(from, to)?;
        }
        CrashPoint::PuttingBack.reach();
    }
    CrashPoint::PutBack.reach();
    fs::remove_dir_all(returning)
}

fn restore_log(spare: &File, mut log: &File) -> io::Result<()> {
    // A segment that the failed opening began can have the number of one that is put back, and sled
    // refuses a log with two such.
    for offset in segments::begun_since(log, spare)? {
        log.seek(SeekFrom::Start(offset))?;
        log.write_all(&vec![0; SEGMENT as usize])?;
    }
    copy_segments(spare, log, segments::offsets(spare)?)?;
    log.sync_data()
}

/// The files of sled and the journal in `directory`, as paths relative to it.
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
    use super::{super::commit_counter::*, *};

    #[test]
    fn an_open_that_fails_leaves_every_file_as_it_was() {
        let directory = tempfile::tempdir().unwrap();
        let store = directory.path().join("store");
        fs::create_dir_all(store.join(BLOBS)).unwrap();
        let files = ["db", "blobs/7"].map(|name| store.join(name));
        files.iter().for_each(|file| fs::write(file, "kept").unwrap());
        CommitCounter::open(&store).unwrap().note(1);

        let open = || {
            fs::write(&files[0], "overwritten")?;
            fs::remove_file(&files[1])?;
            check(&store, 0)
        };
        assert_eq!(keeping_spare(&store, open).unwrap_err().kind(), io::ErrorKind::InvalidData);
        assert_eq!(files.map(|file| fs::read_to_string(file).unwrap()), ["kept"; 2]);
    }
}
