//! A request to run something.

use std::{sync::Arc, time::Duration};

use outlast_protocol::{Caller, JobId, Policy, SessionId, internal::PolicyInternals as _};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use crate::{Error, Work};

/// A call of a tool, or of [`Work`] of the host's own, with its options.
#[must_use]
pub struct Call {
    pub(crate) target: Target,
    pub(crate) options: Options,
}

pub(crate) enum Target {
    Tool { name: String, input: Value },
    Work(Box<Work>),
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) background: bool,
    pub(crate) key: Option<String>,
    pub(crate) is_retry_key: bool,
    pub(crate) call_id: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) policy: Policy,
    /// The layer below all others.
    pub(crate) fallback: Policy,
    pub(crate) caller: Option<Arc<Caller>>,
    pub(crate) detach_on_drop: bool,
    pub(crate) detach_within: Option<Duration>,
    pub(crate) by_task: bool,
    pub(crate) parent: Option<JobId>,
    pub(crate) elapsed: Duration,
    /// The job that it stops first, and the session that asks for that.
    pub(crate) replaces: Option<(JobId, SessionId)>,
}

impl Call {
    /// A foreground call of the active tool named `tool`.
    pub fn new(tool: impl Into<String>, input: Value) -> Self {
        Self { target: Target::Tool { name: tool.into(), input }, options: Options::default() }
    }

    /// Starts it in the background.
    pub fn background(mut self) -> Self {
        self.options.background = true;
        self
    }

    /// Makes it safe to repeat: in one session the same key gives the same job, across restarts too.
    /// A foreground call that a crash moved to the background comes back to the foreground.
    ///
    /// A repeat with another tool or input is a conflict. Its other options and its caller are not
    /// compared, so the same input from another directory gives the first job.
    ///
    /// The key is remembered for 90 days after its job ended. Once that job has been pruned, a
    /// repeat is refused, and the error says how the job ended.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        (self.options.key, self.options.is_retry_key) = (Some(key.into()), false);
        self
    }

    /// As [`key`](Self::key), for a key that was made up to retry this one request. It is forgotten
    /// when its job is pruned.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub fn retry_key(mut self, key: impl Into<String>) -> Self {
        (self.options.key, self.options.is_retry_key) = (Some(key.into()), true);
        self
    }

    /// Keeps the host's own id for the call on the job and its notices.
    pub fn call_id(mut self, id: impl Into<String>) -> Self {
        self.options.call_id = Some(id.into());
        self
    }

    /// Names the job. The name is free again when the job ends.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = Some(name.into());
        self
    }

    /// Sets the timeout. Zero turns it off.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.policy(Policy::default().timeout(timeout))
    }

    /// Sets any of the three clocks, over every other layer.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.options.policy = policy.or(self.options.policy);
        self
    }

    /// Replaces Outlast's own default for `background_after`. Every other layer still beats it.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub fn default_background_after(mut self, delay: Duration) -> Self {
        self.options.fallback = self.options.fallback.background_after(delay);
        self
    }

    /// Moves the call to the background once this long has passed since it was made. It is for a
    /// caller that must be answered in time: unlike `background_after`, it goes on while a question
    /// is open, and no config lengthens it. A tool that is barred from the background stays, and can
    /// read [`Context::time_to_answer`](crate::Context::time_to_answer). Zero turns it off.
    pub fn detach_within(mut self, limit: Duration) -> Self {
        self.options.detach_within = Some(limit).filter(|limit| !limit.is_zero());
        self
    }

    /// Says that if the call goes to the background, its caller follows it as a task and fetches the
    /// ending by itself. The notice is marked [`by_task`](crate::Notice::by_task), and is withheld
    /// for as long as the caller keeps its handle or the [`task_receipt`](crate::JobHandle::task_receipt).
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub fn by_task(mut self) -> Self {
        self.options.by_task = true;
        self
    }

    /// Nests it in this job, as [`Context::call`](crate::Context::call) does. It is for work in
    /// another process, which has no `Context`.
    pub fn nested_in(mut self, parent: JobId) -> Self {
        self.options.parent = Some(parent);
        self
    }

    /// Has it cancel `job`, as the session `by` would, before its own work begins. That happens only
    /// once this call is allowed, so one that is refused stops nothing. It may take that job's name.
    pub fn replacing(mut self, job: JobId, by: SessionId) -> Self {
        self.options.replaces = Some((job, by));
        self
    }

    /// Says that its work has already run for this long. The job's start, its timeout and its
    /// `background_after` count from then.
    pub fn elapsed(mut self, elapsed: Duration) -> Self {
        self.options.elapsed = elapsed;
        self
    }

    /// Sets the directory, environment and umask that the job and its nested calls inherit.
    pub fn caller(mut self, caller: Caller) -> Self {
        self.options.caller = Some(Arc::new(caller));
        self
    }

    /// Makes a dropped handle move the call to the background, where it would cancel it. This is
    /// for a remote caller, whose lost connection is not a decision. The call is stored before it starts.
    ///
    /// Such a caller can also be lost after the ending, so that becomes a notice even in the
    /// foreground. The call itself withholds it: nobody sees it unless the handle is dropped without
    /// being awaited, or the receipt from [`settle`](crate::JobHandle::settle) without being acknowledged.
    pub fn detach_on_drop(mut self) -> Self {
        self.options.detach_on_drop = true;
        self
    }
}

impl From<Work> for Call {
    /// A call of work that needs no plugin. It runs on the current tokio runtime, if there is one.
    fn from(mut work: Work) -> Self {
        work.executor = tokio::runtime::Handle::try_current().ok();
        Self { target: Target::Work(Box::new(work)), options: Options::default() }
    }
}

impl Target {
    /// Tells a repeat of this call from another call with its key, without storing the input.
    pub(crate) fn fingerprint(&self) -> [u8; 16] {
        let mut call = match self {
            Self::Tool { name, input } => serde_json::json!([name, input]),
            Self::Work(work) => {
                let spec = &work.spec;
                let cwd = spec.cwd.as_deref().map(std::path::Path::to_string_lossy);
                let call = serde_json::json!([spec.tool, spec.title, spec.command, cwd]);
                spec.input.iter().fold(call, |call, input| serde_json::json!([call, input]))
            }
        };
        call.sort_all_objects();
        let digest = Sha256::digest(call.to_string());
        std::array::from_fn(|index| digest[index])
    }
}

/// Checks a name, key or call id.
pub(crate) fn check_label(what: &str, label: Option<&str>, max_bytes: usize) -> Result<(), Error> {
    match label {
        Some(label)
            if label.is_empty() || label.len() > max_bytes || label.contains(char::is_control) =>
        {
            Err(Error::Invalid(format!(
                "a {what} takes 1 to {max_bytes} bytes and no control characters"
            )))
        }
        _ => Ok(()),
    }
}
