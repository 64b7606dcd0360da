//! The supervisor's side of waiting: it feeds the waiting room, and passes on its verdicts.

use actix::{Context, Handler, Message};
use outlast_protocol::{JobId, Marker};

use super::{
    mail::{Event, WantsVerdict},
    supervisor::JobSupervisor,
};
use crate::{Error, JobHandle};

impl JobSupervisor {
    /// Gives a job that is about to be launched its first verdict. `after` are the jobs it waits for.
    pub(super) fn enter_waiting_room(&mut self, marker: &mut Marker, after: &[JobHandle]) {
        if !marker.is_held() {
            return;
        }
        self.waiting.enter(marker);
        // The room hears of an unfinished job's ending when that job retires. For those that have
        // ended already, it must be told now.
        for job in after.iter().map(JobHandle::job).filter(|job| job.state.is_final()) {
            self.waiting.ended(job.id, Some(job.state));
        }
        for (id, verdict) in self.waiting.advance() {
            match id == marker.job.id {
                true => marker.settle_hold(verdict),
                false => self.table.tell(id, Event::Verdict(verdict)),
            }
        }
    }

    pub(super) fn pass_on_verdicts(&mut self) {
        for (id, verdict) in self.waiting.advance() {
            self.table.tell(id, Event::Verdict(verdict));
        }
    }

    /// Refuses a job that would wait for one of the jobs that called it, since each could then wait
    /// for the other for ever.
    pub(super) fn check_deadlock(&self, marker: &Marker) -> Result<(), Error> {
        let job = &marker.job;
        if !marker.is_held() {
            return Ok(());
        }
        let callers = self.table.callers(job.parent.or(marker.launcher));
        let caller_among = |jobs: &[JobId]| callers.iter().find(|&it| jobs.contains(it));
        if let Some(caller) = caller_among(&job.after) {
            return match marker.detached {
                Some(_) => Ok(()),
                None => Err(Error::Conflict(format!(
                    "it is to run after {caller}, which would be waiting for it; start it in the background"
                ))),
            };
        }
        let Some(queue) = &job.queue else { return Ok(()) };
        caller_among(&self.waiting.holders_if_full(queue)).map_or(Ok(()), |caller| {
            Err(Error::Conflict(format!(
                "the queue {queue} is full, and this call comes from {caller}, which has a place in \
                 it, so the two could wait for each other for ever. Leave out the queue, or start it \
                 in the background after {caller}"
            )))
        })
    }
}

impl Handler<WantsVerdict> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, WantsVerdict(id): WantsVerdict, _: &mut Context<Self>) {
        self.waiting.ready(id);
        self.pass_on_verdicts();
    }
}

/// The sizes of the queues may have changed.
pub(crate) struct Resize;

impl Message for Resize {
    type Result = ();
}

impl Handler<Resize> for JobSupervisor {
    type Result = ();

    fn handle(&mut self, Resize: Resize, _: &mut Context<Self>) {
        self.waiting.resize(self.link.policies.lock().queues());
        self.pass_on_verdicts();
    }
}
