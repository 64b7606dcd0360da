//! Tools that are still to come, as when a plugin gets them from a server that may be down.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use outlast_protocol::Caller;
use tokio_util::sync::CancellationToken;

use crate::{BoxError, link::Link, threads::guarded};

/// A request for the tools that a plugin has [promised](crate::Scope::promise_tools).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolDemand {
    /// Who wants them.
    pub caller: Arc<Caller>,
    /// `true` if a call or an activation is waiting for the tools, so the plugin should try to get
    /// them now. `false` if someone is only listing the tools, and should not be kept waiting long.
    pub is_urgent: bool,
}

pub(super) type Fetch =
    dyn Fn(ToolDemand) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Promise {
    /// What the tools' names will begin with.
    pub(crate) prefix: String,
    pub(super) fetch: Arc<Fetch>,
    /// Cancelled once the tools have come.
    pub(super) kept: CancellationToken,
    /// Cancelled once the generation has closed.
    pub(super) closing: CancellationToken,
}

impl Promise {
    /// Asks for the tools, and gives the reason if they do not come.
    pub(crate) async fn demand(&self, link: &Link, demand: ToolDemand) -> Result<(), String> {
        let fetch = self.fetch.clone();
        let fetching = async move { fetch(demand).await };
        tokio::select! {
            biased;
            () = self.kept.cancelled() => Ok(()),
            () = link.closing.cancelled() => Err("the runtime shut down".into()),
            () = self.closing.cancelled() => Err("it was closed before it had started".into()),
            fetched = guarded(&link.executors.tools, Duration::MAX, fetching) => fetched,
        }
    }

    /// As [`demand`](Self::demand), on behalf of someone who only lists the tools. The outcome is
    /// ignored, and any executor can await it.
    pub(crate) async fn demand_for_listing(&self, link: &Link, caller: Arc<Caller>) {
        let (promise, own) = (self.clone(), link.clone());
        let demand =
            async move { promise.demand(&own, ToolDemand { caller, is_urgent: false }).await };
        drop(tokio_util::task::AbortOnDropHandle::new(link.executors.tools.spawn(demand)).await);
    }

    pub(crate) fn is_withdrawn(&self) -> bool {
        self.closing.is_cancelled()
    }
}
