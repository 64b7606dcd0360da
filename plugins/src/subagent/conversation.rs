//! One subagent job, from its prompt until its child session is idle.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt as _;
use outlast_actors::{
    BoxError, Context, Durable, Ending, Error, JobState, Progress, Session, SessionId, ToolResult,
    text,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OwnedMutexGuard;

use super::{Driver, NAME, Turn, TurnLock};

const VERSION: u32 = 1;
/// The most times that a subagent is resumed after a crash, in case it is what crashes the host.
const MAX_ATTEMPTS: u32 = 10;

/// The payload of a subagent's marker.
#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    prompt: String,
    /// Whether the driver may have been given the prompt.
    has_begun: bool,
    /// How often it has been resumed after a crash.
    attempts: u32,
}

impl Task {
    pub(super) fn new(prompt: String) -> Self {
        Self { prompt, has_begun: false, attempts: 0 }
    }

    pub(super) fn read(durable: &Durable) -> Result<Self, BoxError> {
        if durable.version() > VERSION {
            return Err("it was started by a later version of Outlast".into());
        }
        Ok(serde_json::from_slice(durable.payload())?)
    }

    pub(super) fn durable(&self) -> Result<Durable, BoxError> {
        Ok(Durable::new(NAME, VERSION, serde_json::to_vec(self)?))
    }
}

pub(super) struct Conversation<D> {
    driver: Arc<D>,
    child: SessionId,
    turn_lock: TurnLock,
    held: Option<OwnedMutexGuard<()>>,
    task: Task,
    is_recovered: bool,
    /// What the driver last reported. The job itself forgets that when it ends.
    progress: Arc<Mutex<Option<Progress>>>,
}

impl<D: Driver> Conversation<D> {
    pub(super) fn new(driver: Arc<D>, child: SessionId, turn_lock: TurnLock, task: Task) -> Self {
        Self {
            driver,
            child,
            turn_lock,
            held: None,
            task,
            is_recovered: false,
            progress: Arc::default(),
        }
    }

    /// Prepares a recovered job. If it had the lock, it takes that back before any job that was
    /// queued behind it can.
    pub(super) fn recovered(self) -> Self {
        let held =
            self.task.has_begun.then(|| self.turn_lock.clone().try_lock_owned().ok()).flatten();
        Self { held, is_recovered: true, ..self }
    }

    pub(super) async fn run(mut self, cx: Context) -> Result<Ending, BoxError> {
        let child = cx.session().runtime().session(&self.child)?;
        let mut ending = tokio::select! {
            biased;
            cause = cx.stop_requested() => Ending::stopped(cause),
            outcome = AssertUnwindSafe(self.converse(&cx, &child)).catch_unwind() => match outcome {
                Ok(Ok(ending)) => ending,
                Ok(Err(error)) => Ending::failed(text::with_causes(&*error)),
                Err(panic) => Ending::failed(format!("the driver {}", text::describe_panic(&*panic))),
            },
        };
        if ending.state() == JobState::Succeeded {
            return Ok(ending);
        }
        // A job that was still queued leaves the child's work to the job that has the lock.
        if self.held.is_some() {
            let interrupt = async {
                if cx.stop_cause().is_some() {
                    self.driver.interrupt(&self.child).await;
                }
            };
            // Cancel the child's jobs before the lock passes on, because the runtime spares a
            // session that another job is using.
            if tokio::join!(child.cancel_all(), interrupt).0.is_err() {
                ending.stop_confirmed = ending.stop_confirmed.map(|_| false);
            }
        }
        let progress = self.progress.lock().take().map(|last| format!("[Last progress: {last}]"));
        Ok(ending.with_result(self.result(&progress.unwrap_or_default())))
    }

    /// Every result names the child session, so that the parent can follow up, after a failure too.
    fn result(&self, words: &str) -> ToolResult {
        let text = format!("{}\n\n[Subagent session: {}]", words.trim_end(), self.child);
        ToolResult::text(text.trim_start_matches('\n'))
            .with_metadata(json!({"session": self.child}))
    }

    async fn converse(&mut self, cx: &Context, child: &Session) -> Result<Ending, BoxError> {
        if self.is_recovered {
            child.runtime().activated().await?;
        }
        if self.held.is_none() {
            self.held = Some(self.turn_lock.clone().lock_owned().await);
        }
        let resumes = std::mem::replace(&mut self.task.has_begun, true);
        self.task.attempts += u32::from(resumes && cx.follows_crash());
        if self.task.attempts > MAX_ATTEMPTS {
            return Ok(Ending::interrupted(format!(
                "it was resumed after {MAX_ATTEMPTS} crashes and never finished"
            )));
        }
        let durable = self.task.durable()?;
        patiently(|| cx.checkpoint(durable.clone())).await?;

        let turn = |prompt, notices| Turn {
            session: child.clone(),
            job: cx.id(),
            prompt,
            notices,
            cx: cx.clone(),
            progress: self.progress.clone(),
        };
        let mut notices = patiently(|| child.pending()).await?.to_vec();
        let first = turn(Some(self.task.prompt.clone()), notices.clone());
        let mut answer = if resumes {
            self.driver.resume(first).await?
        } else {
            self.driver.run_turn(first).await?
        };
        loop {
            patiently(|| child.ack(notices.iter().map(|notice| notice.id).collect::<Vec<_>>()))
                .await?;
            let Some(batch) = patiently(|| child.next_wake()).await? else { break };
            notices = batch.to_vec();
            answer = self.driver.run_turn(turn(None, notices.clone())).await?;
        }
        // The notice of a cancelled or lost job does not wake the child, but the child's answer may
        // depend on that job.
        let (unseen, receipt) = patiently(|| child.claim_pending()).await?;
        if !unseen.is_empty() {
            answer += "\n\n[The subagent answered before it saw this:]";
            unseen.iter().for_each(|notice| answer += &format!("\n{}", notice.text));
        }
        cx.hand_over(receipt);
        Ok(self.result(&answer).into())
    }
}

/// Repeats a step while the disk refuses it. A full disk is no reason to give up a conversation.
async fn patiently<T, F: Future<Output = Result<T, Error>>>(
    step: impl Fn() -> F,
) -> Result<T, Error> {
    loop {
        match step().await {
            Err(Error::Storage(_)) => tokio::time::sleep(Duration::from_secs(1)).await,
            outcome => return outcome,
        }
    }
}
