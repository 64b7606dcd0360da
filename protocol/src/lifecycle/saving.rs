//! Writing the marker, and going on once that is done.
//!
//! Only one write is in flight at a time. Requests that come meanwhile are queued, and share the
//! next write. So if the launch's write fails, no later write can leave a marker of that job.

use std::mem;

use super::{Detached, Effect, Lifecycle, Moment, Phase, Refusal, Write};
use crate::{Durable, Marker, Stop};

/// What follows a write.
#[derive(Debug)]
pub(super) enum Then<R> {
    /// The job is launched, or refused.
    Launch,
    /// The job that a person allowed is started.
    Start,
    /// The held job may run.
    Release,
    /// The job is in the background.
    Detach(Option<R>),
    /// The work is told to stop.
    Signal,
    /// The job is stopped, unless it is in the background by then.
    Interrupt(Stop),
    /// Only this request is answered.
    Answer(Option<R>),
}

#[derive(Debug)]
pub(super) struct Saves<R> {
    /// The number of the latest write. It is zero until the first.
    serial: u32,
    /// What follows the write in flight. It is empty if there is none.
    writing: Vec<Then<R>>,
    /// What follows the write after that.
    queued: Vec<Then<R>>,
    is_on_disk: bool,
}

impl<R> Saves<R> {
    pub(super) fn new(is_on_disk: bool) -> Self {
        Self { serial: 0, writing: Vec::new(), queued: Vec::new(), is_on_disk }
    }

    /// Whether a marker is known to be on disk.
    pub(super) fn is_on_disk(&self) -> bool {
        self.is_on_disk
    }

    /// Whether the store may hold a marker, which the ending must then remove.
    pub(super) fn may_be_on_disk(&self) -> bool {
        self.is_on_disk || self.serial > 0
    }

    pub(super) fn is_idle(&self) -> bool {
        self.writing.is_empty()
    }

    pub(super) fn is_detaching(&self) -> bool {
        self.writing.iter().chain(&self.queued).any(|then| matches!(then, Then::Detach(_)))
    }

    /// Adds to what follows the write in flight, of which there must be one.
    pub(super) fn after_next(&mut self, then: Then<R>) {
        self.writing.push(then);
    }

    /// Forgets what was to follow. Those who waited learn that the job has ended.
    pub(super) fn abandon(&mut self) {
        (self.writing, self.queued) = (Vec::new(), Vec::new());
    }
}

impl<R> Lifecycle<R> {
    pub(super) fn checkpoint(&mut self, durable: Option<Durable>, reply: R, now: Moment) {
        match durable {
            None if self.saves.is_on_disk => return self.reply(Some(reply), Ok(true)),
            None => {}
            durable => self.edit().durable = durable,
        }
        self.save(Then::Answer(Some(reply)), now);
    }

    pub(super) fn save(&mut self, then: Then<R>, now: Moment) {
        self.saves.queued.push(then);
        self.write_queued(now);
    }

    /// Repeats the write in flight, whose effect or answer may have been lost.
    pub(super) fn write_again(&mut self, now: Moment) {
        if !self.saves.is_idle() {
            self.write(now);
        }
    }

    fn write_queued(&mut self, now: Moment) {
        if self.saves.is_idle() && !self.saves.queued.is_empty() {
            self.saves.writing = mem::take(&mut self.saves.queued);
            self.write(now);
        }
    }

    fn write(&mut self, now: Moment) {
        self.update_shown_state();
        let mut marker = Marker::clone(&self.marker);
        if !marker.is_held() {
            marker.clocks.timeout = self.deadlines.time_left(now.steady);
        } else if marker.stop.is_none()
            && self.saves.writing.iter().any(|then| matches!(then, Then::Release))
        {
            marker.release(now);
        }
        if self.saves.writing.iter().any(|then| matches!(then, Then::Detach(_))) {
            (marker.detached, marker.job.background) = (Some(Detached::Deliberately), true);
        }
        let why = match self.saves.writing[0] {
            Then::Launch => Write::Launch,
            Then::Detach(_) => Write::Detach,
            Then::Release => Write::Release,
            Then::Signal => Write::Stop,
            Then::Start | Then::Interrupt(_) | Then::Answer(_) => Write::Checkpoint,
        };
        self.saves.serial += 1;
        self.emit(Effect::Record { serial: self.saves.serial, why, marker: Box::new(marker) });
    }

    pub(super) fn recorded(&mut self, serial: u32, outcome: Result<(), String>, now: Moment) {
        // After a panic a write is repeated. If the first try succeeded, the marker is on disk even
        // if the repeat fails, so every answer counts here.
        self.saves.is_on_disk |= outcome.is_ok();
        if serial != self.saves.serial {
            return;
        }
        let mut interrupt = None;
        for then in mem::take(&mut self.saves.writing) {
            match (then, outcome.clone()) {
                (Then::Launch, Err(why)) if !self.saves.is_on_disk => self.refuse(why),
                (Then::Launch, _) => self.begin(now),
                (Then::Start, Ok(())) => self.start(now),
                (Then::Start, Err(why)) => self.deny(why, now),
                (Then::Answer(reply), outcome) => {
                    self.reply(reply, outcome.map(|()| true).map_err(Refusal::Storage));
                }
                _ if !self.is_open() => {}
                (Then::Release, outcome) => self.release(outcome, now),
                // A failed write refuses the detach only if no marker is on disk. An older marker
                // is enough, because a restart puts every job that it finds in the background.
                (Then::Detach(reply), Err(why)) if !self.saves.is_on_disk => {
                    self.reply(reply, Err(Refusal::Storage(why)));
                }
                (Then::Detach(reply), _) => {
                    self.edit().detached = Some(Detached::Deliberately);
                    self.reply(reply, Ok(true));
                }
                (Then::Interrupt(stop), _) => interrupt = interrupt.or(Some(stop)),
                // The work is signalled even if the write failed, since stopping it may be the only
                // way to free the disk.
                (Then::Signal, _) => self.signal(now),
            }
        }
        self.write_queued(now);
        if let Some(stop) = interrupt {
            self.interrupt(stop, now);
        }
    }

    fn refuse(&mut self, why: String) {
        let refusal = Refusal::Storage(why);
        self.close(Phase::Refused(refusal.clone()));
        self.emit(Effect::Refuse(refusal));
    }
}
