//! A job that waits for a queue or for other jobs.
//!
//! Its work is started at once, so that it can keep what is never written to disk, but does nothing
//! until [`Effect::Release`]. That comes only once the marker says so. A marker that is still held is
//! therefore proof that nothing ran.

use super::{Effect, Lifecycle, Moment, Then};
use crate::{Marker, StopCause, waiting::Verdict};

impl<R> Lifecycle<R> {
    pub(super) fn apply_verdict(&mut self, verdict: Verdict, now: Moment) {
        let held = self.job().waits_for.as_deref().filter(|_| self.marker.is_held());
        let Some(known) = held else { return };
        match verdict {
            _ if self.marker.stop.is_some() => {}
            Verdict::Wait(waits_for) if waits_for == *known => {}
            Verdict::Wait(waits_for) => {
                let has_fewer_jobs = waits_for.jobs != known.jobs;
                self.edit().job.waits_for = Some(waits_for.into());
                // A job that has succeeded may be pruned before the next restart asks about it.
                if has_fewer_jobs && self.saves.may_be_on_disk() {
                    self.save(Then::Answer(None), now);
                }
            }
            Verdict::Run if self.saves.may_be_on_disk() => self.save(Then::Release, now),
            Verdict::Run => self.release(Ok(()), now),
            Verdict::Never(why) => self.cancel_held(why, now),
        }
    }

    /// Follows the write of a marker that is no longer held.
    pub(super) fn release(&mut self, written: Result<(), String>, now: Moment) {
        match written {
            _ if !self.marker.is_held() || self.marker.stop.is_some() => {}
            Ok(()) => {
                self.edit().release(now);
                self.deadlines.start_limits(self.marker.clocks, now.steady);
                self.emit(Effect::Release);
            }
            Err(why) => {
                self.cancel_held(
                    format!("it never ran, because that cannot be stored: {why}"),
                    now,
                );
            }
        }
    }

    fn cancel_held(&mut self, why: String, now: Moment) {
        self.edit().why_cancelled = Some(why);
        self.request_stop(StopCause::Cancel.into(), now);
    }
}

impl Marker {
    /// From here on the job's time counts as its run.
    pub(super) fn release(&mut self, now: Moment) {
        (self.job.waits_for, self.job.started_at) = (None, now.wall);
    }
}
