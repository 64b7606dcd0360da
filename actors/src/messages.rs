//! The actix messages that hosts and plugins can send, and the one that they can receive.
//!
//! [`Runtime::recipient`](crate::Runtime::recipient) gives the address for each. The handles
//! launch, detach, cancel, acknowledge and activate by these same messages.
//! Await what `send` returns: actix withdraws a message whose
//! future is dropped before it is handled.

use std::sync::{Arc, Weak};

use actix::{Message, Recipient};
use outlast_protocol::{
    Job, JobId, Notice, NoticeId, SessionId, Stop, StopCause, ToolResult, lifecycle::Completion,
};

use crate::{Activation, Call, Caller, Error, Generation, JobHandle, Runtime, link::Link};

/// Launches a job. The answer comes once its marker is on disk and its work has started.
pub struct Start {
    pub(crate) session: SessionId,
    pub(crate) call: Call,
    /// Dead once the caller has stopped waiting for the answer.
    pub(crate) awaited: Option<Weak<()>>,
}

impl Start {
    /// Launches `call` in `session`.
    pub fn new(session: SessionId, call: impl Into<Call>) -> Self {
        Self { session, call: call.into(), awaited: None }
    }

    /// Sends the message. actix keeps handling a message even when nobody awaits the answer. So if
    /// this future is dropped while the call waits for its tool or the permission hook, `awaited`
    /// lets the supervisor notice, and start nothing.
    pub(crate) async fn send(mut self, link: &Link) -> Result<JobHandle, Error> {
        let awaited = Arc::new(());
        self.awaited = (!self.call.options.detach_on_drop).then(|| Arc::downgrade(&awaited));
        link.supervisor.send(self).await?
    }
}

impl Message for Start {
    type Result = Result<JobHandle, Error>;
}

/// Moves foreground calls to the background. The answer lists those that are there.
#[derive(Debug, Clone)]
pub struct Detach(pub(crate) Selection);

#[derive(Debug, Clone)]
pub(crate) enum Selection {
    Job(JobId),
    Session(SessionId),
}

impl Detach {
    /// Moves one call. It is an error if that call cannot run in the background.
    pub fn job(id: JobId) -> Self {
        Self(Selection::Job(id))
    }

    /// Moves each of the session's foreground calls that can run in the background.
    pub fn session(id: SessionId) -> Self {
        Self(Selection::Session(id))
    }
}

impl Message for Detach {
    type Result = Result<Vec<JobId>, Error>;
}

/// Stops a job, or what it left running. The answer comes when that is gone, and is `false` if
/// there was nothing to stop.
#[derive(Debug, Clone)]
pub struct Cancel {
    pub(crate) job: JobId,
    pub(crate) stop: Stop,
}

impl Cancel {
    /// Stops this job.
    pub fn job(id: JobId) -> Self {
        Self { job: id, stop: StopCause::Cancel.into() }
    }

    /// Records the session that asks.
    pub fn by(mut self, session: SessionId) -> Self {
        self.stop.by = Some(session);
        self
    }
}

impl Message for Cancel {
    type Result = Result<bool, Error>;
}

/// Takes notices out of the inbox for good. Repeating it is harmless.
#[derive(Debug, Clone)]
pub struct Acknowledge {
    pub(crate) session: SessionId,
    pub(crate) ids: Vec<NoticeId>,
}

impl Acknowledge {
    /// Acknowledges these notices for `session`.
    pub fn new(session: SessionId, ids: impl IntoIterator<Item = NoticeId>) -> Self {
        Self { session, ids: ids.into_iter().collect() }
    }
}

impl Message for Acknowledge {
    type Result = Result<(), Error>;
}

/// Makes a list of generations the active one. See [`Runtime::activate`].
pub struct Activate(pub(crate) Vec<Generation>, pub(crate) Caller);

impl Activate {
    /// Activates these, in order.
    pub fn new(generations: impl IntoIterator<Item = Generation>) -> Self {
        Self(generations.into_iter().collect(), Caller::default())
    }
}

impl Message for Activate {
    type Result = Result<Activation, Error>;
}

/// Has an actor sent the [`Completed`] of each background job from now on, for as long as it lives.
///
/// What ended before, in recovery too, is in the inbox, and stays there until it is acknowledged.
#[derive(Debug, Clone)]
pub struct Subscribe(pub(crate) Recipient<Completed>);

impl Subscribe {
    /// Subscribes this actor.
    pub fn new(subscriber: Recipient<Completed>) -> Self {
        Self(subscriber)
    }
}

impl Message for Subscribe {
    type Result = ();
}

/// A job's ending. Its Session actor gets it first; subscribers get it once it is on disk.
/// Only a Job actor can make one.
#[derive(Debug, Clone)]
pub struct Completed(pub(crate) Arc<Completion>);

impl Completed {
    /// The job, in its final state.
    pub fn job(&self) -> &Job {
        &self.0.ended.job
    }

    /// The whole result.
    pub fn result(&self) -> &ToolResult {
        &self.0.result
    }

    /// The notice in the session's inbox. Every background job has one.
    pub fn notice(&self) -> Option<&Notice> {
        self.0.notice.as_ref()
    }
}

impl Message for Completed {
    type Result = ();
}

/// A message that the runtime takes.
pub trait Request: Message<Result: Send> + Send + Sized + sealed::Routed {}

pub(crate) mod sealed {
    use super::*;

    pub trait Routed: Message<Result: Send> + Send + Sized {
        fn recipient(runtime: &Runtime) -> Recipient<Self>;
    }
}

macro_rules! route {
    ($($message:ty => $actor:ident),*) => {$(
        impl Request for $message {}
        impl sealed::Routed for $message {
            fn recipient(runtime: &Runtime) -> Recipient<Self> {
                runtime.link.$actor.clone().recipient()
            }
        }
    )*};
}

route! {
    Start => supervisor,
    Detach => supervisor,
    Cancel => supervisor,
    Acknowledge => supervisor,
    Subscribe => supervisor,
    Activate => plugins
}
