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
use outlast::{Notice, Wanted};
use outlast_client::{Client, Error, Home, path_hash};
use outlast_protocol::{internal::NoticeInternals as _, text::Limit, wire::OutlookState};
use outlast_system::files;
pub(crate) use pairing::Pairing;

/// How long one request of a waiter lasts. The daemon answers sooner if anything changes.
pub(crate) const LONG_WAIT: Duration = Duration::from_hours(24);

/// How long a host has to fetch a task's ending by itself, as it does when it or the daemon restarts.
const TASK_GRACE: Duration = Duration::from_secs(10);

/// An idle agent, as its waiter needs to know it.
pub(crate) trait Agent {
    /// The most text that it shows its model.
    const ROOM: Limit;

    /// How long to wait before this is asked again. Zero is for one last look.
    fn patience(&self) -> Result<Duration> {
        Ok(LONG_WAIT)
    }

    /// Starts a turn with these.
    fn wake(&self, notices: &[Notice]) -> Result<()>;
}

/// Waits for a waking notice, wakes the agent with it and those that were waiting for a turn, and
/// then acknowledges them. It is `false` if there is nothing to wait for, or another process waits.
pub(crate) fn deliver<A: Agent>(client: &Client, agent: &A) -> Result<bool> {
    // Looks again after giving up the post: a hook that found it taken meanwhile has left.
    let look = || client.outlook(Wanted::Waking, Duration::ZERO);
    let mut grace = Some(TASK_GRACE);
    while outwait(look)?.state != OutlookState::Never {
        let Some(_post) = Post::take(client).context("cannot lock the session's waiter")? else {
            break;
        };
        let patience = agent.patience()?;
        let (outlook, mut claim) =
            outwait(|| client.claim_outlook(Wanted::Waking, patience))?.split();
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

/// Outwaits a silent daemon. Nobody is waiting for a waiter, and one that left would wake nobody.
fn outwait<T>(request: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    loop {
        match request() {
            Err(Error::TimedOut(_)) => {}
            outcome => return outcome,
        }
    }
}

/// The right to be a session's one waiter. The kernel frees it if the process is killed.
struct Post {
    path: PathBuf,
    _lock: File,
}

impl Post {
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

impl Drop for Post {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
