//! The life of one job, as a pure function: (state, event, now) → (state, effects).
//!
//! The driver performs the effects in order and reports back with events. It must:
//!
//! - answer every [`Effect::Record`] with [`Event::Recorded`] or [`Event::RecordFailed`], in order;
//! - answer every [`Effect::StopDescendants`] with [`Event::DescendantsGone`];
//! - send [`Event::Tick`] no later than [`Lifecycle::next_deadline`].
//!
//! In return there is exactly one [`Effect::Complete`] or [`Effect::Refuse`], and nothing after it.
//! `now` is any monotonic clock that stands still while the machine sleeps.

mod deadlines;
#[cfg(test)]
mod tests;

use std::time::Duration;

use deadlines::{Deadlines, Due};

use crate::{Clocks, Ending, JobState, Stop, StopCause};

/// How long stopped work has to go, before it is killed or given up on.
pub const GRACE: Duration = Duration::from_secs(3);

/// What is fixed about a job when it is launched.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plan {
    /// It starts in the background.
    pub background: bool,
    /// It needs a marker from the start, even in the foreground.
    pub recorded: bool,
    /// It is nested in another job, so it is never detached and has no notice.
    pub nested: bool,
    /// Its tool is barred from the background.
    pub foreground_only: bool,
    /// The work runs its own timeouts, and alone orders finish, cancel and deadline.
    pub self_governed: bool,
    /// Its clocks.
    pub clocks: Clocks,
    /// How long it ran before it was recovered. Its caller waited that long too.
    pub age: Duration,
}

/// Why a job is in the background.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detached {
    /// By flag, by request or by the clock.
    Deliberately,
    /// Its caller's connection or host was lost. The caller may come back for it.
    CallerLost,
}

/// Why the marker is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// Before the work starts.
    Launch,
    /// Before the waiter is released.
    Detach,
    /// Before the work is signalled.
    Stop,
    /// Before something else that is durable refers to the job.
    Keep,
}

/// Something that happened to a job.
#[derive(Debug, Clone)]
pub enum Event {
    /// A write is on disk.
    Recorded(Write),
    /// A write failed, and was undone.
    RecordFailed(Write),
    /// The job should move to the background.
    Detach(Detached),
    /// The lost caller is back.
    Reattach,
    /// The job needs a marker, or a fresh one.
    Keep,
    /// The work made progress or printed.
    Activity,
    /// The job or a descendant began to wait on a person.
    Pause,
    /// One such wait is over.
    Resume,
    /// The job launched a nested call.
    Adopted,
    /// No nested call is left.
    DescendantsGone,
    /// The job should stop.
    Stop(Stop),
    /// The work returned.
    Finished(Ending),
    /// The work is gone without a word, for this reason.
    Lost(String),
    /// Time has passed.
    Tick,
}

/// Something that the driver must do.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Commit the marker as the job now stands.
    Record(Write),
    /// Start the work.
    Start,
    /// Tell the caller that the launch failed. Nothing ran and nothing is stored.
    Refuse,
    /// Tell the work to stop.
    Signal(StopCause),
    /// Stop the nested calls.
    StopDescendants,
    /// Let go of the work and deliver this ending: as a notice if the job is in the background,
    /// else to its waiter.
    Complete(Ending),
}

#[derive(Debug, Clone)]
enum Phase {
    Launching,
    Working,
    /// The ending is decided, and is held until the nested calls are gone.
    Draining(Box<Ending>),
    Over,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mode {
    Foreground,
    Detaching(Detached),
    Background(Detached),
    /// In the background for a lost caller, and on its way to being there deliberately.
    Staying,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Marker {
    Absent,
    Requested,
    Durable,
}

/// The state of one job.
#[derive(Debug, Clone)]
pub struct Lifecycle {
    plan: Plan,
    phase: Phase,
    mode: Mode,
    marker: Marker,
    /// How many `Write::Detach` are in flight. Only the last holds the mode as it stands.
    detach_writes: u32,
    deadlines: Deadlines,
    stop: Option<Stop>,
    has_descendants: bool,
}

impl Lifecycle {
    /// A new job.
    pub fn launch(plan: Plan, now: Duration) -> (Self, Vec<Effect>) {
        let mut job = Self::new(plan, plan.background.then_some(Detached::Deliberately), now);
        let effects =
            if plan.background || plan.recorded { job.record(Write::Launch) } else { job.start() };
        (job, effects)
    }

    /// A job found by its marker. [`Effect::Start`] then means: follow the work that already runs.
    pub fn recover(
        plan: Plan,
        detached: Option<Detached>,
        stop: Option<Stop>,
        now: Duration,
    ) -> (Self, Vec<Effect>) {
        let mut job = Self { stop, marker: Marker::Durable, ..Self::new(plan, detached, now) };
        // The work must find a recorded stop in place before it takes its first step.
        let mut effects = job.signal(now);
        effects.extend(job.start());
        (job, effects)
    }

    fn new(plan: Plan, detached: Option<Detached>, now: Duration) -> Self {
        let mut clocks = plan.clocks;
        if plan.self_governed {
            (clocks.timeout, clocks.idle_timeout) = (None, None);
        }
        clocks.background_after = (clocks.background_after.filter(|_| !plan.nested))
            .map(|delay| delay.saturating_sub(plan.age));
        Self {
            plan,
            phase: Phase::Launching,
            mode: detached.map_or(Mode::Foreground, Mode::Background),
            marker: Marker::Absent,
            detach_writes: 0,
            deadlines: Deadlines::start(clocks, now),
            stop: None,
            has_descendants: false,
        }
    }

    /// Takes one event.
    pub fn on(&mut self, event: Event, now: Duration) -> Vec<Effect> {
        match (&self.phase, event) {
            (Phase::Draining(ending), Event::DescendantsGone) => {
                return self.complete((**ending).clone());
            }
            (Phase::Draining(_), Event::Detach(Detached::CallerLost)) => {
                if self.is_recorded() && !self.plan.nested {
                    self.mode = Mode::Background(self.detached().unwrap_or(Detached::CallerLost));
                }
            }
            (Phase::Over | Phase::Draining(_), _) | (_, Event::DescendantsGone) => {}
            (_, Event::Recorded(write)) => return self.recorded(write, now),
            (_, Event::RecordFailed(write)) => return self.record_failed(write, now),
            (_, Event::Detach(why)) => return self.detach(why),
            (_, Event::Keep) => return self.record(Write::Keep),
            (_, Event::Stop(stop)) => return self.request_stop(stop, now),
            (_, Event::Finished(ending)) => return self.finished(ending),
            (_, Event::Lost(why)) => return self.lost(why),
            (_, Event::Tick) => return self.tick(now),
            (_, Event::Reattach) => {
                if self.detached() == Some(Detached::CallerLost) {
                    self.mode = Mode::Foreground;
                }
            }
            (_, Event::Activity) => self.deadlines.note_activity(now),
            (_, Event::Pause) => self.deadlines.pause(now),
            (_, Event::Resume) => self.deadlines.resume(now),
            (_, Event::Adopted) => self.has_descendants = true,
        }
        Vec::new()
    }

    /// The state to show until the ending is committed.
    pub fn state(&self) -> JobState {
        if self.stop.is_some() {
            JobState::Stopping
        } else if self.deadlines.is_paused() {
            JobState::Waiting
        } else {
            JobState::Running
        }
    }

    /// What was fixed at launch.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether the waiter has been released, so that the ending is a notice.
    pub fn is_background(&self) -> bool {
        matches!(self.mode, Mode::Background(_) | Mode::Staying)
    }

    /// Whether a detach waits for its marker.
    pub fn is_detaching(&self) -> bool {
        matches!(self.mode, Mode::Detaching(_) | Mode::Staying) && self.is_open()
    }

    /// Why the job is in the background, or on its way there.
    pub fn detached(&self) -> Option<Detached> {
        match self.mode {
            Mode::Foreground => None,
            Mode::Detaching(why) | Mode::Background(why) => Some(why),
            Mode::Staying => Some(Detached::Deliberately),
        }
    }

    /// Whether the ending is still undecided, or waits only for the work to go.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Launching | Phase::Working)
    }

    /// Whether the store may hold a marker, which the ending must remove.
    pub fn has_marker(&self) -> bool {
        self.marker != Marker::Absent
    }

    /// Whether a marker is known to be on disk.
    pub fn is_recorded(&self) -> bool {
        self.marker == Marker::Durable
    }

    /// The first request to stop.
    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// What is left of the timeout.
    pub fn time_left(&self, now: Duration) -> Option<Duration> {
        self.deadlines.time_left(now)
    }

    /// When the next [`Event::Tick`] is needed.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.deadlines.next(self.is_attended()).filter(|_| self.is_open()).map(|(at, _)| at)
    }

    fn is_attended(&self) -> bool {
        self.mode == Mode::Foreground
    }

    fn start(&mut self) -> Vec<Effect> {
        self.phase = Phase::Working;
        vec![Effect::Start]
    }

    fn record(&mut self, write: Write) -> Vec<Effect> {
        // A later write could land where the launch's failed, and leave a refused job a marker.
        if matches!(self.phase, Phase::Launching) && write != Write::Launch {
            return Vec::new();
        }
        if self.marker == Marker::Absent {
            self.marker = Marker::Requested;
        }
        self.detach_writes += u32::from(write == Write::Detach);
        vec![Effect::Record(write)]
    }

    fn recorded(&mut self, write: Write, now: Duration) -> Vec<Effect> {
        self.marker = Marker::Durable;
        self.detach_writes = self.detach_writes.saturating_sub((write == Write::Detach).into());
        match (write, &self.stop, self.mode) {
            (Write::Launch, None, Mode::Detaching(_)) => {
                [self.start(), self.record(Write::Detach)].concat()
            }
            (Write::Launch, None, _) => self.start(),
            (Write::Launch, Some(stop), _) => self.end(Ending::stopped(stop.cause)),
            (Write::Stop, ..) => self.signal(now),
            (Write::Detach, _, Mode::Detaching(_) | Mode::Staying) if self.detach_writes == 0 => {
                self.mode = self.detached().map_or(self.mode, Mode::Background);
                Vec::new()
            }
            (Write::Detach | Write::Keep, ..) => Vec::new(),
        }
    }

    fn record_failed(&mut self, write: Write, now: Duration) -> Vec<Effect> {
        match write {
            Write::Launch => {
                self.phase = Phase::Over;
                vec![Effect::Refuse]
            }
            // Stopping a job may be the only way to free the disk.
            Write::Stop => self.signal(now),
            // Recovery takes any marker for a background job's, so the older one will do.
            Write::Detach if self.marker == Marker::Durable => self.recorded(write, now),
            Write::Detach => {
                self.detach_writes = self.detach_writes.saturating_sub(1);
                if self.is_detaching() && self.detach_writes == 0 {
                    self.mode = Mode::Foreground;
                }
                Vec::new()
            }
            Write::Keep => Vec::new(),
        }
    }

    fn detach(&mut self, why: Detached) -> Vec<Effect> {
        // A lost caller overrides a bar or a stop: a notice is then the only way to tell anyone.
        let refused =
            why == Detached::Deliberately && (self.plan.foreground_only || self.stop.is_some());
        self.mode = match (self.detached(), why) {
            _ if self.plan.nested || refused => return Vec::new(),
            (None, _) => Mode::Detaching(why),
            // Or the caller's return would undo a detach that was reported done.
            (Some(Detached::CallerLost), Detached::Deliberately) if self.is_recorded() => {
                Mode::Staying
            }
            (Some(_), _) => return Vec::new(),
        };
        self.record(Write::Detach)
    }

    fn request_stop(&mut self, stop: Stop, now: Duration) -> Vec<Effect> {
        if self.stop.is_some() {
            return Vec::new();
        }
        self.stop = Some(stop);
        self.deadlines.clear();
        if self.has_marker() { self.record(Write::Stop) } else { self.signal(now) }
    }

    fn signal(&mut self, now: Duration) -> Vec<Effect> {
        let Some(stop) = &self.stop else { return Vec::new() };
        self.deadlines.clear();
        if !self.plan.self_governed {
            self.deadlines.start_grace(now + GRACE);
        }
        vec![Effect::Signal(stop.cause)]
    }

    fn tick(&mut self, now: Duration) -> Vec<Effect> {
        match (self.deadlines.take_due(now, self.is_attended()), &self.stop) {
            (Some(Due::Timeout), _) => self.request_stop(StopCause::Timeout.into(), now),
            (Some(Due::Idle), _) => self.request_stop(StopCause::IdleTimeout.into(), now),
            (Some(Due::Background), _) => self.detach(Detached::Deliberately),
            (Some(Due::Grace), Some(stop)) => self.end(Ending::abandoned(stop.cause)),
            (Some(Due::Grace) | None, _) => Vec::new(),
        }
    }

    fn finished(&mut self, ending: Ending) -> Vec<Effect> {
        match &self.stop {
            // The stop came first, so the result is late and is dropped.
            Some(stop) if !self.plan.self_governed => {
                self.end(Ending::after_stop(stop.cause, ending.stop_confirmed.unwrap_or(true)))
            }
            _ => self.end(ending),
        }
    }

    fn lost(&mut self, why: String) -> Vec<Effect> {
        match &self.stop {
            Some(stop) => self.end(Ending::abandoned(stop.cause)),
            None => self.end(Ending::interrupted(why)),
        }
    }

    /// Every way to end comes through here.
    fn end(&mut self, ending: Ending) -> Vec<Effect> {
        // A detach that is not on disk yet loses the race, and the waiter gets the result. But a
        // lost caller is no waiter, so its session gets a notice.
        if self.mode == Mode::Detaching(Detached::CallerLost) {
            self.mode = Mode::Background(Detached::CallerLost);
        }
        if !self.has_descendants {
            return self.complete(ending);
        }
        self.phase = Phase::Draining(Box::new(ending));
        vec![Effect::StopDescendants]
    }

    fn complete(&mut self, ending: Ending) -> Vec<Effect> {
        self.phase = Phase::Over;
        vec![Effect::Complete(ending)]
    }
}
