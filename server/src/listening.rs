//! Keeping a server on its socket.

use std::{sync::Arc, time::Duration};

use outlast_actors::Error;
use outlast_system::transport::{Door, SocketFile};
use tokio_util::task::TaskTracker;

use crate::{Server, routes};

/// How long replies that are under way get to leave, once the runtime has stopped.
const LAST_REPLIES: Duration = Duration::from_millis(250);

/// How often a server checks that its directory and its socket are still there.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A server that answers requests, on the tokio runtime that it was started on.
pub struct Listening {
    server: Arc<Server>,
    file: SocketFile,
    /// One task for each socket that it has had, and one for each connection.
    tasks: TaskTracker,
}

impl Listening {
    /// Listens on the directory's socket.
    pub fn start(server: Server) -> Result<Self, Error> {
        let (server, tasks) = (Arc::new(server), TaskTracker::new());
        let file = listen(&server, &tasks)?;
        Ok(Self { server, file, tasks })
    }

    /// Waits until the next check is due, and then recreates the socket if it was removed. This
    /// fails if the directory was moved, deleted or replaced. Call it in a loop.
    pub async fn check_paths(&mut self) -> Result<(), Error> {
        let _ = tokio::time::timeout(CHECK_INTERVAL, self.server.check_paths.notified()).await;
        if !self.server.runtime.owns_directory() {
            let directory = self.server.home.directory.display();
            return Err(Error::Storage(format!("{directory} was moved, deleted or replaced")));
        }
        if !self.file.is_in_place()
            && let Ok(file) = listen(&self.server, &self.tasks)
        {
            // The connections that came through the old socket are still served.
            tracing::warn!("the socket was removed, and is back");
            self.file = file;
        }
        Ok(())
    }

    /// Removes the socket, and lets the last replies be sent. Call this only after the runtime has
    /// released the directory. Otherwise a client would start a daemon that finds the directory
    /// locked.
    pub async fn close(self) {
        drop(self.file);
        self.server.stopped.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(LAST_REPLIES, self.tasks.wait()).await;
    }
}

fn listen(server: &Arc<Server>, tasks: &TaskTracker) -> Result<SocketFile, Error> {
    let path = &server.home.socket;
    let (listener, file) = Door::open(path)
        .map_err(|why| Error::System(format!("cannot listen on {}: {why}", path.display())))?;
    tasks.spawn(routes::serve(listener, server.clone(), tasks.clone()));
    Ok(file)
}
