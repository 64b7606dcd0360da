//! The server's socket file.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt as _, PermissionsExt as _},
    path::{Path, PathBuf},
};

use tokio::net::{UnixListener, UnixSocket, UnixStream};

/// The kernel lowers this to its own limit.
const BACKLOG: u32 = 65_535;

/// Removes the file when dropped, unless a later owner has put its own there.
pub struct SocketFile {
    path: PathBuf,
    inode: u64,
}

/// The server's listener, which only this user can connect to.
pub struct Door(UnixListener);

impl Door {
    /// Listens on `path`. Only the directory's owner may call this: it replaces what is there.
    pub fn open(path: &Path) -> io::Result<(Self, SocketFile)> {
        bind(path).map(|(listener, file)| (Self(listener), file))
    }

    /// The next connection.
    pub async fn accept(&mut self) -> io::Result<UnixStream> {
        self.0.accept().await.map(|(stream, _)| stream)
    }
}

fn bind(path: &Path) -> io::Result<(UnixListener, SocketFile)> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    // Before it listens, so that no other user can connect in between.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    let file = SocketFile { path: path.into(), inode: fs::metadata(path)?.ino() };
    Ok((socket.listen(BACKLOG)?, file))
}

impl SocketFile {
    /// Whether the path still leads to this socket.
    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode)
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
