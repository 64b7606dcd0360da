//! The daemon's socket file.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt as _, PermissionsExt as _},
    path::{Path, PathBuf},
};

use rustix::{fs::Mode, process::umask};
use tokio::net::UnixListener;

/// Removes the file when dropped, unless a later daemon has put its own there.
pub(super) struct SocketFile {
    path: PathBuf,
    inode: u64,
}

/// Listens on `path`. Only the directory's owner may call this: it replaces what is there.
pub(super) fn bind(path: &Path) -> io::Result<(UnixListener, SocketFile)> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    // Without the mask, another user could connect between `bind` and `chmod`.
    let mask = umask(Mode::RWXG | Mode::RWXO);
    let listener = UnixListener::bind(path);
    umask(mask);
    let listener = listener?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok((listener, SocketFile { path: path.into(), inode: fs::metadata(path)?.ino() }))
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
