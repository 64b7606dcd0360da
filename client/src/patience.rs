//! How long a client waits: until its deadline, and for as long as the daemon shows signs of life.
//!
//! A reply can rightly take any time, as when a plugin is slow to start. So requests have no
//! timeout of their own. When a reply is late, the client sends a quick probe on a second
//! connection, and gives up only if that goes unanswered too.

use std::{
    io::Write as _,
    sync::Arc,
    time::{Duration, Instant},
};

use outlast_system::transport::Stream;

use crate::{Error, Home, Mode, Result, mode::Use};

/// How long a listening daemon may leave a probe unanswered.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// How long a daemon may take to start, which includes recovering its jobs.
pub const SLOWEST_START: Duration = Duration::from_secs(120);
/// When a reply first counts as late. The pause then doubles, so that a long poll costs little.
const LATE: Duration = Duration::from_secs(2);

/// A cheap request that passes through the daemon's actors, and that every release knows.
const PROBE: &[u8] = b"GET /v1/jobs?session=probe&limit=1 HTTP/1.1\r\nhost: outlast\r\n\r\n";

/// How a client waits, and until when.
#[derive(Debug, Clone)]
pub(crate) struct Waiter<M> {
    pub(crate) mode: M,
    pub(crate) home: Arc<Home>,
    pub(crate) deadline: Option<Instant>,
    /// How long the daemon may be silent once the deadline has passed.
    pub(crate) grace: Duration,
}

impl<M: Mode> Waiter<M> {
    /// The same, for a step that may take no longer than `limit`.
    pub(crate) fn within(&self, limit: Duration) -> Self {
        let deadline = Some(sooner(self.end(), limit));
        Self { deadline, grace: Duration::ZERO, ..self.clone() }
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline + self.grace <= Instant::now())
    }

    /// Pauses between two tries.
    pub(crate) async fn sleep(&self, pause: Duration) -> Result<()> {
        if self.is_overdue() {
            return Err(self.timed_out());
        }
        self.mode.wait(None, Some(sooner(self.end(), pause) - Instant::now())).await.map(drop)
    }

    /// Waits for what may take for ever, such as the next line of a stream.
    pub(crate) async fn until_ready(&self, stream: &Stream, purpose: Use) -> Result<()> {
        let is_ready = self.is_ready_by(stream, purpose, self.end()).await?;
        is_ready.then_some(()).ok_or_else(|| self.timed_out())
    }

    /// Waits for the daemon to take a request or to answer it.
    pub(crate) async fn until_served(&self, stream: &Stream, purpose: Use) -> Result<()> {
        let (end, mut pause) = (self.end(), LATE);
        while !self.is_ready_by(stream, purpose, Some(sooner(end, pause))).await? {
            let deadline = Some(sooner(end, PATIENCE));
            let probing = Self { deadline, grace: Duration::ZERO, ..self.clone() };
            if probing.is_overdue() {
                return Err(self.timed_out());
            }
            // Any other failure, such as a lack of descriptors here, says nothing about the daemon.
            if let Err(error @ Error::TimedOut(_)) = probing.probe().await {
                let has_come =
                    self.mode.wait(Some((stream, purpose)), Some(Duration::from_millis(1)));
                return has_come.await?.then_some(()).ok_or(error);
            }
            pause *= 2;
        }
        Ok(())
    }

    /// Checks that the daemon answers at all. A daemon that has exited passes too, because the late
    /// request then fails by itself.
    async fn probe(&self) -> Result<()> {
        let Some(mut stream) = self.connect(&self.home.socket).await? else { return Ok(()) };
        stream.write_all(PROBE).map_err(Error::lost)?;
        self.until_ready(&stream, Use::Read).await
    }

    async fn is_ready_by(
        &self,
        stream: &Stream,
        purpose: Use,
        end: Option<Instant>,
    ) -> Result<bool> {
        loop {
            let left = end.map(|end| end - Instant::now());
            // The deadline is checked before the stream, so that an endless reply cannot run past
            // it.
            if left == Some(Duration::ZERO) {
                return Ok(false);
            }
            if self.mode.wait(Some((stream, purpose)), left).await? {
                return Ok(true);
            }
        }
    }

    /// When a wait that begins now must end.
    fn end(&self) -> Option<Instant> {
        self.deadline.map(|deadline| deadline.max(Instant::now()) + self.grace)
    }

    fn timed_out(&self) -> Error {
        Error::TimedOut(self.home.explain_silence())
    }
}

fn sooner(end: Option<Instant>, limit: Duration) -> Instant {
    let then = Instant::now() + limit;
    end.map_or(then, |end| end.min(then))
}
