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
    /// Whether the key is known never to have been used.
    pub(crate) is_new_key: bool,
    pub(crate) call_id: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) policy: Policy,
    /// Clocks that apply only where neither the call, the config nor the tool sets them.
    pub(crate) fallback: Policy,
    pub(crate) caller: Option<Arc<Caller>>,
    pub(crate) detach_on_drop: bool,
    pub(crate) detach_within: Option<Duration>,
    pub(crate) by_task: bool,
    pub(crate) parent: Option<JobId>,
    pub(crate) elapsed: Duration,
    /// The job to cancel before this one starts, and the session that asks for that.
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

    /// Says that no earlier call can have had this one's key, so the store need not be asked.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub fn with_new_key(mut self) -> Self {
        self.options.is_new_key = true;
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

    /// Moves the call to the background once `limit` has passed since it was made. Zero turns this
    /// off.
    ///
    /// Use it when the caller must be answered in time. Unlike `background_after`, this clock keeps
    /// running while a question is open, and no config can lengthen it. A tool that is barred from
    /// the background stays in the foreground, and can read
    /// [`Context::time_to_answer`](crate::Context::time_to_answer) to finish in time.
    pub fn detach_within(mut self, limit: Duration) -> Self {
        self.options.detach_within = Some(limit).filter(|limit| !limit.is_zero());
        self
    }

    /// Marks a call whose caller will fetch the ending itself if the job moves to the background,
    /// as an MCP client does with a task. The notice then has `by_task` set. It is withheld for as
    /// long as the caller keeps the job's handle or its `task_receipt`.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub fn by_task(mut self) -> Self {
        self.options.by_task = true;
        self
    }

    /// Nests the call in the job `parent`, as [`Context::call`](crate::Context::call) does. Use it
    /// when the parent's work runs in another process, and so has no `Context`.
    pub fn nested_in(mut self, parent: JobId) -> Self {
        self.options.parent = Some(parent);
        self
    }

    /// Cancels `job`, on behalf of the session `by`, just before this call's own work begins. The
    /// new job may take the old one's name. If this call is refused or denied, nothing is
    /// cancelled.
    pub fn replacing(mut self, job: JobId, by: SessionId) -> Self {
        self.options.replaces = Some((job, by));
        self
    }

    /// Backdates the job, for work that had already run for `elapsed` when it became a job. The
    /// job's start time, its timeout and its `background_after` all count from that earlier moment.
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
    /// Such a caller can also be lost between the ending and its reading of the result. So the
    /// ending becomes a notice even in the foreground, and the call withholds that notice. The
    /// session sees it only if the handle is dropped without being awaited, or if the receipt from
    /// [`settle`](crate::JobHandle::settle) is dropped without being acknowledged.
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
    /// A digest of the call. When a key is used again, the digest shows whether the call is the
    /// same one, so the input itself need not be stored.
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
