//! The JobSupervisor: the owner of every job.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Weak};

use actix::{
    Actor, AsyncContext as _, Context, Handler, Message, MessageResult, Recipient, ResponseFuture,
};
use outlast_protocol::{
    JobId, SessionId, StopCause,
    lifecycle::{Detached, Event},
};
use tokio::sync::watch;

use super::{
    Command, JobActor, JobTable, Live, Status, admission, control,
    job::Birth,
    recovery,
    session::{Sessions, ToSession},
    table::Entry,
};
use crate::{
    Error, JobHandle,
    link::Link,
    messages::{Acknowledge, Cancel, Completed, Detach, Start, Subscribe},
    prune::Pruner,
};

/// Lets one launch at a time use a key.
pub(super) type KeyLocks = Rc<RefCell<HashMap<(SessionId, String), Rc<tokio::sync::Mutex<()>>>>>;

pub(crate) struct JobSupervisor {
    link: Link,
    table: JobTable,
    pub(super) sessions: Sessions,
    key_locks: KeyLocks,
    subscribers: Vec<Recipient<Completed>>,
    pruner: Pruner,
    closing: Option<Closing>,
}

impl JobSupervisor {
    pub(crate) fn new(link: Link) -> Self {
        Self {
            sessions: Sessions::new(link.clone()),
            link,
            table: JobTable::default(),
            key_locks: KeyLocks::default(),
            subscribers: Vec::new(),
            pruner: Pruner::default(),
            closing: None,
        }
    }

    /// Starts a Job actor. A job whose actor died keeps its entry, and so its handles.
    fn adopt(&mut self, birth: Birth) -> Live {
        let key = birth.marker.key.clone();
        let (status, caller, deaths) = match self.table.entry(birth.marker.job.id) {
            Some(entry) => (entry.status.clone(), entry.caller.clone(), entry.deaths),
            None => (watch::Sender::new(Status::new(birth.marker.job.clone())), Weak::new(), 0),
        };
        let actor =
            JobActor::start(self.link.clone(), self.sessions.clone(), status.clone(), birth);
        self.table.insert(Entry { actor, status, key, caller, deaths })
    }

    fn check(&self, birth: &Birth) -> Result<(), Error> {
        let job = &birth.marker.job;
        if self.closing == Some(Closing::Refusing) {
            return Err(Error::ShutDown);
        }
        let limit = self.link.settings.max_jobs;
        if self.table.len() >= limit {
            return Err(Error::Limit(format!("{limit} jobs are unfinished, which is the limit")));
        }
        if let Some(limit) = birth.work.spec.max_jobs
            && self.table.count_of(&job.tool) >= limit
        {
            return Err(Error::Limit(format!(
                "the limit of {limit} unfinished {} jobs is reached; wait for one or cancel one",
                job.tool
            )));
        }
        if let Some(name) = &job.name
            && let Some(holder) = self.table.named(job.session.clone(), name.clone())
        {
            return Err(Error::Conflict(format!(
                "the name {name:?} is taken by {holder} until that ends"
            )));
        }
        let takes_calls = |parent: Live| parent.status.borrow().takes_calls;
        match job.parent {
            Some(parent) if !self.table.get(parent).is_some_and(takes_calls) => {
                Err(Error::Ended(parent))
            }
            _ => Ok(()),
        }
    }
}

impl Actor for JobSupervisor {
    type Context = Context<Self>;
}

impl Handler<Start> for JobSupervisor {
    type Result = ResponseFuture<Result<JobHandle, Error>>;

    fn handle(&mut self, start: Start, _: &mut Context<Self>) -> Self::Result {
        Box::pin(admission::launch(self.link.clone(), self.key_locks.clone(), start))
    }
}

impl Handler<Detach> for JobSupervisor {
    type Result = ResponseFuture<Result<Vec<JobId>, Error>>;

    fn handle(&mut self, Detach(selection): Detach, _: &mut Context<Self>) -> Self::Result {
        Box::pin(control::detach(self.link.clone(), selection))
    }
}

impl Handler<Cancel> for JobSupervisor {
    type Result = ResponseFuture<Result<bool, Error>>;

    fn handle(&mut self, cancel: Cancel, _: &mut Context<Self>) -> Self::Result {
        Box::pin(control::cancel(self.link.clone(), self.table.get(cancel.job), cancel))
    }
}

impl Handler<Acknowledge> for JobSupervisor {
    type Result = ResponseFuture<Result<(), Error>>;

    fn handle(&mut self, message: Acknowledge, ctx: &mut Context<Self>) -> Self::Result {
        let answer = self.handle(ToSession(message.session.clone(), message), ctx);
        Box::pin(async { answer.await? })
    }
}

impl Handler<Subscribe> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, Subscribe(subscriber): Subscribe, _: &mut Context<Self>) {
        self.subscribers.push(subscriber);
    }
}

/// Runs a function on the table.
pub(crate) struct Inspect<T>(pub(crate) Box<dyn FnOnce(&JobTable) -> T + Send>);

impl<T: 'static> Message for Inspect<T> {
    type Result = T;
}

impl<T: 'static> Handler<Inspect<T>> for JobSupervisor {
    type Result = MessageResult<Inspect<T>>;

    fn handle(&mut self, Inspect(look): Inspect<T>, _: &mut Context<Self>) -> Self::Result {
        MessageResult(look(&self.table))
    }
}

/// Makes a job of a call that has passed admission, if the limits allow.
pub(super) struct Admit {
    pub(super) birth: Birth,
    pub(super) detach_on_drop: bool,
}

impl Message for Admit {
    type Result = Result<JobHandle, Error>;
}

impl Handler<Admit> for JobSupervisor {
    type Result = Result<JobHandle, Error>;

    fn handle(&mut self, admit: Admit, ctx: &mut Context<Self>) -> Self::Result {
        self.check(&admit.birth)?;
        let job = self.adopt(admit.birth);
        let guard = self.table.attend(job.id, ctx.address(), admit.detach_on_drop);
        Ok(JobHandle::new(self.link.clone(), job.status, guard))
    }
}

/// Gives a caller that repeats its key the job that it launched, if that is unfinished.
pub(super) struct Rejoin {
    pub(super) job: JobId,
    pub(super) foreground: bool,
    pub(super) detach_on_drop: bool,
}

impl Message for Rejoin {
    type Result = Option<JobHandle>;
}

impl Handler<Rejoin> for JobSupervisor {
    type Result = ResponseFuture<Option<JobHandle>>;

    fn handle(&mut self, rejoin: Rejoin, ctx: &mut Context<Self>) -> Self::Result {
        let (link, job) = (self.link.clone(), self.table.get(rejoin.job));
        let guard = rejoin
            .foreground
            .then(|| self.table.attend(rejoin.job, ctx.address(), rejoin.detach_on_drop));
        Box::pin(async move {
            let job = job?;
            if rejoin.foreground {
                let _ = job.actor.send(Command::Lifecycle(Event::Reattach)).await;
            }
            Some(JobHandle::new(link, job.status, guard.flatten()))
        })
    }
}

/// Makes jobs of markers. No limit applies: the work already exists.
pub(super) struct Readopt(pub(super) Vec<Birth>);

impl Message for Readopt {
    type Result = Vec<Live>;
}

impl Handler<Readopt> for JobSupervisor {
    type Result = MessageResult<Readopt>;

    fn handle(&mut self, Readopt(births): Readopt, _: &mut Context<Self>) -> Self::Result {
        MessageResult(births.into_iter().map(|birth| self.adopt(birth)).collect())
    }
}

/// The last handle of a foreground call was dropped.
pub(super) struct CallerLeft {
    pub(super) job: JobId,
    pub(super) detach: bool,
}

impl Message for CallerLeft {
    type Result = ();
}

impl Handler<CallerLeft> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, left: CallerLeft, _: &mut Context<Self>) {
        if self.closing.is_some() {
            return;
        }
        // A retry of the call may have overtaken this message.
        let Some(entry) =
            self.table.entry(left.job).filter(|entry| entry.caller.strong_count() == 0)
        else {
            return;
        };
        entry.actor.do_send(match left.detach {
            true => Command::Lifecycle(Event::Detach(Detached::CallerLost)),
            false => Command::StopInForeground(StopCause::CallerLeft.into()),
        });
    }
}

/// A job is over: its ending is on disk, or its launch was refused.
pub(super) struct Retire(pub(super) JobId, pub(super) Option<Completed>);

impl Message for Retire {
    type Result = ();
}

impl Handler<Retire> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, Retire(id, completed): Retire, _: &mut Context<Self>) {
        self.table.remove(id);
        let Some(completed) = completed else { return };
        self.pruner.note_ending(&self.link, &completed);
        if completed.notice().is_some() {
            self.subscribers.retain(Recipient::connected);
            self.subscribers.iter().for_each(|subscriber| subscriber.do_send(completed.clone()));
        }
    }
}

/// A Job actor was dropped before it retired.
pub(super) struct Died(pub(super) JobId);

impl Message for Died {
    type Result = ();
}

impl Handler<Died> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, Died(id): Died, _: &mut Context<Self>) {
        let Some(entry) = self.table.entry(id) else { return };
        entry.deaths = entry.deaths.saturating_add(1);
        tracing::error!(job = %id, deaths = entry.deaths, "a Job actor died");
        actix_rt::spawn(recovery::revive(self.link.clone(), entry.status.clone(), entry.deaths));
    }
}

/// A step of a shutdown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Closing {
    /// From now on a dropped handle is no decision: suspended work drops those that it holds.
    Suspending,
    /// From now on no job is launched.
    Refusing,
}

impl Message for Closing {
    type Result = ();
}

impl Handler<Closing> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, step: Closing, _: &mut Context<Self>) {
        self.closing = Some(step);
    }
}
