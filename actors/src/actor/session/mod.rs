//! The Session actor. Every read and write of a conversation's inbox goes through it.
//!
//! [`SessionState`] decides who is offered what. This actor keeps it, and does the reading and
//! writing. The inbox itself is in the store, so an actor that nobody needs is simply gone.

mod mail;

use std::{mem, sync::Arc};

use actix::{Actor, Context, Handler};
use futures::{FutureExt as _, future};
use mail::{Changes, Stored, Wakes};
pub(crate) use mail::{Claim, Found, Letter, Mail, Read, SessionRef, ToSession};
use outlast_protocol::{
    Job, Notice, NoticeId, SessionId,
    session::{Effect, Holder, Reading, SessionState},
    wire::event,
};
use outlast_storage::{CrashPoint, Ledger};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    mail::{Event, JobRef, Reply},
    resilient,
};
use crate::{
    Error,
    link::{Link, RETRY_AFTER},
    messages::Completed,
};

pub(super) struct SessionActor {
    state: SessionState<JobRef>,
    link: Link,
    wakes: watch::Sender<Wakes>,
    /// One for each ending that has just been stored. It is cancelled once the job shows that ending.
    just_ended: Vec<CancellationToken>,
    /// The actor that has taken over, since this conversation was linked to another.
    successor: Option<SessionRef>,
}

impl Actor for SessionActor {
    type Context = Context<Self>;
}

impl Handler<Letter> for SessionActor {
    type Result = ();

    fn handle(&mut self, Letter(mail, me): Letter, _: &mut Context<Self>) {
        if let Some(successor) = &self.successor {
            return successor.tell(mail);
        }
        let effects = self.obey(mail, me);
        self.perform(effects);
    }
}

impl SessionActor {
    pub(super) fn start(link: Link, names: Vec<SessionId>) -> SessionRef {
        let (address, start) = resilient::<Self>();
        let (state, wakes) = (SessionState::new(names), watch::Sender::default());
        start(Self { state, link, wakes, just_ended: Vec::new(), successor: None });
        SessionRef(Arc::new(address.recipient()))
    }

    fn obey(&mut self, mail: Mail, me: SessionRef) -> Vec<Effect<JobRef>> {
        match mail {
            Mail::Opened(job) => self.state.open(job.id, job),
            Mail::Refused(job) => return self.state.close(job),
            Mail::Completed(completed, reply) => return self.store_ending(completed, reply, me),
            Mail::Post(post, reply) => self.post(*post, reply, me),
            Mail::Acknowledge(ids, reply) => self.acknowledge(ids, reply, me),
            Mail::Claim(job, holder, reply) => {
                let _ = reply.send(Ok(self.claim(NoticeId::ending(job), holder, &me)));
            }
            Mail::Claimed(id, token, holder) => self.state.claim(id, token, holder),
            Mail::Release(id, token) => return self.state.release(id, token),
            Mail::Read(read) => self.read(read, me),
            Mail::Shown(ids, reply) => self.shown(ids, reply),
            Mail::Jobs(reply) => drop(reply.send(Ok(self.state.jobs().cloned().collect()))),
            Mail::MoveTo(successor, reply) => {
                let state = mem::replace(&mut self.state, SessionState::new(Vec::new()));
                successor.tell(Mail::Absorb(Box::new(state), reply));
                self.successor = Some(successor);
                // The woken readers read again, and their mail is forwarded to the successor.
                return vec![Effect::WakeReaders];
            }
            Mail::Absorb(other, reply) => {
                let effects = self.state.absorb(*other);
                let _ = reply.send(Ok(()));
                return effects;
            }
            Mail::Stored(stored) => return self.stored(*stored, me),
            #[cfg(test)]
            Mail::Panic => panic!("as the test asked"),
        }
        Vec::new()
    }

    fn perform(&self, effects: Vec<Effect<JobRef>>) {
        for effect in effects {
            match effect {
                Effect::CallerLeft(job) => job.tell(Event::CallerLeft),
                Effect::Announce(notice) => self.link.emit(|| event::notice(notice)),
                Effect::Acknowledged(session, id) => {
                    self.link.emit(|| event::acknowledged(session, id));
                }
                Effect::WakeReaders => self.wakes.send_modify(|wakes| wakes.readers += 1),
                Effect::WakeWaiters => self.wakes.send_modify(|wakes| wakes.waiters += 1),
            }
        }
    }

    fn claim(&mut self, id: NoticeId, holder: Holder, me: &SessionRef) -> Claim {
        let token = self.link.token();
        self.state.claim(id, token, holder);
        Claim { session: me.clone(), id, token }
    }

    fn store_ending(
        &mut self,
        completed: Completed,
        reply: Reply<()>,
        me: SessionRef,
    ) -> Vec<Effect<JobRef>> {
        let ending = completed.0.clone();
        let effects = self.state.ending(&ending);
        if !ending.is_stored() {
            let _ = reply.send(Ok(()));
            return self.state.ended(&ending, true);
        }
        CrashPoint::BeforeEnding.reach();
        self.link.store.write_then(
            move |ledger| ledger.store_ending(&ending),
            move |is_new| {
                CrashPoint::AfterEnding.reach();
                me.stored(Stored::Ending(completed, is_new.map_err(Error::storage), reply));
            },
        );
        effects
    }

    fn post(
        &self,
        (job, number, notice): (Job, Option<u32>, Notice),
        reply: Reply<()>,
        me: SessionRef,
    ) {
        CrashPoint::BeforeInterim.reach();
        self.link.store.write_then(
            move |ledger| Ok(ledger.post(&job, number, &notice)?.then_some(notice)),
            move |posted| me.stored(Stored::Post(posted.map_err(Error::storage), reply)),
        );
    }

    fn acknowledge(&mut self, ids: Vec<NoticeId>, reply: Reply<()>, me: SessionRef) {
        if ids.is_empty() {
            return drop(reply.send(Ok(())));
        }
        CrashPoint::BeforeAcknowledgement.reach();
        if self.state.settle(&ids) {
            settle(&self.link, ids, me);
            return drop(reply.send(Ok(())));
        }
        let (names, asked) = (self.state.names().to_vec(), ids.clone());
        let write = move |ledger: &mut Ledger| {
            for &id in &asked {
                if let Some(holder) = ledger.holder(id)?.filter(|holder| !names.contains(holder)) {
                    let why = format!("{id} is in the inbox of the session {:?}", holder.as_str());
                    return Ok(Err(Error::Conflict(why)));
                }
            }
            ledger.acknowledge(&asked).map(Ok)
        };
        self.link.store.write_then(write, move |removed| {
            let removed = removed.map_err(Error::storage).flatten();
            me.stored(Stored::Acknowledgement(ids, removed, reply));
        });
    }

    fn read(&self, Read { selection, claims, reply }: Read, me: SessionRef) {
        let (names, mut reading) =
            (self.state.names().to_vec(), self.state.begin_reading(selection));
        let (seen, wakes) = (*self.wakes.borrow(), self.wakes.subscribe());
        let changes = Changes { seen, wakes, _session: me.clone() };
        self.link.store.read_then(
            move |ledger| ledger.read_inbox(&names, &mut reading).map(|()| reading),
            move |reading| {
                let reading = reading.map_err(Error::storage);
                me.stored(Stored::Reading { reading, claims, changes, reply });
            },
        );
    }

    fn offer(
        &mut self,
        reading: Reading,
        claims: bool,
        changes: Changes,
        reply: Reply<Found>,
        me: SessionRef,
    ) {
        match self.state.finish_reading(reading) {
            Ok(offer) => {
                let claimed = offer.notices.iter().filter(|_| claims);
                let claims = claimed.map(|it| self.claim(it.id, Holder::Reader, &me)).collect();
                self.once_endings_show(|| drop(reply.send(Ok(Found { offer, claims, changes }))));
            }
            Err(selection) => self.read(Read { selection, claims, reply }, me),
        }
    }

    fn note_ended(&mut self, job: JobRef) {
        let shown = CancellationToken::new();
        self.just_ended.retain(|it| !it.is_cancelled());
        self.just_ended.push(shown.clone());
        actix_rt::spawn(async move {
            let _ = job.gone().await;
            shown.cancel();
        });
    }

    /// Holds an answer back for the few steps that a job takes to show its stored ending. Otherwise
    /// a reader could have a job's notice and find that job still running.
    fn once_endings_show(&mut self, answer: impl FnOnce() + 'static) {
        self.just_ended.retain(|it| !it.is_cancelled());
        if self.just_ended.is_empty() {
            return answer();
        }
        let shown = self.just_ended.iter().cloned().map(CancellationToken::cancelled_owned);
        actix_rt::spawn(future::join_all(shown).map(|_| answer()));
    }

    /// Answers [`Mail::Shown`]. The store is read again, because a notice that was hidden when the
    /// caller listed it may have been acknowledged since.
    fn shown(&self, mut ids: Vec<NoticeId>, reply: Reply<Vec<NoticeId>>) {
        ids.retain(|&id| !self.state.is_hidden(id));
        let read = move |ledger: &Ledger| {
            let if_pending = |id| Ok(ledger.holder(id)?.map(|_| id));
            ids.into_iter().filter_map(|id| if_pending(id).transpose()).collect()
        };
        self.link.store.read_then(read, |shown| drop(reply.send(shown.map_err(Error::storage))));
    }

    fn stored(&mut self, stored: Stored, me: SessionRef) -> Vec<Effect<JobRef>> {
        let (outcome, reply) = match stored {
            // The job has a marker, which must be removed, and a notice may have been promised. So
            // the write is tried until it succeeds.
            Stored::Ending(completed, Err(error), reply) if completed.0.has_marker => {
                tracing::debug!(job = %completed.job().id, %error, "an ending waits for the disk");
                later(move || me.tell(Mail::Completed(completed, reply)));
                return Vec::new();
            }
            // A job with no marker gives its caller the whole result, so it ends even if it cannot
            // be stored.
            Stored::Ending(completed, is_new, reply) => {
                if let Some(job) = self.state.job(completed.job().id) {
                    self.note_ended(job.clone());
                }
                (Ok(self.state.ended(&completed.0, is_new.unwrap_or(false))), reply)
            }
            Stored::Post(posted, reply) => {
                let announce = |notice| {
                    CrashPoint::AfterInterim.reach();
                    self.state.posted(notice)
                };
                (posted.map(|notice| notice.map(announce).unwrap_or_default()), reply)
            }
            Stored::Acknowledgement(ids, removed, reply) => {
                if removed.as_ref().is_ok_and(|removed| !removed.is_empty()) {
                    CrashPoint::AfterAcknowledgement.reach();
                }
                (removed.map(|removed| self.state.acknowledged(&ids, removed)), reply)
            }
            Stored::Settlement(ids, Ok(())) => return self.state.acknowledged(&ids, Vec::new()),
            Stored::Settlement(ids, Err(_)) => {
                let link = self.link.clone();
                later(move || settle(&link, ids, me));
                return Vec::new();
            }
            Stored::Reading { reading: Ok(reading), claims, changes, reply } => {
                self.offer(reading, claims, changes, reply, me);
                return Vec::new();
            }
            Stored::Reading { reading: Err(error), reply, .. } => {
                let _ = reply.send(Err(error));
                return Vec::new();
            }
        };
        // The effects are performed before the reply, so the events have been sent by the time that
        // anyone gets the answer.
        let _ = reply.send(outcome.map(|effects| self.perform(effects)));
        Vec::new()
    }
}

impl SessionRef {
    fn stored(&self, stored: Stored) {
        self.tell(Mail::Stored(Box::new(stored)));
    }
}

fn settle(link: &Link, ids: Vec<NoticeId>, me: SessionRef) {
    link.store.settle(ids.clone(), move |outcome| {
        me.stored(Stored::Settlement(ids, outcome.map_err(Error::storage)));
    });
}

/// Tries a write again, when the disk may have room.
fn later(retry: impl FnOnce() + 'static) {
    actix_rt::spawn(async {
        tokio::time::sleep(RETRY_AFTER).await;
        retry();
    });
}
