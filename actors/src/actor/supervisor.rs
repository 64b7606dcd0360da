//! The JobSupervisor: the owner of every job. It starts the Job actors, keeps the table of them, and
//! passes mail on to the Session actors.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};

use actix::{Actor, Context, Handler, Message, MessageResult, Recipient, ResponseFuture};
use futures::{FutureExt as _, future::BoxFuture};
use outlast_protocol::{
    JobId, JobState, Marker, NoticeId, SessionId, Timestamp,
    lifecycle::{Lifecycle, Plan},
    session::Holder,
    waiting::WaitingRoom,
};
use tokio::sync::Mutex;
use weak_table::WeakValueHashMap;

use super::{
    job::{JobActor, NewLifecycle, Prepared},
    mail::{Drain, Event, JobRef, Reply, Retire, Select},
    recovery::in_stretches,
    session::{Mail, ToSession},
    sessions::Sessions,
    table::JobTable,
};
use crate::{
    Error, JobHandle,
    handle::CallerClaims,
    link::Link,
    messages::{Acknowledge, Completed, Subscribe},
    prune::Pruner,
};

pub(crate) struct JobSupervisor {
    pub(super) link: Link,
    pub(super) table: JobTable,
    pub(super) waiting: WaitingRoom,
    sessions: Sessions,
    /// One lock for each key in use, so that two launches with the same key cannot both make a job.
    key_locks: WeakValueHashMap<(SessionId, String), Weak<Mutex<()>>>,
    /// The [`Marker::order`] of the latest launch.
    last_order: u64,
    subscribers: Vec<Recipient<Completed>>,
    pruner: Pruner,
    is_closed: bool,
}

impl Actor for JobSupervisor {
    type Context = Context<Self>;
}

impl JobSupervisor {
    pub(crate) fn new(link: Link) -> Self {
        Self {
            link,
            table: JobTable::default(),
            waiting: WaitingRoom::default(),
            sessions: Sessions::default(),
            key_locks: WeakValueHashMap::new(),
            last_order: 0,
            subscribers: Vec::new(),
            pruner: Pruner::default(),
            is_closed: false,
        }
    }

    pub(super) fn key_lock(&mut self, session: SessionId, key: String) -> Arc<Mutex<()>> {
        self.key_locks.entry((session, key)).or_insert_with(Arc::default)
    }

    /// Starts a Job actor, and enters it here and in its session.
    fn adopt(
        &mut self,
        new: NewLifecycle,
        prepared: Option<Box<Prepared>>,
        caller: Weak<CallerClaims>,
    ) -> JobRef {
        let session = self.sessions.get(&self.link, &new.0.job().session);
        let job = JobActor::start(self.link.clone(), session.clone(), new, prepared, caller);
        session.tell(Mail::Opened(job.clone()));
        self.table.insert(job.clone());
        job
    }

    fn check_limits(&self, Admit { plan, prepared, replaces, .. }: &Admit) -> Result<(), Error> {
        let job = &plan.marker.job;
        if self.is_closed {
            return Err(Error::ShutDown);
        }
        let limit = self.link.settings.max_jobs;
        if self.table.len() >= limit {
            return Err(Error::Limit(format!("{limit} jobs are unfinished, which is the limit")));
        }
        if let Some(limit) = prepared.work.spec.max_jobs
            && self.table.count_of(&job.tool) >= limit
        {
            return Err(Error::Limit(format!(
                "the limit of {limit} unfinished {} jobs is reached; wait for one or cancel one",
                job.tool
            )));
        }
        if let Some(name) = &job.name
            && let Some(holder) = self.table.named(&job.session, name)
            && Some(holder) != *replaces
        {
            return Err(Error::Conflict(format!(
                "the name {name:?} is taken by {holder} until that ends"
            )));
        }
        self.check_deadlock(&plan.marker)?;
        match job.parent {
            Some(parent) if !self.table.takes_calls(parent) => Err(Error::Ended(parent)),
            _ => Ok(()),
        }
    }
}

/// Makes a job of a call that has passed admission, if the limits allow.
pub(super) struct Admit {
    pub(super) plan: Plan,
    pub(super) prepared: Box<Prepared>,
    /// How long its work has run already.
    pub(super) elapsed: Duration,
    /// The jobs that it is to run after.
    pub(super) after: Vec<JobHandle>,
    /// The job that it stops, and whose name it may take.
    pub(super) replaces: Option<JobId>,
}

impl Message for Admit {
    type Result = Result<JobHandle, Error>;
}

impl Handler<Admit> for JobSupervisor {
    type Result = Result<JobHandle, Error>;

    fn handle(&mut self, admit: Admit, _: &mut Context<Self>) -> Self::Result {
        self.check_limits(&admit)?;
        let Admit { mut plan, prepared, elapsed, after, .. } = admit;
        let now = self.link.moment();
        self.last_order = now.wall.as_micros().max(self.last_order + 1);
        let began = now.wall.as_micros().saturating_sub(elapsed.as_micros() as u64);
        (plan.marker.order, plan.marker.job.started_at) =
            (self.last_order, Timestamp::from_micros(began));
        let has_caller = plan.marker.detached.is_none() || plan.marker.by_task;
        self.enter_waiting_room(&mut plan.marker, &after);

        // The claim is taken before the job exists, so it is in place before any ending.
        let caller = has_caller.then(|| {
            let job = &plan.marker.job;
            let session = self.sessions.get(&self.link, &job.session);
            CallerClaims::new(session.claim(
                NoticeId::ending(job.id),
                self.link.token(),
                Holder::Caller,
            ))
        });
        let claims = caller.as_ref().map(Arc::downgrade).unwrap_or_default();
        let job = self.adopt(Lifecycle::launch(plan, now), Some(prepared), claims);
        Ok(JobHandle::new(self.link.clone(), job.status, caller))
    }
}

/// What the store held at the start. No limit applies to these jobs: their work already exists.
pub(super) struct Restore {
    /// The markers, the oldest first. One that stands in for a damaged marker comes with the reason
    /// why that cannot be read.
    pub(super) markers: Vec<(Marker, Option<String>)>,
    pub(super) links: Vec<(SessionId, SessionId)>,
    pub(super) last_order: u64,
    /// The finished jobs that held ones wait for, each with its state unless it is forgotten.
    pub(super) awaited: Vec<(JobId, Option<JobState>)>,
}

impl Message for Restore {
    type Result = Vec<JobRef>;
}

impl Handler<Restore> for JobSupervisor {
    type Result = MessageResult<Restore>;

    /// Restores all the jobs in one step. Resumed work can then find every other job from its first
    /// moment, which matters most for its own descendants.
    fn handle(&mut self, restore: Restore, _: &mut Context<Self>) -> Self::Result {
        self.last_order = restore.last_order;
        for (one, other) in restore.links {
            self.sessions.join(&one, &other);
        }
        self.waiting.resize(self.link.policies.lock().queues());
        restore.markers.iter().for_each(|(marker, _)| self.waiting.enter(marker));
        restore.awaited.into_iter().for_each(|(id, state)| self.waiting.ended(id, state));
        let now = self.link.moment();
        let recoverers = &self.link.settings.recoverers;
        let keeps_nested_calls = |marker: &&Marker| {
            let recoverer = marker.durable.as_ref().and_then(|it| recoverers.get(it.kind()));
            recoverer.is_some_and(|recoverer| recoverer.keeps_nested_calls())
        };
        let markers = restore.markers.iter().map(|(marker, _)| marker);
        let surviving_parents: HashSet<_> =
            markers.filter(keeps_nested_calls).map(|it| it.job.id).collect();
        let recover = |(marker, damage): (Marker, _)| {
            let id = marker.job.id;
            let lifecycle = match marker.job.parent {
                Some(parent) if surviving_parents.contains(&parent) => {
                    Lifecycle::recover_awaited(marker, now)
                }
                _ => Lifecycle::recover(marker, damage, now),
            };
            let job = self.adopt(lifecycle, None, Weak::new());
            if surviving_parents.contains(&id) {
                // Its nested calls go on, so its ending must stop them.
                drop(job.request(|reply| Event::Adopt { needs_marker: false, reply }));
            }
            job
        };
        let jobs = in_stretches(restore.markers).into_iter().map(recover).collect();
        self.pass_on_verdicts();
        MessageResult(jobs)
    }
}

impl Handler<Select> for JobSupervisor {
    type Result = MessageResult<Select>;

    fn handle(&mut self, select: Select, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.table.select(select))
    }
}

impl Handler<Drain> for JobSupervisor {
    type Result = MessageResult<Drain>;

    fn handle(&mut self, Drain(id): Drain, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.table.drain(id))
    }
}

impl Handler<Retire> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, Retire(id, completed): Retire, _: &mut Context<Self>) {
        self.table.remove(id);
        self.waiting.ended(id, completed.as_ref().map(|it| it.job().state));
        self.pass_on_verdicts();
        let Some(completed) = completed.filter(|it| it.0.is_stored()) else { return };
        self.pruner.note_ending(&self.link, &completed);
        if completed.job().background {
            self.subscribers.retain(Recipient::connected);
            self.subscribers.iter().for_each(|subscriber| subscriber.do_send(completed.clone()));
        }
    }
}

impl Handler<Subscribe> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, Subscribe(subscriber): Subscribe, _: &mut Context<Self>) {
        self.subscribers.push(subscriber);
    }
}

impl Handler<ToSession> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, ToSession(id, mail): ToSession, _: &mut Context<Self>) {
        self.sessions.get(&self.link, &id).tell(mail);
    }
}

impl Handler<Acknowledge> for JobSupervisor {
    type Result = ResponseFuture<Result<(), Error>>;

    fn handle(&mut self, message: Acknowledge, _: &mut Context<Self>) -> Self::Result {
        let session = self.sessions.get(&self.link, &message.session);
        Box::pin(session.request(|reply| Mail::Acknowledge(message.ids, reply)))
    }
}

/// Asks for all the names of a session's conversation.
pub(crate) struct Names(pub(crate) SessionId);

impl Message for Names {
    type Result = Vec<SessionId>;
}

impl Handler<Names> for JobSupervisor {
    type Result = MessageResult<Names>;

    fn handle(&mut self, Names(id): Names, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.sessions.names(&id))
    }
}

/// Tells the supervisor that two session names are now one conversation. The link is already
/// stored.
pub(crate) struct Linked(pub(crate) SessionId, pub(crate) SessionId, pub(crate) Reply<()>);

impl Message for Linked {
    type Result = ();
}

impl Handler<Linked> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, Linked(one, other, reply): Linked, _: &mut Context<Self>) {
        let [kept, joined] = [&one, &other].map(|id| self.sessions.get(&self.link, id));
        match self.sessions.join(&one, &other) {
            true => joined.tell(Mail::MoveTo(kept, reply)),
            false => drop(reply.send(Ok(()))),
        }
    }
}

/// A step of a shutdown. Every job is told before any can act on it, and the answer has a future
/// for each, which resolves when that job has done its part.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Close {
    /// Work that the next start can resume is set aside.
    Suspend,
    /// No job is launched any more, and those that cannot outlast the runtime are stopped.
    Leave,
    /// No job is launched any more, and all are cancelled.
    Cancel,
}

impl Message for Close {
    type Result = Vec<BoxFuture<'static, ()>>;
}

impl Handler<Close> for JobSupervisor {
    type Result = MessageResult<Close>;

    fn handle(&mut self, step: Close, _: &mut Context<Self>) -> Self::Result {
        self.is_closed |= step != Close::Suspend;
        let tell = |job: JobRef| {
            let is_safe_to_leave = job.request(move |reply| match step {
                Close::Suspend => Event::Suspend(reply),
                Close::Leave => Event::Shutdown(reply),
                Close::Cancel => Event::Stop(outlast_protocol::StopCause::Cancel.into()),
            });
            async move {
                if !is_safe_to_leave.await.unwrap_or(false) {
                    let _ = job.gone().await;
                }
            }
            .boxed()
        };
        MessageResult(self.table.select(Select::All).into_iter().map(tell).collect())
    }
}
