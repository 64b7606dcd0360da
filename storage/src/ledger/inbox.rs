//! Inboxes: each session's unacknowledged notices, in order.

use std::{cell::RefCell, ops::ControlFlow};

use itertools::Itertools as _;
use outlast_protocol::{
    Job, JobId, Notice, NoticeId, NoticeKind, SessionId, internal::NoticeInternals as _,
    session::Reading,
};

use crate::{
    Error, Ledger, keys,
    records::{self, v2},
    table::{Changes, Table},
};

impl Ledger {
    /// Stores a notice of a job that goes on. Gives `false`, and stores nothing, if the job has
    /// ended or has already posted a notice with this `number` or a later one.
    pub fn post(&mut self, job: &Job, number: Option<u32>, notice: &Notice) -> Result<bool, Error> {
        let mut changes = Changes::new();
        let posted = self.table.record(&keys::posted(job.id), records::decode::<u32>)?;
        if !self.has_marker(job)? || number.is_some() && number <= posted {
            return Ok(false);
        }
        if let Some(number) = number {
            self.table.put(&mut changes, keys::posted(job.id), &records::encode(&number))?;
        }
        // In the same commit, so that no restart finds a job unready whose session was told.
        if notice.kind == NoticeKind::Ready
            && let Some(mut marker) = self.marker(job.id, &job.session)?
        {
            marker.job.ready = true;
            let key = keys::marker(job.id, &job.session);
            self.table.put(&mut changes, key, &v2::marker(&marker))?;
        }
        self.deliver(&mut changes, notice)?;
        self.table.stage(changes);
        Ok(true)
    }

    /// Removes notices from whichever inboxes hold them. Gives those that were there.
    pub fn acknowledge(&mut self, ids: &[NoticeId]) -> Result<Vec<(SessionId, NoticeId)>, Error> {
        let mut changes = Changes::new();
        let removed =
            ids.iter().unique().filter_map(|&id| self.withdraw(&mut changes, id).transpose());
        let removed = removed.collect::<Result<_, _>>()?;
        self.table.stage(changes);
        Ok(removed)
    }

    /// The session whose inbox holds a notice.
    pub fn holder(&self, id: NoticeId) -> Result<Option<SessionId>, Error> {
        let entry = self.table.get(&keys::notice(id))?;
        Ok(entry.and_then(|key| keys::parse_inbox_entry(&key)).map(|(session, _)| session))
    }

    /// The notice of a job's ending, if it is pending and can be read.
    pub(super) fn pending_ending(&self, job: JobId) -> Option<Notice> {
        let key = self.table.get(&keys::notice(NoticeId::ending(job))).ok()??;
        let (session, id) = keys::parse_inbox_entry(&key)?;
        self.notice(&key, id, session).ok()?
    }

    /// Removes the notices of a job's questions.
    pub fn withdraw_questions(&mut self, job: JobId) -> Result<(), Error> {
        self.acknowledge(&self.questions_of(job)?).map(drop)
    }

    /// Makes one reader's pass over the inboxes of these sessions.
    pub fn read_inbox(&self, sessions: &[SessionId], reading: &mut Reading) -> Result<(), Error> {
        let reading = RefCell::new(reading);
        let wanted = |id| reading.borrow_mut().wants(id);
        self.inbox(sessions, wanted, |notice| reading.borrow_mut().take(notice)).map(drop)
    }

    /// Shows `visit` the notices of these sessions in the order in which they were stored, but for
    /// those that `wanted` passes over.
    pub fn inbox(
        &self,
        sessions: &[SessionId],
        mut wanted: impl FnMut(NoticeId) -> bool,
        mut visit: impl FnMut(Notice) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        let scan = |session| self.table.scan(&keys::inbox(session), b"");
        let inboxes: Vec<_> = sessions.iter().unique().map(scan).try_collect()?;
        let merged = inboxes.into_iter().kmerge_by(|a, b| match (a, b) {
            (Ok((a, _)), Ok((b, _))) => keys::place_in_inbox(a) < keys::place_in_inbox(b),
            _ => a.is_err(),
        });
        for entry in merged {
            let key = entry?.0;
            let Some((session, id)) = keys::parse_inbox_entry(&key) else { continue };
            if !wanted(id) {
                continue;
            }
            let notice = match self.notice(&key, id, session.clone()) {
                Err(error @ Error::Damaged { .. }) => Some(self.stand_in(id, session, &error)),
                other => other?,
            };
            if notice.is_some_and(|notice| visit(notice).is_break()) {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The unacknowledged notices of one session, or of all, by id.
    pub fn pending(
        &self,
        session: Option<&SessionId>,
    ) -> Result<Vec<(SessionId, NoticeId)>, Error> {
        self.scan_inboxes(session)?.collect()
    }

    pub(super) fn scan_inboxes(
        &self,
        session: Option<&SessionId>,
    ) -> Result<impl Iterator<Item = Result<(SessionId, NoticeId), Error>>, Error> {
        let prefix = session.map_or_else(|| keys::INBOXES.to_vec(), keys::inbox);
        let entries = self.table.scan(&prefix, b"")?;
        Ok(entries.filter_map(|it| it.map(|(key, _)| keys::parse_inbox_entry(&key)).transpose()))
    }

    /// The unacknowledged notices about a job, in any inbox.
    pub fn notices_of(&self, job: JobId) -> Result<Vec<NoticeId>, Error> {
        let ending = NoticeId::ending(job);
        let mut ids = Vec::from_iter(self.table.get(&keys::notice(ending))?.map(|_| ending));
        ids.extend(self.interim_notices_of(job)?);
        Ok(ids)
    }

    pub(super) fn questions_of(&self, job: JobId) -> Result<Vec<NoticeId>, Error> {
        Ok(self.interim_notices_of(job)?.into_iter().filter(NoticeId::is_question).collect())
    }

    fn interim_notices_of(&self, job: JobId) -> Result<Vec<NoticeId>, Error> {
        let (prefix, mut ids) =
            ([&keys::notice(NoticeId::ending(job))[..], b"_"].concat(), Vec::new());
        for entry in self.table.scan(&prefix, b"")? {
            ids.extend(
                String::from_utf8_lossy(&entry?.0[keys::NOTICES.len()..]).parse::<NoticeId>(),
            );
        }
        Ok(ids)
    }

    pub(super) fn deliver(&self, changes: &mut Changes, notice: &Notice) -> Result<(), Error> {
        let key = keys::inbox_entry(&notice.session, self.table.next_number()?, notice.id);
        changes.insert(keys::notice(notice.id), Some(key[..].into()));
        Table::add(changes, key, &v2::notice(notice))
    }

    pub(super) fn withdraw(
        &self,
        changes: &mut Changes,
        id: NoticeId,
    ) -> Result<Option<(SessionId, NoticeId)>, Error> {
        let Some(key) = self.table.get(&keys::notice(id))? else { return Ok(None) };
        let entry = keys::parse_inbox_entry(&key);
        if entry.clone().is_some_and(|(session, id)| self.notice(&key, id, session).is_err()) {
            self.table.set_aside(changes, &key)?;
        }
        changes.insert(keys::notice(id), None);
        self.table.remove(changes, key.to_vec())?;
        Ok(entry)
    }

    fn notice(
        &self,
        key: &[u8],
        id: NoticeId,
        session: SessionId,
    ) -> Result<Option<Notice>, Error> {
        self.table.record(key, |bytes| records::read_notice(bytes, id, session))
    }

    /// A damaged notice must neither vanish nor block those behind it.
    fn stand_in(&self, id: NoticeId, session: SessionId, error: &Error) -> Notice {
        tracing::error!(%error);
        let finished = self.finished(id.job()).ok().flatten().map(|finished| finished.job);
        Notice::unreadable(id, session, finished, &error.to_string())
    }
}
