//! The client of the daemon. It starts the daemon if need be, and rides out its restarts.

mod api;
mod autostart;
mod call;
mod events;
mod family;
mod log;
mod retry;
mod transport;
mod updates;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, bail};
pub(crate) use call::{Launch, Withheld, random_key};
pub(crate) use family::Family;
pub(crate) use log::LogFollower;
use outlast::SessionId;
use tokio::{net::UnixStream, time::Instant};
use transport::{Reply, Request};
pub(crate) use updates::{Update, updates};

use crate::{daemon::Home, http::wire::Failure};

/// How long a client that may not start the daemon waits for one that it has lost.
const RESTART: Duration = Duration::from_secs(30);

/// One session's way to the daemon. Each request has a connection of its own.
#[derive(Clone)]
pub(crate) struct Client {
    home: Home,
    session: SessionId,
    autostart: bool,
    has_connected: Arc<AtomicBool>,
}

impl Client {
    pub(crate) fn new(home: Home, session: SessionId, autostart: bool) -> Self {
        Self { home, session, autostart, has_connected: Arc::default() }
    }

    /// A client of the same daemon, for another session.
    pub(crate) fn acting_as(&self, session: SessionId) -> Self {
        Self { session, ..self.clone() }
    }

    /// A client that starts no daemon, for a watcher that must not undo `outlast stop`.
    pub(crate) fn bystander(&self) -> Self {
        Self::new(self.home.clone(), self.session.clone(), false)
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    pub(crate) fn session(&self) -> &SessionId {
        &self.session
    }

    /// Makes one attempt, and returns when the reply begins.
    async fn send(&self, request: &Request) -> Result<Reply> {
        let stream = self.connect().await?;
        self.has_connected.store(true, Ordering::Relaxed);
        request.send(stream).await
    }

    async fn connect(&self) -> Result<UnixStream> {
        let began = Instant::now();
        loop {
            if let Some(stream) = transport::connect(&self.home.socket).await? {
                return Ok(stream);
            }
            if self.autostart {
                return autostart::start(&self.home).await;
            }
            if !self.has_connected.load(Ordering::Relaxed) || began.elapsed() > RESTART {
                bail!(
                    "no daemon is running in {}, and OUTLAST_NO_AUTOSTART forbids starting one; \
                     run `outlast serve`",
                    self.home.directory.display()
                );
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// The code with which the daemon refused, if it did.
pub(crate) fn refusal(error: &anyhow::Error) -> Option<&str> {
    error.downcast_ref::<Failure>().map(|failure| failure.code.as_str())
}
