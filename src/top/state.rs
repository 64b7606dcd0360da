//! What `top` knows. It has no I/O and no clock.

use std::{cmp::Reverse, collections::HashMap, path::PathBuf};

use anyhow::Result;
use outlast::{Job, JobId, JobState, NoticeId, SessionId};
use outlast_protocol::{internal::JobInternals as _, text};

/// How many finished jobs are remembered. The oldest endings go first.
pub(super) const ENDINGS: usize = 500;

/// What a key press means now. A prompt stores the job or question that it is about, since rows can
/// move before the user answers.
#[derive(Debug, PartialEq)]
pub(super) enum Mode {
    Browse,
    ConfirmCancel(JobId),
    ConfirmRestart(JobId),
    Permit(NoticeId),
    Type(Recipient, String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Recipient {
    Question(NoticeId),
    Stdin(JobId),
    Search,
}

/// Whose jobs are in view.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Session,
    Project,
    AllSessions,
}

/// The output that is to be shown: a job's latest, or its lines that match a pattern.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Wanted {
    pub(super) job: JobId,
    pub(super) pattern: Option<String>,
}

pub(super) fn has_failed(job: &Job) -> bool {
    matches!(job.state, JobState::Failed | JobState::TimedOut | JobState::Interrupted)
}

/// Whether the job waits for a queue or another job, and not for a person.
pub(super) fn is_held(job: &Job) -> bool {
    job.state == JobState::Waiting && job.waits_for.is_some() && job.questions.is_empty()
}

/// When this snapshot was taken, in microseconds. Its elapsed time alone would not tell, since that
/// starts again when a job that has waited begins to run.
fn taken_at(job: &Job) -> u64 {
    job.started_at.as_micros() + job.elapsed_ms * 1000
}

pub(super) struct State {
    jobs: HashMap<JobId, Job>,
    pub(super) session: SessionId,
    /// The git root, else the current directory. It is `None` if that is gone.
    pub(super) project: Option<PathBuf>,
    pub(super) scope: Scope,
    /// Whether the daemon has been heard from.
    pub(super) listed: bool,
    pub(super) selected: Option<JobId>,
    /// What the output is searched for. It stays as the selection moves.
    pub(super) pattern: Option<String>,
    /// Whether a job in view has failed or asked something since the bell last rang.
    pub(super) is_bell_due: bool,
    /// The selected job's output, cleaned.
    pub(super) output: String,
    /// How many lines the output is scrolled back from its end.
    pub(super) scrolled: usize,
    /// How many lines of output were last drawn.
    pub(super) page: usize,
    pub(super) mode: Mode,
    /// What came of the last key, shown until the next.
    pub(super) outcome: Option<Result<String>>,
}

impl State {
    pub(super) fn new(session: SessionId, project: Option<PathBuf>, scope: Scope) -> Self {
        Self {
            jobs: HashMap::new(),
            session,
            project,
            scope,
            listed: false,
            selected: None,
            pattern: None,
            is_bell_due: false,
            output: String::new(),
            scrolled: 0,
            page: 1,
            mode: Mode::Browse,
            outcome: None,
        }
    }

    /// Replaces the unfinished jobs with a fresh list. One that is missing from the list has ended
    /// and been acknowledged, so it is dropped.
    pub(super) fn relist(&mut self, jobs: Vec<Job>) {
        // The first list rings no bell, since its failures and questions came before `top` started.
        self.is_bell_due |= self.listed && jobs.iter().any(|job| self.needs_person(job));
        self.listed = true;
        self.jobs.retain(|_, job| job.state.is_final());
        self.jobs.extend(jobs.into_iter().map(|job| (job.id, job)));
        self.tidy();
    }

    pub(super) fn update(&mut self, job: Job) {
        // Events that queued up during a listing can be older than it.
        let is_later = |known: &Job| known.state.is_final() || taken_at(known) > taken_at(&job);
        if job.state.is_final() || !self.jobs.get(&job.id).is_some_and(is_later) {
            self.is_bell_due |= self.needs_person(&job);
            self.jobs.insert(job.id, job);
            self.tidy();
        }
    }

    /// Whether this update brings a new failure or question. The failure of a foreground or nested
    /// call does not count, since its caller sees it.
    fn needs_person(&self, job: &Job) -> bool {
        let known = self.jobs.get(&job.id);
        let was_asked = |id| known.iter().flat_map(|it| &it.questions).any(|it| it.id == id);
        let is_new_failure = has_failed(job) && job.background && !known.is_some_and(has_failed);
        self.shows(job) && (is_new_failure || job.questions.iter().any(|it| !was_asked(it.id)))
    }

    pub(super) fn wanted(&self) -> Option<Wanted> {
        Some(Wanted { job: self.selected?, pattern: self.pattern.clone() })
    }

    pub(super) fn search(&mut self, pattern: Option<String>) {
        if pattern != self.pattern {
            (self.pattern, self.output, self.scrolled) = (pattern, String::new(), 0);
        }
    }

    pub(super) fn show_output(&mut self, of: &Wanted, output: &str) {
        if self.wanted().as_ref() == Some(of) {
            self.output = text::clean(output.as_bytes());
        }
    }

    /// Goes to this scope, or from it back to the session.
    pub(super) fn toggle(&mut self, scope: Scope) {
        self.scope = if self.scope == scope { Scope::Session } else { scope };
        self.tidy();
    }

    pub(super) fn job(&self) -> Option<&Job> {
        self.jobs.get(&self.selected?)
    }

    pub(super) fn move_selection(&mut self, by: isize) {
        let rows = self.rows();
        let at = rows.iter().position(|(_, job)| Some(job.id) == self.selected).unwrap_or(0);
        let row = rows.get(at.saturating_add_signed(by)).or(rows.last());
        let selected = row.map(|(_, job)| job.id);
        if selected != self.selected {
            (self.selected, self.output, self.scrolled) = (selected, String::new(), 0);
        }
    }

    /// Moves the selection to a job that has just been launched.
    pub(super) fn select(&mut self, job: Job) {
        (self.selected, self.output, self.scrolled) = (Some(job.id), String::new(), 0);
        self.update(job);
    }

    /// The jobs in view, each under its parent and with its depth. Those that wait for their turn come
    /// between the running and the finished, the oldest first. Otherwise the newest is first.
    pub(super) fn rows(&self) -> Vec<(usize, &Job)> {
        let mut jobs: Vec<_> = self.jobs.values().filter(|job| self.shows(job)).collect();
        jobs.sort_by_key(|job| {
            let in_line_since = is_held(job).then_some(job.started_at);
            Reverse((job.state.is_final(), in_line_since, Reverse(job.started_at), job.id))
        });
        let subagents: HashMap<_, _> =
            jobs.iter().filter_map(|job| Some((job.child_session.as_ref()?, job.id))).collect();
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        for &job in &jobs {
            let parent = job.parent.or_else(|| subagents.get(&job.session).copied());
            let parent = parent.filter(|id| self.jobs.get(id).is_some_and(|job| self.shows(job)));
            children.entry(parent).or_default().push(job);
        }
        let mut under = |parent, depth| {
            children.remove(&parent).into_iter().flatten().map(move |job| (depth, job))
        };
        let mut pending: Vec<_> = under(None, 0).collect();
        let mut rows = Vec::new();
        while let Some((depth, job)) = pending.pop() {
            rows.push((depth, job));
            pending.extend(under(Some(job.id), depth + 1));
        }
        rows
    }

    fn shows(&self, job: &Job) -> bool {
        match self.scope {
            Scope::Session => job.session.is_within(&self.session),
            Scope::Project => self.is_in_project(job),
            Scope::AllSessions => true,
        }
    }

    fn is_in_project(&self, job: &Job) -> bool {
        self.project.as_ref().is_some_and(|project| job.is_in(project))
    }

    /// Whether the project has jobs that are not in view.
    pub(super) fn has_others_in_project(&self) -> bool {
        self.jobs.values().any(|job| self.is_in_project(job) && !self.shows(job))
    }

    /// Forgets old endings, and keeps the selection on a job that is in view.
    fn tidy(&mut self) {
        let ending = |job: &Job| Some((job.ended_at?, job.id));
        let mut endings: Vec<_> = self.jobs.values().filter_map(ending).collect();
        if let Some(excess @ 1..) = endings.len().checked_sub(ENDINGS) {
            for (_, old) in endings.select_nth_unstable(excess).0 {
                self.jobs.remove(old);
            }
        }
        if !self.job().is_some_and(|job| self.shows(job)) {
            self.move_selection(0);
        }
    }
}
