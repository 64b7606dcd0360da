//! How Claude Code's hook learns which session its MCP server acts as.
//!
//! The server keeps the session id that it was started with. After `/clear`, or under `-p
//! --continue`, that is no longer the conversation's id. So the server writes its id to a file
//! named after Claude Code's process id, where hooks can read it. A hook rewrites the file when the
//! user resumes another conversation.

use std::{
    fs::{self, File},
    io::{self, Seek as _, Write as _},
    path::{Path, PathBuf},
};

use outlast_client::Home;
use outlast_protocol::SessionId;
use outlast_system::files;
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::Host;

/// The file in which an MCP server records its session. The file is valid only while the server has
/// it locked, since process ids are reused.
pub(crate) struct Pairing {
    path: PathBuf,
    file: Mutex<File>,
}

impl Pairing {
    #[allow(dead_code, reason = "only `outlast-full` is an MCP server")]
    pub(crate) fn offer(home: &Home, session: &SessionId) -> io::Result<Self> {
        // Our shell prefix sets this variable, because with a user's own prefix in between, our
        // parent may not be Claude Code.
        let path = path(home, Host::named_by("OUTLAST_HOST_PID"));
        // A host can start several servers at once. If two opened one file, the second would wait
        // for the first one's lock for ever. So each locks a file of its own, and then moves it
        // into place.
        let mut draft = NamedTempFile::new_in(&home.directory)?;
        draft.write_all(session.as_str().as_bytes())?;
        files::lock(draft.as_file())?;
        // Not every Windows can rename over a file that an earlier server still holds open.
        let _ = fs::remove_file(&path);
        let file = draft.persist(&path)?;
        Ok(Self { path, file: file.into() })
    }

    /// The session that this server is to act as now.
    #[allow(dead_code, reason = "only `outlast-full` is an MCP server")]
    pub(crate) fn session(&self) -> Option<SessionId> {
        // Read the open file and not its path, which another server of the same host may have
        // replaced.
        let mut file = self.file.lock();
        file.rewind().and_then(|()| io::read_to_string(&*file)).ok()?.parse().ok()
    }

    /// Makes this host's server act as another session.
    pub(crate) fn switch(home: &Home, host: Host, session: &SessionId) -> io::Result<()> {
        // Overwrite the file in place, since the server's lock is on it. Truncate it only
        // afterwards, so that a reader never finds it empty.
        let mut file = File::options().write(true).open(path(home, host))?;
        file.write_all(session.as_str().as_bytes())?;
        file.set_len(session.as_str().len() as u64)
    }

    /// Whether any host's server is running.
    #[allow(dead_code, reason = "only `outlast-full` has `setup`")]
    pub(crate) fn is_any_live(directory: &Path) -> bool {
        let files = fs::read_dir(directory).into_iter().flatten().flatten().map(|file| file.path());
        files
            .filter(|path| path.extension().is_some_and(|it| it == "session"))
            .any(|path| File::open(path).is_ok_and(|file| files::try_lock_shared(&file).is_err()))
    }

    /// The session of the live server of this host.
    pub(crate) fn find(home: &Home, host: Host) -> Option<SessionId> {
        let file = File::open(path(home, host)).ok()?;
        files::try_lock_shared(&file).err()?;
        io::read_to_string(file).ok()?.parse().ok()
    }
}

impl Drop for Pairing {
    fn drop(&mut self) {
        if files::is_deleted(self.file.get_mut()).is_ok_and(|is_deleted| !is_deleted) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn path(home: &Home, host: Host) -> PathBuf {
    home.directory.join(format!("host-{}.session", host.0))
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{Arc, Barrier, mpsc},
        thread,
        time::Duration,
    };

    use super::*;

    #[test]
    fn servers_of_one_host_that_start_together_do_not_wait_for_each_other() {
        const SERVERS: usize = 8;
        let directory = tempfile::tempdir().unwrap();
        let home = Home::prepare(&directory.path().join("state")).unwrap();
        for _ in 0..200 {
            let (together, (tell, offered)) = (Arc::new(Barrier::new(SERVERS)), mpsc::channel());
            for number in 0..SERVERS {
                let (home, together, tell) = (home.clone(), together.clone(), tell.clone());
                thread::spawn(move || {
                    let session: SessionId = format!("s{number}").parse().unwrap();
                    together.wait();
                    drop(tell.send((Pairing::offer(&home, &session).unwrap(), session)));
                });
            }
            let next = |_| offered.recv_timeout(Duration::from_secs(30)).expect("one is stuck");
            for (pairing, session) in &Vec::from_iter((0..SERVERS).map(next)) {
                assert_eq!(pairing.session().as_ref(), Some(session));
            }
        }
    }
}
