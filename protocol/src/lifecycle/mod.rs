//! The whole life of one job, as a pure function: (state, event, now) → effects.
//!
//! [`Lifecycle`] decides everything from the launch to the delivered ending, and after a restart
//! too. Its owner, the Job actor or the simulation, performs each [`Effect`] in order and reports
//! back with the [`Event`] that the effect names. It also sends [`Event::Tick`] no later than
//! [`Lifecycle::next_deadline`].
//!
//! ```text
//! launch ─▶ Launching ─▶ (Asking ─▶ Permitted) ─▶ Starting ─▶ Working ─▶ Draining ─▶ Delivering
//! recover ─▶ Searching or Unreachable ────────────────────────▶ ┘
//! ```
//!
//! This file has the state and the dispatch. Each of the others has the rules of one subject.

mod caller;
mod completion;
mod deadlines;
mod ending;
mod events;
mod holding;
mod launch;
mod recovery;
mod saving;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

pub use completion::{Completion, Delivery, Excerpt};
use deadlines::{Deadlines, Due};
pub use events::{
    Attendance, Detached, Effect, Event, Found, Governance, Moment, RecoveryAction, Refusal,
    Update, Write,
};
pub use launch::Plan;
use saving::{Saves, Then};

use crate::{Clocks, Ending, Job, JobState, Marker, StopCause, WaitsFor};

/// How long stopped work has to go, before it is killed or given up on.
pub const GRACE: Duration = Duration::from_secs(3);
/// How long a stop may take when another process carries it out, or when the work must be found first.
pub const STOP_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug)]
enum Phase {
    /// Its first marker is being written.
    Launching,
    /// A person is being asked whether it may run.
    Asking,
    /// The person allowed it, and that is being written to the marker.
    Permitted,
    /// The work was started, and has not yet confirmed that.
    Starting,
    Working,
    /// Its recoverer is being asked for its work, or will be again after a pause.
    Searching {
        failures: u32,
        is_asking: bool,
    },
    /// Nothing in this runtime can find its work.
    Unreachable,
    /// A shutdown has dropped its work, which the next start resumes.
    Suspended,
    /// The ending is decided, and is held until the nested calls are gone.
    Draining(Arc<Ending>),
    /// The ending is on its way to the session.
    Delivering(Arc<Delivery>),
    /// The first marker could not be written, so there is no job.
    Refused(Refusal),
}

/// The state of one job. `R` is whatever its owner answers a request with.
#[derive(Debug)]
pub struct Lifecycle<R> {
    /// The job, and all that a restart needs. It is shared with those who were shown it.
    marker: Arc<Marker>,
    phase: Phase,
    governance: Governance,
    deadlines: Deadlines,
    saves: Saves<R>,
    /// Whether its caller is another process, which can die with the result unread.
    has_remote_caller: bool,
    /// Whether its result only passes on other jobs' endings.
    is_relay: bool,
    /// Whether a stop was asked for in this runtime, and not only found in the marker.
    is_stop_awaited: bool,
    has_descendants: bool,
    is_launched: bool,
    recovery: Option<RecoveryAction>,
    /// Set once a shutdown has begun, with those who wait for the job to be safe to leave.
    closing: Option<Vec<R>>,
    /// What the event that is being handled has led to so far.
    effects: Vec<Effect<R>>,
}

impl<R> Lifecycle<R> {
    fn new(marker: Marker, phase: Phase, mut deadlines: Deadlines, saves: Saves<R>) -> Self {
        if marker.is_held() {
            deadlines.start_limits(Clocks::default(), Duration::ZERO);
        }
        Self {
            has_descendants: marker.job.child_session.is_some(),
            marker: Arc::new(marker),
            phase,
            governance: Governance::default(),
            deadlines,
            saves,
            has_remote_caller: false,
            is_relay: false,
            is_stop_awaited: false,
            is_launched: false,
            recovery: None,
            closing: None,
            effects: Vec::new(),
        }
    }

    /// Takes one event. A request that comes too late is dropped, which tells its sender that the
    /// job has ended.
    pub fn on(&mut self, event: Event<R>, now: Moment) -> Vec<Effect<R>> {
        match event {
            Event::Tick => self.tick(now),
            Event::Revive => self.revive(now),
            Event::DescendantsGone => self.descendants_gone(),
            Event::Suspend(reply) => self.suspend(reply, now),
            Event::Shutdown(reply) => self.shut_down(reply, now),
            Event::Recorded(serial, outcome) => self.recorded(serial, outcome, now),
            // A suspended job still obeys a stop. Whoever asked for the stop waits for the ending,
            // and a shutdown may in turn be waiting for them.
            Event::Stop(stop) if matches!(self.phase, Phase::Suspended) => {
                self.request_stop(stop, now);
            }
            // The ending is decided, and what comes late changes nothing.
            _ if !self.is_open() => {}

            Event::Permitted(verdict) => self.permitted(verdict, now),
            Event::Verdict(verdict) => self.apply_verdict(verdict, now),
            Event::Started => self.started(),
            Event::Found(found) => self.found(found, now),
            Event::Finished(ending) => self.finished(ending, now),
            Event::Lost(why) => self.lost(why, now),

            Event::Attend(attendance, reply) => self.attend(attendance, reply),
            Event::CallerLeft => self.caller_left(now),
            Event::Detach(reply) => self.detach(Some(reply), now),
            Event::Interrupt(stop) => self.interrupt(stop, now),
            Event::Stop(stop) => self.request_stop(stop, now),

            Event::Checkpoint(durable, reply) => self.checkpoint(durable, reply, now),
            Event::Adopt { needs_marker, reply } => self.adopt(needs_marker, reply, now),
            Event::Update(update) => self.update(update, now),
            Event::Pause => self.deadlines.pause(now.steady),
            Event::Resume => self.deadlines.resume(now.steady),
        }
        self.take_effects()
    }

    /// The job as it stands, with the rest of its marker.
    pub fn marker(&self) -> &Arc<Marker> {
        &self.marker
    }

    /// The job as it stands. It shows no ending: that is shown only once it is on disk.
    pub fn job(&self) -> &Job {
        &self.marker.job
    }

    /// Whether the launch can be answered: the marker, if one is needed, is on disk, and the work
    /// has started or waits for a person.
    pub fn is_launched(&self) -> bool {
        self.is_launched
    }

    /// What recovery has made of the job so far. It is `None` until the recoverer's first answer is
    /// in or overdue.
    pub fn recovery(&self) -> Option<RecoveryAction> {
        self.recovery
    }

    /// Whether the ending is still undecided.
    pub fn is_open(&self) -> bool {
        !matches!(
            self.phase,
            Phase::Suspended | Phase::Draining(_) | Phase::Delivering(_) | Phase::Refused(_)
        )
    }

    /// When the next [`Event::Tick`] is needed, on the steady clock.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.deadlines.next(self.marker.detached.is_none()).map(|(at, _)| at)
    }

    fn tick(&mut self, now: Moment) {
        match self.deadlines.take_due(now.steady, self.marker.detached.is_none()) {
            Some(Due::GiveUp) => self.give_up(now),
            Some(Due::Search) => self.search_is_due(),
            Some(Due::Timeout) => self.request_stop(StopCause::Timeout.into(), now),
            Some(Due::Idle) => self.request_stop(StopCause::IdleTimeout.into(), now),
            Some(Due::Background | Due::Answer) => self.detach(None, now),
            None => {}
        }
    }

    fn update(&mut self, update: Update, now: Moment) {
        match update {
            Update::Activity(progress) => {
                self.deadlines.note_activity(now.steady);
                let job = &mut self.edit().job;
                job.progress = progress.or(job.progress.take());
            }
            Update::Log(path) => {
                self.edit().job.log_path = Some(path);
                // With a marker, the log is found after a crash and is pruned with the job.
                self.save(Then::Answer(None), now);
            }
            Update::Ready => self.edit().job.ready = true,
            Update::Asked(question) => self.edit().job.questions.push(*question),
            Update::Answered(id) => self.edit().job.questions.retain(|open| open.id != id),
            Update::Relay => self.is_relay = true,
            // A held job has not been sent to the other machine yet, so it cannot be waiting there.
            Update::WaitsElsewhere(_) | Update::BeganElsewhere(_) if self.marker.is_held() => {}
            Update::WaitsElsewhere(reason) => {
                let waits_for = WaitsFor { reason: Some(reason), ..WaitsFor::default() };
                if self.job().waits_for.as_deref() != Some(&waits_for) {
                    self.edit().job.waits_for = Some(waits_for.into());
                }
            }
            Update::BeganElsewhere(at) => {
                let job = &mut self.edit().job;
                (job.waits_for, job.started_at) = (None, at.max(job.started_at));
            }
            Update::OutOfReach(why) => {
                let error = why.map(|why| format!("it cannot be followed: {why}"));
                if error != self.job().error {
                    self.edit().job.error = error;
                }
            }
        }
    }

    fn emit(&mut self, effect: Effect<R>) {
        self.effects.push(effect);
    }

    fn reply(&mut self, reply: Option<R>, outcome: Result<bool, Refusal>) {
        self.effects.extend(reply.map(|reply| Effect::Reply(reply, outcome)));
    }

    /// Puts [`Effect::Show`] before all other effects, so that whoever gets a reply finds the job
    /// up to date.
    fn show(&mut self) {
        if !matches!(self.effects.first(), Some(Effect::Show)) {
            self.effects.insert(0, Effect::Show);
        }
    }

    fn edit(&mut self) -> &mut Marker {
        self.show();
        Arc::make_mut(&mut self.marker)
    }

    /// Updates `job.state` and `job.background`, which are derived from the rest of the state.
    fn update_shown_state(&mut self) {
        let state = match self.marker.stop {
            Some(_) => JobState::Stopping,
            // The job shows as waiting from the start, although its question pauses the clocks only
            // a moment later.
            None if matches!(self.phase, Phase::Asking) => JobState::Waiting,
            None if self.deadlines.is_paused() || self.job().waits_for.is_some() => {
                JobState::Waiting
            }
            None => JobState::Running,
        };
        let shown = (state, self.marker.detached.is_some());
        if shown != (self.job().state, self.job().background) {
            let job = &mut self.edit().job;
            (job.state, job.background) = shown;
        }
    }

    fn take_effects(&mut self) -> Vec<Effect<R>> {
        self.update_shown_state();
        self.answer_shutdown();
        std::mem::take(&mut self.effects)
    }
}
