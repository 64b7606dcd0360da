//! How a job is reached: what its actor can be told, what it shows, and how it is found.
//!
//! Every actor speaks to jobs through this file, so none of them needs to know the Job actor.

use std::sync::{Arc, Weak};

use actix::{Message, Recipient};
use outlast_protocol::{
    Answer, Job, JobId, JobState, Marker, NoticeId, NoticeKind, Question, SessionId, Stop,
    internal::JobInternals as _,
    lifecycle::{self, Excerpt, Found, RecoveryAction},
};
use outlast_storage::Position;
use tokio::sync::{oneshot, watch};

use crate::{Error, Input, Receipt, Work, handle::CallerClaims, link, messages::Completed};

pub(crate) type Reply<T> = oneshot::Sender<Result<T, Error>>;
pub(crate) type Event = lifecycle::Event<Reply<bool>>;

/// A Job actor's one address. It is shared, since each copy of a `Recipient` takes three
/// allocations.
pub(crate) type JobAddress = Arc<Recipient<Command>>;

/// What a Job actor can be told.
pub(crate) enum Command {
    /// An event for its lifecycle, which is most of what it gets.
    Lifecycle(Event),
    /// The work has printed or made progress since the actor last looked.
    Activity,
    /// Answered once all that came before it has been handled.
    Flush(Reply<()>),
    /// The recoverer's answer, with the work that follows a job that goes on.
    Found(Found, Option<Box<Work>>),
    Notify {
        number: u32,
        kind: NoticeKind,
        detail: String,
        reply: Reply<()>,
    },
    Ask(Box<Question>, Reply<Answer>),
    Answer(NoticeId, Answer, Reply<()>),
    Withdraw(NoticeId),
    Input(Input),
    /// Claims on other jobs' notices, whose news this job's result will carry. They go to the job's
    /// caller with the result. If there is an excerpt, they go only if the result contains it.
    HandOver(Receipt, Option<Excerpt>),
    /// The job has a new caller, and claims that are handed over go here.
    Caller(Weak<CallerClaims>),
    /// The session has the ending.
    Delivered(Completed),
    #[cfg(test)]
    Panic,
}

impl Message for Command {
    type Result = ();
}

impl From<Event> for Command {
    fn from(event: Event) -> Self {
        Self::Lifecycle(event)
    }
}

/// Sends a command at once, and awaits its reply. A job that drops the reply has ended.
pub(crate) fn request<T, C: Into<Command>, F: FnOnce(Reply<T>) -> C>(
    actor: &Recipient<Command>,
    job: JobId,
    command: F,
) -> impl Future<Output = Result<T, Error>> + use<T, C, F> {
    let (reply, answer) = oneshot::channel();
    actor.do_send(command(reply).into());
    async move { answer.await.unwrap_or(Err(Error::Ended(job))) }
}

/// What a Job actor shows of its job.
#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) marker: Arc<Marker>,
    /// Until its launch is answered, a job is not listed.
    pub(crate) is_launched: bool,
    pub(crate) recovery: Option<RecoveryAction>,
    /// Its ending, once that is on disk, or why its launch was refused.
    pub(crate) end: Option<Result<Completed, Box<Error>>>,
}

impl Status {
    pub(crate) fn of_ended(completed: Completed) -> Self {
        let marker = Arc::new(completed.0.ended.clone());
        Self { marker, is_launched: true, recovery: None, end: Some(Ok(completed)) }
    }

    pub(crate) fn ended(&self) -> Option<&Completed> {
        self.end.as_ref()?.as_ref().ok()
    }

    pub(crate) fn job(&self) -> &Job {
        &self.marker.job
    }

    /// The job with its elapsed time as it is now.
    pub(crate) fn snapshot(&self) -> Job {
        self.job().clone().at(link::now())
    }

    pub(crate) fn position(&self) -> Position {
        Position::new(self.marker.order, self.job().id)
    }

    /// Waits until `reached` holds. It is an error if the launch is refused or the runtime stops.
    pub(crate) async fn until(
        mut status: watch::Receiver<Self>,
        mut reached: impl FnMut(&Self) -> bool,
    ) -> Result<(), Error> {
        let is_refused = |status: &Self| matches!(status.end, Some(Err(_)));
        let status = status.wait_for(|status| is_refused(status) || reached(status)).await;
        match &status.map_err(|_| Error::ShutDown)?.end {
            Some(Err(refusal)) => Err(Error::clone(refusal)),
            _ => Ok(()),
        }
    }
}

/// A way to an unfinished job.
#[derive(Clone)]
pub(crate) struct JobRef {
    pub(crate) id: JobId,
    pub(crate) actor: JobAddress,
    pub(crate) status: watch::Receiver<Status>,
}

impl JobRef {
    pub(crate) fn tell(&self, command: impl Into<Command>) {
        self.actor.do_send(command.into());
    }

    pub(crate) fn request<T, C: Into<Command>, F: FnOnce(Reply<T>) -> C>(
        &self,
        command: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, C, F> {
        request(&self.actor, self.id, command)
    }

    pub(crate) fn snapshot(&self) -> Job {
        self.status.borrow().snapshot()
    }

    pub(crate) async fn until(&self, reached: impl FnMut(&Status) -> bool) -> Result<(), Error> {
        Status::until(self.status.clone(), reached).await
    }

    /// Resolves once the job has ended, or has turned out never to have been launched.
    pub(crate) async fn gone(&self) -> Result<(), Error> {
        let mut status = self.status.clone();
        status.wait_for(|status| status.end.is_some()).await.map(drop).map_err(|_| Error::ShutDown)
    }

    /// Stops these jobs, and resolves when all are gone. A job on a machine that cannot be reached is
    /// not waited for: it stays `stopping`, and the error names it.
    pub(crate) async fn stop_all(jobs: &[Self], stop: &Stop) -> Result<(), Error> {
        jobs.iter().for_each(|job| job.tell(Event::Stop(stop.clone())));
        let is_stuck = |job: &Job| job.state == JobState::Stopping && job.is_out_of_reach();
        let mut stuck = Vec::new();
        for job in jobs {
            let mut status = job.status.clone();
            let status = status.wait_for(|it| it.end.is_some() || is_stuck(it.job())).await;
            let status = status.map_err(|_| Error::ShutDown)?;
            stuck.extend(status.end.is_none().then(|| status.job().clone().at(crate::link::now())));
        }
        if stuck.is_empty() { Ok(()) } else { Err(Error::OutOfReach(stuck)) }
    }
}

/// Asks the supervisor for unfinished jobs.
pub(crate) enum Select {
    All,
    One(JobId),
    /// The job of this name in each of these sessions.
    Named(Vec<SessionId>, String),
    /// The launched jobs whose ids start with this.
    StartingWith(String),
    /// The jobs of these sessions and of their descendants.
    Within(Vec<SessionId>),
    /// The first `count` launched jobs past `after`, the newest first.
    Page {
        scope: Scope,
        after: Option<Position>,
        count: usize,
    },
    /// A job and those that it is nested in, the innermost first.
    Nesting(JobId),
    /// A job and all that wait on it: those it is nested in, and the subagents above its session.
    HeldUpBy(JobId),
}

impl Message for Select {
    type Result = Vec<JobRef>;
}

/// Whose jobs a list has.
#[derive(Debug, Clone)]
pub(crate) struct Scope {
    /// The names of one conversation, or `None` for every session.
    pub(crate) names: Option<Vec<SessionId>>,
    pub(crate) descendants: bool,
}

impl Scope {
    pub(crate) fn covers(&self, session: &SessionId) -> bool {
        let covers = |own| session == own || self.descendants && session.is_within(own);
        self.names.as_ref().is_none_or(|names| names.iter().any(covers))
    }
}

/// Tells the supervisor that a job's ending is decided, so that it takes no more nested calls. The
/// answer is the jobs that must end with it.
pub(crate) struct Drain(pub(crate) JobId);

impl Message for Drain {
    type Result = Vec<JobRef>;
}

/// Tells the supervisor that a job is over: its session has this ending, or its launch was refused.
pub(crate) struct Retire(pub(crate) JobId, pub(crate) Option<Completed>);

impl Message for Retire {
    type Result = ();
}

/// Tells the supervisor that a held job no longer waits for permission, and asks whether it may
/// run.
pub(crate) struct WantsVerdict(pub(crate) JobId);

impl Message for WantsVerdict {
    type Result = ();
}
