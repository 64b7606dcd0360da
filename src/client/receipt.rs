//! The receipt for the endings that a reply reports.

use std::fmt;

use outlast_client::{Async, Claim};

use super::{Client, Error};
use crate::NoticeId;

/// Withholds the notices of the endings that a reply reports, so that the session is not told
/// twice.
///
/// Call [`ack`](Self::ack) once that reply has been handed over. If the receipt is dropped first,
/// or the process dies, the notices are offered after all.
#[must_use = "dropping a receipt releases its notices, so the session is told twice"]
pub struct Receipt {
    client: Client,
    claim: Option<Claim<Async>>,
}

impl Receipt {
    pub(super) fn new(client: &Client, claim: Option<Claim<Async>>) -> Self {
        Self { client: client.clone(), claim: claim.filter(|claim| !claim.notices().is_empty()) }
    }

    /// Whether it withholds nothing.
    pub fn is_empty(&self) -> bool {
        self.claim.is_none()
    }

    /// The notices that it withholds.
    pub fn notices(&self) -> Vec<NoticeId> {
        self.claim.iter().flat_map(Claim::notices).copied().collect()
    }

    /// Acknowledges the notices.
    pub async fn ack(self) -> Result<(), Error> {
        let Some(claim) = self.claim else { return Ok(()) };
        self.client.request(|_| claim.ack()).await
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receipt").field(&self.notices()).finish()
    }
}
