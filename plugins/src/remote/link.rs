//! The one connection to a place, which all its jobs share.
//!
//! Two shells stay open on it. The quick one reads and writes files, and the slow one waits for the
//! engine, so a scheduler that hangs holds up no log and no ending.

use std::{ffi::OsString, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{
    script::Script,
    settings::Place,
    shell::{Answer, FarShell},
    ssh::Ssh,
};

/// sshd allows ten sessions on a connection unless it is told otherwise.
const MAX_TRANSFERS: usize = 4;

pub(super) struct Link {
    pub(super) place: Place,
    /// The SSH agent of the latest caller. The daemon's own may be gone, since a daemon outlives
    /// the login that started it.
    pub(super) agent: Mutex<Option<OsString>>,
    connection: tokio::sync::Mutex<Connection>,
    slow: tokio::sync::Mutex<Option<FarShell>>,
    transfers: Semaphore,
}

/// The connection itself, which lasts as long as its quick shell.
#[derive(Default)]
struct Connection {
    open: Option<(FarShell, Arc<Ssh>)>,
    /// The last login that failed. Requests that were waiting for it fail with the same error.
    failure: Option<(Instant, String)>,
}

impl Link {
    pub(super) fn new(place: Place) -> Arc<Self> {
        let transfers = Semaphore::new(MAX_TRANSFERS);
        let (agent, connection, slow) = Default::default();
        Arc::new(Self { place, agent, connection, slow, transfers })
    }

    /// Runs a request that is quick, and safe to repeat.
    pub(super) async fn ask(self: &Arc<Self>, request: Script) -> Result<Answer, String> {
        let (link, asked) = (self.clone(), Instant::now());
        run_to_completion(async move {
            let mut connection = link.connection.lock().await;
            // A connection can die unnoticed, as when this machine sleeps.
            if let Some((shell, _)) = &mut connection.open
                && let Ok(answer) = shell.ask(&request).await
            {
                return Ok(answer);
            }
            connection.open = None;
            let answer = link.connect(&mut connection, asked).await?.0.ask(&request).await;
            answer.inspect_err(|_| connection.open = None)
        })
        .await
    }

    /// Runs a request that may take long, at most once. After an error it may have run.
    pub(super) async fn ask_slowly(self: &Arc<Self>, request: Script) -> Result<Answer, String> {
        let (link, asked) = (self.clone(), Instant::now());
        run_to_completion(async move {
            let mut slot = link.slow.lock().await;
            let mut shell = match slot.take().map(|mut shell| (shell.has_exited(), shell)) {
                Some((false, shell)) => shell,
                _ => link.open_shell(&*link.ssh_since(asked).await?).await?,
            };
            let answer = shell.ask(&request).await?;
            *slot = Some(shell);
            Ok(answer)
        })
        .await
    }

    /// Waits for a turn to move files, and returns the connection to use.
    pub(super) async fn transfer(&self) -> Result<(Arc<Ssh>, SemaphorePermit<'_>), String> {
        let asked = Instant::now();
        let turn = self.transfers.acquire().await.map_err(|closed| closed.to_string())?;
        Ok((self.ssh_since(asked).await?, turn))
    }

    pub(super) async fn open_shell(&self, ssh: &Ssh) -> Result<FarShell, String> {
        FarShell::open(ssh.shell(false), &self.place).await
    }

    /// Closes the connection, unless it is in use. The next request opens another.
    pub(super) fn close_if_idle(&self) {
        if let (Ok(mut slow), Ok(mut connection)) =
            (self.slow.try_lock(), self.connection.try_lock())
            && self.transfers.available_permits() == MAX_TRANSFERS
        {
            (*slow, connection.open) = (None, None);
        }
    }

    /// Returns the connection, and logs in if there is none. A login that failed after `asked` is
    /// not repeated.
    async fn ssh_since(&self, asked: Instant) -> Result<Arc<Ssh>, String> {
        let mut connection = self.connection.lock().await;
        connection.open.take_if(|(shell, _)| shell.has_exited());
        Ok(self.connect(&mut connection, asked).await?.1.clone())
    }

    async fn connect<'a>(
        &self,
        connection: &'a mut Connection,
        asked: Instant,
    ) -> Result<&'a mut (FarShell, Arc<Ssh>), String> {
        let open = match (connection.open.take(), &connection.failure) {
            (Some(open), _) => open,
            (None, Some((at, why))) if *at >= asked => return Err(why.clone()),
            (None, _) => {
                let login = self.log_in().await;
                login.inspect_err(|why| connection.failure = Some((Instant::now(), why.clone())))?
            }
        };
        Ok(connection.open.insert(open))
    }

    async fn log_in(&self) -> Result<(FarShell, Arc<Ssh>), String> {
        let agent = self.agent.lock().clone();
        let ssh = Ssh::new(self.place.clone(), agent).await;
        let ssh = ssh.map_err(|cause| format!("cannot run ssh: {cause}"))?;
        Ok((FarShell::open(ssh.shell(true), &self.place).await?, ssh.into()))
    }
}

/// Runs a request in a task of its own. If it were dropped halfway, the next request would read its
/// answer.
async fn run_to_completion(
    request: impl Future<Output = Result<Answer, String>> + Send + 'static,
) -> Result<Answer, String> {
    tokio::spawn(request).await.map_err(|lost| lost.to_string())?
}
