//! What spawned work can do.

use std::{fmt, io, sync::Arc};

use outlast_protocol::wire::Ask;
use serde_json::Value;

use super::{Error, JobHandle, Session, SpawnOptions, lease::Lease};
use crate::{Answer, BoxError, Call, Ending, JobId, Progress, Spec};

/// A job, as its own work sees it. Once the job has ended, nothing done here changes it.
#[derive(Clone)]
pub struct Context {
    session: Session,
    pub(super) lease: Arc<Lease>,
}

impl Context {
    pub(super) fn new(session: Session, lease: Arc<Lease>) -> Self {
        Self { session, lease }
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.lease.job
    }

    /// The job's session.
    pub fn session(&self) -> Session {
        self.session.clone()
    }

    /// Reports progress, which resets the idle timeout. It is cheap enough for a tight loop.
    pub fn progress(&self, progress: impl Into<Progress>) {
        self.lease.progress(progress.into());
    }

    /// Adds text to the job's output, and resets the idle timeout. This does not wait for the
    /// daemon. It fails only if more than 64 MiB of output would be waiting to be sent.
    pub fn write(&self, output: impl AsRef<str>) -> io::Result<()> {
        self.lease.write(output.as_ref())
    }

    /// Resolves when the job is asked to stop, or its lease is over. See [`Spec::graceful`].
    pub async fn stop_requested(&self) {
        self.lease.stop.cancelled().await;
    }

    /// Whether the job has been asked to stop, or its lease is over. This is for loops that never
    /// await.
    pub fn is_stop_requested(&self) -> bool {
        self.lease.stop.is_cancelled()
    }

    /// Launches a nested call: a child job that is never detached on its own, has no notice, and is
    /// stopped when this job ends.
    pub async fn call(&self, call: Call) -> Result<JobHandle, Error> {
        self.session.call(call.nested_in(self.id())).await
    }

    /// Runs a future as a child job, under the same rules as [`call`](Self::call).
    pub async fn spawn<F, T>(
        &self,
        spec: Spec,
        run: impl FnOnce(Context) -> F + Send + 'static,
    ) -> Result<JobHandle, Error>
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Into<Ending>,
    {
        let mut options = SpawnOptions::default();
        options.parent = Some(self.id());
        self.session.spawn_with(spec, options, run).await
    }

    /// Asks the session's user for a value. The job's clocks pause until the answer comes. Dropping
    /// the future withdraws the question.
    ///
    /// `schema` tells the person what is wanted. The work must check the answer itself.
    pub async fn ask(&self, prompt: &str, schema: Option<Value>) -> Result<Answer, Error> {
        let question = Question { cx: self, id: outlast_client::random_key()? };
        let ask = Ask::Whole { prompt: prompt.into(), schema, id: Some(question.id.clone()) };
        let lease = self.lease.clone();
        self.session.client.request(async move |_| lease.ask(ask).await).await
    }
}

/// Withdraws a question from the daemon when dropped, whether or not it was answered.
struct Question<'a> {
    cx: &'a Context,
    id: String,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        let (lease, id) = (self.cx.lease.clone(), self.id.clone());
        self.cx.session.client.spawn_detached(async move { lease.withdraw(id).await });
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.id()).finish()
    }
}
