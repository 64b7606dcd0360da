//! The Job actor. It feeds one job's [`Lifecycle`] its events and performs the effects, and decides
//! nothing itself.

mod delivery;
mod question;
mod work;

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Weak},
    time::Duration,
};

use actix::{Actor, ActorContext as _, Addr, AsyncContext as _, Handler, SpawnHandle};
use outlast_protocol::{
    Answer, Caller, JobId, Marker, NoticeId,
    lifecycle::{self, Excerpt, Lifecycle, Update, Write},
    wire::event,
};
use outlast_storage::CrashPoint;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::question::{ask, pause_clocks};
use super::{
    UNBOUNDED,
    mail::{Command, Event, JobAddress, JobRef, Reply, Retire, Status, WantsVerdict},
    session::{Mail, SessionRef},
};
use crate::{Context, Error, Receipt, Work, handle::CallerClaims, link::Link, messages::Completed};

type Ctx = actix::Context<JobActor>;
type Effect = lifecycle::Effect<Reply<bool>>;

/// The pause after a panic, which keeps a lasting cause from becoming a busy loop.
const AFTER_PANIC: Duration = Duration::from_millis(10);

/// A lifecycle that has just been made, with its first effects.
pub(super) type NewLifecycle = (Lifecycle<Reply<bool>>, Vec<Effect>);

/// Work that is ready to be started.
pub(super) struct Prepared {
    pub(super) work: Work,
    pub(super) caller: Arc<Caller>,
    /// What a person is asked, if it needs their permission.
    pub(super) permission: Option<String>,
    /// When its first caller must have an answer, on the steady clock.
    pub(super) answer_by: Option<Duration>,
}

pub(super) struct JobActor {
    lifecycle: Lifecycle<Reply<bool>>,
    link: Link,
    address: JobAddress,
    session: SessionRef,
    status: watch::Sender<Status>,
    span: tracing::Span,
    alarm: Option<(Duration, SpawnHandle)>,
    prepared: Option<Box<Prepared>>,
    /// The running work's side of the job.
    context: Option<Context>,
    /// The one thing that the job waits for: a person, its recoverer, its work or its delivery.
    task: Option<AbortOnDropHandle<()>>,
    /// The work's open questions.
    asking: Vec<(NoticeId, Reply<Answer>)>,
    /// Claims on other jobs' notices, which go to `caller` with the result. See
    /// [`Command::HandOver`].
    handed_over: Vec<(Receipt, Option<Excerpt>)>,
    caller: Weak<CallerClaims>,
}

impl Actor for JobActor {
    type Context = Ctx;
}

impl JobActor {
    pub(super) fn start(
        link: Link,
        session: SessionRef,
        (lifecycle, effects): NewLifecycle,
        prepared: Option<Box<Prepared>>,
        caller: Weak<CallerClaims>,
    ) -> JobRef {
        let job = lifecycle.job();
        let (id, span) =
            (job.id, tracing::info_span!("job", job = %job.id, session = %job.session));
        let marker = lifecycle.marker().clone();
        let (status, shown) =
            watch::channel(Status { marker, is_launched: false, recovery: None, end: None });
        let (sender, mailbox) = actix::dev::channel::channel(UNBOUNDED);
        let address = Arc::new(Addr::<Self>::new(sender).recipient());
        let mut ctx = Ctx::with_receiver(mailbox);
        let mut actor = Self {
            lifecycle,
            link,
            address: address.clone(),
            session,
            status,
            span,
            alarm: None,
            prepared,
            context: None,
            task: None,
            asking: Vec::new(),
            handed_over: Vec::new(),
            caller,
        };
        actor.guarded(&mut ctx, |actor, ctx| actor.perform(effects, ctx));
        actix_rt::spawn(ctx.into_future(actor));
        JobRef { id, actor: address, status: shown }
    }

    /// Runs one step. After a panic the lifecycle is still there, and repeats what was cut short.
    fn guarded(&mut self, ctx: &mut Ctx, step: impl FnOnce(&mut Self, &mut Ctx)) {
        let span = self.span.clone();
        if panic::catch_unwind(AssertUnwindSafe(|| span.in_scope(|| step(self, ctx)))).is_err() {
            tracing::error!(parent: &span, "a Job actor panicked, and goes on");
            ctx.notify_later(Command::from(Event::Revive), AFTER_PANIC);
        }
    }

    fn obey(&mut self, command: Command, ctx: &mut Ctx) {
        match command {
            _ if self.status.borrow().end.is_some() => {}
            Command::Lifecycle(event) => self.feed(event, ctx),
            Command::Delivered(completed) => self.delivered(completed, ctx),
            Command::Caller(caller) => self.caller = caller,
            // The ending is decided, and what comes late changes nothing.
            _ if !self.lifecycle.is_open() => {}
            Command::Activity => self.note_activity(ctx),
            Command::Flush(reply) => drop(reply.send(Ok(()))),
            Command::Found(found, work) => self.found(found, work, ctx),
            Command::Notify { number, kind, detail, reply } => {
                self.notify(number, kind, &detail, reply);
            }
            Command::Ask(question, reply) => self.post_question(question, reply, ctx),
            Command::Answer(id, answer, reply) => self.answer(id, answer, reply, ctx),
            Command::Withdraw(id) => self.withdraw(id, ctx),
            Command::Input(input) => self.pass_input(input),
            Command::HandOver(receipt, excerpt) => self.handed_over.push((receipt, excerpt)),
            #[cfg(test)]
            Command::Panic => panic!("as the test asked"),
        }
    }

    fn feed(&mut self, event: Event, ctx: &mut Ctx) {
        let effects = self.lifecycle.on(event, self.link.moment());
        self.perform(effects, ctx);
    }

    fn update(&mut self, update: Update, ctx: &mut Ctx) {
        self.feed(Event::Update(update), ctx);
    }

    fn perform(&mut self, effects: Vec<Effect>, ctx: &mut Ctx) {
        for effect in effects {
            match effect {
                Effect::Show => self.show(),
                Effect::Record { serial, why, marker } => self.record(serial, why, *marker),
                Effect::AskPermission => self.ask_permission(),
                Effect::Start => self.start_work(ctx),
                Effect::AskVerdict => self.link.supervisor.do_send(WantsVerdict(self.id())),
                Effect::Release => self.context.iter().for_each(|cx| cx.0.release()),
                Effect::Search(durable) => self.search(durable, ctx),
                Effect::Follow { stop, follows_crash } => self.follow(stop, follows_crash),
                Effect::WithdrawQuestions => self.withdraw_old_questions(),
                Effect::Signal(cause) => self.context.iter().for_each(|cx| cx.0.signal(cause)),
                Effect::DropWork => self.drop_work(),
                Effect::StopDescendants => self.stop_descendants(),
                Effect::Deliver(delivery) => self.deliver(delivery, ctx),
                Effect::Refuse(refusal) => {
                    self.session.tell(Mail::Refused(self.id()));
                    self.retire(Err(Error::refusal(refusal)), ctx);
                }
                Effect::Reply(reply, outcome) => drop(reply.send(outcome.map_err(Error::refusal))),
            }
        }
        self.set_alarm(ctx);
    }

    fn id(&self) -> JobId {
        self.lifecycle.job().id
    }

    fn show(&self) {
        self.status.send_modify(|status| {
            status.marker = self.lifecycle.marker().clone();
            status.is_launched = self.lifecycle.is_launched();
            status.recovery = self.lifecycle.recovery();
        });
        if self.lifecycle.is_launched() {
            self.link.emit(|| event::job(self.status.borrow().snapshot()));
        }
    }

    fn record(&self, serial: u32, why: Write, marker: Marker) {
        let (before, after) = match why {
            Write::Launch => (CrashPoint::BeforeMarker, CrashPoint::AfterMarker),
            Write::Checkpoint => (CrashPoint::BeforeCheckpoint, CrashPoint::AfterCheckpoint),
            Write::Release => (CrashPoint::BeforeRelease, CrashPoint::AfterRelease),
            Write::Detach => (CrashPoint::BeforeDetach, CrashPoint::AfterDetach),
            Write::Stop => (CrashPoint::BeforeStop, CrashPoint::AfterStop),
        };
        before.reach();
        // If the work writes its own log, its directory is made before the marker is stored. So
        // when a recoverer finds that directory empty, the work never began. Without this order, it
        // could not tell that case from files that were removed.
        let directory = (why == Write::Launch && marker.job.log_path.is_some())
            .then(|| self.link.store.directory().job(marker.job.id));
        let (made, actor) = (directory.clone(), self.address.clone());
        let write = move |ledger: &mut outlast_storage::Ledger| {
            // If this fails, so will the work, which then says why.
            let _ = directory.map(std::fs::create_dir_all);
            ledger.put_marker(&marker)
        };
        self.link.store.write_then(write, move |outcome| {
            after.reach();
            let _ = made.filter(|_| outcome.is_err()).map(std::fs::remove_dir);
            let outcome = outcome.map_err(|error| error.to_string());
            actor.do_send(Command::from(Event::Recorded(serial, outcome)));
        });
    }

    /// Ends the actor. The job leaves the supervisor's table before its ending is shown, so whoever
    /// sees the ending can reuse the job's name at once.
    fn retire(&mut self, end: Result<Completed, Error>, ctx: &mut Ctx) {
        self.link.supervisor.do_send(Retire(self.id(), end.as_ref().ok().cloned()));
        self.status.send_modify(|status| match end {
            Ok(completed) => {
                *status = Status { recovery: status.recovery, ..Status::of_ended(completed) };
            }
            Err(refusal) => status.end = Some(Err(Box::new(refusal))),
        });
        ctx.stop();
    }

    /// Makes sure that a tick comes by the next deadline. If an earlier alarm is already set, it is
    /// left alone. Otherwise each line of output, which moves the idle deadline, would replace a
    /// timer.
    fn set_alarm(&mut self, ctx: &mut Ctx) {
        let Some(due) = self.lifecycle.next_deadline() else { return };
        if self.alarm.is_some_and(|(set, _)| set <= due) {
            return;
        }
        if let Some((_, late)) = self.alarm {
            ctx.cancel_future(late);
        }
        let ring = |actor: &mut Self, ctx: &mut Ctx| {
            actor.alarm = None;
            actor.handle(Event::Tick.into(), ctx);
        };
        self.alarm = Some((due, ctx.run_later(due.saturating_sub(self.link.steady()), ring)));
    }
}

impl Handler<Command> for JobActor {
    type Result = ();

    fn handle(&mut self, command: Command, ctx: &mut Ctx) {
        self.guarded(ctx, |actor, ctx| actor.obey(command, ctx));
    }
}

impl Drop for JobActor {
    fn drop(&mut self) {
        self.drop_work();
    }
}
