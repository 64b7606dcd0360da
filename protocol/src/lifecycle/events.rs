//! What a job's lifecycle is told, and what it asks for in return.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::Delivery;
use crate::{
    Durable, Ending, Marker, NoticeId, Progress, Question, Stop, StopCause, Timestamp,
    waiting::Verdict,
};

/// The time, by both clocks.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    /// For deadlines. This clock is never adjusted, and stands still while the machine sleeps.
    pub steady: Duration,
    /// For what people read.
    pub wall: Timestamp,
}

/// Which parts of a job its work does by itself, in place of the runtime.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Governance {
    /// The work runs the timeout and the idle timeout.
    pub runs_clocks: bool,
    /// The ending that the work reports counts even after a stop.
    pub decides_ending: bool,
    /// The launch is answered only once the work sends [`Event::Started`].
    pub confirms_start: bool,
    /// How long a stop may take, if not the default. Zero is for ever.
    pub stop_deadline: Option<Duration>,
}

/// What the lifecycle needs to know about a caller that waits for the job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Attendance {
    /// The caller is another process. If it goes away, that is taken for an accident, and the job
    /// moves to the background instead of being cancelled.
    pub is_remote: bool,
    /// The time on the steady clock by which the caller must have an answer, even if only a
    /// placeholder.
    pub answer_by: Option<Duration>,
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
    /// Before a held job may run.
    Release,
    /// Before the caller is given a placeholder.
    Detach,
    /// Before the work is signalled.
    Stop,
    /// Before something else relies on what the marker says.
    Checkpoint,
}

/// Why a request failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// The disk failed.
    Storage(String),
    /// The job cannot do that.
    Conflict(String),
}

/// A recoverer's answer.
#[derive(Debug, Clone)]
pub enum Found {
    /// The work is still running. The owner holds a future that follows it, until
    /// [`Effect::Follow`].
    Running(Governance),
    /// It has ended.
    Ended(Ending),
    /// It is gone, for this reason.
    Lost(String),
    /// The recoverer failed, and may do better later.
    Failed(String),
    /// There is no recoverer to ask.
    NoRecoverer(String),
}

/// What recovery did with a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecoveryAction {
    /// It had ended, and its real ending was delivered.
    Delivered,
    /// It goes on, and is followed again.
    Resumed,
    /// Its work was lost.
    Interrupted,
    /// It cannot be followed now, and its `error` says why. A recoverer that failed or is slow is
    /// tried until it answers. A job with a damaged record or no recoverer stays until it is
    /// cancelled or a later start can recover it.
    Kept,
}

/// News from a job's work that does not end it.
#[derive(Debug, Clone)]
pub enum Update {
    /// It printed, or made this progress.
    Activity(Option<Progress>),
    /// It has begun a log here.
    Log(PathBuf),
    /// Its session was told that it is ready.
    Ready,
    /// It asks a person this.
    Asked(Box<Question>),
    /// That question was answered or withdrawn.
    Answered(NoticeId),
    /// Its result only repeats other jobs' notices, so it needs no notice of its own if its caller
    /// is lost.
    Relay,
    /// It waits for this on another machine.
    WaitsElsewhere(String),
    /// That wait was over at this time.
    BeganElsewhere(Timestamp),
    /// Its machine cannot be reached for this reason, or can be again.
    OutOfReach(Option<String>),
}

/// Something that happened to a job. A request carries an `R`, for its [`Effect::Reply`].
#[derive(Debug)]
pub enum Event<R> {
    /// The write with this serial number is on disk, or failed and was undone.
    Recorded(u32, Result<(), String>),
    /// The person allowed the job, or else this is why it may not run.
    Permitted(Result<(), String>),
    /// The waiting room has decided whether a held job may run. A repeat is harmless.
    Verdict(Verdict),
    /// The work confirms its start.
    Started,
    /// The recoverer has answered.
    Found(Found),
    /// The work returned.
    Finished(Ending),
    /// The work is gone and reported no ending, for this reason.
    Lost(String),
    /// No nested call is left.
    DescendantsGone,

    /// A caller has repeated its key, and waits for the job.
    Attend(Attendance, R),
    /// The last caller that waited for the job has gone.
    CallerLeft,
    /// The job should move to the background.
    Detach(R),
    /// The job should stop, unless it is in the background or on its way there.
    Interrupt(Stop),
    /// The job should stop.
    Stop(Stop),

    /// The job needs a marker, with this way to find its work if one is given.
    Checkpoint(Option<Durable>, R),
    /// The job is about to get a nested call.
    Adopt {
        /// That call has a marker, so a restart must be able to find this job too.
        needs_marker: bool,
        /// Answered once the call may be launched.
        reply: R,
    },
    /// The work has news.
    Update(Update),
    /// The job or a descendant began to wait on a person.
    Pause,
    /// One such wait is over.
    Resume,

    /// A shutdown begins. Work that the next start can resume is set aside.
    Suspend(R),
    /// The runtime is about to go. The answer is `true` once the job is safe to leave, and `false`
    /// once its ending is decided.
    Shutdown(R),
    /// The owner panicked, and may have lost an event or an effect.
    Revive,
    /// Time has passed.
    Tick,
}

/// Something that the owner must do.
#[derive(Debug, PartialEq)]
pub enum Effect<R> {
    /// Show the job as it now stands.
    Show,
    /// Commit this marker, and answer with [`Event::Recorded`].
    Record {
        /// The number to answer with.
        serial: u32,
        /// Why it is written.
        why: Write,
        /// What is written.
        marker: Box<Marker>,
    },
    /// Ask a person, and answer with [`Event::Permitted`].
    AskPermission,
    /// Start the work, unless it has been started. It ends in [`Event::Finished`] or [`Event::Lost`].
    Start,
    /// Tell the waiting room that this held job is ready. It answers with [`Event::Verdict`].
    AskVerdict,
    /// Let the work of a job that was held begin.
    Release,
    /// Ask the recoverer for this work, and answer with [`Event::Found`].
    Search(Durable),
    /// Start what the recoverer gave.
    Follow {
        /// The stop that was asked for, which the work must know of before its first step.
        stop: Option<StopCause>,
        /// Whether it was cut off by a crash, and not set aside by a shutdown.
        follows_crash: bool,
    },
    /// Remove the notices of questions that nobody waits for any more.
    WithdrawQuestions,
    /// Tell the work to stop.
    Signal(StopCause),
    /// Drop the work, and ignore anything more that it reports.
    DropWork,
    /// Stop the nested calls, and answer with [`Event::DescendantsGone`].
    StopDescendants,
    /// Give this ending to the session, and show it once the session has it. Then the job is over.
    /// A repeat is harmless.
    Deliver(Arc<Delivery>),
    /// Tell the caller that the launch failed. Nothing ran and nothing is stored.
    Refuse(Refusal),
    /// Answer a request. For a detach, the value says whether the job is in the background.
    Reply(R, Result<bool, Refusal>),
}
