//! The handle of one session.

use std::{collections::BTreeMap, env, fmt};

use outlast_protocol::wire::{CallRequest, RestartRequest, Settled};

use super::{Client, Context, Error, JobHandle, Receipt, SpawnOptions, work};
use crate::{
    BoxError, Call, Caller, Ending, Job, JobId, NoticeId, Outcome, Report, SessionId, Spec,
};

/// How [`Session::restart`] starts a job again.
#[derive(Clone, Default)]
#[must_use]
pub struct RestartOptions {
    env: BTreeMap<String, String>,
    wait_ready: bool,
}

impl RestartOptions {
    /// Sets a variable for the new job, on top of this process's environment. Values are not
    /// stored, so repeat each variable that the old job was started with.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets whether the restart returns only once the new job is ready or has ended.
    pub fn wait_ready(self, wait_ready: bool) -> Self {
        Self { wait_ready, ..self }
    }
}

/// Leaves out the variables' values, which may be secrets.
impl fmt::Debug for RestartOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestartOptions")
            .field("env", &self.env.keys())
            .field("wait_ready", &self.wait_ready)
            .finish()
    }
}

/// One conversation: it launches jobs, and is told how they end. Dropping it changes nothing.
#[derive(Clone)]
pub struct Session {
    /// A client that acts as this session.
    pub(super) client: Client,
}

impl Session {
    pub(super) fn new(client: Client) -> Self {
        Self { client }
    }

    /// The session's name.
    pub fn id(&self) -> &SessionId {
        self.client.wire.session()
    }

    /// The client that this session uses.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Calls one of the daemon's tools. Await the handle for its result or placeholder.
    ///
    /// Unless the call has a [`caller`](Call::caller), it runs in this process's directory and
    /// environment.
    pub async fn call(&self, call: Call) -> Result<JobHandle, Error> {
        let (mut request, detach_on_drop): (CallRequest, _) =
            call.try_into().map_err(Error::invalid)?;
        if request.caller.is_none() {
            let cwd = env::current_dir();
            let cwd = cwd.map_err(|why| Error::other(format!("no working directory: {why}")))?;
            request.caller = Some(Caller::default().cwd(cwd).env(env::vars_os()));
        }
        let wire = self.client.wire.clone();
        let launch = async move {
            let launch = wire.call(request).await?;
            Ok((launch.job.clone(), async {
                let (settled, claim) = launch.settle().await?.split();
                let outcome = match settled {
                    Settled::Finished(report) => Outcome::Finished(report),
                    Settled::Detached(job) => Outcome::Detached(job.into()),
                };
                Ok((outcome, Some(claim)))
            }))
        };
        JobHandle::launch(&self.client, !detach_on_drop, launch).await
    }

    /// Calls a tool in the background, for a caller that needs no handle. A notice follows.
    pub async fn start(&self, call: Call) -> Result<JobId, Error> {
        Ok(self.call(call.background()).await?.id())
    }

    /// Runs a future as a job. The future runs in this process, on the current tokio runtime if
    /// there is one. If the process dies, the job ends as `interrupted`.
    ///
    /// If a person must give permission, this returns once they have answered. A spec is refused if it
    /// asks for what only an embedded runtime can do, such as [`Spec::durable`].
    pub async fn spawn<F, T>(
        &self,
        spec: Spec,
        run: impl FnOnce(Context) -> F + Send + 'static,
    ) -> Result<JobHandle, Error>
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Into<Ending>,
    {
        self.spawn_with(spec, SpawnOptions::default(), run).await
    }

    /// As [`spawn`](Self::spawn), with a key or other options.
    pub async fn spawn_with<F, T>(
        &self,
        spec: Spec,
        options: SpawnOptions,
        run: impl FnOnce(Context) -> F + Send + 'static,
    ) -> Result<JobHandle, Error>
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Into<Ending>,
    {
        work::spawn(self, spec, options, async |cx| run(cx).await.map(Into::into)).await
    }

    /// Lists the session's jobs that are unfinished or have an unacknowledged ending. The newest
    /// comes first.
    pub async fn jobs(&self) -> Result<Vec<Job>, Error> {
        self.client.request(async |wire| wire.jobs().await).await
    }

    /// Finds a job by its id, a prefix of its id, or its name.
    pub async fn resolve(&self, reference: &str) -> Result<JobId, Error> {
        let reference = reference.to_owned();
        self.client.request(async move |wire| Ok(wire.show(&reference).await?.job.id)).await
    }

    /// Waits for a job's ending. If the job is this session's, the receipt withholds its notice.
    pub async fn wait(&self, job: JobId) -> Result<(Report, Receipt), Error> {
        let held = self.client.request(async move |wire| wire.wait(job, None, false).await).await?;
        Ok((held.value, Receipt::new(&self.client, Some(held.claim))))
    }

    /// Stops a job, or what it left running, and returns when that is gone. Gives `false` if there
    /// was nothing to stop. If this cancelled the session's own job, the receipt withholds its notice.
    pub async fn cancel(&self, job: JobId) -> Result<(bool, Receipt), Error> {
        let held = self.client.request(async move |wire| wire.cancel(job).await).await?;
        Ok((held.value.cancelled, Receipt::new(&self.client, Some(held.claim))))
    }

    /// Stops a shell job if it runs, and starts it again in the background, in this process's
    /// environment. Gives the new job.
    pub async fn restart(&self, job: JobId, options: RestartOptions) -> Result<Job, Error> {
        let RestartOptions { env, wait_ready } = options;
        let caller = Some(Caller::default().env(env::vars_os()));
        let env = env.into_iter().map(|(name, value)| (name, crate::OsText::Text(value))).collect();
        let request = RestartRequest { env, wait_ready, caller, ..RestartRequest::default() };
        self.client.request(async move |wire| wire.restart(job, request).await).await
    }

    /// Takes notices out of the inbox for good. Repeating it is harmless.
    pub async fn ack(&self, ids: impl IntoIterator<Item = NoticeId>) -> Result<(), Error> {
        let ids = ids.into_iter().collect();
        self.client.request(async move |wire| wire.ack(ids).await).await
    }

    /// Moves the session's foreground calls to the background, and lists them.
    pub async fn detach_all(&self) -> Result<Vec<JobId>, Error> {
        self.client.request(async |wire| wire.detach_all().await).await
    }

    /// Cancels the session's foreground calls, and lists them. Background jobs keep running.
    pub async fn interrupt(&self) -> Result<Vec<JobId>, Error> {
        self.client.request(async |wire| wire.interrupt().await).await
    }

    /// Permanently makes `other` a second name for this session's conversation.
    pub async fn link(&self, other: impl AsRef<str>) -> Result<(), Error> {
        let other = other.as_ref().parse()?;
        self.client.request(async move |wire| wire.link(other).await).await
    }

    /// Cancels the session's jobs, and removes its records and notices. Repeating it is harmless.
    pub async fn delete(&self) -> Result<(), Error> {
        self.client.request(async |wire| wire.delete().await).await
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(self.id()).finish()
    }
}
