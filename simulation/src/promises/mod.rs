//! The promises of `docs/reliability.md`, as checks on what the [`World`](crate::world::World) sees.
//!
//! The `watch_*` methods are called as things happen, and check what must never be. The `check_*`
//! methods are called when nothing is left to do, and check what must have happened by then. Each
//! check is named by the sentence that it holds to.

mod endings;
mod jobs;
mod notices;
mod rest;
mod waiting;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use outlast_protocol::{
    NoticeId, StopCause,
    lifecycle::{Attendance, Delivery},
};

use crate::step::Call;

/// The promise that was broken.
pub(crate) type Broken = &'static str;

/// What has happened to a job.
#[derive(Default)]
pub(crate) struct JobFacts {
    pub(crate) is_allowed: bool,
    pub(crate) has_panicked: bool,
    pub(crate) has_failed_write: bool,
    pub(crate) was_recovered: bool,
    was_damaged: bool,
    /// Whether a shutdown has set its work aside, ever and since the work last ran.
    was_set_aside: bool,
    is_set_aside: bool,
    /// Whether someone relies on a notice: a placeholder's holder, or a caller that can be lost.
    is_owed_notice: bool,
    /// Whether anyone has ever relied on a notice of this job.
    was_owed_notice: bool,
    /// How long it has run and how long it has been silent, without its waits.
    run_time: Duration,
    silence: Duration,
    pub(crate) life: LifeFacts,
}

/// What has happened to a job since the host last started.
#[derive(Default)]
pub(crate) struct LifeFacts {
    pub(crate) is_unreachable: bool,
    /// Whether its session has finished with it.
    pub(crate) is_closed: bool,
    /// Whether it was ever without a caller, after it had one.
    pub(crate) was_left: bool,
    is_damaged: bool,
    /// Whether it is a nested call whose parent's work went with the last host.
    is_orphan: bool,
    is_launched: bool,
    is_held: bool,
    is_detached: bool,
    is_relay: bool,
    is_closing: bool,
    has_remote_caller: bool,
    /// When a caller must have an answer.
    answer_by: Option<Duration>,
    pauses: u32,
    /// The stops that someone has given it a reason for.
    reasons: Vec<StopCause>,
    must_stop: bool,
    /// Whether it must stop, or else be in the background.
    must_leave_foreground: bool,
    stop: Option<StopCause>,
    /// When its work was told to stop.
    signalled_at: Option<Duration>,
    delivery: Option<Arc<Delivery>>,
}

/// What has happened to notices since the host last started.
#[derive(Default)]
pub(crate) struct NoticeFacts {
    pub(crate) offered: BTreeSet<NoticeId>,
    /// Those whose acknowledgement was reported done.
    pub(crate) told: BTreeSet<NoticeId>,
    /// Those that watchers of events know to be in an inbox.
    announced: BTreeSet<NoticeId>,
}

impl JobFacts {
    pub(crate) fn new(call: Call, Attendance { is_remote, answer_by }: Attendance) -> Self {
        let life = LifeFacts { has_remote_caller: is_remote, answer_by, ..LifeFacts::default() };
        let mut facts = Self { life, ..Self::default() };
        facts.owe_notice(call.background || is_remote);
        facts
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        if self.life.pauses == 0 && !self.life.is_held {
            self.run_time += time;
            self.silence += time;
        }
    }

    fn owe_notice(&mut self, is_owed: bool) {
        self.is_owed_notice |= is_owed;
        self.was_owed_notice |= is_owed;
    }

    /// Whether its disk and its actor have never failed it.
    fn is_unharmed(&self) -> bool {
        !self.has_failed_write && !self.has_panicked
    }
}

/// Whether a clock of so many seconds has run out.
fn is_past(clock: Option<u64>, time: Duration) -> bool {
    clock.is_some_and(|seconds| time.as_secs() >= seconds)
}
