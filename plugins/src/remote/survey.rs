//! Asking a scheduler about all our jobs at once, and seldom.
//!
//! An ending is read from the job's files, which costs the scheduler nothing. A survey only tells why a
//! job waits, and finds those that ended with no record.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use outlast_actors::JobId;
use parking_lot::Mutex;

use super::{engine::EngineState, link::Link, script::Script};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Survey {
    link: Arc<Link>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When the last good survey was asked for, and what it listed.
    latest: Option<(Instant, HashMap<JobId, EngineState>)>,
    /// When a job was last submitted or stopped.
    last_change: Option<Instant>,
    /// When the last survey ended, well or not.
    ended: Option<Instant>,
    is_under_way: bool,
}

/// The pause after a survey. It grows with `calm`, the time since a job was last submitted or
/// stopped.
fn pause(calm: Duration) -> Duration {
    (calm / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

impl Survey {
    pub(super) fn new(link: Arc<Link>) -> Arc<Self> {
        Arc::new(Self { link, state: Mutex::default() })
    }

    /// Brings the next survey forward.
    pub(super) fn expect_change(&self) {
        self.state.lock().last_change = Some(Instant::now());
    }

    /// What the engine has said of a job since it was submitted, if anything.
    pub(super) fn engine_state(&self, job: JobId, submitted: Instant) -> Option<EngineState> {
        let Some(scheduler) = self.link.place.engine().scheduler() else {
            return Some(EngineState::Absent("its wrapper is not to be found".into()));
        };
        let state = self.state.lock();
        let (_, jobs) = state.latest.as_ref().filter(|(asked, _)| *asked >= submitted)?;
        let unlisted = || EngineState::Absent(format!("{scheduler} does not list it"));
        Some(jobs.get(&job).cloned().unwrap_or_else(unlisted))
    }

    pub(super) fn renew_if_due(self: &Arc<Self>) {
        let (engine, mut state) = (self.link.place.engine(), self.state.lock());
        let is_due = state.ended.zip(state.last_change).is_none_or(|(ended, last_change)| {
            ended.elapsed() >= pause(ended.saturating_duration_since(last_change))
        });
        if engine.scheduler().is_none() || !is_due || state.is_under_way {
            return;
        }
        state.is_under_way = true;
        let (survey, asked) = (self.clone(), Instant::now());
        tokio::spawn(async move {
            let request = Script::new(format!("survey_{}", engine.name()));
            let listing = survey.link.ask_slowly(request).await.and_then(|it| it.text());
            let mut state = survey.state.lock();
            (state.is_under_way, state.ended) = (false, Some(Instant::now()));
            match listing {
                Ok(listing) => state.latest = Some((asked, engine.read_survey(&listing))),
                Err(why) => tracing::warn!(why, "the scheduler did not list its jobs"),
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_calm_hour_costs_the_scheduler_about_one_request_a_minute() {
        let times = std::iter::successors(Some(Duration::ZERO), |&at| Some(at + pause(at)));
        assert_eq!(times.take_while(|&at| at < Duration::from_hours(1)).count(), 69);
    }
}
