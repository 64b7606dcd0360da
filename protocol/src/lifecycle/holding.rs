//! A job that waits for a queue or for other jobs.
//!
//! Such a job is *held*. Its work is started at once, so that it can keep in memory what is never
//! written to disk, such as the caller's environment. But the work does nothing until
//! [`Effect::Release`], which comes only after the marker has been stored as released. So if a
//! restart finds a marker that is still held, nothing ran.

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
                // One of the awaited jobs has succeeded. That is stored now, because the job may
                // have been pruned by the time that a restart asks how it ended.
                if has_fewer_jobs && self.saves.may_be_on_disk() {
                    self.save(Then::Answer(None), now);
                }
            }
            Verdict::Run if self.saves.may_be_on_disk() => self.save(Then::Release, now),
            Verdict::Run => self.release(Ok(()), now),
            Verdict::Never(why) => self.cancel_held(why, now),
        }
    }

    /// Lets the work run, now that the released marker has been written. If the write failed,
    /// cancels the job.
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
    /// Marks the job as no longer waiting. Its elapsed time counts from now.
    pub(super) fn release(&mut self, now: Moment) {
        (self.job.waits_for, self.job.started_at) = (None, now.wall);
    }
}
