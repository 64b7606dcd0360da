//! A job's clocks, which stand still while it waits on a person.

use std::time::Duration;

use crate::Clocks;

/// Which deadline has come. At the same instant, the earlier variant goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    Grace,
    Timeout,
    Idle,
    Background,
}

#[derive(Debug, Clone)]
pub(super) struct Deadlines {
    timeout: Option<Duration>,
    idle: Option<Duration>,
    background: Option<Duration>,
    grace: Option<Duration>,
    idle_period: Option<Duration>,
    pauses: u32,
    paused_at: Duration,
}

impl Deadlines {
    pub(super) fn start(clocks: Clocks, now: Duration) -> Self {
        let after = |clock: Option<Duration>| clock.map(|period| now.saturating_add(period));
        Self {
            timeout: after(clocks.timeout),
            idle: after(clocks.idle_timeout),
            background: after(clocks.background_after),
            grace: None,
            idle_period: clocks.idle_timeout,
            pauses: 0,
            paused_at: now,
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    /// The time as the clocks see it.
    fn frozen(&self, now: Duration) -> Duration {
        if self.is_paused() { self.paused_at } else { now }
    }

    pub(super) fn note_activity(&mut self, now: Duration) {
        self.idle = self.idle_period.map(|period| self.frozen(now).saturating_add(period));
    }

    pub(super) fn pause(&mut self, now: Duration) {
        self.paused_at = self.frozen(now);
        self.pauses += 1;
    }

    pub(super) fn resume(&mut self, now: Duration) {
        if self.pauses == 1 {
            let waited = now.saturating_sub(self.paused_at);
            for deadline in [&mut self.timeout, &mut self.idle, &mut self.background] {
                *deadline = deadline.map(|at| at.saturating_add(waited));
            }
        }
        self.pauses = self.pauses.saturating_sub(1);
    }

    /// Stops the three clocks for good.
    pub(super) fn clear(&mut self) {
        (self.timeout, self.idle, self.idle_period, self.background) = (None, None, None, None);
    }

    pub(super) fn start_grace(&mut self, until: Duration) {
        self.grace = Some(until);
    }

    pub(super) fn time_left(&self, now: Duration) -> Option<Duration> {
        self.timeout.map(|at| at.saturating_sub(self.frozen(now)))
    }

    /// The background clock rings only for a caller that is there. One that comes back late finds it
    /// due.
    pub(super) fn next(&self, is_attended: bool) -> Option<(Duration, Due)> {
        let all = [
            (self.grace, Due::Grace),
            (self.timeout, Due::Timeout),
            (self.idle, Due::Idle),
            (self.background.filter(|_| is_attended), Due::Background),
        ];
        let running = all.into_iter().filter(|&(_, due)| due == Due::Grace || !self.is_paused());
        running.filter_map(|(at, due)| Some((at?, due))).min()
    }

    pub(super) fn take_due(&mut self, now: Duration, is_attended: bool) -> Option<Due> {
        let (_, due) = self.next(is_attended).filter(|&(at, _)| at <= now)?;
        match due {
            Due::Grace => self.grace = None,
            Due::Timeout => self.timeout = None,
            Due::Idle => self.idle = None,
            Due::Background => self.background = None,
        }
        Some(due)
    }
}
