//! The handle of one job.

use std::{fmt, pin::pin};

use futures::{FutureExt as _, Stream, future::BoxFuture, stream};
use outlast_client::{Async, Claim};
use outlast_protocol::wire::InputRequest;
use tokio::sync::oneshot;

use super::{Client, Error, Receipt, Wire, WireResult};
use crate::{Job, JobId, LinePage, Outcome, Report, Search};

/// A call's outcome, with the claim on the notice of the ending that it reports.
pub(super) type Settlement = (Outcome, Option<Claim<Async>>);

/// A job. Await it for its [`Outcome`].
///
/// Dropping the handle of a foreground call cancels the call. If the job has ended by then, its
/// notice is offered. Dropping any other handle does nothing.
#[must_use = "dropping a foreground call's handle cancels it: await the handle, or use `Session::start`"]
pub struct JobHandle {
    client: Client,
    job: Job,
    /// Receives the call's outcome. Only the handle of the job's caller has it.
    settled: Option<oneshot::Receiver<Result<Settlement, Error>>>,
}

impl JobHandle {
    pub(super) fn watching(client: Client, job: Job) -> Self {
        Self { client, job, settled: None }
    }

    /// Runs `launch`, which gives the job and the future of its outcome.
    ///
    /// The launch continues even if its caller drops this future, because the job may already
    /// exist. The new handle is then dropped at once, with the usual effect.
    pub(super) async fn launch<F>(
        client: &Client,
        cancel_on_drop: bool,
        launch: impl Future<Output = WireResult<(Job, F)>> + Send + 'static,
    ) -> Result<Self, Error>
    where
        F: Future<Output = Result<Settlement, Error>> + Send,
    {
        let (launched, launching) = oneshot::channel();
        let owned = client.clone();
        client.spawn_detached(async move {
            let (job, settle) = match launch.await {
                Ok(parts) => parts,
                Err(error) => return drop(launched.send(Err(error.into()))),
            };
            let (mut tell, settled) = oneshot::channel();
            let (id, wire, mut settle) = (job.id, owned.wire.clone(), pin!(settle));
            drop(launched.send(Ok(Self { client: owned, job, settled: Some(settled) })));
            tokio::select! {
                biased;
                settled = &mut settle => drop(tell.send(settled)),
                // The handle was dropped. `settle` stays alive during the cancel, because closing
                // its connection would detach the job.
                () = tell.closed() => if cancel_on_drop {
                    // If no daemon answers, the job goes on and ends in a notice.
                    let _ = cancel_in_foreground(&wire, id).await;
                },
            }
        });
        launching.await.map_err(Error::other)?
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.job.id
    }

    /// The job as it was when this handle was made. [`report`](Self::report) has it as it is now.
    pub fn job(&self) -> Job {
        self.job.clone()
    }

    /// The job as it is now, with its output so far and, if it has ended, its result.
    pub async fn report(&self) -> Result<Report, Error> {
        let id = self.id().to_string();
        self.client.request(async move |wire| wire.show(&id).await).await
    }

    /// Waits for the ending, in the foreground or not. The notice stays in the inbox;
    /// [`Session::wait`](super::Session::wait) collects it.
    pub async fn ended(&self) -> Result<Report, Error> {
        let id = self.id();
        self.client.request(async move |wire| Ok(wire.wait(id, None, true).await?.value)).await
    }

    /// Waits for the outcome, as awaiting the handle does, but leaves the acknowledgement to the
    /// caller. If this process dies before it acknowledges the receipt, the session gets a notice.
    pub async fn settle(self) -> Result<(Outcome, Receipt), Error> {
        let id = self.id();
        let (outcome, claim) = match self.settled {
            Some(settled) => settled.await.map_err(Error::other)??,
            None => self.client.request(async move |wire| follow(&wire, id, true).await).await?,
        };
        Ok((outcome, Receipt::new(&self.client, claim)))
    }

    /// Streams the raw output from `offset` until the job ends. Where the log dropped output at its
    /// size limit, the stream has a line that says so.
    pub fn follow_log(
        &self,
        offset: u64,
    ) -> impl Stream<Item = Result<Vec<u8>, Error>> + Send + use<> {
        let client = self.client.clone();
        let log = client.wire.log(self.id()).starting_at(offset).follow();
        stream::try_unfold(log, move |mut log| {
            client.request(async move |_| Ok(log.read().await?.map(|bytes| (bytes, log))))
        })
    }

    /// Searches the job's log and result, and gives one page of cleaned lines. Without a pattern,
    /// every line matches.
    pub async fn search(&self, search: Search) -> Result<LinePage, Error> {
        let id = self.id();
        self.client.request(async move |wire| wire.search(id, &search).await).await
    }

    /// Moves the job to the background. Gives `false` if the job ended first.
    pub async fn detach(&self) -> Result<bool, Error> {
        let id = self.id();
        self.client.request(async move |wire| Ok(wire.detach(id).await?.background)).await
    }

    /// Stops the job, or the processes that it left running, and returns when they are gone. Gives
    /// `false` if there was nothing to stop.
    pub async fn cancel(&self) -> Result<bool, Error> {
        let id = self.id();
        self.client.request(async move |wire| Ok(wire.cancel_as_other(id).await?.cancelled)).await
    }

    /// Writes `text` to the job's input, without adding a newline. Unlike other requests, this one
    /// is not retried if the daemon restarts, since the job could get the text twice.
    pub async fn send(&self, text: impl Into<String>) -> Result<(), Error> {
        self.pass_input(text.into(), false).await
    }

    /// As [`send`](Self::send), and then closes the job's input. `text` may be empty.
    pub async fn send_last(&self, text: impl Into<String>) -> Result<(), Error> {
        self.pass_input(text.into(), true).await
    }

    /// Presses keys in turn, such as `q`, `enter`, `up` or `ctrl-c`. If a name is unknown, none is pressed.
    pub async fn press(&self, keys: &[impl AsRef<str> + Sync]) -> Result<(), Error> {
        let keys = keys.iter().map(|key| key.as_ref().into()).collect();
        let (id, input) = (self.id(), InputRequest { keys, ..InputRequest::default() });
        self.client.request(async move |wire| wire.send_with_keys(id, input).await).await
    }

    async fn pass_input(&self, text: String, eof: bool) -> Result<(), Error> {
        let id = self.id();
        self.client.request(async move |wire| wire.send_input(id, text, eof).await).await
    }
}

/// Waits until a job has ended or is in the background. With `peek`, the job's notice is not
/// claimed.
pub(super) async fn follow(wire: &Wire, job: JobId, peek: bool) -> WireResult<Settlement> {
    let (report, claim) = wire.wait_detached(job, peek).await?.split();
    Ok(match report.job.state.is_final() {
        true => (Outcome::Finished(report), Some(claim)),
        false => (Outcome::Detached(report.job.into()), None),
    })
}

/// Cancels a job unless it is in the background. This asks the daemon, because the job may have
/// been detached without this process knowing yet.
async fn cancel_in_foreground(wire: &Wire, job: JobId) -> WireResult<()> {
    if !wire.show(&job.to_string()).await?.job.background {
        wire.cancel(job).await?.ack().await?;
    }
    Ok(())
}

impl IntoFuture for JobHandle {
    type Output = Result<Outcome, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let settle = async move {
            // A nested call's result goes to its parent's work and not to the session, so any
            // notices that the receipt withholds are left unacknowledged.
            let is_nested = self.job.parent.is_some();
            let (outcome, receipt) = self.settle().await?;
            if !is_nested {
                // If the ack fails, the session also gets the notice. The outcome is still correct.
                let _ = receipt.ack().await;
            }
            Ok(outcome)
        };
        settle.boxed()
    }
}

impl fmt::Debug for JobHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JobHandle").field(&self.id()).finish()
    }
}
