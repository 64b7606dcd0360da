//! Holding a notice back while its news travels another way.

use std::{mem, sync::Arc};

use futures::future::try_join_all;
use outlast_protocol::NoticeId;
use parking_lot::Mutex;

use crate::{
    Error,
    actor::session::{Claim, Mail},
};

/// Withholds the notices of endings that a reply is about to tell.
///
/// Call [`ack`](Self::ack) once that reply has been handed over. If the receipt is dropped first,
/// or the process dies, the notices are offered after all.
#[derive(Default)]
#[must_use = "dropping a receipt releases its notices, so the session is told twice"]
pub struct Receipt(Vec<Claim>);

impl Receipt {
    /// Whether it withholds nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The notices that it withholds.
    pub fn notices(&self) -> Vec<NoticeId> {
        self.0.iter().map(|claim| claim.id).collect()
    }

    /// Takes over another receipt.
    pub fn join(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Acknowledges the notices. For the ending of a foreground call this waits for no disk.
    pub async fn ack(self) -> Result<(), Error> {
        self.begin_ack().await
    }

    /// Sends the acknowledgement at once. The claims are kept until it is answered.
    pub(crate) fn begin_ack(self) -> impl Future<Output = Result<(), Error>> + use<> {
        // A joined receipt can span sessions.
        let by_session = self.0.chunk_by(|one, next| Arc::ptr_eq(&one.session.0, &next.session.0));
        let acknowledge = |claims: &[Claim]| {
            let ids = claims.iter().map(|claim| claim.id).collect();
            claims[0].session.request(|reply| Mail::Acknowledge(ids, reply))
        };
        let answers = try_join_all(by_session.map(acknowledge).collect::<Vec<_>>());
        async move {
            let outcome = answers.await;
            drop(self);
            outcome.map(drop)
        }
    }

    pub(crate) fn of(claims: impl IntoIterator<Item = Claim>) -> Self {
        Self(claims.into_iter().collect())
    }
}

impl std::fmt::Debug for Receipt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Receipt").field(&self.notices()).finish()
    }
}

/// The claims that a job's caller holds while it waits. The clones of its handle share them. When
/// the last clone is dropped, the session learns that the caller has left.
pub(crate) struct CallerClaims {
    /// The claim on the notice of the job's own ending.
    own: Mutex<Option<Claim>>,
    /// The claims on other jobs' notices, whose news is in this job's result.
    carried: Mutex<Receipt>,
}

impl CallerClaims {
    pub(crate) fn new(own: Claim) -> Arc<Self> {
        Arc::new(Self { own: Some(own).into(), carried: Mutex::default() })
    }

    pub(crate) fn add(&self, receipt: Receipt) {
        self.carried.lock().join(receipt);
    }

    pub(crate) fn take_own(&self) -> Receipt {
        Receipt::of(self.own.lock().take())
    }

    pub(crate) fn take_carried(&self) -> Receipt {
        mem::take(&mut self.carried.lock())
    }
}
