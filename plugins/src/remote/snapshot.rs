//! What one look at the jobs' directories showed.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use outlast_actors::{Ending, JobId, Leftover, StopCause, Timestamp, text};

use crate::endings::{add_error, killed_by};

/// The far side's clock counts whole seconds, so anything this recent counts as now.
const JUST_NOW: u64 = 2;

/// Who has taken a job's claim. The claim is a file that can be created only once, which ensures
/// that the job runs at most once.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Claim {
    #[default]
    Free,
    /// Outlast has taken it, so the job can never start.
    Void,
    /// A wrapper took it at this time, and ran the job.
    Run(Timestamp),
    /// The job's directory is gone.
    Gone,
}

/// The state of one job's files.
#[derive(Debug, Default)]
pub(super) struct Snapshot {
    pub(super) claim: Claim,
    /// Whether its wrapper's process was seen.
    pub(super) is_alive: bool,
    /// The wrapper's heartbeat. It changes every few seconds while the wrapper lives, on any node.
    pub(super) beat: String,
    /// What the engine wrote about the job.
    pub(super) remarks: String,
    pub(super) record: Option<Record>,
    /// The offset and the length of each piece of its log.
    pub(super) pieces: Vec<(u64, u64)>,
    /// The next output that was asked for, and its offset.
    pub(super) output: Option<(u64, Vec<u8>)>,
}

/// The exit record of a job's wrapper.
#[derive(Debug)]
pub(super) struct Record {
    cause: String,
    /// `code:N`, `signal:N` or `none`.
    how: String,
    at: Timestamp,
    has_lost_output: bool,
    details: Vec<String>,
}

impl Snapshot {
    /// Reads what `look` printed. A job of which it says nothing has a free claim.
    pub(super) fn read_all(listing: &str) -> HashMap<JobId, Self> {
        let now = listing.lines().find_map(|line| line.strip_prefix("now ")?.parse().ok());
        let mut snapshots = HashMap::new();
        for line in listing.lines() {
            read_line(&mut snapshots, line.trim_start(), now.unwrap_or(0));
        }
        snapshots
    }

    /// Finds the first piece of the log that has output at or after `offset`. Returns the offset of
    /// the piece, and how many of its bytes to skip.
    pub(super) fn piece_from(&self, offset: u64) -> Option<(u64, u64)> {
        let later =
            self.pieces.iter().filter(|(start, length)| *length > 0 && start + length > offset);
        later.min().map(|&(start, _)| (start, offset.saturating_sub(start)))
    }
}

fn read_line(snapshots: &mut HashMap<JobId, Snapshot>, line: &str, now: u64) -> Option<()> {
    let (word, rest) = line.split_once(' ')?;
    if let Some((job, start)) = rest.split_once("/log.")
        && let Ok(length) = word.parse()
    {
        let snapshot = snapshots.entry(job.parse().ok()?).or_default();
        snapshot.pieces.push((start.parse().ok()?, length));
        return Some(());
    }
    let (job, rest) = rest.split_once(' ').unwrap_or((rest, ""));
    let snapshot = snapshots.entry(job.parse().ok()?).or_default();
    let words: Vec<_> = rest.split(' ').collect();
    match (word, &words[..], &mut snapshot.record) {
        ("gone", ..) => snapshot.claim = Claim::Gone,
        ("claim", ["void", ..], _) => snapshot.claim = Claim::Void,
        ("claim", ["run", time], _) => snapshot.claim = Claim::Run(local_time(time, now)),
        ("alive", ..) => snapshot.is_alive = true,
        ("beat", ..) => snapshot.beat = rest.into(),
        ("remark", ..) => snapshot.remarks += &format!("{rest}\n"),
        ("exit", [cause, how, time, output], None) => {
            snapshot.record = Some(Record {
                cause: (*cause).into(),
                how: (*how).into(),
                at: local_time(time, now),
                has_lost_output: *output == "spilled",
                details: Vec::new(),
            });
        }
        ("exit", _, Some(record)) if !rest.is_empty() => record.details.push(rest.into()),
        _ => {}
    }
    Some(())
}

/// Converts a time on the far side's clock to this machine's clock. The two need not agree.
fn local_time(time: &str, far_now: u64) -> Timestamp {
    let age = time.parse().map_or(0, |then| far_now.saturating_sub(then));
    let age = Duration::from_secs(if age > JUST_NOW { age } else { 0 });
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH).into()
}

impl Record {
    /// `stop` is the stop that was requested, if any. `by_engine` is set if the engine ended the
    /// job.
    pub(super) fn ending(self, stop: Option<StopCause>, by_engine: Option<Ending>) -> Ending {
        let number = |kind| self.how.strip_prefix(kind).and_then(|it| it.parse().ok());
        let (code, signal) = (number("code:"), number("signal:"));
        let leftovers = match &*self.cause {
            "unstarted" => Vec::new(),
            _ => self.details.iter().filter_map(|line| leftover(line)).collect(),
        };
        let stopped = if leftovers.is_empty() { Ending::stopped } else { Ending::abandoned };
        let mut ending = match (&*self.cause, stop, by_engine) {
            ("timeout", ..) => stopped(StopCause::Timeout),
            ("idle_timeout", ..) => stopped(StopCause::IdleTimeout),
            ("stop" | "lost", Some(cause), _) | ("exited", Some(cause), Some(_)) => stopped(cause),
            ("exited" | "lost" | "stop", _, Some(ending)) => ending,
            ("stop", ..) => stopped(StopCause::Cancel),
            ("lost", ..) => Ending::interrupted("its wrapper was killed, or its machine restarted"),
            ("unstarted", ..) => Ending::failed(text::one_line(&self.details.join(" "), 600)),
            ("exited", ..) if let Some(code) = code => Ending::exited(code),
            ("exited", ..) if let Some(signal) = signal => killed_by(signal),
            _ => Ending::interrupted("its exit record cannot be read"),
        };
        if self.has_lost_output {
            let loss = "some of its output was lost, since it could not be written there";
            add_error(&mut ending, loss);
        }
        (ending.exit_code, ending.signal, ending.leftovers) = (code, signal, leftovers);
        (ending.never_ran, ending.at) = (self.cause == "unstarted", Some(self.at));
        ending
    }
}

fn leftover(line: &str) -> Option<Leftover> {
    let (pid, command) = line.split_once(' ')?;
    Some(Leftover::new(pid.parse().ok()?, text::one_line(command, 200)))
}
