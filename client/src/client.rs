//! A client's settings, and how it reaches a daemon.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use outlast_protocol::SessionId;
use outlast_system::transport::Stream;
use serde::de::DeserializeOwned;

use crate::{
    Blocking, Closer, Error, Home, Mode, PATIENCE, Program, Result, SLOWEST_START, autostart,
    http::{Reply, Request},
    mode::Alarm,
    patience::Waiter,
};

/// How long a client that may not start the daemon waits for one that it has lost.
const RESTART: Duration = Duration::from_secs(30);

/// How long a daemon may take to put back a socket that was removed.
const SOCKET_RECREATED_WITHIN: Duration = Duration::from_secs(2);

/// A client of one daemon, which acts as one session.
#[derive(Debug, Clone)]
pub struct Client<M = Blocking> {
    home: Home,
    session: SessionId,
    /// A second session in which names are looked for.
    pub(crate) fallback: Option<SessionId>,
    /// The program to start when no daemon listens.
    program: Option<Program>,
    pub(crate) lender: Option<Program>,
    pub(crate) handed_over: Weak<[Stream; 2]>,
    has_connected: Arc<AtomicBool>,
    pub(crate) waiter: Waiter<M>,
}

impl Client {
    /// A client that starts no daemon, and has no deadline.
    pub fn new(home: Home, session: SessionId) -> Self {
        let (mode, grace) = (Blocking::default(), Duration::ZERO);
        let waiter = Waiter { mode, home: home.clone().into(), deadline: None, grace };
        Self {
            home,
            session,
            fallback: None,
            program: None,
            lender: None,
            handed_over: Weak::new(),
            has_connected: Arc::default(),
            waiter,
        }
    }

    /// The same client, with a way to end its requests from another thread.
    pub fn closable(&self) -> Result<(Self, Closer)> {
        let (mode, closer) = Blocking::closable().map_err(|why| Error::io("make a socket", why))?;
        Ok((self.in_mode(mode), closer))
    }

    /// The same client, which calls `ring` each time that a request waits at or after this moment.
    /// The request then goes on.
    pub fn with_alarm(&self, at: Instant, ring: impl Fn() + Send + Sync + 'static) -> Self {
        let mut client = self.clone();
        client.waiter.mode.alarm = Some(Arc::new(Alarm { at, ring: Box::new(ring) }));
        client
    }

    /// The same client, with requests that are futures.
    #[cfg(feature = "async")]
    pub fn asynchronous(&self) -> Client<crate::Async> {
        self.in_mode(crate::Async)
    }

    fn in_mode<M>(&self, mode: M) -> Client<M> {
        let Self { home, session, fallback, program, lender, handed_over, has_connected, waiter } =
            self.clone();
        let waiter =
            Waiter { mode, home: waiter.home, deadline: waiter.deadline, grace: waiter.grace };
        Client { home, session, fallback, program, lender, handed_over, has_connected, waiter }
    }
}

impl<M: Mode> Client<M> {
    /// Lets the client start a daemon when none listens.
    pub fn autostart(self, program: Program) -> Self {
        Self { program: Some(program), ..self }
    }

    /// Lets a name, or 'the latest', also mean a job of this second session.
    pub fn with_fallback(self, fallback: SessionId) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// Makes each call's commands run with this process's sandbox, priority and limits instead of
    /// the daemon's. For that, the client starts a nursery from this program for each call.
    pub fn lending(self, lender: Program) -> Self {
        Self { lender: Some(lender), ..self }
    }

    /// The same client, whose requests fail with [`Error::TimedOut`] once `deadline` has passed.
    /// That covers connecting, starting a daemon, retries and the whole reply.
    pub fn deadline(&self, deadline: Instant) -> Self {
        self.due(deadline, Duration::ZERO)
    }

    /// The same client, with a soft deadline. After `deadline`, a request fails if the daemon is
    /// silent for `grace`. A daemon that keeps answering is never cut off, so the caller may take
    /// its time between requests.
    pub fn due(&self, deadline: Instant, grace: Duration) -> Self {
        let mut client = self.clone();
        (client.waiter.deadline, client.waiter.grace) = (Some(deadline), grace);
        client
    }

    /// A client of the same daemon, for another session.
    pub fn acting_as(&self, session: SessionId) -> Self {
        Self { session, ..self.clone() }
    }

    /// A client that starts no daemon, for a watcher that must not undo `outlast stop`.
    pub fn without_autostart(&self) -> Self {
        Self { program: None, has_connected: Arc::default(), ..self.clone() }
    }

    /// Where its daemon lives.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The session that it acts as.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// Repeats a request until a daemon gives its plain JSON answer.
    pub(crate) async fn fetch<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.retrying(|| async { self.send(&request).await?.json().await }).await
    }

    /// Makes one attempt, and returns when the reply begins.
    pub(crate) async fn send(&self, request: &Request) -> Result<Reply<M>> {
        request.send(self.connect().await?, &self.waiter).await
    }

    pub(crate) async fn connect(&self) -> Result<Stream> {
        let began = Instant::now();
        let stream = loop {
            if let Some(stream) = self.waiter.connect(&self.home.socket).await? {
                break stream;
            }
            if began.elapsed() < SOCKET_RECREATED_WITHIN && self.home.owner().is_some() {
                self.waiter.sleep(Duration::from_millis(5)).await?;
                continue;
            }
            if let Some(program) = &self.program {
                break self.start_daemon(program).await?;
            }
            if !self.has_connected.load(Ordering::Relaxed) || began.elapsed() > RESTART {
                return Err(Error::NoDaemon(self.home.directory.clone()));
            }
            self.waiter.sleep(Duration::from_millis(20)).await?;
        };
        self.has_connected.store(true, Ordering::Relaxed);
        Ok(stream)
    }

    /// Starts a daemon and connects to it. A starting daemon cannot answer a probe, and recovering
    /// its jobs may take long. So it gets [`SLOWEST_START`], unless a signal has suspended it.
    async fn start_daemon(&self, program: &Program) -> Result<Stream> {
        let start =
            async |limit| autostart::start(program, &self.home, &self.waiter.within(limit)).await;
        let is_stopped = || self.home.owner().is_some_and(|owner| owner.is_stopped);
        match start(PATIENCE).await {
            Err(Error::TimedOut(_)) if !self.waiter.is_overdue() && !is_stopped() => {
                start(SLOWEST_START - PATIENCE).await
            }
            outcome => outcome,
        }
    }
}
