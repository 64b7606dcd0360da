//! A future, and what the runtime needs to know to make a job of it.

use std::{path::PathBuf, time::Duration};

use futures::{FutureExt as _, future::BoxFuture};
use outlast_protocol::{Ending, JobId, Policy, SessionId, lifecycle::Governance};
use outlast_storage::Durable;
use serde_json::Value;

use crate::{BoxError, Context};

/// How a job is shown and run.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Spec {
    pub(crate) tool: String,
    /// The other names that its tool answers to.
    pub(crate) aliases: Vec<String>,
    pub(crate) title: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) command: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) input: Option<Value>,
    pub(crate) child_session: Option<SessionId>,
    pub(crate) background: bool,
    pub(crate) policy: Policy,
    pub(crate) declared: Policy,
    pub(crate) durable: Option<Durable>,
    pub(crate) graceful: bool,
    pub(crate) governance: Governance,
    pub(crate) writes_own_log: bool,
    pub(crate) never_blocks: bool,
    pub(crate) accepts_input: bool,
    pub(crate) max_jobs: Option<usize>,
    pub(crate) queue: Option<String>,
    pub(crate) after: Vec<String>,
    pub(crate) launcher: Option<JobId>,
    pub(crate) remote: Option<String>,
}

impl Spec {
    /// A foreground job of `tool`. The host's own work can use any word.
    pub fn new(tool: impl Into<String>) -> Self {
        Self { tool: tool.into(), ..Self::default() }
    }

    /// Says what it does. The default is its command, or else its tool.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Names the job, unless the call does.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Shows the command that it runs, and where.
    pub fn command(self, command: impl Into<String>, cwd: impl Into<PathBuf>) -> Self {
        Self { command: Some(command.into()), cwd: Some(cwd.into()), ..self }
    }

    /// Names the other machine that the work runs on. While the work reports that machine as [out
    /// of reach](Context::set_out_of_reach), a cancel is recorded and returns
    /// [`Error::OutOfReach`](crate::Error::OutOfReach) without waiting.
    pub fn remote(self, name: impl Into<String>) -> Self {
        Self { remote: Some(name.into()), ..self }
    }

    /// Sets the input of work that is launched directly, and not through a tool. The permission
    /// hook is shown this input, and a call that repeats a [key](crate::Call::key) must have the
    /// same.
    pub fn input(self, input: Value) -> Self {
        Self { input: Some(input), ..self }
    }

    /// Says that it works through this session, so that a question there pauses its clocks, and
    /// the jobs there are stopped when it ends.
    pub fn child_session(self, session: SessionId) -> Self {
        Self { child_session: Some(session), ..self }
    }

    /// Starts it in the background.
    pub fn background(self) -> Self {
        Self { background: true, ..self }
    }

    /// Sets what this call asked of the clocks. It beats the tool's config.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Sets what the tool declares of the clocks. The tool's config beats it.
    pub fn declare(self, declared: Policy) -> Self {
        Self { declared, ..self }
    }

    /// Says that the work outlasts the process, and how its [`Recoverer`](crate::Recoverer) finds it.
    pub fn durable(self, durable: Durable) -> Self {
        Self { durable: Some(durable), ..self }
    }

    /// Gives the future three seconds after [`Context::stop_requested`] to return. Otherwise a stop drops it.
    pub fn graceful(self) -> Self {
        Self { graceful: true, ..self }
    }

    /// Sets how long the work may take to stop. After that the job ends with
    /// `stop_confirmed: false`.
    ///
    /// The default is 3 seconds, or 10 for work that [decides its ending](Self::decides_ending).
    /// Zero means no limit, which suits only work on another machine.
    pub fn stop_deadline(mut self, limit: Duration) -> Self {
        self.governance.stop_deadline = Some(limit);
        self
    }

    /// Says that the work itself enforces the timeout and the idle timeout of [`Context::clocks`].
    /// The runtime then enforces the timeout only after a restart, until the recoverer has found
    /// the work.
    pub fn runs_own_clocks(mut self) -> Self {
        self.governance.runs_clocks = true;
        self
    }

    /// Says that the work writes the file at [`Context::log_path`] by itself. The job is stored
    /// before it starts, and its [directory](Context::directory) is made before that.
    pub fn writes_own_log(self) -> Self {
        Self { writes_own_log: true, ..self }
    }

    /// Says that the work runs in another process, and only that process knows whether it finished
    /// before a stop reached it. The ending that the future returns therefore counts even after a
    /// stop, and a shutdown does not suspend the future. This implies [`graceful`](Self::graceful).
    pub fn decides_ending(mut self) -> Self {
        self.governance.decides_ending = true;
        self.graceful()
    }

    /// Says that the launch is answered only once the future has called [`Context::started`].
    pub fn confirms_start(mut self) -> Self {
        self.governance.confirms_start = true;
        self
    }

    /// Promises that the future never blocks its thread. It then runs on a thread apart from the
    /// tools', where a tool that blocks cannot delay its ending.
    pub fn never_blocks(self) -> Self {
        Self { never_blocks: true, ..self }
    }

    /// Says that the work runs in another process, which the future only follows. It is short for
    /// [`runs_own_clocks`](Self::runs_own_clocks), [`writes_own_log`](Self::writes_own_log),
    /// [`decides_ending`](Self::decides_ending), [`confirms_start`](Self::confirms_start) and
    /// [`never_blocks`](Self::never_blocks).
    pub fn self_governed(self) -> Self {
        self.runs_own_clocks().writes_own_log().decides_ending().confirms_start().never_blocks()
    }

    /// Refuses the launch while `limit` jobs of its tool are unfinished, recovered ones included.
    pub fn max_jobs(self, limit: usize) -> Self {
        Self { max_jobs: Some(limit), ..self }
    }

    /// Makes the job wait for a place in the queue `name`. All sessions share a queue, and it is
    /// first in, first out. The job's timeouts start when it runs.
    ///
    /// Normally the work is not called until the job may run. Work that [confirms its
    /// start](Self::confirms_start) is called at once, and must await [`Context::released`] before
    /// it does anything.
    pub fn queue(self, name: impl Into<String>) -> Self {
        Self { queue: Some(name.into()), ..self }
    }

    /// Makes the job wait until `job` has succeeded, in the same way as it waits for a
    /// [`queue`](Self::queue). If `job` ends in any other way, this one is cancelled. `job` is an
    /// id, or a name that is looked up at the launch.
    pub fn after(mut self, job: impl Into<String>) -> Self {
        self.after.push(job.into());
        self
    }

    /// Says that the call was made by a process that belongs to `job`, such as a script that
    /// launches further jobs. The runtime uses this to refuse a call that would wait for `job`
    /// while `job` waits for it.
    pub fn launched_by(self, job: JobId) -> Self {
        Self { launcher: Some(job), ..self }
    }

    /// Says that the work takes [`Context::input`].
    pub fn accepts_input(self) -> Self {
        Self { accepts_input: true, ..self }
    }
}

pub(crate) type Run =
    Box<dyn FnOnce(Context) -> BoxFuture<'static, Result<Ending, BoxError>> + Send>;

/// Work that has not started. If it is refused, it is dropped without being called.
#[must_use]
pub struct Work {
    pub(crate) spec: Spec,
    pub(crate) run: Run,
    pub(crate) executor: Option<tokio::runtime::Handle>,
}

impl Work {
    /// Work that awaits `run`. Text, JSON, `()` or a `ToolResult` is success, an error or a panic is
    /// failure, and an [`Ending`] is what it says.
    pub fn new<F, T>(spec: Spec, run: impl FnOnce(Context) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: Into<Ending>,
    {
        let run: Run = Box::new(|cx| run(cx).map(|outcome| outcome.map(Into::into)).boxed());
        Self { spec, run, executor: None }
    }

    /// Wraps this work so that it first cancels `old`, on behalf of the session `by`.
    pub(crate) fn replacing(self, old: JobId, by: SessionId) -> Self {
        let Self { spec, run, executor } = self;
        let stop_old = async move |cx: &Context| {
            let runtime = cx.session().runtime().clone();
            // The old job's notice is acknowledged, since the caller asked for that ending.
            runtime.session(by)?.cancel(old).await?.1.ack().await?;
            let old = runtime.job(old).await?;
            match old.stop_confirmed {
                Some(false) => Err(format!("{} {}", old.id, old.summary()).into()),
                _ => Ok::<_, BoxError>(()),
            }
        };
        let both = Self::new(spec, async move |cx| {
            let mut ending = match (stop_old(&cx).await, cx.stop_cause()) {
                (Ok(()), None) => return run(cx).await,
                (_, Some(cause)) => Ending::stopped(cause),
                (Err(why), None) => Ending::failed(format!("cannot stop the job before it: {why}")),
            };
            ending.never_ran = true;
            Ok(ending)
        });
        Self { executor, ..both }
    }
}
