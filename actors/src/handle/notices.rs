//! Reading a session's notices: now, as they come, or when they are worth a turn.

use std::{
    collections::BTreeSet,
    ops::Deref,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, StreamExt as _, stream::BoxStream};
use outlast_protocol::{
    Notice, NoticeId,
    session::{Selection, Wanted},
};

use crate::{
    Error, Receipt, Session,
    actor::session::{Found, Mail, Read},
};

/// What [`Session::outlook`] found: whether a wanted notice is pending, and if not, whether one can
/// still come.
#[derive(Debug)]
pub enum Outlook {
    /// A wanted notice is pending. This is the first batch of the inbox, and the receipt withholds
    /// it from other readers.
    Due(Vec<Notice>, Receipt),
    /// None is pending, but one may come: a job is unfinished, or another reader withholds a notice
    /// and may release it.
    Later,
    /// None is pending, and none can come until another job is launched.
    Never,
}

impl Session {
    /// Its notices, as they come.
    pub fn notices(&self) -> Notices {
        Notices::new(self.clone())
    }

    /// All that is pending now, however much.
    pub async fn inbox(&self) -> Result<Vec<Notice>, Error> {
        Ok(self.read(Selection::All, false).await?.offer.notices)
    }

    /// The first batch of what is pending now, without waiting. It may be empty.
    pub async fn pending(&self) -> Result<Batch, Error> {
        let found = self.read(Selection::Due(Wanted::Any), false).await?;
        Ok(Batch::new(self.clone(), found.offer.notices))
    }

    /// As [`pending`](Self::pending), but the receipt withholds the notices from every other
    /// reader. Use it to add them to another reply, such as a tool's result. Notices that have
    /// `by_task` set are left out, since their callers fetch them.
    pub async fn claim_pending(&self) -> Result<(Vec<Notice>, Receipt), Error> {
        let found = self.read(Selection::Untasked, true).await?;
        Ok((found.offer.notices, Receipt::of(found.claims)))
    }

    /// Waits up to `wait` for a wanted notice. It returns early if one is pending, or if none can
    /// come any more. When several callers wait at once, only one of them gets each notice.
    pub async fn outlook(&self, wanted: Wanted, wait: Duration) -> Result<Outlook, Error> {
        self.look(wanted, wait, true).await
    }

    /// Waits for a wanted notice, however long that takes and whether or not a job is unfinished. It
    /// gives the first batch of the inbox, which the receipt withholds from others.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub async fn claim_next(&self, wanted: Wanted) -> Result<(Vec<Notice>, Receipt), Error> {
        loop {
            let Found { offer, claims, changes } = self.read(Selection::Due(wanted), true).await?;
            if !offer.notices.is_empty() {
                return Ok((offer.notices, Receipt::of(claims)));
            }
            changes.any().await;
        }
    }

    /// Waits until a waking notice is pending, and gives the first batch of the inbox. Gives `None`
    /// once nothing can wake the session: no such notice is pending or withheld, and no job of its
    /// own is unfinished.
    pub async fn next_wake(&self) -> Result<Option<Batch>, Error> {
        Ok(match self.look(Wanted::Waking, Duration::MAX, false).await? {
            Outlook::Due(notices, _) => Some(Batch::new(self.clone(), notices)),
            Outlook::Later | Outlook::Never => None,
        })
    }

    async fn look(&self, wanted: Wanted, wait: Duration, claims: bool) -> Result<Outlook, Error> {
        let mut expiry = pin!(self.runtime().link.executors.sleep(wait));
        loop {
            let Found { offer, claims, changes } =
                self.read(Selection::Due(wanted), claims).await?;
            if !offer.notices.is_empty() {
                return Ok(Outlook::Due(offer.notices, Receipt::of(claims)));
            }
            if !offer.may_come {
                return Ok(Outlook::Never);
            }
            tokio::select! {
                biased;
                // The sleep also ends when the runtime does.
                () = &mut expiry => match self.runtime().link.supervisor.connected() {
                    true => return Ok(Outlook::Later),
                    false => return Err(Error::ShutDown),
                },
                () = changes.any() => {}
            }
        }
    }

    async fn read(&self, selection: Selection, claims: bool) -> Result<Found, Error> {
        let read = |reply| Mail::Read(Read { selection, claims, reply });
        self.runtime().link.session(self.id().clone(), read).await
    }
}

/// Notices for one model turn, in order: at most 64 KiB of text.
#[derive(Debug)]
#[must_use = "notices are offered until they are acknowledged"]
pub struct Batch {
    session: Session,
    notices: Vec<Notice>,
}

impl Batch {
    fn new(session: Session, notices: Vec<Notice>) -> Self {
        Self { session, notices }
    }

    /// Whether any of them is worth a model turn of its own.
    pub fn wakes(&self) -> bool {
        self.iter().any(|notice| notice.wake)
    }

    /// Their texts as one message.
    pub fn text(&self) -> String {
        Notice::text_of(self)
    }

    /// Acknowledges them. Do it after they are safe in the transcript, with their ids.
    pub async fn ack(self) -> Result<(), Error> {
        self.session.ack(self.notices.iter().map(|notice| notice.id)).await
    }
}

impl Deref for Batch {
    type Target = [Notice];

    fn deref(&self) -> &[Notice] {
        &self.notices
    }
}

/// Every unacknowledged notice of a session, each once, in batches. It ends when the runtime stops.
///
/// It takes no lease: another reader sees the same notices until they are acknowledged.
#[must_use]
pub struct Notices(BoxStream<'static, Batch>);

impl Notices {
    fn new(session: Session) -> Self {
        let next = async |(session, mut seen): (Session, BTreeSet<NoticeId>)| {
            let notices = next_batch(&session, &mut seen).await?;
            seen.extend(notices.iter().map(|notice| notice.id));
            Some((Batch::new(session.clone(), notices), (session, seen)))
        };
        Self(futures::stream::unfold((session, BTreeSet::new()), next).fuse().boxed())
    }
}

/// `seen` are the notices that this reader has been given, and that may still be in the inbox.
async fn next_batch(session: &Session, seen: &mut BTreeSet<NoticeId>) -> Option<Vec<Notice>> {
    let link = &session.runtime().link;
    while link.supervisor.connected() {
        match session.read(Selection::Unseen(seen.clone()), false).await {
            Ok(Found { offer, changes, .. }) => {
                seen.retain(|id| !offer.gone.contains(id));
                if !offer.notices.is_empty() {
                    return Some(offer.notices);
                }
                changes.notice().await;
            }
            Err(error) => {
                tracing::debug!(session = %session.id(), %error, "the inbox cannot be read now");
                link.executors.sleep(Duration::from_millis(100)).await;
            }
        }
    }
    None
}

impl Stream for Notices {
    type Item = Batch;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Batch>> {
        self.0.poll_next_unpin(cx)
    }
}
