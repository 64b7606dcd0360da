//! What a Job actor can be told.

use actix::{ActorFutureExt as _, Addr, AsyncContext as _, Handler, Message, WrapFuture as _};
use outlast_protocol::{
    Answer, JobId, Notice, NoticeId, NoticeKind, Question, Stop,
    lifecycle::{Detached, Effect, Event, Write},
};
use outlast_storage::Durable;
use tokio::sync::oneshot;

use super::{Ctx, JobActor, Status};
use crate::{Error, Input, Receipt, actor::session::Post, link};

pub(super) type Reply<T> = oneshot::Sender<Result<T, Error>>;

pub(crate) enum Command {
    /// Always the first.
    Begin(Vec<Effect>),
    Lifecycle(Event),
    Written(Write, Result<(), Error>),
    /// Stops the job unless it is in the background or on its way there.
    StopInForeground(Stop),
    Detach(Reply<bool>),
    /// Gives the job a marker, with this way to find its work.
    Keep(Option<Durable>, Reply<()>),
    Adopt {
        is_recorded: bool,
        reply: Reply<()>,
    },
    Started,
    Activity,
    HasLog,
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
    HandOver(Receipt),
    /// Drops durable work that runs in this process, and leaves its marker as it is.
    Suspend,
}

impl Message for Command {
    type Result = ();
}

/// Sends a command and awaits its reply. A job that drops the reply has ended.
pub(crate) async fn request<T>(
    actor: &Addr<JobActor>,
    job: JobId,
    command: impl FnOnce(Reply<T>) -> Command,
) -> Result<T, Error> {
    let (reply, answer) = oneshot::channel();
    actor.do_send(command(reply));
    answer.await.unwrap_or_else(|_| Err(Error::Ended(job)))
}

/// Sends a command when it is dropped.
pub(crate) struct OnDrop(Addr<JobActor>, Option<Box<Command>>);

impl OnDrop {
    pub(crate) fn send(actor: Addr<JobActor>, command: Command) -> Self {
        Self(actor, Some(Box::new(command)))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        if let Some(command) = self.1.take() {
            self.0.do_send(*command);
        }
    }
}

impl Handler<Command> for JobActor {
    type Result = ();

    fn handle(&mut self, command: Command, ctx: &mut Ctx) {
        let _span = self.span.clone().entered();
        match command {
            _ if self.has_retired || self.is_suspended => {}
            Command::Begin(effects) => self.perform(effects, ctx),
            Command::Lifecycle(event) => self.feed(event, ctx),
            // The ending is decided, and what comes late changes nothing.
            _ if !self.lifecycle.is_open() => {}
            Command::Written(write, outcome) => self.written(write, outcome, ctx),
            Command::StopInForeground(stop) => {
                if self.lifecycle.detached().is_none() {
                    self.feed(Event::Stop(stop), ctx);
                }
            }
            Command::Detach(reply) => self.detach(reply, ctx),
            Command::Keep(durable, reply) => self.keep(durable, Some(reply), ctx),
            Command::Adopt { is_recorded, reply } => {
                self.feed(Event::Adopted, ctx);
                match is_recorded {
                    true => self.keep(None, Some(reply), ctx),
                    false => drop(reply.send(Ok(()))),
                }
            }
            Command::Started => self.publish(Status::launch),
            Command::Activity => {
                self.feed(Event::Activity, ctx);
                let progress = self.context.0.take_progress();
                self.change(|job| job.progress = progress.or(job.progress.take()));
            }
            Command::HasLog => {
                self.change(|job| job.log_path = Some(self.context.log_path()));
                // With a record, the log is found after a crash and pruned with the job.
                self.keeping.push_back(None);
                self.feed(Event::Keep, ctx);
            }
            Command::Notify { number, kind, detail, reply } => {
                self.notify(number, kind, &detail, reply, ctx)
            }
            Command::Ask(question, reply) => self.ask(*question, reply, ctx),
            Command::Answer(id, answer, reply) => self.answer(id, answer, reply),
            Command::Withdraw(id) => self.withdraw(id),
            Command::Input(input) => self.pass_input(input),
            Command::Suspend => {
                if !self.lifecycle.plan().self_governed {
                    (self.is_suspended, self.task) = (true, None);
                    self.alarm.take().map(|(_, alarm)| ctx.cancel_future(alarm));
                }
            }
            Command::HandOver(receipt) => self.receipt.join(receipt),
        }
    }
}

impl JobActor {
    pub(super) fn change(&self, change: impl FnOnce(&mut outlast_protocol::Job)) {
        self.publish(|status| {
            change(&mut status.job);
            true
        });
    }

    fn written(&mut self, write: Write, outcome: Result<(), Error>, ctx: &mut Ctx) {
        if write == Write::Keep
            && let Some(reply) = self.keeping.pop_front().flatten()
        {
            let _ = reply.send(outcome.clone());
        }
        self.write_error = outcome.err().map(Box::new);
        self.feed(
            if self.write_error.is_none() {
                Event::Recorded(write)
            } else {
                Event::RecordFailed(write)
            },
            ctx,
        );
    }

    fn detach(&mut self, reply: Reply<bool>, ctx: &mut Ctx) {
        let (id, plan) = (self.context.id(), self.lifecycle.plan());
        let refusal = match plan {
            _ if self.lifecycle.is_background() => None,
            plan if plan.nested => {
                Some(format!("{id} is a nested call; move the job that made it"))
            }
            plan if plan.foreground_only => {
                Some(format!("the tool of {id} is barred from the background"))
            }
            _ => None,
        };
        if let Some(refusal) = refusal {
            return drop(reply.send(Err(Error::Conflict(refusal))));
        }
        self.detaching.push(reply);
        self.feed(Event::Detach(Detached::Deliberately), ctx);
    }

    fn keep(&mut self, durable: Option<Durable>, reply: Option<Reply<()>>, ctx: &mut Ctx) {
        if durable.is_none() && self.lifecycle.is_recorded() {
            return reply.into_iter().for_each(|reply| drop(reply.send(Ok(()))));
        }
        self.durable = durable.or(self.durable.take());
        self.keeping.push_back(reply);
        self.feed(Event::Keep, ctx);
    }

    fn notify(
        &mut self,
        number: u32,
        kind: NoticeKind,
        detail: &str,
        reply: Reply<()>,
        ctx: &mut Ctx,
    ) {
        let job = self.status.borrow().job.clone().at(link::now());
        let notice = Notice::interim(&job, number, kind, detail);
        let posted =
            self.sessions.get(&job.session).send(Post { job, number: Some(number), notice });
        ctx.spawn(posted.into_actor(self).map(move |posted, actor, _| {
            let posted = posted.map_err(Error::from).flatten();
            if posted.is_ok() && kind == NoticeKind::Ready && !actor.has_retired {
                actor.change(|job| job.ready = true);
            }
            let _ = reply.send(posted);
        }));
    }

    fn pass_input(&self, input: Input) {
        let id = self.context.id();
        let Some(inputs) = &self.input else {
            let why = format!("{id} takes no input: it was not started with stdin or a terminal");
            return input.reply(Err(Error::Conflict(why)));
        };
        if let Err(refused) = inputs.try_send(input) {
            refused.into_inner().reply(Err(Error::Limit(format!("{id} is not taking input now"))));
        }
    }
}
