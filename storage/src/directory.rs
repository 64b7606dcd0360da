//! The state directory: private, of a known format, and owned by one runtime at a time.

use std::{
    fs::{self, File, TryLockError},
    io::{
        self,
        ErrorKind::{NotADirectory, NotFound},
        Write as _,
    },
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use outlast_protocol::JobId;
pub use outlast_system::files::make_private;
pub(crate) use outlast_system::files::{private_file, sync_directory};
use outlast_system::{Identity, files};

use crate::{CrashPoint, Error, Owner, Role};

/// The layout of keys and records that this version writes.
const FORMAT: u32 = 2;

/// How long to wait for the lock of an owner that was just dropped or killed.
const UNLOCK_WAIT: Duration = Duration::from_millis(250);
/// How long a host waits for a [guest](Role::Guest) daemon to exit. It is longer than the slowest
/// orderly stop.
const GUEST_EXIT_WAIT: Duration = Duration::from_secs(45);

/// Where things are in a state directory.
#[derive(Debug, Clone)]
pub struct Directory {
    path: PathBuf,
    /// The identity of the directory's lock file. That file is kept open, so no other file can get
    /// the same identity.
    lock: Option<Identity>,
}

impl Directory {
    /// The directory itself, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Checks that the path still leads to the directory that was claimed. If that has been moved,
    /// deleted or replaced, whatever is at the path is someone else's, and must not be touched.
    pub fn check_is_ours(&self) -> Result<(), Error> {
        let is_ours = match files::identity(&self.path.join("lock")) {
            Ok(found) => Some(found) == self.lock,
            Err(error) => !matches!(error.kind(), NotFound | NotADirectory),
        };
        is_ours.then_some(()).ok_or_else(|| Error::Displaced { path: self.path.clone() })
    }

    /// The directory that holds one directory for each job with files.
    pub fn jobs(&self) -> PathBuf {
        self.path.join("jobs")
    }

    /// The directory of a job's files. It may not exist.
    pub fn job(&self, id: JobId) -> PathBuf {
        self.jobs().join(id.to_string())
    }

    /// The file of a job's output. It may not exist.
    pub fn log(&self, id: JobId) -> PathBuf {
        self.job(id).join("output.log")
    }

    /// The file of a large result. Its name is one that a tool's own files will not have.
    pub(crate) fn result(&self, id: JobId) -> PathBuf {
        self.job(id).join("outlast-result.bin")
    }

    /// The directory of a store that has no files.
    #[cfg(test)]
    pub(crate) fn nowhere() -> Self {
        Self { path: PathBuf::new(), lock: None }
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.path.join("store")
    }

    pub(crate) fn settled(&self) -> PathBuf {
        self.path.join("settled")
    }

    /// Takes the directory for this process, until the lock is dropped.
    pub(crate) fn claim(path: &Path, role: Role) -> Result<(Self, Lock), Error> {
        let path = std::path::absolute(path).map_err(Error::io("resolve", path))?;
        check_format(&path)?;
        make_private(&path).map_err(Error::io("use the state directory", &path))?;
        let lock = Lock::take(&path, role)?;
        let lock_file = files::identity_of(&lock.0).map_err(Error::io("lock", &path))?;
        let directory = Self { path, lock: Some(lock_file) };
        for inner in [directory.jobs(), directory.database()] {
            make_private(&inner).map_err(Error::io("use", &inner))?;
        }
        if check_format(&directory.path)?.is_none() {
            write_format(&directory.path).map_err(Error::io("write to", &directory.path))?;
        }
        // At every start, since the one that made the entries may have died before this.
        sync_directory(&directory.path).map_err(Error::io("write to", &directory.path))?;
        Ok((directory, lock))
    }

    /// Records this version's format in place of an older one, so that older versions refuse the
    /// directory from now on. It must come before the first record is written.
    pub(crate) fn raise_format(&self) -> Result<(), Error> {
        let path = self.path.join("format");
        let is_older = check_format(&self.path)? != Some(FORMAT);
        let raise = || {
            let mut file = File::options().write(true).open(&path)?;
            if is_older {
                // One digit changes in place. That cannot be torn, and it works on a full disk.
                file.write_all(format!("{FORMAT}\n").as_bytes())?;
                CrashPoint::FormatRaised.reach();
            }
            // At every start, since the one that wrote the digit may have died before this.
            file.sync_data()
        };
        raise().map_err(Error::io("write", &path))
    }
}

/// The format that is recorded, if any. One that is too new is refused before anything is touched.
fn check_format(directory: &Path) -> Result<Option<u32>, Error> {
    let path = directory.join("format");
    if !path.exists() {
        return Ok(None);
    }
    let text = fs::read_to_string(&path).map_err(Error::io("read", &path))?;
    let found = text.trim().parse().map_err(io::Error::other);
    match found.map_err(Error::io("read the format number in", &path))? {
        found @ ..=FORMAT => Ok(Some(found)),
        found => Err(Error::NewerFormat { path: directory.into(), found, supported: FORMAT }),
    }
}

fn write_format(directory: &Path) -> io::Result<()> {
    let draft = directory.join("format.new");
    let mut file = private_file().truncate(true).open(&draft)?;
    writeln!(file, "{FORMAT}")?;
    file.sync_all()?;
    directory.parent().map_or(Ok(()), sync_directory)?;
    CrashPoint::FormatDrafted.reach();
    fs::rename(draft, directory.join("format"))?;
    CrashPoint::FormatWritten.reach();
    Ok(())
}

/// Ownership of a state directory. The kernel ends it when the process dies.
pub(crate) struct Lock(File);

impl Lock {
    fn take(directory: &Path, role: Role) -> Result<Self, Error> {
        let path = directory.join("lock");
        let file = private_file().open(&path);
        let mut file = file.map_err(Error::io("write to the state directory", directory))?;
        let (began, mut request) = (Instant::now(), None);
        let mut deadline = began + UNLOCK_WAIT;
        loop {
            match files::try_lock(&file) {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path)(cause)),
            }
            let pid = fs::read_to_string(&path).ok().and_then(|pid| pid.trim().parse().ok());
            let is_guest = Owner::with_pid(directory, pid).is_some_and(|it| it.role == Role::Guest);
            if role == Role::Host && is_guest && began.elapsed() < GUEST_EXIT_WAIT {
                request = request.or_else(|| Owner::ask_guest_to_leave(directory));
                deadline = Instant::now() + UNLOCK_WAIT;
            }
            if Instant::now() > deadline {
                return Err(Error::Locked { path: directory.into(), pid });
            }
            thread::sleep(Duration::from_millis(5));
        }
        // Fixed width, so that it overwrites the last owner's and needs no new space.
        writeln!(file, "{:<10}", std::process::id()).map_err(Error::io("write", &path))?;
        // A full disk may refuse the record, and the store must open all the same.
        let _ = Owner::record(directory, role);
        Ok(Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child between fork and exec shares the descriptor.
        files::unlock(&self.0);
    }
}
