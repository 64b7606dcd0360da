//! The checks. They compare what is stored and what was shown with what really happened.

use std::fmt;

use outlast_protocol::{Job, JobState, NoticeId};
use outlast_storage::Error;

use crate::world::{IDLE_TIMEOUT, Slot, Work, World};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Promise {
    OneEnding = 1,
    OneNotice,
    DurableBeforeVisible,
    NeverRunTwice,
    Truth,
    PluginsOwnNoJobs,
}

/// A promise that was broken, and how.
#[derive(Debug)]
pub(crate) struct Broken {
    pub(crate) promise: Promise,
    how: String,
}

pub(crate) type Checked<T = ()> = Result<T, Broken>;

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Promise {} ({:?}) is broken: {}", self.promise as u8, self.promise, self.how)
    }
}

/// Nothing damages the ledger here, so it must be able to read all that it wrote.
impl From<Error> for Broken {
    fn from(error: Error) -> Self {
        Self { promise: Promise::DurableBeforeVisible, how: error.to_string() }
    }
}

impl Promise {
    pub(crate) fn needs(self, holds: bool, otherwise: &str) -> Checked {
        if holds { Ok(()) } else { Err(Broken { promise: self, how: otherwise.into() }) }
    }
}

impl Slot {
    /// Checks an ending that was stored or shown.
    pub(crate) fn witness(&mut self, job: &Job) -> Checked {
        if let Some(first) = &self.ending {
            let told = |job: &Job| (job.state, job.exit_code, job.background, job.ended_at);
            return Promise::OneEnding.needs(told(first) == told(job), "a job has two endings");
        }
        self.ending = Some(job.clone());
        let real = match &self.work {
            Work::Ended(ending) => Some(ending.state()),
            _ => None,
        };
        let is_true = match job.state {
            state if self.call.keeper && real.is_some() => real == Some(state),
            JobState::Succeeded | JobState::Failed => real == Some(job.state),
            JobState::Cancelled => self.was_cancelled,
            JobState::TimedOut => self.call.clocks && job.elapsed() >= IDLE_TIMEOUT,
            JobState::Interrupted => self.was_struck,
            _ => false,
        };
        Promise::Truth.needs(is_true, "the ending is not what happened")?;
        let overstated = job.stop_confirmed == Some(true) && self.outlived_ending;
        Promise::Truth.needs(!overstated, "a stop is confirmed, but the work went on")
    }
}

impl World<'_> {
    /// Checks the store after a commit, which acknowledged these notices.
    pub(crate) fn audit(&mut self, acknowledged: &[NoticeId]) -> Checked {
        let ledger = self.disk.committed();
        let inbox: Vec<_> = ledger.pending(None)?.into_iter().map(|(_, id)| id).collect();
        for (place, id) in inbox.iter().enumerate() {
            let is_once = !inbox[..place].contains(id)
                && (self.inbox.contains(id) || !self.ever_stored.contains(id));
            Promise::OneNotice.needs(is_once, "a notice was stored twice")?;
            Promise::OneNotice.needs(!acknowledged.contains(id), "a notice outlived its ack")?;
        }
        for id in &self.inbox {
            let is_kept = inbox.contains(id) || acknowledged.contains(id) || id.is_question();
            Promise::OneNotice.needs(is_kept, "a notice vanished unacknowledged")?;
        }
        for slot in &mut self.slots {
            let id = slot.job.id;
            let Some(finished) = ledger.finished(id)? else { continue };
            slot.witness(&finished.job)?;
            let is_late = |notice: &NoticeId| {
                notice.job() == id
                    && (notice.is_question() || slot.is_stored && !self.inbox.contains(notice))
            };
            Promise::OneEnding.needs(!inbox.iter().any(is_late), "an ended job has news")?;
            slot.is_stored = true;
        }
        self.ever_stored.extend(inbox.iter().filter(|id| !self.inbox.contains(id)));
        self.inbox = inbox;
        Ok(())
    }

    /// Checks the end of a history, when all work is over and the host has read everything.
    pub(crate) fn audit_end(&mut self) -> Checked {
        for slot in &self.slots {
            let promise =
                if slot.is_unobserved { Promise::PluginsOwnNoJobs } else { Promise::OneEnding };
            let is_over = !slot.is_live() && (slot.ending.is_some() || !slot.has_placeholder);
            promise.needs(is_over, "a job never ended")?;
            let is_due = slot.has_placeholder || slot.ending.iter().any(|job| job.background);
            let was_shown = self.transcript.contains(&NoticeId::ending(slot.job.id));
            Promise::OneNotice.needs(was_shown || !is_due, "a background job had no notice")?;
            Promise::OneNotice.needs(is_due || !was_shown, "a result came with a notice too")?;
            let is_tracked = !slot.call.keeper || slot.runs == 0 || slot.is_stored;
            Promise::OneEnding.needs(is_tracked, "a keeper ran with no record")?;
        }
        let ledger = self.disk.committed();
        Promise::OneEnding.needs(ledger.markers()?.is_empty(), "a marker was left behind")?;
        Promise::OneNotice.needs(self.inbox.is_empty(), "a notice is never offered")
    }
}
