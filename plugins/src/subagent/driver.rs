//! The host's part of a subagent.

use std::sync::Arc;

use outlast_actors::{BoxError, Context, JobId, Notice, Progress, Session, SessionId};
use parking_lot::Mutex;

/// Runs a child session's model. One session never has two turns at once.
pub trait Driver: Send + Sync + 'static {
    /// Shows the model the turn's prompt or notices, makes its tool calls in the turn's session, and
    /// gives its answer. An error fails the subagent.
    fn run_turn(&self, turn: Turn) -> impl Future<Output = Result<String, BoxError>> + Send;

    /// After a restart: finishes the turn that was cut off, if one was, and gives the child's latest
    /// answer. The turn has the job's prompt, in case the crash came before the host had stored it.
    fn resume(&self, turn: Turn) -> impl Future<Output = Result<String, BoxError>> + Send;

    /// The subagent was stopped, and the future of its turn has been dropped. A host that runs turns
    /// outside that future stops them here.
    fn interrupt(&self, _session: &SessionId) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// What starts one turn of a child session.
#[derive(Debug)]
#[non_exhaustive]
pub struct Turn {
    /// The child session.
    pub session: Session,
    /// The subagent's job. Store it with the prompt, so that you can recognise the prompt after a
    /// restart.
    pub job: JobId,
    /// The parent's prompt, on a job's first turn.
    pub prompt: Option<String>,
    /// The notices that are pending for the child. They are acknowledged when the turn returns, so after a
    /// crash they can come again: keep their ids.
    pub notices: Vec<Notice>,
    pub(super) cx: Context,
    pub(super) progress: Arc<Mutex<Option<Progress>>>,
}

impl Turn {
    /// The subagent's own job, through which a driver can write to its log, notify the parent or ask
    /// a person. The job's checkpoint is the plugin's: do not replace it.
    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Reports what the child is doing, as the subagent's progress. If the subagent fails, its result
    /// gives the last report.
    pub fn progress(&self, progress: impl Into<Progress>) {
        let progress = progress.into();
        *self.progress.lock() = Some(progress.clone());
        self.cx.progress(progress);
    }
}
