//! The `subagent` tool: a job whose work is a conversation in a child session.
//!
//! The host's [`Driver`] talks to the model. This plugin decides when the child has a turn and when
//! it is done: only once it is idle, with no job running and no waking notice left.

mod conversation;
mod driver;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Weak},
    time::Duration,
};

use conversation::{Conversation, Task};
pub use driver::{Driver, Turn};
use outlast_actors::{
    BoxError, Durable, Job, Origin, Plugin, Policy, Recoverer, Recovery, Scope, SessionId, Spec,
    Tool, ToolInfo, Work, parse_input,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const NAME: &str = "subagent";
const DESCRIPTION: &str = "\
Gives a task to another agent, which works in a session of its own and returns its final answer. It \
sees nothing of this conversation, so put all that it needs in the prompt.

Set `background` to go on meanwhile: you get a job id at once, and exactly one notice with the answer \
when it has finished, its own background jobs included. Never poll for it. To follow up with the \
same agent, pass the `session` that its answer names.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The whole task.
    prompt: String,
    /// A few words on the task, shown in lists and notices.
    description: String,
    /// Return at once with a job id; a notice follows with the answer.
    #[serde(default, alias = "run_in_background")]
    background: bool,
    /// The session of an earlier subagent of yours, to go on with it.
    #[serde(default, deserialize_with = "crate::unset::if_empty")]
    #[schemars(with = "Option<String>")]
    session: Option<SessionId>,
}

/// Held by the one job that is talking to a child session.
type TurnLock = Arc<tokio::sync::Mutex<()>>;

/// The `subagent` tool, its plugin and its recoverer.
///
/// Register it with `Builder::recoverer`, and activate clones of that same value. A recovered
/// subagent goes on once plugins have been activated, so that its tools are there.
#[must_use]
pub struct Subagents<D> {
    driver: Arc<D>,
    turn_locks: Arc<Mutex<HashMap<SessionId, Weak<tokio::sync::Mutex<()>>>>>,
    max_depth: usize,
}

impl<D> std::fmt::Debug for Subagents<D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subagents").field("max_depth", &self.max_depth).finish_non_exhaustive()
    }
}

impl<D: Driver> Subagents<D> {
    /// Subagents that `driver` runs.
    pub fn new(driver: D) -> Self {
        Self { driver: Arc::new(driver), turn_locks: Arc::default(), max_depth: 3 }
    }

    /// Sets how many levels of subagents a root session may have below it. The default is 3.
    pub fn max_depth(self, max_depth: usize) -> Self {
        Self { max_depth, ..self }
    }

    fn conversation(&self, child: SessionId, task: Task) -> Conversation<D> {
        let mut turn_locks = self.turn_locks.lock();
        turn_locks.retain(|_, turn_lock| turn_lock.strong_count() > 0);
        let turn_lock: TurnLock =
            turn_locks.get(&child).and_then(Weak::upgrade).unwrap_or_default();
        turn_locks.insert(child.clone(), Arc::downgrade(&turn_lock));
        Conversation::new(self.driver.clone(), child, turn_lock, task)
    }
}

impl<D> Clone for Subagents<D> {
    fn clone(&self) -> Self {
        Self {
            driver: self.driver.clone(),
            turn_locks: self.turn_locks.clone(),
            max_depth: self.max_depth,
        }
    }
}

impl<D: Driver> Plugin for Subagents<D> {
    async fn start(&self, scope: Scope) -> Result<(), BoxError> {
        Ok(scope.add_tool(self.clone())?)
    }
}

impl<D: Driver> Tool for Subagents<D> {
    fn info(&self) -> ToolInfo {
        ToolInfo::of::<Input>(NAME, DESCRIPTION)
    }

    fn prepare(&self, input: Value, origin: &Origin) -> Result<Work, BoxError> {
        let input: Input = parse_input(input)?;
        if origin.session.lineage().count() > self.max_depth {
            return Err(format!(
                "subagents go {} deep and no deeper; do this yourself",
                self.max_depth
            )
            .into());
        }
        let child = match input.session {
            Some(child) if child.parent().as_ref() == Some(&origin.session) => child,
            Some(other) => return Err(format!("{other} is not a subagent of this session").into()),
            None => origin.child_session()?,
        };
        let task = Task::new(input.prompt);
        let spec = Spec::new(NAME)
            .title(input.description)
            .child_session(child.clone())
            .declare(Policy::default().timeout(Duration::ZERO))
            .durable(task.durable()?)
            .graceful();
        let spec = if input.background { spec.background() } else { spec };
        let conversation = self.conversation(child, task);
        Ok(Work::new(spec, |cx| conversation.run(cx)))
    }
}

impl<D: Driver> Recoverer for Subagents<D> {
    fn kind(&self) -> &str {
        NAME
    }

    fn recover(&self, job: &Job, durable: &Durable, _: &Path) -> Result<Recovery, BoxError> {
        let child = job.child_session.clone().ok_or("its marker names no child session")?;
        let conversation = self.conversation(child, Task::read(durable)?).recovered();
        Ok(Recovery::Resume(Work::new(Spec::new(NAME).graceful(), |cx| conversation.run(cx))))
    }
}
