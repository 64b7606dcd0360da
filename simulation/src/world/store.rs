//! A ledger in memory, and the Session actor's stand-in, which reads and writes it.

use std::{collections::BTreeMap, mem, sync::Arc};

use outlast_protocol::{
    Marker, Notice, NoticeId, SessionId,
    lifecycle::{Completion, Event},
    session::{Effect, Reading, SessionState, Token},
};

use super::{World, actor::Mail};

/// What is on disk.
#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) markers: BTreeMap<usize, Marker>,
    pub(crate) finished: BTreeMap<usize, Arc<Completion>>,
    pub(crate) inbox: Vec<Notice>,
    pub(super) fails_next: bool,
}

/// Notices to remove, and the claims that are held until that is done.
pub(super) struct Acknowledgement {
    pub(super) ids: Vec<NoticeId>,
    pub(super) tokens: Vec<Token>,
    /// Whether it was reported done before it was written.
    pub(super) is_settlement: bool,
}

/// What the store is asked.
pub(super) enum Operation {
    Record(usize, u32, Box<Marker>),
    Finish(usize, Arc<Completion>),
    Post(usize, Box<Notice>),
    Acknowledge(Acknowledgement),
    Read(usize, Vec<SessionId>, Reading),
}

/// What a Session actor is told.
pub(super) enum Answer {
    Completed(usize, Arc<Completion>),
    /// With whether the ending is new.
    Finished(usize, Arc<Completion>, bool),
    Posted(usize, Box<Notice>),
    Acknowledged(Acknowledgement, Vec<(SessionId, NoticeId)>),
    Read(usize, Reading),
}

impl World<'_> {
    pub(super) fn run_store(&mut self) {
        let Some(operation) = self.host.operations.pop_front() else { return };
        let is_write = !matches!(operation, Operation::Read(..));
        if is_write && mem::take(&mut self.ledger.fails_next) {
            return self.fail(operation);
        }
        let ledger = &mut self.ledger;
        let answer = match operation {
            Operation::Record(job, serial, marker) => {
                ledger.markers.insert(job, *marker);
                return self.send(job, Event::Recorded(serial, Ok(())));
            }
            Operation::Finish(job, completion) => {
                let is_new = !completion.has_marker || ledger.markers.remove(&job).is_some();
                if is_new {
                    ledger.inbox.extend(completion.notice.clone());
                    let earlier = ledger.finished.insert(job, completion.clone());
                    self.check(earlier.is_none(), "an ending is stored once");
                }
                Answer::Finished(job, completion, is_new)
            }
            Operation::Post(job, _) if !ledger.markers.contains_key(&job) => return,
            Operation::Post(job, notice) => {
                ledger.inbox.push(Notice::clone(&notice));
                Answer::Posted(job, notice)
            }
            Operation::Acknowledge(it) => {
                let removed = ledger.inbox.extract_if(.., |notice| it.ids.contains(&notice.id));
                let mut removed: Vec<_> = removed.map(|it| (it.session, it.id)).collect();
                // The real store does not say what a settlement removed.
                removed.retain(|_| !it.is_settlement);
                Answer::Acknowledged(it, removed)
            }
            Operation::Read(reader, names, mut reading) => {
                let inbox = ledger.inbox.iter().filter(|it| names.contains(&it.session));
                self.host.readers[reader].has_waking = inbox.clone().any(|it| it.wake);
                for notice in inbox {
                    if reading.wants(notice.id) && reading.take(notice.clone()).is_break() {
                        break;
                    }
                }
                Answer::Read(reader, reading)
            }
        };
        self.host.session_mail.push_back(answer);
    }

    fn fail(&mut self, operation: Operation) {
        self.count(true, "failed commits");
        match operation {
            Operation::Record(job, serial, _) => {
                self.jobs[job].facts.has_failed_write = true;
                self.send(job, Event::Recorded(serial, Err("the disk is full".into())));
            }
            Operation::Finish(job, completion) => {
                self.host.session_mail.push_back(Answer::Completed(job, completion));
            }
            Operation::Acknowledge(it) if it.is_settlement => {
                self.host.operations.push_back(Operation::Acknowledge(it));
            }
            Operation::Acknowledge(it) => {
                self.release_where(|held| it.tokens.contains(&held.token))
            }
            Operation::Post(..) | Operation::Read(..) => {}
        }
    }

    pub(super) fn read_session_mail(&mut self) {
        let Some(answer) = self.host.session_mail.pop_front() else { return };
        match answer {
            Answer::Completed(job, completion) => {
                self.trace("    session is given the ending of job ", &job);
                let home = self.home(job);
                self.with_session(home, |session| session.ending(&completion));
                self.watch_completed(job);
                match completion.is_stored() {
                    true => self.host.operations.push_back(Operation::Finish(job, completion)),
                    false => self.finished(job, completion, true),
                }
            }
            Answer::Finished(job, completion, is_new) => self.finished(job, completion, is_new),
            Answer::Posted(job, notice) => {
                self.with_session(self.home(job), |session| session.posted(*notice));
            }
            Answer::Acknowledged(Acknowledgement { ids, tokens, .. }, removed) => {
                let home = self.home(self.job_of(ids[0].job()));
                self.with_session(home, |session| session.acknowledged(&ids, removed));
                self.acknowledged(&ids, &tokens);
            }
            Answer::Read(reader, reading) => self.offer(reader, reading),
        }
    }

    fn finished(&mut self, job: usize, completion: Arc<Completion>, is_new: bool) {
        self.trace("    session has stored the ending of job ", &job);
        self.count(!is_new, "endings that were repeated or had no marker");
        self.with_session(self.home(job), |session| session.ended(&completion, is_new));
        self.jobs[job].facts.life.is_closed = true;
        self.post(job, Mail::Delivered(completion));
    }

    /// Calls a conversation's state, and performs the effects.
    pub(super) fn with_session(
        &mut self,
        home: usize,
        call: impl FnOnce(&mut SessionState<usize>) -> Vec<Effect<usize>>,
    ) {
        for effect in call(&mut self.host.sessions[home]) {
            self.trace("    session ", &(home, &effect));
            self.watch_session(&effect);
            match effect {
                Effect::CallerLeft(job) => self.send(job, Event::CallerLeft),
                Effect::WakeReaders => self.wake(home, true),
                Effect::WakeWaiters => self.wake(home, false),
                Effect::Announce(_) | Effect::Acknowledged(..) => {}
            }
        }
    }
}
