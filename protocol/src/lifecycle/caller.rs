//! Foreground and background: who waits for the job, and what happens when they stop waiting.

use super::{Attendance, Detached, Due, Lifecycle, Moment, Refusal, Then};
use crate::{Stop, StopCause};

impl<R> Lifecycle<R> {
    /// Moves the job to the background. A placeholder promises a notice, so the job counts as
    /// detached only once its marker is on disk. If the job ends before that, the caller gets the
    /// result instead.
    pub(super) fn detach(&mut self, reply: Option<R>, now: Moment) {
        let (marker, id) = (&self.marker, self.job().id);
        let is_detached = marker.detached.is_some();
        let outcome = if marker.job.parent.is_some() {
            Err(Refusal::Conflict(format!("{id} is a nested call; move the job that made it")))
        } else if marker.foreground_only && !is_detached {
            Err(Refusal::Conflict(format!("the tool of {id} is barred from the background")))
        } else if marker.foreground_only
            || marker.stop.is_some()
            || marker.detached == Some(Detached::Deliberately)
        {
            Ok(is_detached)
        } else {
            // This also covers a job that is in the background only because its caller was lost.
            // That caller may come back, which would bring the job to the foreground after this
            // detach was reported done. Marking the job as deliberately detached prevents that.
            return self.save(Then::Detach(reply), now);
        };
        self.reply(reply, outcome);
    }

    pub(super) fn caller_left(&mut self, now: Moment) {
        // A shutdown drops suspended work, and with it the handles of the calls that the work was
        // waiting for. Nobody chose to cancel those calls, so they go on.
        if self.closing.is_some() {
            return;
        }
        if !self.has_remote_caller {
            self.interrupt(StopCause::CallerLeft.into(), now);
        } else if self.marker.detached.is_none() && self.job().parent.is_none() {
            // This needs no write, because a restart treats every foreground job as one whose
            // caller was lost.
            self.edit().detached = Some(Detached::CallerLost);
        }
    }

    pub(super) fn attend(&mut self, caller: Attendance, reply: R) {
        if self.marker.detached == Some(Detached::CallerLost) {
            self.edit().detached = None;
            self.has_remote_caller = false;
            self.deadlines.set(Due::Answer, None);
        }
        // An earlier caller may still be waiting too. So the job still counts as having a remote
        // caller if it had one, and the earlier of the two deadlines holds.
        self.has_remote_caller |= caller.is_remote;
        self.deadlines.bring_forward(Due::Answer, caller.answer_by);
        self.reply(Some(reply), Ok(true));
    }

    pub(super) fn interrupt(&mut self, stop: Stop, now: Moment) {
        if self.saves.is_detaching() {
            // A detach is being written. If it succeeds, the job must survive this interrupt, and
            // if it fails, the job must stop. So the interrupt is handled again after the write.
            self.saves.after_next(Then::Interrupt(stop));
        } else if self.marker.detached.is_none() {
            self.request_stop(stop, now);
        }
    }
}
