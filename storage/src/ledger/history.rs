//! History: the jobs that have ended, with their results.

use outlast_protocol::{
    Job, JobId, Notice, NoticeId, SessionId, ToolResult,
    lifecycle::{Completion, Detached},
};

use crate::{
    Error, Ledger, Marker, Position, keys,
    records::{self, v2},
    table::Changes,
};

/// Up to this many notices, reading all of their jobs is cheaper than searching the history.
const FEW_NOTICES: usize = 1000;

/// A job that has ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Finished {
    /// The job.
    pub job: Job,
    /// Its place among all launches.
    pub order: u64,
    /// The key that it was launched with.
    pub key: Option<String>,
    /// The kind of its durable work.
    pub kind: Option<String>,
    /// Why it was in the background.
    pub detached: Option<Detached>,
    /// Whether its caller followed it as a task.
    pub by_task: bool,
    /// The size of its stored result.
    pub result_bytes: u64,
    /// Whether it had a result, which pruning has removed.
    pub is_result_pruned: bool,
}

impl Finished {
    pub(crate) fn new(ended: &Marker, result_bytes: u64) -> Self {
        Self {
            job: ended.job.clone(),
            order: ended.order,
            key: ended.key.as_ref().map(|key| key.name.clone()),
            kind: ended.durable.as_ref().map(|work| work.kind().into()),
            detached: ended.detached,
            by_task: ended.by_task,
            result_bytes,
            is_result_pruned: false,
        }
    }
}

/// Some finished jobs, the newest first.
#[derive(Debug, Default)]
pub struct Page {
    /// The jobs.
    pub jobs: Vec<Finished>,
    /// The position to go on from, if there may be more.
    pub next: Option<Position>,
}

impl Ledger {
    /// Stores what a session is told has ended. Gives `false` for a repeat.
    pub fn store_ending(&mut self, completion: &Completion) -> Result<bool, Error> {
        let Completion { ended, result, notice, .. } = completion;
        match completion.has_marker {
            true => self.finish(ended, result, notice.as_ref()),
            false => self.archive(ended, result, None).map(|()| true),
        }
    }

    /// Stores an ending: the outcome, the notice and the marker's removal, as one step.
    ///
    /// Only a job with a marker can end, so a repeat changes nothing and gives `false`.
    pub fn finish(
        &mut self,
        ended: &Marker,
        result: &ToolResult,
        notice: Option<&Notice>,
    ) -> Result<bool, Error> {
        if !self.has_marker(&ended.job)? {
            return Ok(false);
        }
        self.archive(ended, result, notice).map(|()| true)
    }

    /// Stores an ending whether or not its job has a marker.
    pub fn archive(
        &mut self,
        ended: &Marker,
        result: &ToolResult,
        notice: Option<&Notice>,
    ) -> Result<(), Error> {
        let job = &ended.job;
        let mut changes = Changes::new();
        self.table.remove(&mut changes, keys::marker(job.id, &job.session))?;
        self.table.remove(&mut changes, keys::posted(job.id))?;
        for question in self.questions_of(job.id)? {
            self.withdraw(&mut changes, question)?;
        }
        let finished = Finished::new(ended, self.put_result(&mut changes, job.id, result)?);
        self.table.put(&mut changes, keys::finished(job.id), &v2::finished(&finished))?;
        let entries = timeline_entries(ended.order, job);
        changes.extend(entries.map(|key| (key, Some([].as_slice().into()))));
        if let Some(name) = &job.name {
            changes
                .insert(keys::name(&job.session, name), Some(job.id.to_string().as_str().into()));
        }
        if let Some(notice) = notice {
            self.deliver(&mut changes, notice)?;
        }
        self.table.stage(changes);
        Ok(())
    }

    /// One finished job.
    pub fn finished(&self, job: JobId) -> Result<Option<Finished>, Error> {
        self.table
            .record(&keys::finished(job), |bytes| records::read_finished(bytes, &self.directory))
    }

    /// Up to `limit` finished jobs of one session, or of all, from past the position `after`.
    pub fn history(
        &self,
        session: Option<&SessionId>,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Page, Error> {
        self.page(self.timeline(session, after)?, limit)
    }

    /// The part of the [`history`](Self::history) whose endings are unacknowledged.
    pub fn unacknowledged(
        &self,
        session: Option<&SessionId>,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Page, Error> {
        let notices = self.scan_inboxes(session)?.take(FEW_NOTICES + 1);
        let notices: Vec<_> = notices.collect::<Result<_, _>>()?;
        if notices.len() > FEW_NOTICES {
            let if_pending = |position: Position| {
                let notice = self.table.get(&keys::notice(NoticeId::ending(position.job)))?;
                Ok(notice.map(|_| position))
            };
            let timeline = self.timeline(session, after)?;
            return self.page(timeline.filter_map(|it| it.and_then(if_pending).transpose()), limit);
        }
        let endings = notices.iter().filter(|(_, id)| *id == NoticeId::ending(id.job()));
        let mut jobs: Vec<_> =
            endings.filter_map(|(_, id)| self.finished(id.job()).ok().flatten()).collect();
        let position = |finished: &Finished| Position::new(finished.order, finished.job.id);
        jobs.retain(|finished| Some(position(finished)) > after);
        jobs.sort_unstable_by_key(position);
        jobs.truncate(limit);
        Ok(Page { next: jobs.last().filter(|_| jobs.len() == limit).map(position), jobs })
    }

    /// The greatest order of any finished job, or 0. It reads one entry of the history.
    pub fn last_order(&self) -> Result<u64, Error> {
        Ok(self.timeline(None, None)?.next().transpose()?.map_or(0, Position::order))
    }

    fn timeline(
        &self,
        session: Option<&SessionId>,
        after: Option<Position>,
    ) -> Result<impl Iterator<Item = Result<Position, Error>>, Error> {
        let after = after.map(|position| position.to_string()).unwrap_or_default();
        let entries = self.table.scan(&keys::timeline(session), after.as_bytes())?;
        Ok(entries.filter_map(|it| it.map(|(key, _)| keys::parse_timeline_entry(&key)).transpose()))
    }

    fn page(
        &self,
        positions: impl Iterator<Item = Result<Position, Error>>,
        limit: usize,
    ) -> Result<Page, Error> {
        let mut page = Page::default();
        for position in positions {
            let position = position?;
            match self.finished(position.job) {
                Err(error @ Error::Damaged { .. }) => tracing::error!(%error),
                finished => page.jobs.extend(finished?),
            }
            if page.jobs.len() >= limit {
                page.next = Some(position);
                break;
            }
        }
        Ok(page)
    }

    /// The last job of this name to finish in the session.
    pub fn named(&self, session: &SessionId, name: &str) -> Result<Option<JobId>, Error> {
        let id = self.table.get(&keys::name(session, name))?;
        Ok(id.and_then(|id| String::from_utf8_lossy(&id).parse().ok()))
    }

    /// Up to `limit` finished jobs whose ids start with `prefix`.
    pub fn starting_with(&self, prefix: &str, limit: usize) -> Result<Vec<JobId>, Error> {
        let entries =
            self.table.scan(&[keys::FINISHED, prefix.as_bytes()].concat(), b"")?.take(limit);
        let id = |key: &[u8]| String::from_utf8_lossy(&key[keys::FINISHED.len()..]).parse().ok();
        entries.filter_map(|entry| entry.map(|(key, _)| id(&key)).transpose()).collect()
    }

    /// Removes the records of a finished job, its notices too. Only a chosen key stays, until it is
    /// [expired](Self::expire_keys) or [removed](Self::remove_kept_keys).
    pub fn forget(&mut self, finished: &Finished) -> Result<(), Error> {
        let job = &finished.job;
        let mut changes = Changes::new();
        self.table.remove(&mut changes, keys::finished(job.id))?;
        self.table.remove(&mut changes, keys::result(job.id))?;
        changes.extend(timeline_entries(finished.order, job).map(|key| (key, None)));
        if let Some(key) = &finished.key {
            self.release_key(&mut changes, job, key)?;
        }
        if let Some(name) = &job.name
            && self.named(&job.session, name)? == Some(job.id)
        {
            changes.insert(keys::name(&job.session, name), None);
        }
        for notice in self.notices_of(job.id)? {
            self.withdraw(&mut changes, notice)?;
        }
        self.table.stage(changes);
        Ok(())
    }
}

fn timeline_entries(order: u64, job: &Job) -> [Vec<u8>; 2] {
    let position = Position::new(order, job.id).to_string();
    [None, Some(&job.session)]
        .map(|session| [&keys::timeline(session), position.as_bytes()].concat())
}
