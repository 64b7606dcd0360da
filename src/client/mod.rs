//! A client of the daemon, with the same names as the embedded API. Use it when several processes
//! share one state directory.
//!
//! A [`Client`] starts the daemon if necessary. If the daemon restarts, the client repeats its
//! requests without running any job twice. Requests and lease renewals run on the client's own
//! thread, so the handles work from any executor, and a blocked executor loses no job.

mod context;
mod error;
mod job;
mod lease;
mod notices;
mod receipt;
mod session;
mod thread;
mod work;

use std::{
    env, fmt,
    path::{self, Path, PathBuf},
    sync::Arc,
};

pub use context::Context;
pub use error::Error;
use futures::{Stream, stream};
pub use job::JobHandle;
pub use notices::{Batch, Notices};
use outlast_client::{Async, Home, Program};
use outlast_protocol::wire::ListRequest;
pub use receipt::Receipt;
pub use session::{RestartOptions, Session};
use thread::Thread;
use tokio_util::task::AbortOnDropHandle;
pub use work::SpawnOptions;

use crate::{Answer, Event, Job, JobId, NoticeId, SessionId, ToolInfo};

/// The low-level client, which makes one session's HTTP requests.
type Wire = outlast_client::Client<Async>;
type WireResult<T> = outlast_client::Result<T>;

/// A client of a state directory's daemon, or of a program that serves the directory. It is cheap
/// to clone.
///
/// Dropping the client stops no job. Work that it has spawned continues for as long as the process
/// runs.
#[derive(Clone)]
pub struct Client {
    wire: Wire,
    thread: Arc<Thread>,
}

/// The options of a client that is not connected yet. [`Client::builder`] makes one.
#[derive(Debug)]
#[must_use]
pub struct Builder {
    directory: PathBuf,
    program: PathBuf,
    autostart: bool,
}

impl Builder {
    /// Sets the `outlast` program that starts the daemon. The default is `$OUTLAST_BIN`, else
    /// `outlast` on the `PATH`.
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Sets whether the client starts a daemon when none is running. By default it does, unless
    /// `OUTLAST_NO_AUTOSTART` is set.
    pub fn autostart(self, autostart: bool) -> Self {
        Self { autostart, ..self }
    }

    /// Connects, and returns once the daemon has answered.
    pub async fn connect(self) -> Result<Client, Error> {
        let mut wire = outlast_client::Client::new(Home::prepare(&self.directory)?, "-".parse()?);
        if self.autostart {
            wire = wire.autostart(Program::At(self.program));
        }
        let client = Client { wire: wire.asynchronous(), thread: Thread::start()?.into() };
        client.request(async |wire| wire.status().await).await?;
        Ok(client)
    }
}

impl Client {
    /// Connects to the directory that the command line would use: `$OUTLAST_DIR`, else the default.
    pub async fn connect() -> Result<Self, Error> {
        let directory = variable("OUTLAST_DIR").map_or_else(Home::default_directory, Ok)?;
        Self::builder(directory).connect().await
    }

    /// The options for a client of the state in `directory`.
    pub fn builder(directory: impl Into<PathBuf>) -> Builder {
        Builder {
            directory: directory.into(),
            program: variable("OUTLAST_BIN").unwrap_or("outlast".into()),
            autostart: Program::may_autostart(),
        }
    }

    /// The session of this name. A session does not have to be created first.
    pub fn session(&self, name: impl AsRef<str>) -> Result<Session, Error> {
        Ok(Session::new(self.acting_as(name.as_ref().parse()?)))
    }

    /// A handle of any job. Dropping this handle does nothing, and awaiting it leaves the job's
    /// notice in the inbox.
    pub async fn job_handle(&self, job: JobId) -> Result<JobHandle, Error> {
        let report = self.request(async move |wire| wire.show(&job.to_string()).await).await?;
        Ok(JobHandle::watching(self.clone(), report.job))
    }

    /// Lists the jobs of every session that run in this directory, and that are unfinished or have
    /// an unacknowledged ending. The newest comes first.
    pub async fn jobs_in_project(&self, directory: impl AsRef<Path>) -> Result<Vec<Job>, Error> {
        let project = path::absolute(directory).map_err(Error::other)?.to_string_lossy().into();
        let list = ListRequest { project: Some(project), ..ListRequest::default() };
        self.request(async |wire| wire.list(list).await).await
    }

    /// The active tools.
    pub async fn tools(&self) -> Result<Vec<ToolInfo>, Error> {
        self.request(async |wire| wire.tools().await).await
    }

    /// The sessions that have unacknowledged notices.
    pub async fn sessions_with_notices(&self) -> Result<Vec<SessionId>, Error> {
        self.request(async |wire| wire.sessions_with_notices().await).await
    }

    /// Gives a person's answer to a question. Never offer this to a model.
    pub async fn answer(&self, question: NoticeId, answer: Answer) -> Result<(), Error> {
        self.request(async move |wire| wire.answer_question(question, answer).await).await
    }

    /// Streams every change from now on, in every session. If a restart of the daemon loses some
    /// events, [`Event::Missed`] takes their place. The stream ends after an error.
    pub async fn events(
        &self,
    ) -> Result<impl Stream<Item = Result<Event, Error>> + Send + use<>, Error> {
        let client = self.clone();
        let next = move |mut events: outlast_client::EventFollower<Async>| {
            client.request(async move |_| Ok((events.read().await?, events)))
        };
        // The first event only says that the subscription has begun.
        let (_, events) = next(self.wire.events()).await?;
        Ok(stream::try_unfold(events, move |events| {
            futures::TryFutureExt::map_ok(next(events), Some)
        }))
    }

    fn acting_as(&self, session: SessionId) -> Self {
        Self { wire: self.wire.acting_as(session), thread: self.thread.clone() }
    }

    /// Runs a request on the client's thread. It starts at once, and is aborted if the returned
    /// future is dropped.
    fn request<T, F, S>(&self, steps: S) -> impl Future<Output = Result<T, Error>> + use<T, F, S>
    where
        T: Send + 'static,
        F: Future<Output = WireResult<T>> + Send + 'static,
        S: FnOnce(Wire) -> F,
    {
        let task = AbortOnDropHandle::new(self.thread.handle.spawn(steps(self.wire.clone())));
        let thread = self.thread.clone();
        async move {
            let outcome = task.await.map_err(Error::other)?;
            drop(thread);
            Ok(outcome?)
        }
    }

    /// Runs a task on the client's thread. The task runs to its end, even if every `Client` is
    /// dropped.
    fn spawn_detached(&self, task: impl Future<Output = ()> + Send + 'static) {
        let thread = self.thread.clone();
        self.thread.handle.spawn(async move {
            task.await;
            drop(thread);
        });
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.wire.home().directory).finish()
    }
}

/// A variable that is set, and not empty.
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
