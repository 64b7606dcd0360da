//! Reading a session's notices: now, as they come, or when they are worth a turn.

use std::{
    collections::HashMap,
    fmt,
    ops::Deref,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, StreamExt as _, stream, stream::BoxStream};
use outlast_client::{Async, Claim, Held};
use outlast_protocol::wire::{Outlook, OutlookState};
use parking_lot::Mutex;

use super::{Error, Session};
use crate::{Notice, NoticeId, Wanted};

/// How long one request waits for a notice, before the next takes over.
const POLL: Duration = Duration::from_secs(3600);

/// The notices that one reader has received. Each has its claim, or `None` once it is acknowledged.
type Received = Arc<Mutex<HashMap<NoticeId, Option<Arc<Claim<Async>>>>>>;

impl Session {
    /// Streams the session's notices as they come.
    pub fn notices(&self) -> Notices {
        let reader = (self.clone(), Received::default());
        let batches = stream::unfold(reader, async |(session, received)| {
            Some((session.next_batch(&received).await, (session, received)))
        });
        Notices(batches.boxed())
    }

    /// All the notices that are pending now, with no limit on their size.
    pub async fn inbox(&self) -> Result<Vec<Notice>, Error> {
        self.client.request(async |wire| wire.notices(None).await).await
    }

    /// The first batch of the notices that are pending now. This does not wait, so the batch may be
    /// empty.
    pub async fn pending(&self) -> Result<Batch, Error> {
        let held = self.claim_outlook(Wanted::Any, Duration::ZERO).await?;
        Ok(Batch::new(self, held, &Received::default()))
    }

    /// Waits until a waking notice is pending, and gives the first batch of the inbox. Gives `None`
    /// once nothing can wake the session: no such notice is pending or withheld, and no job of its
    /// own is unfinished.
    pub async fn next_wake(&self) -> Result<Option<Batch>, Error> {
        loop {
            let held = self.claim_outlook(Wanted::Waking, POLL).await?;
            match held.value.state {
                OutlookState::Due => return Ok(Some(Batch::new(self, held, &Received::default()))),
                OutlookState::Never => return Ok(None),
                OutlookState::Later => {}
            }
        }
    }

    async fn claim_outlook(
        &self,
        wanted: Wanted,
        wait: Duration,
    ) -> Result<Held<Outlook, Async>, Error> {
        self.client.request(async move |wire| wire.claim_outlook(wanted, wait).await).await
    }

    async fn next_batch(&self, received: &Received) -> Result<Batch, Error> {
        loop {
            // Acknowledged notices are forgotten only here, between requests. A request that is
            // under way may still return a notice that was acknowledged after the request began.
            received.lock().retain(|_, claim| claim.is_some());
            let held = self.client.request(async |wire| wire.claim_next(Wanted::Any, POLL).await);
            let batch = Batch::new(self, held.await?, received);
            if !batch.is_empty() {
                return Ok(batch);
            }
        }
    }
}

/// Notices for one model turn, in order: at most 64 KiB of text.
///
/// No other reader gets them until this batch, and the stream that it came from, are dropped. So of
/// several processes that read one session, only one takes the turn.
#[must_use = "notices are offered until they are acknowledged"]
pub struct Batch {
    session: Session,
    notices: Vec<Notice>,
    received: Received,
}

impl Batch {
    /// Makes a batch of the notices that this reader does not have yet. A restarted daemon knows
    /// nothing of the reader's claims, and sends those notices again.
    fn new(session: &Session, held: Held<Outlook, Async>, received: &Received) -> Self {
        let (mut notices, claim) = (held.value.notices, Arc::new(held.claim));
        let mut claims = received.lock();
        notices.retain(|notice| claims.insert(notice.id, Some(claim.clone())).is_none());
        Self { session: session.clone(), notices, received: received.clone() }
    }

    /// Whether any of them is worth a model turn of its own.
    pub fn wakes(&self) -> bool {
        self.iter().any(|notice| notice.wake)
    }

    /// Their texts as one message.
    pub fn text(&self) -> String {
        Notice::text_of(self)
    }

    /// Acknowledges the notices. Call this once they and their ids are safely in the transcript.
    pub async fn ack(self) -> Result<(), Error> {
        let ids: Vec<_> = self.iter().map(|notice| notice.id).collect();
        self.session.ack(ids.clone()).await?;
        self.received.lock().extend(ids.into_iter().map(|id| (id, None)));
        Ok(())
    }
}

impl Deref for Batch {
    type Target = [Notice];

    fn deref(&self) -> &[Notice] {
        &self.notices
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Batch").field(&self.notices).finish()
    }
}

/// Every unacknowledged notice of a session that no other reader holds, each once, in batches.
///
/// The stream never ends, and can still be read after an error.
#[must_use]
pub struct Notices(BoxStream<'static, Result<Batch, Error>>);

impl Stream for Notices {
    type Item = Result<Batch, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}
