//! What a Job actor shows of itself.

use std::sync::Arc;

use outlast_protocol::{Job, SessionId, lifecycle::Detached};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Error, Receipt, messages::Completed};

#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) job: Job,
    /// Its marker, if it needs one, is on disk and its work has started. Until then it is not shown.
    pub(crate) is_launched: bool,
    pub(crate) is_durable: bool,
    /// Recovery could not reach its work.
    pub(crate) is_kept: bool,
    pub(crate) takes_calls: bool,
    pub(crate) detached: Option<Detached>,
    pub(crate) refusal: Option<Box<Error>>,
    /// The ending that was sent to its Session, which stores it whatever becomes of this actor.
    pub(crate) sent: Option<Completed>,
    /// Set once the ending is on disk.
    pub(crate) ended: Option<Completed>,
    /// To be acknowledged by whoever is handed the result.
    pub(crate) receipt: Option<Arc<Mutex<Receipt>>>,
}

impl Status {
    pub(crate) fn new(job: Job) -> Self {
        Self {
            job,
            is_launched: false,
            is_durable: false,
            is_kept: false,
            takes_calls: true,
            detached: None,
            refusal: None,
            sent: None,
            ended: None,
            receipt: None,
        }
    }

    pub(crate) fn of_ended(completed: Completed) -> Self {
        let job = completed.job().clone();
        Self {
            is_launched: true,
            takes_calls: false,
            detached: completed.0.ended.detached,
            ended: Some(completed),
            ..Self::new(job)
        }
    }

    /// Waits until `reached` holds. It is an error if the launch is refused or the runtime stops.
    pub(crate) async fn until(
        status: &mut watch::Receiver<Self>,
        mut reached: impl FnMut(&Self) -> bool,
    ) -> Result<(), Error> {
        let status = status.wait_for(|status| status.refusal.is_some() || reached(status)).await;
        status.map_err(|_| Error::ShutDown)?.refusal.as_deref().cloned().map_or(Ok(()), Err)
    }

    /// Marks it launched. Gives whether that is news.
    pub(super) fn launch(&mut self) -> bool {
        !std::mem::replace(&mut self.is_launched, true)
    }

    /// Whether someone in this session is waiting for it, other than a job that it is nested in.
    pub(crate) fn is_foreground_call_of(&self, session: &SessionId) -> bool {
        self.job.session == *session && !self.job.background && self.job.parent.is_none()
    }
}
