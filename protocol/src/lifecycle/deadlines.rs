//! A job's clocks, which stand still while it waits on a person, and its timers, which do not.

use std::time::Duration;

use crate::Clocks;

/// Which deadline has come. At the same instant, the earlier variant goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    /// A timer: a stop, or the storing of a failed start, has taken too long.
    GiveUp,
    /// A timer: the recoverer's first answer is late, or its next try is due.
    Search,
    /// A timer: the caller must have an answer now.
    Answer,
    Timeout,
    Idle,
    Background,
}

const TIMERS: [Due; 3] = [Due::GiveUp, Due::Search, Due::Answer];
const CLOCKS: [Due; 3] = [Due::Timeout, Due::Idle, Due::Background];
/// It also stands for a time that is over five centuries away.
const NEVER: u64 = u64::MAX;

#[derive(Debug, Clone)]
pub(super) struct Deadlines {
    /// When each is due, in the order of [`Due`]. It is in nanoseconds, or [`NEVER`], which takes half
    /// the room of an `Option<Duration>` in every job.
    at: [u64; 6],
    idle_period: Option<Duration>,
    /// Whether the runtime enforces the timeout. If the work enforces it instead, the time is still
    /// counted here, because the marker stores what is left.
    pub(super) runs_timeout: bool,
    /// Whether the runtime enforces the idle timeout.
    pub(super) runs_idle: bool,
    pauses: u32,
    paused_at: Duration,
}

impl Deadlines {
    pub(super) fn start(clocks: Clocks, now: Duration) -> Self {
        let after = |clock: Option<Duration>| clock.map(|period| now.saturating_add(period));
        let Clocks { timeout, idle_timeout, background_after } = clocks;
        Self {
            at: [None, None, None, after(timeout), after(idle_timeout), after(background_after)]
                .map(nanoseconds),
            idle_period: idle_timeout,
            runs_timeout: true,
            runs_idle: true,
            pauses: 0,
            paused_at: now,
        }
    }

    /// Starts the timeout and the idle timeout afresh, with these periods.
    pub(super) fn start_limits(&mut self, clocks: Clocks, now: Duration) {
        self.set(
            Due::Timeout,
            clocks.timeout.map(|period| self.clock_time(now).saturating_add(period)),
        );
        self.idle_period = clocks.idle_timeout;
        self.note_activity(now);
    }

    pub(super) fn set(&mut self, due: Due, at: Option<Duration>) {
        self.at[due as usize] = nanoseconds(at);
    }

    fn get(&self, due: Due) -> Option<Duration> {
        Some(self.at[due as usize]).filter(|&at| at != NEVER).map(Duration::from_nanos)
    }

    /// Sets a deadline, unless it is already set to an earlier time.
    pub(super) fn bring_forward(&mut self, due: Due, at: Option<Duration>) {
        self.set(due, self.get(due).into_iter().chain(at).min());
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    /// The time as the clocks see it, which stands still during a pause.
    fn clock_time(&self, now: Duration) -> Duration {
        if self.is_paused() { self.paused_at } else { now }
    }

    pub(super) fn note_activity(&mut self, now: Duration) {
        self.set(
            Due::Idle,
            self.idle_period.map(|period| self.clock_time(now).saturating_add(period)),
        );
    }

    pub(super) fn pause(&mut self, now: Duration) {
        self.paused_at = self.clock_time(now);
        self.pauses += 1;
    }

    pub(super) fn resume(&mut self, now: Duration) {
        if self.pauses == 1 {
            let waited = now.saturating_sub(self.paused_at);
            for clock in CLOCKS {
                self.set(clock, self.get(clock).map(|at| at.saturating_add(waited)));
            }
        }
        self.pauses = self.pauses.saturating_sub(1);
    }

    /// Stops the three clocks for good.
    pub(super) fn stop_clocks(&mut self) {
        CLOCKS.into_iter().for_each(|clock| self.set(clock, None));
        self.idle_period = None;
    }

    /// Turns every deadline off. What is left of the timeout can still be read, for the marker.
    pub(super) fn disarm(&mut self) {
        (self.runs_timeout, self.runs_idle) = (false, false);
        TIMERS.into_iter().chain([Due::Background]).for_each(|due| self.set(due, None));
    }

    pub(super) fn time_left(&self, now: Duration) -> Option<Duration> {
        self.get(Due::Timeout).map(|at| at.saturating_sub(self.clock_time(now)))
    }

    /// The next deadline, and when it is due. Those that move the job to the background count only
    /// while a caller waits (`is_attended`). If a lost caller comes back after one has passed, it
    /// is due at once.
    pub(super) fn next(&self, is_attended: bool) -> Option<(Duration, Due)> {
        let rings = |due: &Due| match due {
            Due::GiveUp | Due::Search => true,
            Due::Answer => is_attended,
            _ if self.is_paused() => false,
            Due::Timeout => self.runs_timeout,
            Due::Idle => self.runs_idle,
            Due::Background => is_attended,
        };
        let ringing = TIMERS.into_iter().chain(CLOCKS).filter(rings);
        ringing.filter_map(|due| Some((self.get(due)?, due))).min()
    }

    pub(super) fn take_due(&mut self, now: Duration, is_attended: bool) -> Option<Due> {
        let (_, due) = self.next(is_attended).filter(|&(at, _)| at <= now)?;
        self.set(due, None);
        Some(due)
    }
}

fn nanoseconds(at: Option<Duration>) -> u64 {
    at.and_then(|at| at.as_nanos().try_into().ok()).unwrap_or(NEVER)
}
