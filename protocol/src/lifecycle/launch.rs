//! From an admitted call to running work: the marker, a person's permission, and the start.

use super::{
    Attendance, Deadlines, Due, Effect, Governance, Lifecycle, Moment, Phase, Saves, Then,
};
use crate::{Ending, Marker};

/// What admission has settled for a new job.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The job, with its key, its clocks, and whether it starts in the background.
    pub marker: Marker,
    /// What its work does by itself.
    pub governance: Governance,
    /// How its caller waits for it.
    pub caller: Attendance,
}

impl Plan {
    /// Whether the marker is written before anything runs. Otherwise it is written only when it is
    /// needed, and a plain foreground call never touches the disk.
    pub fn needs_marker(&self) -> bool {
        let marker = &self.marker;
        // A remote caller can be lost at any time, and its job then needs a marker. That is written
        // now, because the disk may be full by then.
        self.caller.is_remote
            || marker.detached.is_some()
            || marker.key.is_some()
            || marker.durable.is_some()
            || marker.job.log_path.is_some()
            || marker.awaits_permission
    }
}

impl<R> Lifecycle<R> {
    /// A new job.
    pub fn launch(plan: Plan, now: Moment) -> (Self, Vec<Effect<R>>) {
        let needs_marker = plan.needs_marker();
        let Plan { marker, governance, caller } = plan;
        let mut deadlines = Deadlines::start(marker.clocks, now.steady);
        deadlines.set(Due::Answer, caller.answer_by);
        let mut job = Self::new(marker, Phase::Launching, deadlines, Saves::new(false));
        job.has_remote_caller = caller.is_remote;
        job.set_governance(governance);
        match needs_marker {
            true => job.save(Then::Launch, now),
            false => job.begin(now),
        }
        let effects = job.take_effects();
        (job, effects)
    }

    pub(super) fn set_governance(&mut self, governance: Governance) {
        self.governance = governance;
        self.deadlines.runs_timeout = !governance.runs_clocks;
        self.deadlines.runs_idle = !governance.runs_clocks;
    }

    /// The job exists: its marker is on disk, or it needs none.
    pub(super) fn begin(&mut self, now: Moment) {
        if !self.marker.awaits_permission || self.marker.stop.is_some() {
            return self.start(now);
        }
        self.phase = Phase::Asking;
        self.emit(Effect::AskPermission);
        self.answer_launch();
    }

    pub(super) fn permitted(&mut self, verdict: Result<(), String>, now: Moment) {
        match (&self.phase, verdict) {
            (Phase::Asking, Ok(())) => {
                // Until the permission is on disk, a restart reports that nothing ran. So the work
                // must not start before this write is done.
                self.phase = Phase::Permitted;
                self.edit().awaits_permission = false;
                self.save(Then::Start, now);
            }
            (Phase::Asking, Err(why)) => self.deny(why, now),
            _ => {}
        }
    }

    pub(super) fn deny(&mut self, why: String, now: Moment) {
        self.end_unstarted(Ending::failed(why), now);
    }

    pub(super) fn start(&mut self, now: Moment) {
        if let Some(stop) = &self.marker.stop {
            return self.end_unstarted(Ending::stopped(stop.cause), now);
        }
        self.phase = Phase::Starting;
        if self.closing.is_some() && self.can_be_suspended() {
            self.answer_launch();
            return self.suspend_work(now);
        }
        self.emit(Effect::Start);
        if self.marker.is_held() {
            self.emit(Effect::AskVerdict);
        }
        if !self.governance.confirms_start {
            self.started();
        }
    }

    pub(super) fn started(&mut self) {
        if matches!(self.phase, Phase::Starting) {
            self.phase = Phase::Working;
            self.answer_launch();
        }
    }

    pub(super) fn answer_launch(&mut self) {
        self.is_launched = true;
        self.show();
    }

    pub(super) fn adopt(&mut self, needs_marker: bool, reply: R, now: Moment) {
        self.has_descendants = true;
        match needs_marker {
            true => self.checkpoint(None, reply, now),
            false => self.reply(Some(reply), Ok(true)),
        }
    }
}
