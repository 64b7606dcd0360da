//! A job across the life of its runtime: a shutdown, a restart, and a panic of its actor.
//!
//! Recovery never starts work anew, and changes nothing that a second recovery would need.

use std::time::Duration;

use super::{
    Deadlines, Detached, Due, Effect, Found, Lifecycle, Moment, Phase, RecoveryAction, Saves, Then,
};
use crate::{Ending, JobState, Marker, StopCause};

/// How long the recoverer's first answer may take before the job is reported as kept.
const FIRST_ANSWER_WAIT: Duration = Duration::from_secs(1);
/// The pause after a recoverer's first failure. It doubles with each one, up to the longest.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl<R> Lifecycle<R> {
    /// A job that a restart found by its marker. `damage` says why the real marker cannot be read,
    /// if this one only stands in for it.
    pub fn recover(
        mut marker: Marker,
        damage: Option<String>,
        now: Moment,
    ) -> (Self, Vec<Effect<R>>) {
        // The job's caller was lost with the host, so a foreground job moves to the background. A
        // nested call has lost its parent, so it is stopped.
        if marker.job.parent.is_none() {
            marker.detached.get_or_insert(Detached::CallerLost);
        } else if marker.durable.is_some() {
            marker.stop.get_or_insert(StopCause::ParentEnded.into());
        }
        Self::from_marker(marker, damage, now)
    }

    /// As [`recover`](Self::recover), for a nested call whose parent is in another process, and
    /// still waits for it.
    pub fn recover_awaited(marker: Marker, now: Moment) -> (Self, Vec<Effect<R>>) {
        Self::from_marker(marker, None, now)
    }

    fn from_marker(
        mut marker: Marker,
        damage: Option<String>,
        now: Moment,
    ) -> (Self, Vec<Effect<R>>) {
        marker.job.error = None;

        // `background_after` counts from the launch, since a caller that comes back has been
        // waiting that long.
        let (mut clocks, age) = (marker.clocks, now.wall.since(marker.job.started_at));
        clocks.background_after = clocks.background_after.map(|delay| delay.saturating_sub(age));
        let deadlines = Deadlines::start(clocks, now.steady);
        let mut job = Self::new(marker, Phase::Unreachable, deadlines, Saves::new(true));
        job.answer_launch();
        match damage {
            Some(why) => job.keep_unreachable(&why),
            None => job.find_work("its work ran inside a host that stopped", now),
        }
        let effects = job.take_effects();
        (job, effects)
    }

    /// Begins the search for the job's work, or ends the job if there is none to find.
    fn find_work(&mut self, why_lost: &str, now: Moment) {
        if self.marker.awaits_permission {
            self.recovery = Some(RecoveryAction::Interrupted);
            let lost = || Ending::interrupted("its host stopped while it waited for permission");
            let stop = self.marker.stop.as_ref();
            return self.end_unstarted(stop.map_or_else(lost, |it| Ending::stopped(it.cause)), now);
        }
        if self.marker.durable.is_none() {
            self.recovery = Some(RecoveryAction::Interrupted);
            return self.end_lost(why_lost.into(), now);
        }
        self.phase = Phase::Searching { failures: 0, is_asking: false };
        // The future that asked the open questions is gone. If the resumed work still needs an
        // answer, it asks again.
        self.emit(Effect::WithdrawQuestions);
        // Until the work is found, its progress cannot be seen. So the timeout runs, but the idle
        // timeout does not.
        (self.deadlines.runs_timeout, self.deadlines.runs_idle) = (true, false);
        if self.marker.stop.is_some() {
            self.deadlines.stop_clocks();
            self.start_stop_deadline(now);
        }
        self.search();
        self.deadlines.set(Due::Search, Some(now.steady + FIRST_ANSWER_WAIT));
    }

    pub(super) fn search(&mut self) {
        if let Phase::Searching { is_asking, .. } = &mut self.phase
            && let Some(durable) = self.marker.durable.clone()
        {
            *is_asking = true;
            self.deadlines.set(Due::Search, None);
            self.emit(Effect::Search(durable));
        }
    }

    pub(super) fn search_is_due(&mut self) {
        match self.phase {
            Phase::Searching { is_asking: true, .. } => {
                self.report_kept("its recoverer has not answered yet");
            }
            _ => self.search(),
        }
    }

    pub(super) fn found(&mut self, found: Found, now: Moment) {
        let Phase::Searching { failures, is_asking: true } = self.phase else { return };
        self.deadlines.set(Due::Search, None);
        self.edit().job.error = None;
        match found {
            Found::Running(governance) => {
                (self.phase, self.recovery) = (Phase::Working, Some(RecoveryAction::Resumed));
                self.set_governance(governance);
                self.deadlines.note_activity(now.steady);
                self.follow(now);
            }
            Found::Ended(ending) => {
                self.recovery = Some(match ending.state() {
                    JobState::Interrupted => RecoveryAction::Interrupted,
                    _ => RecoveryAction::Delivered,
                });
                self.end(ending, now);
            }
            Found::Lost(why) => {
                self.recovery = Some(RecoveryAction::Interrupted);
                self.end_lost(why, now);
            }
            Found::Failed(why) => {
                self.phase = Phase::Searching { failures: failures + 1, is_asking: false };
                self.report_kept(&format!("{why}. Its recoverer will be asked again"));
                // If the job is stopping, the pauses stay short, so that several tries fit before
                // the stop's deadline.
                let longest =
                    if self.marker.stop.is_some() { FIRST_ANSWER_WAIT } else { LONGEST_PAUSE };
                let pause = SHORTEST_PAUSE.saturating_mul(2_u32.saturating_pow(failures));
                self.deadlines.set(Due::Search, Some(now.steady + pause.min(longest)));
            }
            Found::NoRecoverer(_) if self.is_stop_awaited => {
                self.recovery = Some(RecoveryAction::Interrupted);
                self.abandon(now);
            }
            Found::NoRecoverer(why) => self.keep_unreachable(&why),
        }
    }

    fn follow(&mut self, now: Moment) {
        if self.closing.is_some() && self.can_be_suspended() {
            return self.suspend_work(now);
        }
        let stop = self.marker.stop.as_ref().map(|stop| stop.cause);
        self.emit(Effect::Follow { stop, follows_crash: !self.marker.was_suspended });
        if stop.is_some() {
            self.start_stop_deadline(now);
        }
        // The flag is cleared on disk now that the work has been told. Otherwise, if this runtime
        // crashed, the next would take that crash for an orderly shutdown.
        if self.marker.was_suspended {
            self.edit().was_suspended = false;
            self.save(Then::Answer(None), now);
        }
    }

    /// Leaves the job as it is, a recorded stop included, for a later start that knows its kind.
    fn keep_unreachable(&mut self, why: &str) {
        self.phase = Phase::Unreachable;
        (self.deadlines.runs_timeout, self.deadlines.runs_idle) = (false, false);
        self.deadlines.set(Due::GiveUp, None);
        self.report_kept(why);
    }

    fn report_kept(&mut self, why: &str) {
        self.recovery = Some(RecoveryAction::Kept);
        self.edit().job.error = Some(format!("it cannot be followed: {why}"));
    }

    /// Whether the work runs in this process, and a later start can and should resume it.
    pub(super) fn can_be_suspended(&self) -> bool {
        self.marker.durable.is_some()
            && self.marker.stop.is_none()
            && self.job().parent.is_none()
            && !self.governance.decides_ending
    }

    pub(super) fn suspend(&mut self, reply: R, now: Moment) {
        self.begin_closing(now);
        self.reply(Some(reply), Ok(true));
    }

    fn begin_closing(&mut self, now: Moment) {
        self.closing.get_or_insert_default();
        if matches!(self.phase, Phase::Starting | Phase::Working) && self.can_be_suspended() {
            self.suspend_work(now);
        }
    }

    pub(super) fn suspend_work(&mut self, now: Moment) {
        self.phase = Phase::Suspended;
        self.emit(Effect::DropWork);
        self.edit().was_suspended = true;
        self.save(Then::Answer(None), now);
        self.deadlines.disarm();
    }

    pub(super) fn shut_down(&mut self, reply: R, now: Moment) {
        self.begin_closing(now);
        self.closing.get_or_insert_default().push(reply);
        let outlasts = self.marker.durable.is_some() && !self.marker.awaits_permission;
        if self.is_open() && !outlasts && !matches!(self.phase, Phase::Unreachable) {
            self.request_stop(StopCause::Shutdown.into(), now);
        }
    }

    /// Answers a waiting shutdown once the job can be left without losing anything. A launch is
    /// finished first, or the next start would find a marker whose work never began.
    pub(super) fn answer_shutdown(&mut self) {
        let is_safe_to_leave = match self.phase {
            Phase::Launching | Phase::Asking | Phase::Permitted | Phase::Starting => return,
            Phase::Working if self.marker.durable.is_none() => return,
            Phase::Draining(_) | Phase::Delivering(_) | Phase::Refused(_) => false,
            _ if !self.saves.is_idle() => return,
            _ => true,
        };
        for reply in self.closing.as_mut().map(std::mem::take).unwrap_or_default() {
            self.reply(Some(reply), Ok(is_safe_to_leave));
        }
    }

    /// Goes on after a panic of the job's actor. The panic may have lost an effect or its answer,
    /// so this repeats whichever effect the job is waiting on.
    pub(super) fn revive(&mut self, now: Moment) {
        const WHY: &str = "its actor panicked";
        self.show();
        self.write_again(now);
        if self.marker.is_held() && !self.marker.awaits_permission {
            self.emit(Effect::AskVerdict);
        }
        match &self.phase {
            Phase::Launching | Phase::Permitted | Phase::Unreachable => {}
            Phase::Asking => self.end_unstarted(Ending::interrupted(WHY), now),
            // The recoverer is not asked here. It might look before the work has started, and
            // wrongly report that it never did.
            Phase::Starting => {
                self.emit(Effect::Start);
                if !self.marker.is_held() {
                    self.emit(Effect::Release);
                }
                self.signal(now);
            }
            Phase::Working | Phase::Searching { .. } => {
                self.emit(Effect::DropWork);
                self.find_work(WHY, now);
            }
            Phase::Suspended => self.emit(Effect::DropWork),
            Phase::Draining(_) => self.effects.extend([Effect::DropWork, Effect::StopDescendants]),
            Phase::Delivering(delivery) => {
                self.effects.extend([Effect::DropWork, Effect::Deliver(delivery.clone())]);
            }
            Phase::Refused(refusal) => self.emit(Effect::Refuse(refusal.clone())),
        }
    }
}
