//! Stopping a job, deciding its ending, and sending that on its way.

use std::{sync::Arc, time::Duration};

use super::{
    Delivery, Detached, Due, Effect, GRACE, Lifecycle, Moment, Phase, STOP_DEADLINE, Then,
    completion::is_answer,
};
use crate::{Ending, JobState, Marker, Stop};

/// When work cannot start, its launch is answered once that ending is stored, or after this long.
const FAILED_START_WAIT: Duration = Duration::from_secs(1);

impl<R> Lifecycle<R> {
    /// Stops the job. If several stops are requested, the first one's cause is kept. It is stored
    /// before the work is signalled, so that a restart can finish the stop.
    pub(super) fn request_stop(&mut self, stop: Stop, now: Moment) {
        self.is_stop_awaited = true;
        let is_first = self.marker.stop.is_none();
        if is_first {
            let marker = self.edit();
            marker.job.stopped_by.clone_from(&stop.by);
            marker.stop = Some(stop);
            self.deadlines.stop_clocks();
        }
        match self.phase {
            Phase::Unreachable | Phase::Suspended => self.abandon(now),
            // The marker is being written. `start` runs after that write, sees the stop, and starts
            // nothing.
            Phase::Launching | Phase::Permitted => {}
            Phase::Asking => self.start(now),
            _ if !is_first => {}
            _ if self.saves.may_be_on_disk() => self.save(Then::Signal, now),
            _ => self.signal(now),
        }
    }

    pub(super) fn signal(&mut self, now: Moment) {
        let Some(cause) = self.marker.stop.as_ref().map(|stop| stop.cause) else { return };
        self.start_stop_deadline(now);
        match self.phase {
            Phase::Searching { is_asking: false, .. } => self.search(),
            Phase::Searching { .. } => {}
            _ => self.emit(Effect::Signal(cause)),
        }
    }

    pub(super) fn start_stop_deadline(&mut self, now: Moment) {
        let limit = match (&self.phase, self.governance.stop_deadline) {
            (Phase::Searching { .. }, _) => STOP_DEADLINE,
            (_, Some(limit)) => limit,
            (_, None) if self.governance.decides_ending => STOP_DEADLINE,
            (_, None) => GRACE,
        };
        let at = (!limit.is_zero()).then(|| now.steady.saturating_add(limit));
        self.deadlines.set(Due::GiveUp, at);
    }

    pub(super) fn give_up(&mut self, now: Moment) {
        match self.is_open() {
            true => self.abandon(now),
            // The disk had room for the marker, but has none for the work or its ending. The job
            // exists all the same, so the launch is answered and the caller gets its id.
            false => self.answer_launch(),
        }
    }

    /// Ends a stopping job whose work was not seen to stop.
    pub(super) fn abandon(&mut self, now: Moment) {
        if let Some(stop) = &self.marker.stop {
            self.end(Ending::abandoned(stop.cause), now);
        }
    }

    pub(super) fn finished(&mut self, ending: Ending, now: Moment) {
        match (&self.phase, &self.marker.stop) {
            // The stop came first, so the result is late and is dropped.
            (Phase::Starting | Phase::Working, Some(stop)) if !self.governance.decides_ending => {
                let mut stopped =
                    Ending::after_stop(stop.cause, ending.stop_confirmed != Some(false));
                stopped.never_ran = ending.never_ran;
                // If the work itself reports that it was stopped, its result is kept, since that
                // may say how far it had come.
                stopped.result = ending.result.filter(|_| ending.stop_confirmed.is_some());
                self.end(stopped, now);
            }
            (Phase::Starting | Phase::Working, _) => self.end(ending, now),
            // The work has already been dropped, so its ending no longer counts.
            _ => {}
        }
    }

    pub(super) fn lost(&mut self, why: String, now: Moment) {
        if matches!(self.phase, Phase::Starting | Phase::Working) {
            self.end_lost(why, now);
        }
    }

    pub(super) fn end_lost(&mut self, why: String, now: Moment) {
        match &self.marker.stop {
            Some(stop) => self.end(Ending::abandoned(stop.cause), now),
            None => self.end(Ending::interrupted(why), now),
        }
    }

    pub(super) fn end_unstarted(&mut self, mut ending: Ending, now: Moment) {
        ending.never_ran = true;
        self.end(ending, now);
    }

    /// Every way to end comes through here.
    pub(super) fn end(&mut self, mut ending: Ending, now: Moment) {
        ending.at.get_or_insert(now.wall);
        if self.marker.is_held() {
            ending.never_ran = true;
            ending.stop_confirmed = ending.stop_confirmed.map(|_| true);
        }
        if ending.state() == JobState::Cancelled {
            ending.error = self.marker.why_cancelled.clone().or(ending.error);
        }
        self.close(Phase::Draining(Arc::new(ending)));
        if !self.is_launched && self.saves.is_on_disk() {
            self.deadlines.set(Due::GiveUp, Some(now.steady + FAILED_START_WAIT));
        }
        match self.has_descendants {
            true => self.emit(Effect::StopDescendants),
            false => self.descendants_gone(),
        }
    }

    /// Moves to a phase in which the job has no work, no clocks and no more writes.
    pub(super) fn close(&mut self, phase: Phase) {
        self.phase = phase;
        self.deadlines.disarm();
        self.saves.abandon();
        self.emit(Effect::DropWork);
    }

    pub(super) fn descendants_gone(&mut self) {
        let Phase::Draining(ending) = &self.phase else { return };
        let mut marker = Marker::clone(&self.marker);
        // A relay is a job whose result only repeats other jobs' notices. If its caller is lost,
        // those notices are offered again, so a notice of its own would give the same news twice.
        let only_relays =
            self.is_relay && marker.detached != Some(Detached::Deliberately) && is_answer(ending);
        marker.detached = marker.detached.filter(|_| !only_relays);
        marker.job.background = marker.detached.is_some();
        let caller_may_miss_it = marker.job.background || self.has_remote_caller;
        let delivery = Arc::new(Delivery {
            has_notice: caller_may_miss_it && marker.job.parent.is_none() && !only_relays,
            has_marker: self.saves.may_be_on_disk(),
            ending: ending.clone(),
            marker,
        });
        self.phase = Phase::Delivering(delivery.clone());
        self.emit(Effect::Deliver(delivery));
    }
}
