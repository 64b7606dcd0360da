//! Who is told of a notice: everyone until it is acknowledged, and nobody while it is claimed.

use outlast_protocol::{
    Notice, NoticeId,
    session::{Effect, Offer},
};

use crate::{
    step::Read,
    world::{Claim, Owner, Reader, World},
};

impl World<'_> {
    /// The notices of a conversation that nobody has told yet.
    pub(super) fn untold(&self, home: usize) -> impl Iterator<Item = &Notice> {
        self.ledger.inbox.iter().filter(move |it| {
            self.home(self.job_of(it.id.job())) == home && !self.host.notices.told.contains(&it.id)
        })
    }

    /// The notices of a conversation that nobody has told yet, and that nobody has claimed.
    pub(crate) fn on_offer(&self, home: usize) -> impl Iterator<Item = &Notice> {
        self.untold(home).filter(|notice| !self.is_claimed(notice.id))
    }

    pub(super) fn is_claimed(&self, id: NoticeId) -> bool {
        self.host.claims.iter().any(|claim| claim.id == id && !claim.is_void)
    }

    /// Whether this is the ending of a foreground call whose caller still waits.
    pub(super) fn is_awaited(&self, notice: &Notice) -> bool {
        let job = self.job_of(notice.id.job());
        let is_foreground =
            self.ledger.finished.get(&job).is_some_and(|it| !it.ended.job.background);
        let claims = &self.host.claims;
        is_foreground
            && !self.jobs[job].facts.life.was_left
            && claims.iter().any(|it| it.id == notice.id && it.owner == Owner::Caller(job))
    }

    pub(crate) fn watch_session(&mut self, effect: &Effect<usize>) {
        match effect {
            Effect::CallerLeft(job) => {
                let is_caller = |it: &Claim| it.owner == Owner::Caller(*job) && !it.is_void;
                let is_left = !self.host.claims.iter().any(is_caller);
                let is_over = self.jobs[*job].facts.life.delivery.is_some();
                self.check(is_left || is_over, "a job loses its caller only with the last one");
            }
            Effect::Announce(notice) => {
                let is_new = self.host.notices.announced.insert(notice.id);
                let is_told = self.host.notices.told.contains(&notice.id);
                self.check(
                    is_new && !is_told,
                    "a notice is announced once, and not after it is told",
                );
                self.check(!self.is_awaited(notice), "a foreground ending is its caller's alone");
            }
            Effect::Acknowledged(_, id) => {
                let was_announced = self.host.notices.announced.remove(id);
                self.check(was_announced, "only a notice that was announced is seen to go");
            }
            Effect::WakeReaders | Effect::WakeWaiters => {}
        }
    }

    pub(crate) fn watch_settlement(&mut self, ids: &[NoticeId]) {
        let notices = &self.host.notices;
        let is_private = |id| !notices.announced.contains(id) && !notices.offered.contains(id);
        let is_safe = ids.iter().all(is_private);
        self.check(is_safe, "a notice that others know is acknowledged on disk first");
        let session = self.session(self.home(self.job_of(ids[0].job())));
        self.check(ids.iter().all(|&id| session.is_hidden(id)), "a settled notice is in no list");
        self.count(true, "endings settled without a sync");
    }

    pub(crate) fn watch_offer(&mut self, number: usize, offer: &Offer) {
        let Reader { session, read, seen, before: (jobs, notices), .. } =
            &self.host.readers[number];
        let (home, read, given) = (self.homes[*session], *read, &offer.notices);
        let is_free = |it: &Notice| {
            let is_taken = self.is_claimed(it.id) || self.host.notices.told.contains(&it.id);
            !is_taken && self.home(self.job_of(it.id.job())) == home
        };
        let is_fit = |it: &Notice| !(seen.contains(&it.id) || read == Read::Untasked && it.by_task);
        let is_wanted = |it: &Notice| is_fit(it) && (it.wake || read != Read::Waking);
        let due: Vec<_> =
            self.on_offer(home).filter(|it| notices.contains(&it.id) && is_wanted(it)).collect();
        let is_whole = due.iter().all(|it| given.contains(it));
        let is_enough = is_whole || read != Read::All && !given.is_empty();
        let is_never =
            matches!(read, Read::Waking | Read::Any) && given.is_empty() && !offer.may_come;
        let is_old = |it: &Notice| jobs.contains(&self.job_of(it.id.job()));
        let can_come = self.untold(home).any(|it| is_old(it) && is_wanted(it))
            || jobs.iter().any(|&job| self.is_unfinished(job));
        let has_waking = self.host.readers[number].has_waking;
        let is_needless = read == Read::Waking && !given.is_empty() && !has_waking;
        let is_gone = |id: &NoticeId| self.untold(home).all(|it| it.id != *id);
        let checks = [
            (given.iter().all(is_free), "a notice that is claimed or told is offered to nobody"),
            (given.iter().all(is_fit), "a reader gets only what it asked for"),
            (!is_needless, "a quiet notice wakes nobody"),
            (is_enough, "a notice is offered until it is acknowledged"),
            (!(is_never && can_come), "a waiter gives up only if nothing can come"),
            (offer.gone.iter().all(is_gone), "a stream forgets only what has left the inbox"),
        ];
        checks.into_iter().for_each(|(holds, promise)| self.check(holds, promise));
        self.count(!is_whole, "reads that filled their batch");
        self.count(is_never, "waiters told that nothing can come");
        self.host.notices.offered.extend(given.iter().map(|notice| notice.id));
    }

    pub(super) fn is_unfinished(&self, job: usize) -> bool {
        self.jobs[job].actor.is_some() && !self.jobs[job].facts.life.is_closed
    }
}
