//! Files that are private, durable and locked.

use std::{
    env,
    ffi::OsString,
    fs::{self, File, OpenOptions, TryLockError},
    io,
    os::windows::{fs::OpenOptionsExt as _, io::AsRawHandle as _},
    path::{Path, PathBuf},
    ptr,
};

use windows_sys::Win32::{
    Foundation::{ERROR_LOCK_VIOLATION, ERROR_MORE_DATA, ERROR_SHARING_VIOLATION},
    Storage::FileSystem::{
        BY_HANDLE_FILE_INFORMATION, CreateDirectoryW, FILE_FLAG_BACKUP_SEMANTICS,
        FILE_SHARE_DELETE, FILE_SHARE_READ, GetDiskFreeSpaceExW, GetFileInformationByHandle,
        LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFileEx,
    },
    System::IO::OVERLAPPED,
};

use super::{check, security::Private, wide};
use crate::Identity;

/// A path without links in it, in the form that people write.
pub fn canonical(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    match dunce::canonicalize(&path) {
        // Wine resolves no path of more than 260 characters.
        Err(error) if error.raw_os_error() == Some(ERROR_MORE_DATA.cast_signed()) => {
            std::path::absolute(path)
        }
        resolved => resolved,
    }
}

/// Where this user's programs keep their state.
pub fn state_home() -> Option<PathBuf> {
    let named = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let chosen = named("XDG_STATE_HOME").or_else(|| named("LOCALAPPDATA"));
    chosen.or_else(|| Some(env::home_dir()?.join(r"AppData\Local")))
}

/// A path or a variable's value, from the bytes that a program printed or that were cut from another.
pub fn os_string(bytes: Vec<u8>) -> OsString {
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// How to create a file. It gets the rights of its directory.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.create(true).write(true);
    options
}

/// Like [`private_file`]. Windows has no executable bit.
pub fn private_script() -> OpenOptions {
    private_file()
}

/// Creates a directory for this user alone if it is missing. One that is there keeps its rights.
pub fn make_private(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    // Only a name in this form may be longer than 248 characters.
    let mut name = OsString::from(r"\\?\");
    let path = &std::path::absolute(path)?;
    if path.as_os_str().as_encoded_bytes().starts_with(br"\\") {
        name.clear();
    }
    name.push(path);
    let (name, private) = (wide(name), Private::for_directory()?);
    // SAFETY: both pointers are valid for the length of the call.
    match check(unsafe { CreateDirectoryW(name.as_ptr(), &raw const private.0) }) {
        Err(_) if path.is_dir() => Ok(()),
        Err(_) if path.exists() => Err(io::ErrorKind::NotADirectory.into()),
        made => made,
    }
}

pub use make_private as check_private;

fn information(file: &File) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and only `found` is written.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut found) })?;
    Ok(found)
}

/// The identity of the file at a path.
pub fn identity(path: &Path) -> io::Result<Identity> {
    identity_of(
        &File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?,
    )
}

/// The identity of an open file.
pub fn identity_of(file: &File) -> io::Result<Identity> {
    let it = information(file)?;
    let index = u64::from(it.nFileIndexHigh) << 32 | u64::from(it.nFileIndexLow);
    Ok((it.dwVolumeSerialNumber.into(), index))
}

/// Whether an open file has no name any more.
pub fn is_deleted(file: &File) -> io::Result<bool> {
    Ok(information(file)?.nNumberOfLinks == 0)
}

/// Does nothing. NTFS journals its directories, and syncing a file commits that journal.
pub fn sync_directory(_: &Path) -> io::Result<()> {
    Ok(())
}

/// The room on a directory's disk, if that is known.
pub fn free_bytes(directory: &Path) -> Option<u64> {
    let (name, mut free) = (wide(directory.join("")), 0);
    // SAFETY: the name ends in a NUL, and the other two numbers may be left unasked.
    check(unsafe {
        GetDiskFreeSpaceExW(name.as_ptr(), &raw mut free, ptr::null_mut(), ptr::null_mut())
    })
    .ok()?;
    Some(free)
}

/// A lock on Windows keeps others from reading what it covers. So it covers one byte far past any content.
fn locked_byte() -> OVERLAPPED {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    place
}

fn lock_with(file: &File, flags: u32) -> Result<(), TryLockError> {
    // SAFETY: the handle is open and not asynchronous, so the place is not used after the call.
    match check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut locked_byte()) }) {
        Err(error) if error.raw_os_error() == Some(ERROR_LOCK_VIOLATION.cast_signed()) => {
            Err(TryLockError::WouldBlock)
        }
        locked => locked.map_err(TryLockError::Error),
    }
}

/// Takes a file's lock, and waits for it. No lock here keeps anyone from reading or writing the file.
pub fn lock(file: &File) -> io::Result<()> {
    Ok(lock_with(file, LOCKFILE_EXCLUSIVE_LOCK)?)
}

/// Takes a file's lock if it is free.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    lock_with(file, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY)
}

/// Takes a shared lock, unless someone holds the exclusive one.
pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    lock_with(file, LOCKFILE_FAIL_IMMEDIATELY)
}

/// Releases a file's lock.
pub fn unlock(file: &File) {
    // SAFETY: as in `lock_with`.
    unsafe { UnlockFileEx(file.as_raw_handle(), 0, 1, 0, &mut locked_byte()) };
}

/// Opens the file that is locked while a directory's daemon starts.
pub fn start_lock(directory: &Path) -> io::Result<File> {
    private_file().truncate(false).open(directory.join("starting"))
}

/// Creates a file that counts as held for as long as any process has this very handle.
///
/// This uses the share mode, which travels with the handle. A lock would stay with the process that
/// took it.
pub fn create_held(path: &Path) -> io::Result<File> {
    let shared = FILE_SHARE_READ | FILE_SHARE_DELETE;
    File::options().write(true).create_new(true).share_mode(shared).open(path)
}

/// Whether a file from [`create_held`] is still held.
pub fn is_held(path: &Path) -> io::Result<bool> {
    match File::options().write(true).open(path) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION.cast_signed()) => {
            Ok(true)
        }
        opened => opened.map(|_| false),
    }
}

/// A directory. Windows cannot move one in which files are open, so its path is enough.
#[derive(Debug)]
pub struct Directory(PathBuf);

impl Directory {
    /// The directory at this path.
    pub fn open(path: &Path) -> io::Result<Self> {
        canonical(path).map(Self)
    }

    /// Makes it this process's working directory.
    pub fn enter(&self) -> io::Result<()> {
        env::set_current_dir(&self.0)
    }

    /// Opens a private file in the directory for appending.
    pub fn append_to(&self, name: &str) -> io::Result<File> {
        private_file().append(true).open(self.0.join(name))
    }

    /// Renames a file in it.
    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }
}
