//! The Job actor's stand-in: it feeds a [`Lifecycle`], performs its effects, and can panic.

use std::{collections::VecDeque, sync::Arc};

use outlast_protocol::{
    Marker, StopCause,
    lifecycle::{Completion, Effect, Event, Lifecycle},
};

use super::{Answer, Operation, Owner, World};
use crate::step::Call;

/// Who waits for a reply.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Request {
    Attend,
    Detach,
    /// The work stores this version of its way to be found, or only asks for a marker.
    Checkpoint(Option<u32>),
    Adopt(Call),
    /// A restart says that the job's nested calls go on.
    AdoptEarlier,
    Suspend,
    Shutdown,
}

#[derive(Debug)]
pub(crate) enum Mail {
    Event(Event<Request>),
    Delivered(Arc<Completion>),
}

/// The one thing that a job waits for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Task {
    Nothing,
    Person,
    Recoverer,
    Work,
    Descendants,
}

pub(crate) struct Actor {
    pub(crate) lifecycle: Lifecycle<Request>,
    pub(crate) mail: VecDeque<Mail>,
    pub(crate) task: Task,
    /// The job as others see it, and whether its launch was answered.
    pub(crate) shown: (Arc<Marker>, bool),
    /// Whether it has work that it has not started.
    pub(super) is_prepared: bool,
    /// Whether it holds up itself and its ancestors, as it waits on a person.
    pub(super) is_asking: bool,
    pub(super) panics: Option<Option<usize>>,
}

impl World<'_> {
    pub(super) fn start_actor(
        &mut self,
        job: usize,
        (lifecycle, effects): (Lifecycle<Request>, Vec<Effect<Request>>),
        is_prepared: bool,
    ) {
        self.jobs[job].actor = Some(Actor {
            shown: (lifecycle.marker().clone(), false),
            lifecycle,
            mail: VecDeque::new(),
            task: Task::Nothing,
            is_prepared,
            is_asking: false,
            panics: None,
        });
        let home = self.home(job);
        self.host.sessions[home].open(self.jobs[job].id, job);
        self.watch_state(job);
        effects.into_iter().for_each(|effect| self.perform(job, effect));
    }

    pub(super) fn actor(&mut self, job: usize) -> &mut Actor {
        self.jobs[job].actor.as_mut().expect("only an unfinished job is acted on")
    }

    pub(super) fn post(&mut self, job: usize, mail: Mail) {
        if let Some(actor) = &mut self.jobs[job].actor {
            actor.mail.push_back(mail);
        }
    }

    pub(super) fn send(&mut self, job: usize, event: Event<Request>) {
        self.post(job, Mail::Event(event));
    }

    pub(super) fn answer_task(&mut self, job: usize, event: Event<Request>) {
        self.actor(job).task = Task::Nothing;
        self.send(job, event);
    }

    pub(super) fn read_job_mail(&mut self, job: usize) {
        let is_confirmed = self.jobs[job].is_confirmed();
        let actor = self.actor(job);
        let (Some(mail), panics) = (actor.mail.pop_front(), actor.panics.take()) else { return };
        // A panic must not lose mail from work that has yet to confirm its start. Such work is not
        // searched for afterwards, so nothing would repeat that mail.
        let loses_answer = panics == Some(None) && is_confirmed;
        if panics.is_some() {
            actor.mail.push_back(Mail::Event(Event::Revive));
            self.jobs[job].facts.has_panicked = true;
            self.count(true, "panics");
        }
        match mail {
            Mail::Delivered(_)
            | Mail::Event(
                Event::Permitted(_)
                | Event::Verdict(_)
                | Event::Finished(_)
                | Event::Lost(_)
                | Event::DescendantsGone,
            ) if loses_answer => self.count(true, "answers lost in a panic"),
            Mail::Delivered(completion) => self.delivered(job, completion),
            Mail::Event(event) => self.feed(job, event, panics.flatten()),
        }
    }

    /// A panic loses the effects from `cut` on. Replies are spared, since their senders would only
    /// wait for the job's end.
    pub(super) fn feed(&mut self, job: usize, event: Event<Request>, cut: Option<usize>) {
        self.trace("    job ", &(job, &event));
        self.watch_event(job, &event);
        let now = self.moment();
        let effects = self.actor(job).lifecycle.on(event, now);
        self.watch_state(job);
        for (place, effect) in effects.into_iter().enumerate() {
            match cut.is_none_or(|cut| place < cut) || matches!(effect, Effect::Reply(..)) {
                true => self.perform(job, effect),
                false => self.count(true, "effects lost in a panic"),
            }
        }
    }

    fn perform(&mut self, job: usize, effect: Effect<Request>) {
        self.trace("        ", &effect);
        self.watch_effect(job, &effect);
        match effect {
            Effect::Show => {
                let actor = self.actor(job);
                actor.shown = (actor.lifecycle.marker().clone(), actor.lifecycle.is_launched());
            }
            Effect::Record { serial, marker, .. } => {
                self.host.operations.push_back(Operation::Record(job, serial, marker));
            }
            Effect::AskPermission => {
                self.actor(job).task = Task::Person;
                self.set_asking(job, true);
            }
            Effect::Start => self.start_work(job),
            Effect::AskVerdict => {
                self.host.waiting.ready(self.jobs[job].id);
                self.pass_on_verdicts();
            }
            Effect::Release => self.release_work(job),
            Effect::Search(_) => self.actor(job).task = Task::Recoverer,
            Effect::Follow { stop, .. } => {
                self.attach_work(job);
                stop.into_iter().for_each(|cause| self.signal(job, cause));
            }
            // The notices of questions are the ledger's business, and none is made here.
            Effect::WithdrawQuestions => {}
            Effect::Signal(cause) => self.signal(job, cause),
            Effect::DropWork => self.drop_work(job),
            Effect::StopDescendants => {
                self.actor(job).task = Task::Descendants;
                for child in self.children(job) {
                    self.send(child, Event::Stop(StopCause::ParentEnded.into()));
                }
            }
            Effect::Deliver(delivery) => {
                let completion = Arc::new(delivery.complete(None));
                self.host.session_mail.push_back(Answer::Completed(job, completion));
            }
            Effect::Refuse(_) => {
                self.jobs[job].actor = None;
                self.leave_waiting_room(job, None);
                let id = self.jobs[job].id;
                self.with_session(self.home(job), |session| session.close(id));
                self.release_where(|claim| claim.owner == Owner::Caller(job));
            }
            Effect::Reply(Request::Adopt(call), Ok(_)) => self.launch(call, Some(job)),
            Effect::Reply(Request::Suspend, _) | Effect::Reply(Request::Shutdown, Ok(true)) => {
                self.host.closing.iter_mut().for_each(|it| it.waits_for.retain(|&it| it != job));
            }
            Effect::Reply(..) => {}
        }
    }

    fn delivered(&mut self, job: usize, completion: Arc<Completion>) {
        self.watch_ending(job, &completion);
        self.hand_on_claims(job, &completion);
        let state = completion.ended.job.state;
        (self.jobs[job].actor, self.jobs[job].ended) = (None, Some(completion));
        self.leave_waiting_room(job, Some(state));
    }
}
