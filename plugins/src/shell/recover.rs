//! Finding out what became of a shell job, from its files alone.

use std::{
    io::{self, Read as _, Write as _},
    path::Path,
    time::{Duration, Instant},
};

use outlast_actors::{
    BoxError, Durable, Ending, GRACE, Job, JobId, Recoverer, Recovery, Spec, Work,
};
use outlast_system::processes;

use super::{
    Shell,
    files::JobFiles,
    follow::Follower,
    orphans,
    restart::SavedOptions,
    takeover::{self, WAKE_PERIOD},
    wire::{self, Cause, Exit, Request},
};
use crate::endings::CUT_SHORT;

/// The kind of a shell job's marker.
const KIND: &str = "shell";
pub(super) const LOST_WAITING: &str = "its keeper was lost while it waited";

/// What a shell job's marker holds.
pub(super) struct Payload {
    takes_input: bool,
    /// Whether the machine is known not to have restarted since the launch.
    is_same_boot: bool,
    grace: Duration,
}

impl Payload {
    /// One byte says whether the job takes input. The boot's id follows, except in older markers. A
    /// grace of the job's own comes last, as ` grace=MILLISECONDS`.
    pub(super) fn durable(takes_input: bool, grace: Option<Duration>) -> Durable {
        let mut text = processes::boot_id().unwrap_or_default();
        text.extend(grace.map(|grace| format!(" grace={}", grace.as_millis())));
        Durable::new(KIND, wire::VERSION, [&[u8::from(takes_input)], text.as_bytes()].concat())
    }

    fn read(durable: &Durable) -> Result<Self, BoxError> {
        if durable.version() > wire::VERSION {
            return Err("it was started by a later version of Outlast".into());
        }
        let (takes_input, text) = durable.payload().split_first().unwrap_or((&0, &[]));
        let text = String::from_utf8_lossy(text);
        let (boot, grace) = match text.split_once(" grace=") {
            Some((boot, millis)) => (boot, Duration::from_millis(millis.parse()?)),
            None => (&*text, GRACE),
        };
        let is_same_boot = processes::boot_id().is_some_and(|ours| ours == boot);
        Ok(Self { takes_input: *takes_input == 1, is_same_boot, grace })
    }
}

pub(super) enum Fate {
    Ended(Exit),
    /// The keeper lives, or a probe failed.
    MayRun,
    /// It has not started, and now it cannot.
    NeverStarted,
    Lost(String),
}

/// Blocks: if the keeper is gone without a record, this stops what remains of the job.
///
/// `may_be_unstarted` says that the job was launched since the machine started, and was not seen to
/// run. Only then do missing files prove that it never ran: a keeper does not sync its files, so a
/// restart of the machine can lose them.
pub(super) fn fate(files: &JobFiles, job: JobId, may_be_unstarted: bool) -> Fate {
    if files.is_start_forbidden() {
        return Fate::NeverStarted;
    }
    // Check the lock first. A keeper records the ending before it releases the lock, so if the lock
    // is free, the record is final.
    let why = match (files.keeper_lives(), files.exit()) {
        (_, Ok(Some(exit))) => return Fate::Ended(exit),
        (Ok(false), Ok(None)) if may_be_unstarted && files.forbid_start() => {
            return Fate::NeverStarted;
        }
        (Ok(false), Ok(None)) if !files.has_had_keeper() => {
            "it left no trace, so it is not known whether it started".into()
        }
        (Ok(false), Ok(None)) => {
            "its keeper is gone: it was killed, its sandbox ended, or the machine restarted".into()
        }
        (Ok(false), Err(error)) if error.kind() == io::ErrorKind::InvalidData => error.to_string(),
        _ => return Fate::MayRun,
    };
    Fate::Lost(orphans::stop(files, job, &[]).explain(&why))
}

impl Recoverer for Shell {
    fn kind(&self) -> &str {
        KIND
    }

    fn recover(
        &self,
        job: &Job,
        durable: &Durable,
        directory: &Path,
    ) -> Result<Recovery, BoxError> {
        let Payload { takes_input, is_same_boot, grace } = Payload::read(durable)?;
        Ok(match fate(&JobFiles(directory.into()), job.id, is_same_boot) {
            Fate::Ended(exit) if exit.notices.is_empty() => Recovery::Ended(exit.into()),
            Fate::NeverStarted if job.waits_for.is_some() => {
                Recovery::Ended(Ending::never_started(LOST_WAITING))
            }
            Fate::NeverStarted => Recovery::Ended(Ending::never_started(CUT_SHORT)),
            Fate::Lost(why) => Recovery::Lost(why),
            // If the job has ended with notices that no host has posted, following it posts them.
            Fate::MayRun | Fate::Ended(_) => {
                let spec = Follower::spec(Spec::new(KIND), takes_input, grace);
                Recovery::Resume(Work::new(spec, async move |cx| {
                    Ok(Follower::of_old_keeper(cx, is_same_boot, grace)
                        .follow(async { Ok(None) })
                        .await)
                }))
            }
        })
    }

    fn has_leftovers(&self, _: &Job, directory: &Path) -> bool {
        JobFiles(directory.into()).keeper_lives().unwrap_or(true)
    }

    fn stop_leftovers(&self, job: &Job, directory: &Path) -> Result<bool, BoxError> {
        let files = JobFiles(directory.into());
        let mut keeper = match files.connect() {
            Ok(keeper) => keeper,
            Err(error)
                if error.kind() != io::ErrorKind::ConnectionRefused && files.keeper_lives()? =>
            {
                return Err(error.into());
            }
            Err(_) => return Ok(orphans::stop(&files, job.id, &[]).found_any),
        };
        keeper.set_read_timeout(Some(WAKE_PERIOD))?;
        // The keeper exits when the leftovers are gone, which closes this connection. It may be
        // exiting already, so a failed write is no error.
        let _ = keeper.write_all(&wire::line(&Request::Stop { cause: Cause::Cancel })?);
        let grace = SavedOptions::read(directory).ok().and_then(|it| it.grace()).unwrap_or(GRACE);
        let asked = Instant::now();
        while asked.elapsed() < takeover::keeper_patience(grace) {
            match keeper.read(&mut [0; 4096]).map_err(|error| error.kind()) {
                Ok(1..) | Err(io::ErrorKind::Interrupted) => {}
                Err(io::ErrorKind::WouldBlock) => takeover::wake_keeper(&files),
                Ok(0) | Err(_) => return Ok(true),
            }
        }
        takeover::end_leftovers(&files, job.id)?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use outlast_actors::Timestamp;
    use outlast_protocol::internal::{JobIdInternals as _, JobInternals as _};

    use super::*;
    use crate::shell::Keeper;

    /// Whether recovery, run twice, says that nothing ran. `files` is `None` for a missing directory.
    fn is_proven_unstarted(durable: &Durable, files: Option<&[&str]>) -> bool {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join("job");
        files.inspect(|_| fs::create_dir(&directory).unwrap());
        for &name in files.unwrap_or_default() {
            match name {
                "control" => drop(JobFiles(directory.clone()).listen().unwrap()),
                _ => fs::write(directory.join(name), "").unwrap(),
            }
        }
        let (id, session) = (JobId::from_random(1), "main".parse().unwrap());
        let job = Job::new(id, session, KIND.into(), Timestamp::from_micros(0));
        let recover = || match Shell::new(Keeper::at("unused")).recover(&job, durable, &directory) {
            Ok(Recovery::Ended(ending)) => ending.never_ran,
            Ok(Recovery::Lost(_)) => false,
            other => panic!("{other:?}"),
        };
        let verdict = recover();
        assert_eq!(recover(), verdict);
        // A keeper that came late could not start the job.
        assert!(!verdict || JobFiles(directory).listen().is_err());
        verdict
    }

    #[test]
    fn only_an_untouched_directory_of_this_boot_proves_that_nothing_ran() {
        let ours = Payload::durable(false, None);
        assert!(is_proven_unstarted(&ours, Some(&[])));
        assert!(is_proven_unstarted(&ours, Some(&["lock"])));
        assert!(!is_proven_unstarted(&ours, None));
        for trace in ["control", "process.json", "output.log", "exit.json"] {
            assert!(!is_proven_unstarted(&ours, Some(&["lock", trace])), "{trace}");
        }
        for payload in [&b"\0"[..], b"\0another boot"] {
            assert!(!is_proven_unstarted(&Durable::new(KIND, 1, payload), Some(&["lock"])));
        }
    }

    #[test]
    fn a_payload_says_whether_the_job_takes_input_with_or_without_a_boot() {
        for takes_input in [false, true] {
            let older = Durable::new(KIND, 1, [u8::from(takes_input)]);
            for durable in [older, Payload::durable(takes_input, None)] {
                assert_eq!(Payload::read(&durable).unwrap().takes_input, takes_input);
            }
        }
    }
}
