//! Decides which reader of a conversation is offered which notice. It does no I/O.
//!
//! The inbox is in the store. [`SessionState`] holds the rest: the unfinished jobs, and the
//! **claims**.
//!
//! An ending can reach a session by another way than its notice: as the call's own reply, or
//! through a `wait`, a task, or a waiter that wakes an agent. Whoever is about to pass an ending on
//! in such a way holds a claim on its notice, and a claimed notice is offered to nobody else. The
//! holder *settles* the claim by acknowledging the notice. If the holder goes away first, the claim
//! *lapses*, and the notice is offered after all. Claims are not stored, so a crash makes them all
//! lapse.
//!
//! Its owner, the Session actor or the simulation, does the reads and writes. It must hand their
//! outcomes back in the order in which the store made them.

mod reading;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use reading::{Offer, Reading, Selection, Wanted};

use crate::{JobId, Notice, NoticeId, SessionId, lifecycle::Completion};

/// Identifies one claim among those on the same notice. The owner must never use a token twice.
pub type Token = u64;

/// Who holds a claim.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// One who called the job and waits for it. When the last of these goes, the job is told.
    Caller,
    /// Anyone else.
    Reader,
}

/// Something that the owner must do.
#[derive(Debug, PartialEq)]
pub enum Effect<J> {
    /// Tell this job that its last caller has gone.
    CallerLeft(J),
    /// Tell those who watch events that this notice is in the inbox.
    Announce(Notice),
    /// Tell them that this notice has left the inbox of that session.
    Acknowledged(SessionId, NoticeId),
    /// Wake every reader: there may be a notice to offer.
    WakeReaders,
    /// Wake the readers that wait for as long as a notice can still come, since perhaps none can
    /// now.
    WakeWaiters,
}

/// One conversation. `J` is the owner's way to reach a job.
#[derive(Debug)]
pub struct SessionState<J> {
    /// The names that it goes by. It has several only if they were linked.
    names: Vec<SessionId>,
    jobs: HashMap<JobId, J>,
    claims: BTreeMap<NoticeId, Vec<(Token, Holder)>>,
    /// The notices of foreground calls whose callers are about to get the result. They are
    /// announced only if their claims lapse.
    unannounced: BTreeMap<NoticeId, Notice>,
    /// Notices from `unannounced` that have been acknowledged, and whose removal is not on disk
    /// yet.
    settling: BTreeSet<NoticeId>,
}

impl<J: Clone> SessionState<J> {
    /// A conversation with no job and no claim.
    pub fn new(names: Vec<SessionId>) -> Self {
        Self {
            names,
            jobs: HashMap::new(),
            claims: BTreeMap::new(),
            unannounced: BTreeMap::new(),
            settling: BTreeSet::new(),
        }
    }

    /// The names that it goes by.
    pub fn names(&self) -> &[SessionId] {
        &self.names
    }

    /// Its unfinished jobs.
    pub fn jobs(&self) -> impl Iterator<Item = &J> {
        self.jobs.values()
    }

    /// One of those.
    pub fn job(&self, id: JobId) -> Option<&J> {
        self.jobs.get(&id)
    }

    /// A job was launched or recovered.
    pub fn open(&mut self, id: JobId, job: J) {
        self.jobs.insert(id, job);
    }

    /// Notes that a job's ending is about to be stored. If its callers will not be the ones to
    /// report that ending, their claims are dropped.
    ///
    /// The owner must ask for that write before it reads again. A reader that is woken now then has
    /// its read made right behind the commit, which saves it a round trip afterwards.
    pub fn ending(&mut self, completion: &Completion) -> Vec<Effect<J>> {
        let id = NoticeId::ending(completion.ended.job.id);
        if completion.notice.is_none() || !completion.is_for_caller() {
            self.remove_claims(id, |&(_, holder)| holder == Holder::Caller);
        }
        let will_be_offered = completion.notice.is_some() && !self.claims.contains_key(&id);
        Vec::from_iter(will_be_offered.then_some(Effect::WakeReaders))
    }

    /// A job's ending is on disk, or needs no storing. `is_new` is `false` for a repeat.
    pub fn ended(&mut self, completion: &Completion, is_new: bool) -> Vec<Effect<J>> {
        let mut effects = self.close(completion.ended.job.id);
        match completion.notice.clone().filter(|_| is_new) {
            Some(notice)
                if !completion.ended.job.background && self.claims.contains_key(&notice.id) =>
            {
                self.unannounced.insert(notice.id, notice);
            }
            Some(notice) => effects.extend(self.posted(notice)),
            None => {}
        }
        effects
    }

    /// A job is over, or its launch was refused.
    pub fn close(&mut self, id: JobId) -> Vec<Effect<J>> {
        let was_last = self.jobs.remove(&id).is_some() && self.jobs.is_empty();
        Vec::from_iter(was_last.then_some(Effect::WakeWaiters))
    }

    /// A notice is on disk.
    pub fn posted(&self, notice: Notice) -> Vec<Effect<J>> {
        vec![Effect::Announce(notice), Effect::WakeReaders]
    }

    /// Withholds a notice, which need not exist yet.
    pub fn claim(&mut self, id: NoticeId, token: Token, holder: Holder) {
        self.claims.entry(id).or_default().push((token, holder));
    }

    /// A claim's holder has gone. If the notice was not acknowledged, it is offered after all.
    pub fn release(&mut self, id: NoticeId, token: Token) -> Vec<Effect<J>> {
        let had_caller = self.has_caller(id);
        if !self.remove_claims(id, |&(held, _)| held == token) {
            return Vec::new();
        }
        let mut effects = Vec::new();
        if had_caller && !self.has_caller(id) {
            effects.extend(self.jobs.get(&id.job()).cloned().map(Effect::CallerLeft));
        }
        if !self.claims.contains_key(&id) {
            effects.extend(self.unannounced.remove(&id).map(Effect::Announce));
            effects.push(Effect::WakeReaders);
        }
        effects
    }

    /// Begins a quick acknowledgement, which is reported done before it is on disk. That is allowed
    /// only for notices that were never announced, because nothing but the call's own reply has
    /// seen them.
    ///
    /// If any of the notices is of another sort, this does nothing and gives `false`. The owner
    /// must then wait for the disk.
    pub fn settle(&mut self, ids: &[NoticeId]) -> bool {
        let can_settle = ids.iter().all(|id| self.unannounced.contains_key(id));
        if can_settle {
            self.unannounced.retain(|id, _| !ids.contains(id));
            self.settling.extend(ids);
        }
        can_settle
    }

    /// An acknowledgement of `ids` is on disk. `removed` are those that were in an inbox.
    pub fn acknowledged(
        &mut self,
        ids: &[NoticeId],
        removed: Vec<(SessionId, NoticeId)>,
    ) -> Vec<Effect<J>> {
        let mut effects = Vec::new();
        for (session, id) in removed {
            if self.unannounced.remove(&id).is_none() && !self.settling.contains(&id) {
                effects.push(Effect::Acknowledged(session, id));
            }
        }
        self.settling.retain(|id| !ids.contains(id));
        effects.push(Effect::WakeWaiters);
        effects
    }

    /// Whether a notice must be left out of lists and badges, as a foreground call's is until its
    /// claim lapses.
    pub fn is_hidden(&self, id: NoticeId) -> bool {
        // A notice enters `unannounced` only when the store reports its commit. Until then, the
        // caller's claim is what hides it.
        self.has_caller(id) || self.unannounced.contains_key(&id) || self.settling.contains(&id)
    }

    /// Takes over a conversation that has been linked to this one.
    pub fn absorb(&mut self, other: Self) -> Vec<Effect<J>> {
        let fresh: Vec<_> = other.names.into_iter().filter(|it| !self.names.contains(it)).collect();
        self.names.extend(fresh);
        self.jobs.extend(other.jobs);
        for (id, claims) in other.claims {
            self.claims.entry(id).or_default().extend(claims);
        }
        self.unannounced.extend(other.unannounced);
        self.settling.extend(other.settling);
        vec![Effect::WakeReaders]
    }

    fn has_caller(&self, id: NoticeId) -> bool {
        self.claims.get(&id).into_iter().flatten().any(|&(_, holder)| holder == Holder::Caller)
    }

    /// Removes the claims on a notice that `goes` picks, and gives whether there were any.
    fn remove_claims(&mut self, id: NoticeId, goes: impl Fn(&(Token, Holder)) -> bool) -> bool {
        let Some(claims) = self.claims.get_mut(&id) else { return false };
        let count = claims.extract_if(.., |claim| goes(claim)).count();
        if claims.is_empty() {
            self.claims.remove(&id);
        }
        count > 0
    }
}
