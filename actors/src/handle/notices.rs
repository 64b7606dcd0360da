//! A session's notices as a stream.

use std::{
    ops::Deref,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, StreamExt as _, stream::BoxStream};
use outlast_protocol::Notice;

use crate::{Error, Session, actor::Seen};

/// Notices for one model turn, in order: at most 64 KiB of text.
#[derive(Debug)]
#[must_use = "notices are offered until they are acknowledged"]
pub struct Batch {
    session: Session,
    notices: Vec<Notice>,
}

impl Batch {
    pub(super) fn new(session: Session, notices: Vec<Notice>) -> Self {
        Self { session, notices }
    }

    /// Whether any of them is worth a model turn of its own.
    pub fn wakes(&self) -> bool {
        self.iter().any(|notice| notice.wake)
    }

    /// Their texts as one message.
    pub fn text(&self) -> String {
        self.iter().map(|notice| notice.text.as_str()).collect::<Vec<_>>().join("\n")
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
    pub(super) fn new(session: Session) -> Self {
        let next = async |(session, seen): (Session, Seen)| {
            let notices = next_batch(&session, &seen).await?;
            seen.lock().extend(notices.iter().map(|notice| notice.id));
            Some((Batch::new(session.clone(), notices), (session, seen)))
        };
        Self(futures::stream::unfold((session, Seen::default()), next).fuse().boxed())
    }
}

async fn next_batch(session: &Session, seen: &Seen) -> Option<Vec<Notice>> {
    let link = &session.runtime().link;
    while link.supervisor.connected() {
        match session.read(seen.clone(), true).await {
            Ok((notices, _)) if !notices.is_empty() => return Some(notices),
            Ok((_, mut changed)) => drop(changed.changed().await),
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
