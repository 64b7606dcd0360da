//! Streamed answers, which withhold notices for as long as their connection is open.

use outlast_protocol::{
    Job, Notice, NoticeId,
    wire::{Frame, is_unknown_frame},
};
use outlast_system::transport::{Stream, is_hung_up};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::{
    Blocking, Client, Error, Mode, Result,
    http::{Reply, Request, decode},
};

/// Notices that the daemon offers to nobody else for as long as this is kept.
///
/// Call [`ack`](Self::ack) once the person or the model has been given the ending. If the claim is
/// dropped first, or this process dies, the session gets the notices after all.
#[must_use = "dropping a claim lets it lapse"]
pub struct Claim<M = Blocking> {
    pub(crate) notices: Vec<NoticeId>,
    pub(crate) client: Client<M>,
    pub(crate) connection: Stream,
}

impl<M: Mode> Claim<M> {
    /// The notices that it withholds.
    pub fn notices(&self) -> &[NoticeId] {
        &self.notices
    }

    /// Limits a later [`ack`](Self::ack) to these notices. The others are offered again once the
    /// claim ends.
    pub fn narrow(&mut self, told: &[Notice]) {
        self.notices.retain(|id| told.iter().any(|notice| notice.id == *id));
    }

    /// Whether the daemon that gave the claim is gone. The next daemon knows nothing of it.
    pub fn has_lapsed(&self) -> bool {
        is_hung_up(&self.connection)
    }

    /// Acknowledges the notices.
    pub fn ack(self) -> M::Output<'static, ()> {
        M::run(self.settle())
    }

    async fn settle(self) -> Result<()> {
        // `self` keeps the connection open until the ack is done. If it closed first, another
        // reader could get the notices in between.
        self.client.acknowledge(self.notices.clone()).await
    }
}

/// An answer, and the claim on the notices of the endings that it reports.
#[must_use = "dropping it lets its claim lapse"]
pub struct Held<T, M = Blocking> {
    /// The answer.
    pub value: T,
    /// Its claim, which may be on no notice at all.
    pub claim: Claim<M>,
}

impl<T: Send + 'static, M: Mode> Held<T, M> {
    /// Separates the answer from its claim, so that the claim can be acknowledged later.
    pub fn split(self) -> (T, Claim<M>) {
        (self.value, self.claim)
    }

    /// Acknowledges the notices, now that the answer has been handed on.
    pub fn ack(self) -> M::Output<'static, T> {
        let Self { value, claim } = self;
        M::run(async move { claim.settle().await.map(|()| value) })
    }
}

impl<M: Mode> Client<M> {
    /// Makes one attempt at a request with a streamed answer.
    pub(crate) async fn hold<T: DeserializeOwned>(&self, request: &Request) -> Result<Held<T, M>> {
        self.answer(self.send(request).await?).await
    }

    pub(crate) async fn answer<T: DeserializeOwned>(
        &self,
        mut reply: Reply<M>,
    ) -> Result<Held<T, M>> {
        loop {
            if let Frame::Answer { value, withheld: notices } = frame(&mut reply).await? {
                let claim = Claim { notices, client: self.clone(), connection: reply.stream };
                return Ok(Held { value, claim });
            }
        }
    }
}

/// Reads the first frame of a call's reply.
pub(crate) async fn launched<M: Mode>(reply: &mut Reply<M>) -> Result<Job> {
    match frame::<IgnoredAny, M>(reply).await? {
        Frame::Launched(job) => Ok(*job),
        _ => Err(Error::unreadable("it did not name the job that it launched")),
    }
}

async fn frame<T: DeserializeOwned, M: Mode>(reply: &mut Reply<M>) -> Result<Frame<T>> {
    loop {
        let line = reply.line().await?;
        let line = line.ok_or_else(|| Error::lost("the reply ended without an answer"))?;
        match decode(&line) {
            Err(_) if is_unknown_frame(&line) => {}
            Ok(Frame::Error(failure)) => return Err(failure.into()),
            frame => return frame,
        }
    }
}
