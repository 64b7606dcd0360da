//! The handle of one job.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt as _, Stream, future::BoxFuture};
use outlast_protocol::{
    Job, JobId, LinePage, Placeholder, Report, Search,
    internal::ReportInternals as _,
    keys,
    lifecycle::{Attendance, Detached, Excerpt, GRACE},
    session::Holder,
    text::Limit,
};
use outlast_storage::{Chunk, LogReader};
use tokio::sync::{oneshot, watch};

use crate::{
    Context, Error, Input, Receipt, Runtime,
    actor::mail::{Command, Status},
    handle::CallerClaims,
    link::Link,
    messages::{Cancel, Detach, Request},
};

/// The pause between keys. Without it a program could read two keys as one, such as Escape and `q`
/// as Alt-Q.
const BETWEEN_KEYS: Duration = Duration::from_millis(30);

/// What the caller of a job gets: its result or a placeholder, never both.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// It ended in the foreground, and this is all that is told of that.
    Finished(Report),
    /// It is in the background. One notice follows.
    Detached(Placeholder),
}

impl Outcome {
    /// The job.
    pub fn job(&self) -> &Job {
        match self {
            Self::Finished(Report { job, .. }) | Self::Detached(Placeholder { job, .. }) => job,
        }
    }

    /// What to show a model as the call's result.
    pub fn text(&self) -> String {
        match self {
            Self::Finished(report) => report.text(),
            Self::Detached(placeholder) => placeholder.to_string(),
        }
    }
}

/// A job. Await it for its [`Outcome`].
///
/// Dropping the handle of a foreground call, with all its clones, cancels the call. Dropping any
/// other does nothing.
#[derive(Clone)]
#[must_use = "dropping a foreground call's handle cancels it: await the handle, or use `Session::start`"]
pub struct JobHandle {
    link: Link,
    status: watch::Receiver<Status>,
    caller: Option<Arc<CallerClaims>>,
    /// The job that made this call, if it is a nested one.
    parent: Option<Context>,
}

impl JobHandle {
    pub(crate) fn new(
        link: Link,
        status: watch::Receiver<Status>,
        caller: Option<Arc<CallerClaims>>,
    ) -> Self {
        Self { link, status, caller, parent: None }
    }

    pub(crate) fn nested_in(self, parent: Context) -> Self {
        Self { parent: Some(parent), ..self }
    }

    pub(crate) async fn launched(self) -> Result<Self, Error> {
        self.until(|status| status.is_launched).await.map(|()| self)
    }

    async fn until(&self, reached: impl FnMut(&Status) -> bool) -> Result<(), Error> {
        Status::until(self.status.clone(), reached).await
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.status.borrow().job().id
    }

    /// The job as it is now, with its progress.
    pub fn job(&self) -> Job {
        self.status.borrow().snapshot()
    }

    /// The job now and after each change, up to its ending. A slow reader skips to the latest.
    pub fn updates(&self) -> impl Stream<Item = Job> + Send + use<> {
        let mut status = self.status.clone();
        status.mark_changed();
        futures::stream::unfold(Some(status), async |status| {
            let mut status = status?;
            status.changed().await.ok()?;
            let job = status.borrow_and_update().snapshot();
            let goes_on = !job.state.is_final();
            Some((job, goes_on.then_some(status)))
        })
    }

    /// The job as it is now, with its output so far and, if it has ended, its result.
    pub async fn report(&self) -> Result<Report, Error> {
        if let Some(ended) = self.status.borrow().ended().cloned() {
            return Ok(Report::new(
                ended.job().clone(),
                ended.0.output.clone(),
                Some(ended.result().clone()),
            ));
        }
        let job = self.job();
        let tail = self.with_log(|log| log.tail()).await?;
        let output = tail.bounded(Limit::RESULT, &job.whereabouts());
        Ok(Report::new(job, output, None))
    }

    /// Waits for the ending, in the foreground or not. The notice stays in the inbox;
    /// [`Session::wait`](crate::Session::wait) collects it.
    pub async fn ended(&self) -> Result<Report, Error> {
        self.until(|status| status.ended().is_some()).await?;
        self.report().await
    }

    /// Waits as awaiting the handle does, but leaves the acknowledging to the caller. Use it when
    /// the outcome has further to go, over a socket say.
    pub async fn settle(&self) -> Result<(Outcome, Receipt), Error> {
        self.until(|status| status.job().background || status.ended().is_some()).await?;
        let status = self.status.borrow().clone();
        let ended = status.ended().filter(|_| !status.marker.is_detached_deliberately());
        let Some(ended) = ended else {
            return Ok((Outcome::Detached(status.snapshot().into()), Receipt::default()));
        };
        let mut receipt = Receipt::default();
        match &self.caller {
            Some(caller) => {
                if ended.notice().is_some() {
                    receipt.join(caller.take_own());
                }
                receipt.join(caller.take_carried());
            }
            // The job's caller was lost. Whoever awaits it now gets the result, so the notice is
            // withheld for them.
            None if status.marker.detached == Some(Detached::CallerLost) => {
                let claim =
                    self.link.claim(status.job().session.clone(), self.id(), Holder::Reader);
                receipt = Receipt::of([claim.await?]);
            }
            None => {}
        }
        Ok((Outcome::Finished(self.report().await?), receipt))
    }

    /// Becomes the job's caller again, on behalf of another process that lost its connection and
    /// has come back. The new handle behaves like one from a call that repeats its
    /// [key](crate::Call::key) and has [`detach_on_drop`](crate::Call::detach_on_drop).
    pub async fn rejoin(&self) -> Result<Self, Error> {
        let (job, caller) = (self.job(), Attendance { is_remote: true, answer_by: None });
        crate::actor::attend(&self.link, &job.session, job.id, caller).await
    }

    /// If the call was made with `Call::by_task` and is in the background, gives the receipt that
    /// withholds its notice. Keep it while the task is followed, and acknowledge it once the task
    /// has reported the ending. For any other call the receipt is empty.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub fn task_receipt(&self) -> Receipt {
        let marker = self.status.borrow().marker.clone();
        let caller = self.caller.as_ref().filter(|_| marker.by_task && marker.job.background);
        caller.map(|caller| caller.take_own()).unwrap_or_default()
    }

    /// Up to 256 KiB of raw output from `offset`. It is empty at the end of the output so far.
    pub async fn read_log(&self, offset: u64) -> Result<Chunk, Error> {
        self.with_log(move |log| log.read(offset, 256 << 10)).await
    }

    /// Reads a page of lines from the job's log and its result, with terminal escapes removed.
    /// `search` says which lines.
    pub async fn search(&self, search: Search) -> Result<LinePage, Error> {
        crate::search::search(&self.link, self, search).await
    }

    /// The offset at which the output so far ends.
    pub async fn log_end(&self) -> Result<u64, Error> {
        self.with_log(|log| log.end()).await
    }

    /// The raw output from `offset`, as it comes, until the job ends. A slow reader never slows the job.
    pub fn follow_log(
        &self,
        offset: u64,
    ) -> impl Stream<Item = Result<Chunk, Error>> + Send + use<> {
        let watcher = Self::new(self.link.clone(), self.status.clone(), None);
        futures::stream::try_unfold((watcher, offset), async |(mut job, offset)| {
            loop {
                let has_ended = job.status.borrow_and_update().ended().is_some();
                // Small pieces, since a reader that stalls holds one.
                let chunk = job.with_log(move |log| log.read(offset, 32 << 10)).await?;
                if !chunk.bytes.is_empty() {
                    let next = chunk.next();
                    return Ok(Some((chunk, (job, next))));
                }
                if has_ended {
                    return Ok(None);
                }
                job.status.changed().await.map_err(|_| Error::ShutDown)?;
            }
        })
    }

    async fn with_log<T: Send + 'static>(
        &self,
        read: impl FnOnce(LogReader<'_>) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let path = self.link.store.directory().log(self.id());
        let read = move || {
            read(LogReader::new(&path))
                .map_err(|error| Error::Storage(format!("cannot read {}: {error}", path.display())))
        };
        self.link.executors.blocking(read).await?
    }

    /// Moves it to the background. Gives `false` if it ended first.
    pub async fn detach(&self) -> Result<bool, Error> {
        Ok(!self.request(Detach::job(self.id())).await?.is_empty())
    }

    /// Stops it, or what it left running, and returns when that is gone. Gives `false` if there was
    /// nothing to stop.
    pub async fn cancel(&self) -> Result<bool, Error> {
        self.request(Cancel::job(self.id())).await
    }

    /// A job that has ended may have left no record, and a request then has nothing to do.
    pub(super) async fn request<T, M>(&self, message: M) -> Result<T, Error>
    where
        T: Default + Send,
        M: Request + actix::Message<Result = Result<T, Error>>,
    {
        match Runtime::borrowed(self.link.clone()).recipient().send(message).await? {
            Err(Error::UnknownJob(_)) => Ok(T::default()),
            outcome => outcome,
        }
    }

    /// Writes `text` to its input, and adds no newline. On a terminal, a line ends as Enter does.
    ///
    /// [`Error::Limit`] means that the job is behind with its input, and took none of this text.
    /// That is the only error after which sending it again is both safe and useful.
    pub async fn send(&self, text: impl Into<String>) -> Result<(), Error> {
        self.pass_input(text.into(), false, false).await
    }

    /// As [`send`](Self::send), and then closes its input. `text` may be empty.
    pub async fn send_last(&self, text: impl Into<String>) -> Result<(), Error> {
        self.pass_input(text.into(), true, false).await
    }

    /// Presses keys in turn, such as `q`, `enter`, `up` or `ctrl-c`. If a name is unknown, none is pressed.
    pub async fn press(&self, keys: &[impl AsRef<str> + Sync]) -> Result<(), Error> {
        self.send_with_keys(String::new(), keys, false).await
    }

    /// Writes `text`, then [presses](Self::press) `keys`, and then closes its input if `eof` is set.
    pub async fn send_with_keys(
        &self,
        text: String,
        keys: &[impl AsRef<str> + Sync],
        eof: bool,
    ) -> Result<(), Error> {
        let keys: Result<Vec<_>, _> = keys.iter().map(|key| keys::sequence(key.as_ref())).collect();
        let keys = keys.map_err(Error::Invalid)?;
        if keys.is_empty() {
            return self.pass_input(text, eof, false).await;
        }
        let mut has_begun = !text.is_empty();
        if has_begun {
            self.pass_input(text, false, false).await?;
        }
        for key in keys {
            if has_begun {
                self.link.executors.sleep(BETWEEN_KEYS).await;
            }
            match self.pass_input(key, false, true).await {
                // `Limit` would tell the caller to send everything again, but the job has already
                // taken a part.
                Err(error @ (Error::Limit(_) | Error::Conflict(_))) if has_begun => {
                    return Err(Error::Conflict(format!("only a part was sent: {error}")));
                }
                outcome => outcome?,
            }
            has_begun = true;
        }
        if eof { self.send_last("").await } else { Ok(()) }
    }

    async fn pass_input(&self, text: String, eof: bool, is_key: bool) -> Result<(), Error> {
        let (id, (reply, answer)) = (self.id(), oneshot::channel());
        let job = self.link.find(id).await?.ok_or(Error::Ended(id))?;
        job.tell(Command::Input(Input { text, eof, is_key, reply }));
        if let Ok(outcome) = answer.await {
            return outcome;
        }
        // The work dropped the input without a reply. Usually the job is ending, and that shows in
        // a moment. But the work may only have lost its connection, so the wait has a limit.
        tokio::select! {
            biased;
            ended = self.until(|status| status.ended().is_some()) => ended.and(Err(Error::Ended(id))),
            _ = self.link.executors.sleep(GRACE) => Err(Error::System(format!(
                "{id} did not say whether it took the input"
            ))),
        }
    }
}

impl IntoFuture for JobHandle {
    type Output = Result<Outcome, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let settle = async move {
            let (outcome, receipt) = self.settle().await?;
            // Nothing is awaited from here to the return. Otherwise the future could be dropped
            // after the notices were acknowledged, and their news would be lost.
            match (&self.parent, &outcome) {
                _ if receipt.is_empty() => {}
                (Some(parent), Outcome::Finished(report)) => {
                    parent.0.tell(Command::HandOver(receipt, Some(Excerpt::of(report))));
                }
                // If the acknowledgement fails, the notices are released.
                _ => drop(self.link.executors.prompt.spawn(receipt.begin_ack())),
            }
            Ok(outcome)
        };
        settle.boxed()
    }
}

impl std::fmt::Debug for JobHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("JobHandle").field(&self.id()).finish()
    }
}
