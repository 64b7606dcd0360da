//! Trying again when the daemon goes away.

use std::time::{Duration, Instant};

use crate::{Client, Error, Mode, Result};

/// How long to keep retrying. This is longer than the slowest orderly stop of a daemon.
const PATIENCE: Duration = Duration::from_secs(45);
/// An attempt that lasted this long had a working daemon, so its loss is a new outage.
const WORKED: Duration = Duration::from_secs(2);

/// The attempts at one request.
pub(crate) struct Retry {
    attempt_began: Instant,
    outage_began: Instant,
}

impl Retry {
    pub(crate) fn new() -> Self {
        Self { attempt_began: Instant::now(), outage_began: Instant::now() }
    }

    /// Returns when it is time for the next attempt, or gives `error` back if none can help.
    pub(crate) async fn after<M: Mode>(&mut self, error: Error, client: &Client<M>) -> Result<()> {
        if self.attempt_began.elapsed() > WORKED {
            self.outage_began = Instant::now();
        }
        let is_away = matches!(error, Error::Lost(_)) || error.code() == Some("shut_down");
        let outage = self.outage_began.elapsed();
        if outage > PATIENCE || !is_away {
            return Err(error);
        }
        client.waiter.sleep((outage / 4).min(Duration::from_millis(200))).await?;
        if !client.home().directory.exists() {
            return Err(Error::DirectoryGone(client.home().directory.clone()));
        }
        self.attempt_began = Instant::now();
        Ok(())
    }
}

impl<M: Mode> Client<M> {
    /// Repeats `attempt` while it fails because the daemon was lost or is stopping.
    pub(crate) async fn retrying<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut retry = Retry::new();
        loop {
            let error = match attempt().await {
                Err(error) => error,
                done => return done,
            };
            retry.after(error, self).await?;
        }
    }
}
