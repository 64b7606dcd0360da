//! Directories for state, on a real disk.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context as _, Result, ensure};
use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use tempfile::{Builder, TempDir};

use crate::process;

const HOMES: &str = "homes";

fn root() -> Result<PathBuf> {
    let root = env::var_os("OUTLAST_BENCH_DIR")
        .map_or(concat!(env!("CARGO_MANIFEST_DIR"), "/target/state").into(), PathBuf::from);
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    Ok(root.canonicalize()?)
}

/// The kind of file system that holds the state. One in memory is refused: its syncs cost nothing.
pub(crate) fn file_system() -> Result<String> {
    let root = root()?;
    let listing = process::output(Command::new("df").arg("--output=fstype").arg(&root))?;
    let kind = listing.lines().last().unwrap_or_default();
    ensure!(
        !["tmpfs", "ramfs"].contains(&kind),
        "{} is in memory; set OUTLAST_BENCH_DIR to a directory on a disk",
        root.display()
    );
    Ok(kind.into())
}

/// An empty directory, removed when it is dropped.
pub(crate) fn directory() -> Result<TempDir> {
    let directory = TempDir::with_prefix_in("", root()?)?;
    flush(directory.path())?;
    Ok(directory)
}

/// An empty directory for many small files, which stays until [`remove_homes`].
///
/// For up to five minutes after files were removed, ext4 without a journal searches past their inodes
/// for each new file near them. That would make one side pay for the cleaning up after another, or
/// after an earlier run. So ext4 is also asked to put each home in a part of the disk of its own.
pub(crate) fn home() -> Result<TempDir> {
    let homes = root()?.join(HOMES);
    fs::create_dir_all(&homes)?;
    let opened = File::open(&homes)?;
    // Other file systems refuse this, and do not need it.
    let _ =
        ioctl_getflags(&opened).and_then(|flags| ioctl_setflags(&opened, flags | IFlags::TOPDIR));
    let home = Builder::new().prefix("").disable_cleanup(true).tempdir_in(homes)?;
    flush(home.path())?;
    Ok(home)
}

pub(crate) fn remove_homes() -> Result<()> {
    let homes = root()?.join(HOMES);
    Ok(if homes.exists() { fs::remove_dir_all(homes) } else { Ok(()) }?)
}

pub(crate) fn copy_of(original: &Path) -> Result<TempDir> {
    let copy = directory()?;
    process::output(Command::new("cp").arg("-aT").args([original, copy.path()]))?;
    flush(copy.path())?;
    Ok(copy)
}

/// Writes out what earlier work left dirty, which the next side's syncs would otherwise pay for.
fn flush(path: &Path) -> Result<()> {
    Ok(rustix::fs::syncfs(File::open(path)?)?)
}
