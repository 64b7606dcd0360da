//! The steps that a history is made of, and how a seed becomes one.

use fastrand::Rng;

/// The most jobs in one history. Few jobs and many steps give the most races.
const JOBS: usize = 3;

/// How a job is launched.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Call {
    /// Its work runs under a keeper, and outlasts the host.
    pub(crate) keeper: bool,
    pub(crate) background: bool,
    pub(crate) keyed: bool,
    /// It has all three clocks.
    pub(crate) clocks: bool,
}

/// Something that happens to one job, or that its caller does.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Act {
    /// Its actor takes the next message, its ending goes to the store, or it is revived.
    Run,
    Detach,
    LoseCaller,
    /// The caller repeats its key.
    Retry,
    /// The work prints a watched line. A keeper's new follower may repeat the last one.
    Progress {
        repeat: bool,
    },
    Nest,
    Exit(i32),
    /// The work obeys its stop, or a keeper runs out its own timeout.
    Obey,
    Cancel,
    Ask,
    Answer,
    /// The session waits for the job, which withholds its notice.
    Wait,
    /// That wait's reply is handed over, and its receipt acknowledged.
    HandOver,
    DropReceipt,
    KillActor,
    KillKeeper,
}

/// One step. A step that does not apply does nothing, so any part of a history is a history.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    Launch(Call),
    Job(usize, Act),
    Seconds(u64),
    Rebuild,
    /// The host shows a batch of notices, and may acknowledge it.
    Read {
        acknowledge: bool,
    },
    Commit,
    FailCommit,
    /// The Session actor dies with its writes under way, so each ending is sent again.
    KillSession,
    /// The host dies and recovers. Its last commit may have landed, unanswered.
    Crash {
        landed: bool,
    },
}

/// The history of a seed.
pub(crate) fn history(seed: u64) -> Vec<Step> {
    let rng = &mut Rng::with_seed(seed);
    let (mut steps, mut jobs) = (vec![launch(rng)], 1);
    // Some histories are calm, so that jobs also get far, and some are all trouble.
    let trouble = rng.u32(0..25);
    for _ in 0..rng.usize(8..64) {
        let job = rng.usize(..jobs);
        steps.push(if rng.u32(..100) < trouble {
            match rng.u32(..10) {
                0..3 => Step::FailCommit,
                3..6 => Step::Job(job, Act::KillActor),
                6 => Step::Job(job, Act::KillKeeper),
                7 => Step::KillSession,
                _ => Step::Crash { landed: rng.bool() },
            }
        } else {
            match rng.u32(..40) {
                0 if jobs < JOBS => {
                    jobs += 1;
                    launch(rng)
                }
                0..14 => Step::Job(job, Act::Run),
                14..21 => Step::Commit,
                21..23 => Step::Seconds(rng.u64(1..6)),
                23..25 => Step::Read { acknowledge: rng.bool() },
                25 => Step::Rebuild,
                _ => Step::Job(job, act(rng)),
            }
        });
    }
    steps
}

fn launch(rng: &mut Rng) -> Step {
    let [keeper, background, keyed, clocks] = std::array::from_fn(|_| rng.bool());
    Step::Launch(Call { keeper, background, keyed, clocks })
}

fn act(rng: &mut Rng) -> Act {
    use Act::*;
    let progress = Progress { repeat: rng.bool() };
    let calls = [Detach, LoseCaller, Retry, Cancel, Answer, Wait, HandOver, DropReceipt];
    let work = [progress, progress, Nest, Exit(0), Exit(0), Exit(1), Obey, Ask];
    (if rng.bool() { calls } else { work })[rng.usize(..8)]
}
