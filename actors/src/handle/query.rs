//! Finding jobs, whether they are running or in the history.
//!
//! Each search looks at the running jobs first and the store second. An ending is stored before its
//! job leaves the table, so a job that ends in between is found in at least one.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use outlast_protocol::{
    Job, JobId, Marker, NoticeId, SessionId,
    internal::JobInternals as _,
    lifecycle::Completion,
    text::{self, Cleaned, Limit},
};
use outlast_storage::{Ledger, LogReader, Position};
use tokio::sync::watch;

use crate::{
    Error, JobHandle, Runtime,
    actor::{
        mail::{Scope, Select, Status},
        session::Mail,
        supervisor::Names,
    },
    messages::Completed,
};

/// Which jobs to list. By default: those unfinished, and those whose ending is unacknowledged.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct JobQuery {
    session: Option<SessionId>,
    descendants: bool,
    project: Option<PathBuf>,
    history: bool,
    unfinished_only: bool,
    after: Option<String>,
    limit: Option<usize>,
}

impl JobQuery {
    /// The jobs of every session.
    pub fn all_sessions() -> Self {
        Self::default()
    }

    /// The jobs of one session.
    pub fn session(session: SessionId) -> Self {
        Self { session: Some(session), ..Self::default() }
    }

    /// Adds the jobs of the session's descendants.
    pub fn with_descendants(self) -> Self {
        Self { descendants: true, ..self }
    }

    /// Keeps only the jobs whose `cwd` is `directory` or lies under it. `directory` must be an
    /// absolute path. With this filter a page can be short or empty although another follows.
    pub fn in_project(self, directory: impl Into<PathBuf>) -> Self {
        Self { project: Some(directory.into()), ..self }
    }

    /// Adds every finished job that has not been pruned.
    pub fn with_history(self) -> Self {
        Self { history: true, ..self }
    }

    /// Leaves out every finished job.
    pub fn unfinished(self) -> Self {
        Self { unfinished_only: true, ..self }
    }

    /// Gives at most this many jobs. A limit of 0 is refused.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Goes on from an earlier page's [`next`](JobPage::next). Text of another form is refused.
    pub fn after(self, cursor: impl Into<Option<String>>) -> Self {
        Self { after: cursor.into(), ..self }
    }

    /// Where the page starts, and how many jobs it may hold.
    fn bounds(&self) -> Result<(Option<Position>, usize), Error> {
        let parse = |after: &str| {
            Position::parse(after).ok_or_else(|| {
                Error::Invalid(format!(
                    "`after` must be the cursor that came with the page before, not {:?}",
                    text::shorten(after, 64)
                ))
            })
        };
        match self.limit.unwrap_or(usize::MAX) {
            0 => Err(Error::Invalid("`limit` must be at least 1".into())),
            limit => Ok((self.after.as_deref().map(parse).transpose()?, limit)),
        }
    }

    /// The finished jobs past `after` that it asks for: at least the first `count`.
    fn stored(
        &self,
        ledger: &Ledger,
        scope: &Scope,
        after: Option<Position>,
        count: usize,
    ) -> Result<Vec<(Position, Job)>, outlast_storage::Error> {
        let timelines = match &scope.names {
            Some(names) if !scope.descendants => names.iter().map(Some).collect(),
            _ => vec![None],
        };
        let read = if self.history { Ledger::history } else { Ledger::unacknowledged };
        // Each step over the unacknowledged jobs reads a small inbox whole. So the step is made
        // large enough that such an inbox needs only one.
        let step = if self.history { count.min(512) } else { count.max(1024) };
        let mut jobs = Vec::new();
        for session in timelines {
            let (mut after, enough) = (after, jobs.len().saturating_add(count));
            loop {
                let page = read(ledger, session, after, step)?;
                let found = page.jobs.into_iter().filter(|it| scope.covers(&it.job.session));
                jobs.extend(found.map(|it| (Position::new(it.order, it.job.id), it.job)));
                after = page.next;
                if after.is_none() || jobs.len() >= enough {
                    break;
                }
            }
        }
        Ok(jobs)
    }
}

/// Jobs, the newest first.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct JobPage {
    /// The jobs.
    pub jobs: Vec<Job>,
    /// Where the next page starts, if there is one.
    pub next: Option<String>,
}

impl Runtime {
    /// Lists jobs.
    pub async fn jobs(&self, query: JobQuery) -> Result<JobPage, Error> {
        let (after, limit) = query.bounds()?;
        let project = match query.project.clone() {
            Some(project) => Some(self.real_path(project).await?),
            None => None,
        };
        // One more, to know whether another page follows.
        let count = limit.saturating_add(1);
        let names = match query.session.clone() {
            Some(session) => Some(self.link.supervisor.send(Names(session)).await?),
            None => None,
        };
        let scope = Scope { names, descendants: query.descendants };
        let (unfinished_only, history) = (query.unfinished_only, query.history);

        let live = self.link.select(Select::Page { scope: scope.clone(), after, count }).await?;
        let live = live.iter().map(|job| job.status.borrow());
        let mut ordered: BTreeMap<_, _> = live.map(|it| (it.position(), it.snapshot())).collect();
        if !unfinished_only {
            let read = move |ledger: &Ledger| query.stored(ledger, &scope, after, count);
            ordered.extend(self.link.read(read).await?);
        }
        let last = ordered.keys().nth(limit - 1).filter(|_| ordered.len() > limit);
        let next = last.map(Position::to_string);

        let mut jobs = Vec::new();
        let is_in_project = |job: &Job| project.as_ref().is_none_or(|project| job.is_in(project));
        for job in ordered.into_values().take(limit).filter(is_in_project) {
            // A job may have ended since it was chosen.
            let is_listed = !job.state.is_final()
                || !unfinished_only
                    && (history || job.background || self.is_ending_unread(&job).await?);
            jobs.extend(is_listed.then_some(job));
        }
        Ok(JobPage { jobs, next })
    }

    /// Resolves the symbolic links in a project's path, since jobs record their directories without
    /// any. If the directory is gone, the path is used as given, so its jobs can still be listed.
    async fn real_path(&self, project: PathBuf) -> Result<PathBuf, Error> {
        if project.is_relative() {
            return Err(Error::Invalid(format!("`project` must be a full path, not {project:?}")));
        }
        self.link
            .executors
            .blocking(move || outlast_system::files::canonical(&project).unwrap_or(project))
            .await
    }

    /// Whether a foreground call's result never reached its caller, so that its notice is on offer.
    async fn is_ending_unread(&self, job: &Job) -> Result<bool, Error> {
        let ids = vec![NoticeId::ending(job.id)];
        let shown = self.link.session(job.session.clone(), |reply| Mail::Shown(ids, reply));
        Ok(!shown.await?.is_empty())
    }

    /// One job as it is now.
    pub async fn job(&self, id: JobId) -> Result<Job, Error> {
        match self.link.find(id).await? {
            Some(live) => Ok(live.snapshot()),
            None => Ok(self
                .link
                .read(move |ledger| ledger.finished(id))
                .await?
                .ok_or(Error::unknown(id))?
                .job),
        }
    }

    /// A handle of any job. Dropping it does nothing.
    pub async fn job_handle(&self, id: JobId) -> Result<JobHandle, Error> {
        Ok(JobHandle::new(self.link.clone(), self.status(id).await?, None))
    }

    pub(crate) async fn status(&self, id: JobId) -> Result<watch::Receiver<Status>, Error> {
        Ok(match self.link.find(id).await? {
            Some(live) => live.status,
            None => watch::channel(self.stored(id).await?).1,
        })
    }

    /// A finished job, as its actor last showed it.
    async fn stored(&self, id: JobId) -> Result<Status, Error> {
        let read = self.link.read(move |ledger| {
            ledger.finished(id)?.map(|finished| Ok((finished, ledger.result(id)?))).transpose()
        });
        let (finished, result) = read.await?.ok_or(Error::unknown(id))?;
        self.link
            .executors
            .blocking(move || {
                let mut job = finished.job;
                job.log_path.take_if(|pruned| !pruned.exists());
                let logged =
                    job.log_path.as_deref().and_then(|path| LogReader::new(path).tail().ok());
                let output = logged
                    .unwrap_or_else(|| Cleaned::from_result(&result.text))
                    .bounded(Limit::RESULT, &job.whereabouts());
                let ended =
                    Marker { detached: finished.detached, by_task: finished.by_task, ..job.into() };
                Status::of_ended(Completed(Arc::new(Completion {
                    ended,
                    result,
                    output,
                    disk_bytes: 0,
                    notice: None,
                    has_marker: false,
                    is_answer: false,
                })))
            })
            .await
    }
}
