//! Holding a notice back while its news travels another way.

use actix::prelude::Request;
use futures::future::{TryJoinAll, try_join_all};
use outlast_protocol::{JobId, NoticeId, SessionId};

use crate::{
    Error,
    actor::{JobSupervisor, ToSession, Wake},
    link::Link,
    messages::Acknowledge,
};

/// Withholds the notices of endings that a reply is about to tell.
///
/// Call [`ack`](Self::ack) once that reply has been handed over. If the receipt is dropped first,
/// or the process dies, the notices are offered after all.
#[derive(Default)]
#[must_use = "dropping a receipt releases its notices, so the session is told twice"]
pub struct Receipt(Vec<Claim>);

impl Receipt {
    pub(crate) fn claim(link: Link, session: SessionId, job: JobId) -> Self {
        *link.claims.lock().entry((session.clone(), job)).or_default() += 1;
        Self(vec![Claim { link, session, job }])
    }

    /// Whether it withholds nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The notices that it withholds.
    pub fn notices(&self) -> Vec<NoticeId> {
        self.0.iter().map(|claim| NoticeId::ending(claim.job)).collect()
    }

    /// Takes over another receipt.
    pub fn join(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Acknowledges the notices without waiting. If that fails they are released.
    pub(crate) fn ack_in_passing(self) {
        let Some(Claim { link, .. }) = self.0.first() else { return };
        let acknowledged = self.send_acks();
        link.executors.prompt.clone().spawn(async move {
            let _ = acknowledged.await;
            drop(self);
        });
    }

    /// Acknowledges the notices.
    pub async fn ack(self) -> Result<(), Error> {
        self.send_acks().await?.into_iter().collect()
    }

    /// One for each claim, since a joined receipt can span sessions.
    fn send_acks(&self) -> TryJoinAll<Request<JobSupervisor, Acknowledge>> {
        try_join_all(self.0.iter().map(|Claim { link, session, job }| {
            link.supervisor.send(Acknowledge::new(session.clone(), [NoticeId::ending(*job)]))
        }))
    }
}

impl std::fmt::Debug for Receipt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Receipt").field(&self.notices()).finish()
    }
}

struct Claim {
    link: Link,
    session: SessionId,
    job: JobId,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let (mut claims, key) = (self.link.claims.lock(), (self.session.clone(), self.job));
        match claims.get_mut(&key) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                claims.remove(&key);
                self.link.supervisor.do_send(ToSession(key.0, Wake));
            }
        }
    }
}
