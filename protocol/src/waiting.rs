//! Who may run: the queues, and the jobs that wait for other jobs.
//!
//! A job that waits is *held*, and is *released* when it may run. The supervisor keeps one
//! [`WaitingRoom`], and passes each [`Verdict`] on to that job's lifecycle.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{JobId, JobState, Marker};

/// Why a job has not begun yet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct WaitsFor {
    /// The jobs that have yet to succeed.
    pub jobs: Vec<JobId>,
    /// The queue that it needs a place in.
    pub queue: Option<String>,
    /// Its place in line, where 1 is next. It has none while it waits for a job or a person.
    pub place: Option<u32>,
    /// What it waits for on another machine, such as `Slurm (Resources)`. It has been handed over then.
    pub reason: Option<String>,
}

impl fmt::Display for WaitsFor {
    /// What follows "waits for": `job_a, then the queue heavy`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(reason) = &self.reason {
            return f.pad(reason);
        }
        let jobs = match &self.jobs[..] {
            [first, rest @ ..] if rest.len() > 2 => format!("{first} and {} more", rest.len()),
            few => few.iter().map(JobId::to_string).collect::<Vec<_>>().join(" and "),
        };
        f.pad(&match (&self.queue, self.place) {
            (Some(queue), Some(place)) => format!("the queue {queue} (place {place})"),
            (Some(queue), None) if jobs.is_empty() => format!("the queue {queue}"),
            (Some(queue), None) => format!("{jobs}, then the queue {queue}"),
            (None, _) if jobs.is_empty() => "permission".into(),
            (None, _) => jobs,
        })
    }
}

/// What a held job is to do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// It goes on waiting.
    Wait(WaitsFor),
    /// It may run, and has its place in its queue until it ends.
    Run,
    /// It can never run, for this reason.
    Never(String),
}

/// The unfinished jobs that have a queue or wait for others, in the order of their launches.
#[derive(Debug, Default)]
pub struct WaitingRoom {
    entries: Vec<Entry>,
    /// How many jobs each queue runs at once. A queue that is not listed runs one.
    sizes: HashMap<String, usize>,
    /// The jobs whose endings matter here: those in `entries`, and those that they wait for. With
    /// this, the ending of any other job costs one lookup however long the queues are.
    watched: HashSet<JobId>,
    /// Whether anything has changed since the last [`advance`](Self::advance).
    has_changed: bool,
}

#[derive(Debug)]
struct Entry {
    id: JobId,
    queue: Option<String>,
    awaited: Vec<JobId>,
    /// A job that still waits for permission takes no place in its queue.
    awaits_permission: bool,
    /// `Run` and `Never` are final.
    verdict: Verdict,
    is_verdict_sent: bool,
}

impl WaitingRoom {
    /// Sets how many jobs each queue runs at once. A queue that shrinks stops none.
    pub fn resize(&mut self, sizes: HashMap<String, usize>) {
        self.sizes = sizes;
        self.has_changed = true;
    }

    /// Takes in a job that is new or recovered. Jobs must come in the order of their launches.
    pub fn enter(&mut self, marker: &Marker) {
        let job = &marker.job;
        if job.queue.is_none() && job.waits_for.is_none() {
            return;
        }
        let waits_for = job.waits_for.as_deref();
        let awaited = waits_for.map(|it| it.jobs.clone()).unwrap_or_default();
        self.watched.insert(job.id);
        self.watched.extend(&awaited);
        self.has_changed = true;
        self.entries.push(Entry {
            id: job.id,
            queue: job.queue.clone(),
            awaited,
            awaits_permission: marker.awaits_permission,
            verdict: match (&marker.why_cancelled, waits_for) {
                (Some(why), _) => Verdict::Never(why.clone()),
                (None, Some(waits_for)) => Verdict::Wait(waits_for.clone()),
                (None, None) => Verdict::Run,
            },
            is_verdict_sent: false,
        });
    }

    /// Notes that a job no longer waits for permission. Its verdict is sent again, even if
    /// unchanged, since the job may have lost it in a panic.
    pub fn ready(&mut self, id: JobId) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.id == id) {
            (entry.awaits_permission, entry.is_verdict_sent) = (false, false);
            self.has_changed = true;
        }
    }

    /// Notes that any job has ended. `state` is `None` if it is not known how.
    pub fn ended(&mut self, id: JobId, state: Option<JobState>) {
        if !self.watched.remove(&id) {
            return;
        }
        self.has_changed = true;
        self.entries.retain(|entry| entry.id != id);
        for entry in self.entries.iter_mut().filter(|entry| entry.awaited.contains(&id)) {
            let outcome = match state {
                Some(JobState::Succeeded) => {
                    entry.awaited.retain(|&other| other != id);
                    continue;
                }
                Some(JobState::Failed) => "failed",
                Some(JobState::TimedOut) => "timed out",
                Some(JobState::Cancelled) => "was cancelled",
                Some(_) => "was interrupted",
                None => "is gone",
            };
            if matches!(entry.verdict, Verdict::Wait(_)) {
                let why =
                    format!("it never ran, because it was to run after {id}, which {outcome}");
                (entry.verdict, entry.is_verdict_sent) = (Verdict::Never(why), false);
            }
        }
    }

    /// The jobs that have the places of `queue`, if none is free.
    pub fn holders_if_full(&self, queue: &str) -> Vec<JobId> {
        let holds = |it: &&Entry| it.verdict == Verdict::Run && it.queue.as_deref() == Some(queue);
        let holders: Vec<_> = self.entries.iter().filter(holds).map(|entry| entry.id).collect();
        if holders.len() >= self.size_of(queue) { holders } else { Vec::new() }
    }

    /// Gives the free places to the jobs that are next in line, and returns the verdicts that have
    /// not been sent yet.
    ///
    /// A job that still waits for another is passed over, and keeps its rank for later.
    pub fn advance(&mut self) -> Vec<(JobId, Verdict)> {
        if !std::mem::take(&mut self.has_changed) {
            return Vec::new();
        }
        // For each queue, a count of the running jobs. `judge` adds each job in line to it, which
        // gives that job's place.
        let mut counts: HashMap<String, usize> = HashMap::new();
        let running = self.entries.iter().filter(|entry| entry.verdict == Verdict::Run);
        for queue in running.filter_map(|entry| entry.queue.clone()) {
            let size = self.size_of(&queue);
            let count = counts.entry(queue).or_default();
            *count = size.min(*count + 1);
        }
        let mut entries = std::mem::take(&mut self.entries);
        let mut news = Vec::new();
        for entry in &mut entries {
            if matches!(entry.verdict, Verdict::Wait(_)) {
                let verdict = self.judge(entry, &mut counts);
                entry.is_verdict_sent &= verdict == entry.verdict;
                entry.verdict = verdict;
            }
            if !std::mem::replace(&mut entry.is_verdict_sent, true) {
                news.push((entry.id, entry.verdict.clone()));
            }
        }
        self.entries = entries;
        news
    }

    fn judge(&self, entry: &Entry, counts: &mut HashMap<String, usize>) -> Verdict {
        let (jobs, queue) = (entry.awaited.clone(), entry.queue.clone());
        if !jobs.is_empty() || entry.awaits_permission {
            return Verdict::Wait(WaitsFor { jobs, queue, ..WaitsFor::default() });
        }
        let Some(name) = &queue else { return Verdict::Run };
        let count = counts.entry(name.clone()).or_default();
        *count += 1;
        match count.saturating_sub(self.size_of(name)) {
            0 => Verdict::Run,
            place => {
                Verdict::Wait(WaitsFor { jobs, queue, place: Some(place as u32), reason: None })
            }
        }
    }

    fn size_of(&self, queue: &str) -> usize {
        self.sizes.get(queue).copied().unwrap_or(1)
    }
}

impl Marker {
    /// Whether the job waits for a queue or for other jobs. If the marker on disk is held, the job
    /// has not run.
    pub fn is_held(&self) -> bool {
        self.job.waits_for.as_ref().is_some_and(|it| it.reason.is_none())
    }

    /// Has a new job wait for a place in `queue`, and for these jobs to succeed.
    pub fn hold(&mut self, queue: Option<String>, after: Vec<JobId>) {
        let waits_for =
            WaitsFor { jobs: after.clone(), queue: queue.clone(), ..WaitsFor::default() };
        self.job.waits_for = (queue.is_some() || !after.is_empty()).then(|| waits_for.into());
        (self.job.queue, self.job.after) = (queue, after);
    }

    /// Takes the first verdict, before the job is launched. One that may run at once is never held.
    pub fn settle_hold(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Wait(waits_for) => self.job.waits_for = Some(waits_for.into()),
            Verdict::Run => self.job.waits_for = None,
            Verdict::Never(why) => {
                self.stop = Some(crate::StopCause::Cancel.into());
                self.why_cancelled = Some(why);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::internal::JobIdInternals as _;

    #[test]
    fn a_long_wait_is_said_in_a_few_words() {
        let jobs: Vec<_> = (0..30).map(JobId::from_random).collect();
        let expected = format!("{} and 29 more, then the queue q", jobs[0]);
        assert_eq!(
            WaitsFor { jobs, queue: Some("q".into()), ..WaitsFor::default() }.to_string(),
            expected
        );
    }
}
