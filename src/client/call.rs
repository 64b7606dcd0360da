//! Requests whose answer carries a job's ending: call, wait and cancel.

use anyhow::{Result, anyhow, bail};
use outlast::{Job, JobId, NoticeId, Report};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{
    Client,
    retry::{Retry, lost, persist},
    transport::{Reply, Request, decode},
};
use crate::http::wire::{
    CallRequest, CancelRequest, Cancelled, Delivery, Frame, Settled, WaitRequest, is_unknown_frame,
};

/// An answer whose notices are withheld. Pass it on, then [`ack`](Self::ack). If it is dropped
/// first, or this process dies, the session gets the notices after all.
#[must_use]
pub(crate) struct Held<'a, T> {
    pub(crate) value: T,
    withheld: Vec<NoticeId>,
    client: &'a Client,
    _connection: Reply,
}

impl<T> Held<'_, T> {
    pub(crate) async fn ack(self) -> Result<T> {
        self.client.ack(self.withheld).await?;
        Ok(self.value)
    }

    /// For an answer that is passed on elsewhere, and acknowledged there.
    pub(crate) fn split(self) -> (T, Withheld) {
        (self.value, Withheld { notices: self.withheld, _connection: self._connection })
    }
}

/// Notices that the daemon withholds for as long as this is kept.
pub(crate) struct Withheld {
    pub(crate) notices: Vec<NoticeId>,
    _connection: Reply,
}

/// A call whose job exists. Dropping it moves the job to the background.
pub(crate) struct Launch<'a> {
    pub(crate) job: Job,
    client: &'a Client,
    request: Request,
    reply: Reply,
}

impl<'a> Launch<'a> {
    /// Waits until the job ends or moves to the background.
    pub(crate) async fn settle(self) -> Result<Held<'a, Settled>> {
        let Self { client, request, reply, .. } = self;
        let mut retry = Retry::new();
        match client.answer(reply).await {
            Err(error) => retry.after(error).await?,
            answered => return answered,
        }
        // The key brings the same job back to the foreground.
        persist(|| async { client.answer(client.send(&request).await?).await }).await
    }
}

impl Client {
    /// Launches a job. It gets a key if it has none, so that no retry can run it twice.
    pub(crate) async fn call(&self, mut call: CallRequest) -> Result<Launch<'_>> {
        if call.key.is_none() {
            call.key = Some(random_key()?);
        }
        let request = Request::post(&["sessions", self.session.as_str(), "calls"]);
        let request = request.query(&Delivery { stream: true })?.json(&call)?;
        let launch = || async {
            let mut reply = self.send(&request).await?;
            match frame::<Settled>(&mut reply).await? {
                Frame::Launched(job) => Ok((*job, reply)),
                _ => bail!("the daemon did not name the job that it launched"),
            }
        };
        let (job, reply) = persist(launch).await?;
        Ok(Launch { job, client: self, request, reply })
    }

    /// Waits for a job's ending. At `deadline` it gives the job as it stands.
    pub(crate) async fn wait(
        &self,
        job: JobId,
        deadline: Option<Instant>,
        peek: bool,
    ) -> Result<Held<'_, Report>> {
        persist(|| self.wait_once(job, WaitRequest { peek, ..until(deadline) })).await
    }

    /// Waits until a job is ready or has ended.
    pub(crate) async fn wait_ready(&self, job: JobId) -> Result<Report> {
        let wait = || self.wait_once(job, WaitRequest { ready: true, ..WaitRequest::default() });
        Ok(persist(wait).await?.value)
    }

    async fn wait_once(&self, job: JobId, wait: WaitRequest) -> Result<Held<'_, Report>> {
        let wait = WaitRequest { session: Some(self.session.clone()), stream: true, ..wait };
        let request = Request::post(&["jobs", &job.to_string(), "wait"]).query(&wait)?;
        self.answer(self.send(&request).await?).await
    }

    /// Stops a job, and returns when it is gone.
    pub(crate) async fn cancel(&self, job: JobId) -> Result<Held<'_, Cancelled>> {
        let cancel = CancelRequest { session: Some(self.session.clone()), stream: true };
        let request = Request::post(&["jobs", &job.to_string(), "cancel"]).query(&cancel)?;
        persist(|| async { self.answer(self.send(&request).await?).await }).await
    }

    async fn answer<T: DeserializeOwned>(&self, mut reply: Reply) -> Result<Held<'_, T>> {
        loop {
            match frame(&mut reply).await? {
                Frame::Launched(_) => {}
                Frame::Answer { value, withheld } => {
                    return Ok(Held { value, withheld, client: self, _connection: reply });
                }
                Frame::Error(failure) => return Err(failure.into()),
            }
        }
    }
}

pub(crate) fn random_key() -> Result<String> {
    let random = || getrandom::u64().map_err(|why| anyhow!("no random numbers: {why}"));
    Ok(format!("{:016x}{:016x}", random()?, random()?))
}

async fn frame<T: DeserializeOwned>(reply: &mut Reply) -> Result<Frame<T>> {
    loop {
        let line = reply.line().await?.ok_or_else(|| lost("the reply ended without an answer"))?;
        match decode(&line) {
            Err(_) if is_unknown_frame(&line) => {}
            frame => return frame,
        }
    }
}

fn until(deadline: Option<Instant>) -> WaitRequest {
    WaitRequest { timeout: deadline.map(|end| end - Instant::now()), ..WaitRequest::default() }
}
