//! Waiting, on behalf of an idle agent, for notices that are worth a turn.

mod host;
mod pairing;

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result};
pub(crate) use host::Host;
use outlast_client::{Client, Error, Home, path_hash};
use outlast_protocol::{
    Notice, internal::NoticeInternals as _, session::Wanted, text::Limit, wire::OutlookState,
};
use outlast_system::files;
pub(crate) use pairing::Pairing;

/// How long one request of a waiter lasts. The daemon answers sooner if anything changes.
pub(crate) const LONG_WAIT: Duration = Duration::from_hours(24);

/// How long an MCP task's ending is left for the host to fetch, before the waiter delivers it. Such
/// an ending shows up in the inbox when the host or the daemon restarts.
const TASK_GRACE: Duration = Duration::from_secs(10);

/// An idle agent, as its waiter needs to know it.
pub(crate) trait Agent {
    /// The most text that the agent shows its model.
    const ROOM: Limit;

    /// How long to wait for a notice before this method is called again. Zero means to check once
    /// more, and then give up.
    fn patience(&self) -> Result<Duration> {
        Ok(LONG_WAIT)
    }

    /// Starts a turn with these notices.
    fn wake(&self, notices: &[Notice]) -> Result<()>;
}

/// Waits for a waking notice, wakes the agent with the pending notices, and then acknowledges them.
/// Returns `false` if no notice can come, or another process is already waiting.
pub(crate) fn deliver<A: Agent>(client: &Client, agent: &A) -> Result<bool> {
    // Each round releases the lock and then checks again. A hook that found the lock taken has
    // exited, so a job that it would have waited for must be noticed here.
    let look = || client.outlook(Wanted::Waking, Duration::ZERO);
    let mut grace = Some(TASK_GRACE);
    while retry_while_silent(look)?.state != OutlookState::Never {
        let Some(_lock) = WaiterLock::take(client).context("cannot lock the session's waiter")?
        else {
            break;
        };
        let patience = agent.patience()?;
        let (outlook, mut claim) =
            retry_while_silent(|| client.claim_outlook(Wanted::Waking, patience))?.split();
        if let Some(grace) = grace.take_if(|_| outlook.notices.iter().any(|it| it.by_task)) {
            drop(claim);
            thread::sleep(grace);
        } else if outlook.state == OutlookState::Due {
            let notices = Notice::fit(outlook.notices, A::ROOM);
            agent.wake(&notices)?;
            claim.narrow(&notices);
            claim.ack()?;
            return Ok(true);
        } else if patience.is_zero() {
            break;
        } else {
            grace = Some(TASK_GRACE);
        }
    }
    Ok(false)
}

/// Repeats a request for as long as the daemon is silent. A waiter blocks nobody, and if it gave
/// up, the agent would never be woken.
fn retry_while_silent<T>(request: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    loop {
        match request() {
            Err(Error::TimedOut(_)) => {}
            outcome => return outcome,
        }
    }
}

/// The lock that lets only one process wait for a session. The kernel releases it if the process is
/// killed.
struct WaiterLock {
    path: PathBuf,
    _lock: File,
}

impl WaiterLock {
    fn take(client: &Client) -> Result<Option<Self>> {
        let name = path_hash(Path::new(client.session().as_str()), 32);
        let path = client.home().directory.join(format!("waiter-{name}.lock"));
        loop {
            let lock = Home::private_file().open(&path)?;
            match files::try_lock(&lock) {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // The last waiter may have deleted this file since it was opened.
            if !files::is_deleted(&lock)? {
                return Ok(Some(Self { path, _lock: lock }));
            }
        }
    }
}

impl Drop for WaiterLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
