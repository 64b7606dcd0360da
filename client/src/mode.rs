//! The one thing in which a blocking client and an async one differ: how they wait.

use std::{
    fmt, io,
    net::Shutdown,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use outlast_system::transport::{Stream, Watch, poll};

use crate::{Error, Result};

/// What a stream is awaited for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Use {
    /// To be read.
    Read,
    /// To be written to.
    Write,
}

type Awaited<'a> = Option<(&'a Stream, Use)>;

fn watch((stream, purpose): (&Stream, Use)) -> Watch<'_> {
    Watch::new(stream, purpose == Use::Read, purpose == Use::Write)
}

/// How a client waits.
///
/// Each request is written once, as an `async` block that awaits nothing but [`wait`](Self::wait).
/// An async client hands that block to its caller. A [`Blocking`] client's `wait` blocks the thread
/// and is never pending, so one poll runs the block to its end, with no executor.
pub trait Mode: Clone + Send + Sync + 'static {
    /// What a request gives: a `Result<T>`, or a future of one.
    type Output<'a, T: 'a>;

    /// Makes a request's output from its steps.
    fn run<'a, T: 'a>(steps: impl Future<Output = Result<T>> + Send + 'a) -> Self::Output<'a, T>;

    /// Waits until the stream is ready or the limit has passed, and says whether it is ready.
    /// It may return sooner.
    fn wait(
        &self,
        awaited: Awaited<'_>,
        limit: Option<Duration>,
    ) -> impl Future<Output = Result<bool>> + Send;
}

/// Requests block the calling thread.
#[derive(Debug, Clone, Default)]
pub struct Blocking {
    /// Becomes readable when a [`Closer`] is used.
    closed: Option<Arc<Stream>>,
    pub(crate) alarm: Option<Arc<Alarm>>,
}

/// What a thread does if a request keeps it waiting past a moment.
pub(crate) struct Alarm {
    pub(crate) at: Instant,
    pub(crate) ring: Box<dyn Fn() + Send + Sync>,
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.at.fmt(f)
    }
}

impl Alarm {
    /// The time that is left. If there is none, it rings.
    fn check(&self) -> Option<Duration> {
        let left = self.at.checked_duration_since(Instant::now());
        if left.is_none() {
            (self.ring)();
        }
        left
    }
}

impl Blocking {
    pub(crate) fn closable() -> io::Result<(Self, Closer)> {
        let (closed, closer) = Stream::pair()?;
        Ok((Self { closed: Some(closed.into()), alarm: None }, Closer(closer)))
    }
}

impl Mode for Blocking {
    type Output<'a, T: 'a> = Result<T>;

    fn run<'a, T: 'a>(steps: impl Future<Output = Result<T>> + Send + 'a) -> Result<T> {
        match pin!(steps).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => unreachable!("a request awaited something other than `Mode::wait`"),
        }
    }

    async fn wait(&self, awaited: Awaited<'_>, limit: Option<Duration>) -> Result<bool> {
        let limit = limit.into_iter().chain(self.alarm.as_deref().and_then(Alarm::check)).min();
        let closed = self.closed.as_deref().map(|closed| (closed, Use::Read));
        let mut watched: Vec<_> = closed.into_iter().chain(awaited).map(watch).collect();
        match poll(&mut watched, limit) {
            Ok(_) if closed.is_some() && watched[0].is_ready() => Err(Error::Closed),
            ready => ready.map_err(|error| Error::io("wait for the daemon", error)),
        }
    }
}

/// Ends the requests of a [closable](crate::Client::closable) client, from any thread.
#[derive(Debug)]
#[must_use = "dropping a closer closes its client"]
pub struct Closer(Stream);

impl Closer {
    /// Makes each request that is under way close its connection and fail with [`Error::Closed`], and
    /// each later one too. Dropping the closer does the same.
    pub fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// Requests are futures for tokio. Dropping one closes its connection.
#[cfg(feature = "async")]
#[derive(Debug, Clone)]
pub struct Async;

#[cfg(feature = "async")]
impl Mode for Async {
    type Output<'a, T: 'a> = std::pin::Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

    fn run<'a, T: 'a>(steps: impl Future<Output = Result<T>> + Send + 'a) -> Self::Output<'a, T> {
        Box::pin(steps)
    }

    async fn wait(&self, awaited: Awaited<'_>, limit: Option<Duration>) -> Result<bool> {
        // There is nearly always room to write, and asking is quicker than going through tokio.
        if let Some(awaited @ (_, Use::Write)) = awaited
            && poll(&mut [watch(awaited)], Some(Duration::ZERO)).unwrap_or(false)
        {
            return Ok(true);
        }
        let ready = async {
            let Some(awaited) = awaited else { return std::future::pending().await };
            watch(awaited).ready().await.map(|()| true)
        };
        let ready = match limit {
            Some(limit) => tokio::time::timeout(limit, ready).await.unwrap_or(Ok(false)),
            None => ready.await,
        };
        ready.map_err(|error| Error::io("wait for the daemon", error))
    }
}
