//! What a host and a keeper say to each other, one JSON value a line.
//!
//! Old keepers outlive upgrades, so this only grows: a new field has a default, and each side passes
//! over a message that it does not know.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use outlast_actors::{
    Ending, Error, JobId, Leftover, OsText, StopCause, Timestamp, units::format_size,
};
use outlast_system::Limits;
use serde::{Deserialize, Serialize};

use crate::endings::{add_error, killed_by};
pub(super) use crate::watcher::InterimNotice;

/// The version of these messages and of the files in a job's directory.
pub(super) const VERSION: u32 = 1;
/// The version of a launch that is held. A keeper of the first release does not know `is_held` and
/// would run the job at once, so this version makes it refuse the launch.
pub(super) const HELD_VERSION: u32 = 2;

const NEEDS_STDIN: &str = "It ended at once. If it was meant to keep running, start it with `stdin` \
                           (--stdin): many watchers and servers exit when their stdin is empty.";

/// The first line that a keeper reads. It holds the environment, so it is never written to disk.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) version: u32,
    pub(super) job: JobId,
    pub(super) directory: PathBuf,
    pub(super) log: PathBuf,
    pub(super) timeout: Option<Duration>,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) process: Process,
    /// Whether nothing may run before [`Request::Release`].
    #[serde(default)]
    pub(super) is_held: bool,
}

/// What to run, and how.
#[derive(Serialize, Deserialize)]
pub(super) struct Process {
    pub(super) program: OsText,
    pub(super) arguments: Vec<OsText>,
    pub(super) cwd: OsText,
    pub(super) env: Vec<(OsText, OsText)>,
    pub(super) umask: Option<u32>,
    pub(super) open_files: Option<u64>,
    pub(super) stdin: StdinMode,
    pub(super) max_log: u64,
    pub(super) ready_pattern: Option<String>,
    pub(super) ready_port: Option<u16>,
    pub(super) watch: Option<String>,
    pub(super) kill_leftovers: bool,
    pub(super) groups_only: bool,
    #[serde(default)]
    pub(super) limits: Limits,
    /// The time between TERM and KILL, if it is not the usual.
    #[serde(default)]
    pub(super) grace: Option<Duration>,
    /// The variables to set to the path of the job's terminal.
    #[serde(default)]
    pub(super) terminal_names: Vec<String>,
    /// The variables to set, or to remove, if a person's terminal shows the job from its start.
    #[serde(default)]
    pub(super) if_attended: Vec<(String, Option<OsText>)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StdinMode {
    #[default]
    Empty,
    Pipe,
    Terminal,
}

/// From host to keeper.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Request {
    /// Stops the job or, if that has ended, what it left running.
    Stop { cause: Cause },
    /// Starts a job that is held.
    Release,
    /// Answered by [`News::Input`], in order.
    Input {
        text: String,
        eof: bool,
        /// Whether `text` is what an xterm sends for one key.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_key: bool,
    },
}

/// From keeper to host.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum News {
    /// The keeper has the job, and waits for [`Request::Release`].
    Holding,
    /// The job has started. A host that connects later is then told all that it missed.
    Hello {
        version: u32,
    },
    /// The log has grown.
    Output {
        last_line: String,
    },
    #[serde(rename = "sign")]
    Notice(InterimNotice),
    Input {
        refusal: Option<Refusal>,
    },
    Ended(Exit),
}

/// Why none of an input was taken.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Refusal {
    pub(super) why: String,
    /// Whether it will fit once the job has read more.
    pub(super) is_full: bool,
}

impl Refusal {
    pub(super) fn for_good(why: impl ToString) -> Self {
        Self { why: why.to_string(), is_full: false }
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { why, is_full }: Refusal) -> Self {
        if is_full { Self::Limit(why) } else { Self::Conflict(why) }
    }
}

/// What came first, and so decided the ending.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    Exited,
    NotStarted,
    Cancel,
    CallerLeft,
    ParentEnded,
    Timeout,
    IdleTimeout,
    Shutdown,
    KeeperSignalled,
    /// From a later version. A keeper still stops its job for it.
    #[serde(other)]
    Other,
}

const STOPS: [(Cause, StopCause); 6] = [
    (Cause::Cancel, StopCause::Cancel),
    (Cause::CallerLeft, StopCause::CallerLeft),
    (Cause::ParentEnded, StopCause::ParentEnded),
    (Cause::Timeout, StopCause::Timeout),
    (Cause::IdleTimeout, StopCause::IdleTimeout),
    (Cause::Shutdown, StopCause::Shutdown),
];

impl From<StopCause> for Cause {
    fn from(cause: StopCause) -> Self {
        STOPS.iter().find(|(_, stop)| *stop == cause).map_or(Self::Cancel, |(cause, _)| *cause)
    }
}

/// How the job ended. It is also the file `exit.json`, for a host that was not there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Exit {
    pub(super) version: u32,
    pub(super) cause: Cause,
    pub(super) at: Timestamp,
    pub(super) code: Option<i32>,
    pub(super) signal: Option<i32>,
    /// Why it did not start, or why output was lost.
    pub(super) error: Option<String>,
    #[serde(default)]
    pub(super) lost_bytes: u64,
    #[serde(default)]
    pub(super) leftovers: Vec<LeftoverRecord>,
    #[serde(default, rename = "signs")]
    pub(super) notices: Vec<InterimNotice>,
    /// Whether it was meant to stay, had an empty stdin, and succeeded at once.
    #[serde(default)]
    pub(super) may_need_stdin: bool,
    /// A short log, which saves a listening host from reading it. It is never in the exit record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) whole_log: Option<String>,
}

/// A copy of [`Leftover`], so that a change to that type cannot change the file's format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct LeftoverRecord {
    pid: u32,
    command: String,
}

impl From<Leftover> for LeftoverRecord {
    fn from(leftover: Leftover) -> Self {
        Self { pid: leftover.pid, command: leftover.command }
    }
}

impl From<LeftoverRecord> for Leftover {
    fn from(LeftoverRecord { pid, command }: LeftoverRecord) -> Self {
        Self::new(pid, command)
    }
}

impl Exit {
    pub(super) fn new(cause: Cause) -> Self {
        Self {
            version: VERSION,
            cause,
            at: SystemTime::now().into(),
            code: None,
            signal: None,
            error: None,
            lost_bytes: 0,
            leftovers: Vec::new(),
            notices: Vec::new(),
            may_need_stdin: false,
            whole_log: None,
        }
    }
}

impl From<Exit> for Ending {
    fn from(exit: Exit) -> Self {
        let stop = STOPS.iter().find(|(cause, _)| *cause == exit.cause);
        let error = exit.error.unwrap_or_default();
        let mut ending = match (stop, exit.cause, exit.code, exit.signal) {
            (Some(&(_, stop)), ..) if exit.leftovers.is_empty() => Self::stopped(stop),
            (Some(&(_, stop)), ..) => Self::abandoned(stop),
            (_, Cause::NotStarted, ..) => Self::failed(&error),
            (_, Cause::Exited, Some(code), _) => Self::exited(code),
            (_, Cause::Exited, None, Some(signal)) => killed_by(signal),
            (_, Cause::Exited, None, None) => Self::interrupted("its exit status is unknown"),
            (_, Cause::Other, ..) => Self::interrupted("its cause is unknown to this version"),
            _ => Self::interrupted("its keeper was told to terminate, and stopped it"),
        };
        if exit.lost_bytes > 0 {
            let loss = format!("{} of its output was lost: {error}", format_size(exit.lost_bytes));
            add_error(&mut ending, &loss);
        }
        (ending.exit_code, ending.signal) = (exit.code, exit.signal);
        ending.leftovers = exit.leftovers.into_iter().map(Into::into).collect();
        ending.never_ran = exit.cause == Cause::NotStarted;
        (ending.at, ending.whole_log) = (Some(exit.at), exit.whole_log);
        ending.advice = exit.may_need_stdin.then(|| NEEDS_STDIN.into());
        ending
    }
}

pub(super) fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use outlast_actors::{JobState, NoticeKind};

    use super::*;

    fn ending(cause: &str, status: &str) -> Ending {
        let record = format!(
            r#"{{"version":1,"cause":"{cause}","at":"2026-01-02T03:04:05Z",{status},
                "from_a_later_version":true}}"#
        );
        serde_json::from_str::<Exit>(&record).unwrap().into()
    }

    #[test]
    fn an_exit_record_of_version_1_reads_truthfully() {
        let cases = [
            ("exited", r#""code":0"#, JobState::Succeeded),
            ("exited", r#""code":7"#, JobState::Failed),
            ("exited", r#""signal":9"#, JobState::Failed),
            ("exited", r#""code":null"#, JobState::Interrupted),
            ("cancel", r#""code":0"#, JobState::Cancelled),
            ("idle_timeout", r#""signal":15"#, JobState::TimedOut),
            ("keeper_signalled", r#""code":0"#, JobState::Interrupted),
            ("from_a_later_version", r#""code":0"#, JobState::Interrupted),
        ];
        for (cause, status, state) in cases {
            assert_eq!(ending(cause, status).state(), state, "{cause} {status}");
        }
    }

    #[test]
    fn interim_notices_keep_the_names_that_old_keepers_give_them() {
        let fields = r#""number":2,"kind":"ready","detail":"up""#;
        let notice = InterimNotice { number: 2, kind: NoticeKind::Ready, detail: "up".into() };
        let news = serde_json::from_str(&format!(r#"{{"type":"sign",{fields}}}"#)).unwrap();
        assert!(matches!(news, News::Notice(told) if told == notice));
        let record = format!(
            r#"{{"version":1,"cause":"exited","at":"2026-01-02T03:04:05Z","signs":[{{{fields}}}]}}"#
        );
        assert_eq!(serde_json::from_str::<Exit>(&record).unwrap().notices, [notice]);
    }

    #[test]
    fn a_stop_for_an_unknown_cause_is_still_a_stop() {
        let request = serde_json::from_str(r#"{"type":"stop","cause":"later"}"#).unwrap();
        assert!(matches!(request, Request::Stop { cause: Cause::Other }));
    }

    #[test]
    fn requests_keep_the_form_that_old_keepers_read() {
        assert_eq!(
            line(&Request::Stop { cause: Cause::Cancel }).unwrap(),
            b"{\"type\":\"stop\",\"cause\":\"cancel\"}\n"
        );
        let input = Request::Input { text: "y\n".into(), eof: true, is_key: false };
        assert_eq!(line(&input).unwrap(), b"{\"type\":\"input\",\"text\":\"y\\n\",\"eof\":true}\n");
    }
}
