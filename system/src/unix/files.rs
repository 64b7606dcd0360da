//! Files that are private, durable and locked.

use std::{
    env,
    ffi::OsString,
    fs::{self, File, OpenOptions, TryLockError},
    io,
    os::{
        fd::OwnedFd,
        unix::{
            ffi::OsStringExt as _,
            fs::{DirBuilderExt as _, MetadataExt as _, OpenOptionsExt as _, PermissionsExt as _},
        },
    },
    path::{Path, PathBuf},
};

pub use dunce::canonicalize as canonical;
use rustix::fs::{Mode, OFlags, openat, renameat};

use crate::Identity;

/// Where this user's programs keep their state.
pub fn state_home() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))
}

/// A path or a variable's value, from the bytes that a program printed or that were cut from another.
pub fn os_string(bytes: Vec<u8>) -> OsString {
    OsString::from_vec(bytes)
}

/// How to create a file in a directory that others may be able to enter.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.create(true).write(true).mode(0o600);
    options
}

/// Like [`private_file`], but the file is executable.
pub fn private_script() -> OpenOptions {
    let mut options = private_file();
    options.mode(0o700);
    options
}

/// Creates a directory if it is missing, and refuses one where another user could put a file.
pub fn check_private(path: &Path) -> io::Result<()> {
    refuse_if_shared(create_own(path)?)
}

/// As [`check_private`], but a directory that is not in use yet is closed to others first.
pub fn make_private(path: &Path) -> io::Result<()> {
    const STICKY: u32 = 0o1000;
    if path.is_file() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let mode = create_own(path)?;
    if mode & 0o077 == 0 {
        return Ok(());
    }
    let is_unused = fs::read_dir(path)?.flatten().all(|entry| entry.file_name() == "config.toml");
    if is_unused && mode & STICKY == 0 {
        return fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o700));
    }
    refuse_if_shared(mode)
}

/// Gives the directory's mode.
fn create_own(path: &Path) -> io::Result<u32> {
    let create = || fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    let found = match fs::metadata(path) {
        Ok(found) if found.is_dir() => found,
        _ => create().and_then(|()| fs::metadata(path))?,
    };
    match found.uid() {
        owner if owner == rustix::process::geteuid().as_raw() => Ok(found.mode()),
        owner => Err(denied(format!("it belongs to another user (uid {owner})"))),
    }
}

fn refuse_if_shared(mode: u32) -> io::Result<()> {
    match mode & 0o022 {
        0 => Ok(()),
        _ => Err(denied("other users can write to it; choose a directory of your own".into())),
    }
}

fn denied(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

/// The identity of the file at a path.
pub fn identity(path: &Path) -> io::Result<Identity> {
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

/// The identity of an open file.
pub fn identity_of(file: &File) -> io::Result<Identity> {
    file.metadata().map(|file| (file.dev(), file.ino()))
}

/// Whether an open file has no name any more.
pub fn is_deleted(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() == 0)
}

/// Makes the entries of a directory durable.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// The room on a directory's disk, if that is known.
pub fn free_bytes(directory: &Path) -> Option<u64> {
    // Some filesystems give zeros for what they do not know.
    let disk = rustix::fs::statvfs(directory).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Takes a file's lock, and waits for it. No lock here keeps anyone from reading or writing the file.
pub fn lock(file: &File) -> io::Result<()> {
    file.lock()
}

/// Takes a file's lock if it is free.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

/// Takes a shared lock, unless someone holds the exclusive one.
pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    file.try_lock_shared()
}

/// Releases a file's lock.
pub fn unlock(file: &File) {
    let _ = file.unlock();
}

/// Opens the file that is locked while a directory's daemon starts. On Unix it is the directory
/// itself, which needs neither disk space nor write permission.
pub fn start_lock(directory: &Path) -> io::Result<File> {
    File::open(directory)
}

/// Creates a file that counts as held for as long as any process has this very handle.
pub fn create_held(path: &Path) -> io::Result<File> {
    let file = File::create_new(path)?;
    file.try_lock()?;
    Ok(file)
}

/// Whether a file from [`create_held`] is still held.
pub fn is_held(path: &Path) -> io::Result<bool> {
    match File::open(path)?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// An open directory, which stays usable if it is moved.
#[derive(Debug)]
pub struct Directory(pub(super) OwnedFd);

impl Directory {
    /// Opens the directory at this path.
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(|directory| Self(directory.into()))
    }

    /// Makes it this process's working directory.
    pub fn enter(&self) -> io::Result<()> {
        Ok(rustix::process::fchdir(&self.0)?)
    }

    /// Opens a private file in the directory for appending.
    pub fn append_to(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::CLOEXEC;
        Ok(openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// Renames a file in it.
    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(renameat(&self.0, from, &self.0, to)?)
    }
}
