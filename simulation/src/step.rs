//! What can happen in a history, and how a history is drawn from a seed.
//!
//! A step names a job, a claim or a chore by a number, which wraps around those that exist. A step
//! that finds nothing to act on does nothing. So any step can be left out of a history.

use std::mem::{Discriminant, discriminant};

use fastrand::Rng;

/// How many session names there are.
pub(crate) const SESSIONS: usize = 3;

/// Where a job's work runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// In the host, and dies with it.
    Plain,
    /// In the host, and a later start can resume it, as it can a subagent.
    Resumable,
    /// In another process, as a shell job's does.
    Kept,
    /// In another process, whose stop is waited for with no deadline.
    Patient,
    /// In its caller's program, under a lease. That program outlasts a restart, and still waits
    /// for the job and its nested calls.
    External,
}

/// One who calls a job and waits for it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Caller {
    pub(crate) is_remote: bool,
    /// After how many seconds it must have an answer.
    pub(crate) patience: Option<u64>,
}

/// A call. Its clocks are in seconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Call {
    pub(crate) session: usize,
    pub(crate) kind: Kind,
    pub(crate) caller: Caller,
    pub(crate) background: bool,
    pub(crate) foreground_only: bool,
    pub(crate) by_task: bool,
    pub(crate) has_key: bool,
    pub(crate) needs_permission: bool,
    pub(crate) timeout: Option<u64>,
    pub(crate) idle_timeout: Option<u64>,
    pub(crate) background_after: Option<u64>,
    /// Its queue, which is known by how many places it has.
    pub(crate) queue: Option<usize>,
    /// Picks an earlier job, which it is to run after.
    pub(crate) after: Option<usize>,
}

/// What one job's callers, work, person, recoverer or actor do.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Act {
    Nest(Call),
    Rejoin(Caller),
    Detach,
    Cancel,
    Interrupt,
    /// A reader claims its ending.
    Wait,
    /// Whoever the job waits for does the expected: allows it, confirms its start, obeys its stop,
    /// or finds its work.
    Proceed,
    Deny,
    /// The work succeeds, with or without repeating the results of its nested calls.
    Succeed(bool),
    Fail,
    /// The work's executor or keeper goes, or its lease lapses.
    LoseWork,
    Progress,
    Notify,
    Checkpoint,
    /// The work begins to wait on a person, or is answered.
    Ask,
    /// The work takes a claim on that job's ending, to tell it in its own result.
    Relay(usize),
    FailSearch,
    NoRecoverer,
    /// The actor panics over its next mail, after this many effects. `None` loses the mail itself,
    /// if that is an answer which the job can ask for again.
    Panic(Option<usize>),
}

/// What a reader asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Read {
    All,
    Unseen,
    Untasked,
    Waking,
    Any,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    Launch(Call),
    Job(usize, Act),
    /// One of the things that are ready is done: a mail, a write, a read or an alarm.
    Chore(usize),
    /// All of them are, until none is left.
    Rest,
    /// So many milliseconds pass.
    Pass(u64),
    Read(usize, Read),
    /// A claim's holder tells the news, and acknowledges it.
    Tell(usize),
    /// A claim's holder goes.
    Leave(usize),
    /// Someone with no claim acknowledges a notice that was offered.
    Acknowledge(usize),
    Link(usize, usize),
    FailCommit,
    Shutdown,
    /// The host is killed, and starts again. It may find this job's marker damaged.
    Crash(Option<usize>),
}

pub(crate) fn history(seed: u64) -> Vec<Step> {
    let rng = &mut Rng::with_seed(seed);
    // A calm history gets far into a job's life, and a hurried one has the races.
    let calm = rng.u32(2..70);
    let draw = [step, step, step, news_step, race_step, restart_step, queue_step][rng.usize(..7)];
    // Each history leaves out some kinds of step, and so has more of the others.
    let left_out: Vec<_> = (0..rng.usize(..12)).map(|_| step(rng).kind()).collect();
    let mut steps = vec![Step::Launch(call(rng))];
    for _ in 0..rng.usize(20..120) {
        steps.extend(Some(draw(rng)).filter(|step| !left_out.contains(&step.kind())));
        steps.extend((rng.u32(..100) < calm).then_some(Step::Rest));
    }
    steps
}

impl Step {
    fn kind(&self) -> (Discriminant<Self>, Option<Discriminant<Act>>) {
        let act = if let Self::Job(_, act) = self { Some(discriminant(act)) } else { None };
        (discriminant(self), act)
    }
}

/// Mostly claims that pass from job to job: quick calls in one session, which wait for each other's
/// endings.
fn news_step(rng: &mut Rng) -> Step {
    let (any, call) = (rng.usize(..60), call(rng));
    let plain = Call { session: 0, kind: Kind::Plain, needs_permission: false, ..call };
    match rng.u32(..20) {
        0..2 => Step::Launch(plain),
        2..4 => Step::Job(any, Act::Nest(Call { background: false, by_task: false, ..plain })),
        4..8 => Step::Job(any, Act::Relay(rng.usize(..60))),
        8..11 => Step::Job(any, Act::Succeed(rng.bool())),
        11..16 => Step::Tell(any),
        _ => step(rng),
    }
}

/// Mostly requests that race each other, and a disk that often fails.
fn race_step(rng: &mut Rng) -> Step {
    let any = rng.usize(..60);
    match rng.u32(..12) {
        0 => Step::Launch(call(rng)),
        1..3 => Step::FailCommit,
        3..5 => Step::Job(any, Act::Detach),
        5 => Step::Job(any, Act::Interrupt),
        6 => Step::Job(any, Act::Rejoin(caller(rng))),
        7 => Step::Leave(any),
        _ => step(rng),
    }
}

/// Mostly external jobs with nested calls, and a host that often goes.
fn restart_step(rng: &mut Rng) -> Step {
    let (any, call) = (rng.usize(..60), call(rng));
    let owner = Caller { is_remote: true, ..call.caller };
    match rng.u32(..20) {
        0 => Step::Launch(Call { kind: Kind::External, caller: owner, ..call }),
        1..4 => Step::Job(any, Act::Nest(Call { background: false, by_task: false, ..call })),
        4..8 => Step::Job(any, Act::Proceed),
        8 => Step::Job(any, Act::Rejoin(owner)),
        9 => [Step::Shutdown, Step::Crash(None)][any % 2],
        _ => step(rng),
    }
}

/// Mostly jobs that share a queue, and end so that others may run.
fn queue_step(rng: &mut Rng) -> Step {
    let (any, call) = (rng.usize(..60), call(rng));
    let (kind, queue) = ([Kind::Plain, Kind::Kept, Kind::Kept][any % 3], Some(rng.usize(1..3)));
    let after = (rng.u32(..4) == 0).then_some(any);
    match rng.u32(..20) {
        0..4 => Step::Launch(Call { kind, queue, after, ..call }),
        4..7 => Step::Job(any, Act::Succeed(true)),
        7..9 => Step::Job(any, Act::Proceed),
        _ => step(rng),
    }
}

fn step(rng: &mut Rng) -> Step {
    let any = rng.usize(..60);
    match rng.u32(..100) {
        0..6 => Step::Launch(call(rng)),
        6..48 => Step::Job(any, act(rng)),
        48..70 => Step::Chore(any),
        70..77 => Step::Pass([100, 1000, 1000, 2000, 4000, 11_000][any % 6]),
        77..82 => {
            let reads = [Read::All, Read::Unseen, Read::Untasked, Read::Waking, Read::Any];
            Step::Read(rng.usize(..SESSIONS), reads[any % reads.len()])
        }
        82..86 => Step::Tell(any),
        86..87 => Step::Acknowledge(any),
        87..91 => Step::Leave(any),
        91..92 => Step::Link(any % SESSIONS, rng.usize(..SESSIONS)),
        92..96 => Step::FailCommit,
        96..98 => Step::Shutdown,
        _ => Step::Crash((any < 8).then_some(any)),
    }
}

fn act(rng: &mut Rng) -> Act {
    match rng.u32(..50) {
        0..3 => Act::Nest(Call { background: false, by_task: false, ..call(rng) }),
        3..6 => Act::Rejoin(caller(rng)),
        6..9 => Act::Detach,
        9..11 => Act::Cancel,
        11..13 => Act::Interrupt,
        13..15 => Act::Wait,
        15..27 => Act::Proceed,
        27 => Act::Deny,
        28..32 => Act::Succeed(rng.bool()),
        32 => Act::Fail,
        33 => Act::LoseWork,
        34..36 => Act::Progress,
        36..38 => Act::Notify,
        38 => Act::Checkpoint,
        39..41 => Act::Ask,
        41..43 => Act::Relay(rng.usize(..60)),
        43..46 => Act::FailSearch,
        46 => Act::NoRecoverer,
        _ => Act::Panic(rng.usize(..5).checked_sub(1)),
    }
}

fn call(rng: &mut Rng) -> Call {
    let place = rng.u32(..8);
    let foreground_only = place == 0;
    use Kind::{External, Kept, Patient, Plain, Resumable};
    let kind = [Plain, Plain, Plain, Resumable, Kept, Patient, External, External][rng.usize(..8)];
    let mut caller = caller(rng);
    caller.is_remote |= kind == External;
    let may_wait = matches!(kind, Plain | Kept);
    Call {
        session: rng.usize(..SESSIONS),
        kind,
        caller,
        background: place >= 6,
        foreground_only,
        by_task: !foreground_only && rng.u32(..6) == 0,
        has_key: rng.bool(),
        needs_permission: rng.u32(..5) == 0,
        timeout: clock(rng),
        idle_timeout: clock(rng),
        background_after: clock(rng).filter(|_| !foreground_only),
        queue: (may_wait && rng.u32(..4) == 0).then(|| rng.usize(1..3)),
        after: (may_wait && rng.u32(..6) == 0).then(|| rng.usize(..60)),
    }
}

fn caller(rng: &mut Rng) -> Caller {
    Caller { is_remote: rng.bool(), patience: clock(rng) }
}

fn clock(rng: &mut Rng) -> Option<u64> {
    (rng.u32(..4) == 0).then(|| rng.u64(1..8))
}
