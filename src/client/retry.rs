//! Trying again when the daemon goes away.

use std::time::Duration;

use anyhow::{Error, Result};
use tokio::time::Instant;

use super::refusal;

/// Longer than the slowest orderly stop.
const PATIENCE: Duration = Duration::from_secs(45);
/// An attempt that lasted this long had a working daemon, so its loss is a new outage.
const WORKED: Duration = Duration::from_secs(2);

/// The connection broke before the reply was whole.
#[derive(Debug, thiserror::Error)]
#[error("lost the connection to the daemon: {0}")]
pub(super) struct Lost(String);

pub(super) fn lost(cause: impl ToString) -> Error {
    Lost(cause.to_string()).into()
}

/// The attempts at one request.
pub(super) struct Retry {
    attempt_began: Instant,
    outage_began: Instant,
}

impl Retry {
    pub(super) fn new() -> Self {
        Self { attempt_began: Instant::now(), outage_began: Instant::now() }
    }

    /// Returns when it is time for the next attempt, or gives `error` back if none can help.
    pub(super) async fn after(&mut self, error: Error) -> Result<()> {
        if self.attempt_began.elapsed() > WORKED {
            self.outage_began = Instant::now();
        }
        let is_stopping = refusal(&error) == Some(outlast::Error::ShutDown.code());
        let outage = self.outage_began.elapsed();
        if outage > PATIENCE || !(error.is::<Lost>() || is_stopping) {
            return Err(error);
        }
        tokio::time::sleep((outage / 4).min(Duration::from_millis(200))).await;
        self.attempt_began = Instant::now();
        Ok(())
    }
}

/// Repeats `attempt` for as long as it fails for want of a daemon.
pub(super) async fn persist<T, F>(mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut retry = Retry::new();
    loop {
        match attempt().await {
            Err(error) => retry.after(error).await?,
            done => return done,
        }
    }
}
