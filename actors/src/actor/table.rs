//! The supervisor's table of unfinished jobs.

use std::{
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    ops::Bound,
};

use outlast_protocol::{Job, JobId, JobState, SessionId};
use outlast_storage::Position;

use super::mail::{Event, JobRef, Select, Status};

#[derive(Default)]
pub(super) struct JobTable {
    jobs: HashMap<JobId, JobRef>,
    order: BTreeMap<Position, JobId>,
    /// The jobs that have each name. There are several only while one job replaces another, and the
    /// name then means the newest.
    names: HashMap<(SessionId, String), Vec<JobId>>,
    children: HashMap<JobId, HashSet<JobId>>,
    /// How many jobs each tool has.
    tools: HashMap<String, usize>,
    /// The jobs whose endings are decided, and wait only for their nested calls to go.
    draining: HashSet<JobId>,
}

impl JobTable {
    pub(super) fn insert(&mut self, entry: JobRef) {
        let status = entry.status.borrow().clone();
        let job = status.job();
        self.order.insert(status.position(), job.id);
        if let Some(name) = job.name.clone() {
            self.names.entry((job.session.clone(), name)).or_default().push(job.id);
        }
        if let Some(parent) = job.parent {
            self.children.entry(parent).or_default().insert(job.id);
        }
        *self.tools.entry(job.tool.clone()).or_default() += 1;
        self.jobs.insert(job.id, entry);
    }

    pub(super) fn remove(&mut self, id: JobId) {
        let Some(entry) = self.jobs.remove(&id) else { return };
        let status = entry.status.borrow();
        let job = status.job();
        self.order.remove(&status.position());
        if let Some(name) = job.name.clone()
            && let Entry::Occupied(mut holders) = self.names.entry((job.session.clone(), name))
        {
            holders.get_mut().retain(|&holder| holder != id);
            if holders.get().is_empty() {
                holders.remove();
            }
        }
        if let Some(siblings) = job.parent.and_then(|parent| self.children.get_mut(&parent)) {
            siblings.remove(&id);
        }
        self.children.remove(&id);
        self.draining.remove(&id);
        match self.tools.get_mut(&job.tool) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.tools.remove(&job.tool)),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    pub(super) fn count_of(&self, tool: &str) -> usize {
        self.tools.get(tool).copied().unwrap_or(0)
    }

    pub(super) fn named(&self, session: &SessionId, name: &str) -> Option<JobId> {
        let holders = self.names.get(&(session.clone(), name.to_owned()))?.iter().copied();
        holders.max_by_key(|id| self.jobs.get(id).map(|job| job.status.borrow().marker.order))
    }

    pub(super) fn tell(&self, id: JobId, event: Event) {
        if let Some(job) = self.jobs.get(&id) {
            job.tell(event);
        }
    }

    /// The job `first`, the job that waits for it in the foreground, the job that waits for that
    /// one, and so on.
    pub(super) fn callers(&self, first: Option<JobId>) -> Vec<JobId> {
        let caller_of = |id: &JobId| {
            let status = self.jobs.get(id)?.status.borrow();
            status.job().parent.or(status.marker.launcher).filter(|_| !status.job().background)
        };
        std::iter::successors(first, caller_of).take(self.len()).collect()
    }

    /// Whether the job goes on, and is not on its way to an end.
    pub(super) fn takes_calls(&self, id: JobId) -> bool {
        let goes_on = |job: &JobRef| {
            matches!(job.status.borrow().job().state, JobState::Running | JobState::Waiting)
        };
        !self.draining.contains(&id) && self.jobs.get(&id).is_some_and(goes_on)
    }

    pub(super) fn select(&self, select: Select) -> Vec<JobRef> {
        match select {
            Select::All => self.jobs.values().cloned().collect(),
            Select::One(id) => self.get([id]),
            Select::Named(sessions, name) => {
                self.get(sessions.iter().filter_map(|session| self.named(session, &name)))
            }
            Select::StartingWith(prefix) => self.filter(|status| {
                status.is_launched && status.job().id.to_string().starts_with(&prefix)
            }),
            Select::Within(sessions) => {
                self.filter(|status| sessions.iter().any(|it| status.job().session.is_within(it)))
            }
            Select::Page { scope, after, count } => {
                let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
                let is_listed = |job: &&JobRef| {
                    let status = job.status.borrow();
                    status.is_launched && scope.covers(&status.job().session)
                };
                let jobs = self.order.range(range).filter_map(|(_, id)| self.jobs.get(id));
                jobs.filter(is_listed).take(count).cloned().collect()
            }
            Select::Nesting(id) => self.get(self.nesting(id)),
            Select::HeldUpBy(id) => {
                let Some(session) = self.with(id, |job| job.session.clone()) else { return vec![] };
                let subagents = self.filter(|status| {
                    status.job().child_session.as_ref().is_some_and(|it| session.is_within(it))
                });
                let heads = subagents.iter().map(|job| job.id).chain([id]);
                self.get(heads.flat_map(|id| self.nesting(id)))
            }
        }
    }

    /// Notes that a job's ending is decided. Gives the jobs that end with it: its nested calls, and
    /// the jobs of its child session unless another job works through that too.
    pub(super) fn drain(&mut self, id: JobId) -> Vec<JobRef> {
        self.draining.insert(id);
        let mut jobs = self.get(self.children.get(&id).into_iter().flatten().copied());
        if let Some(child) = self.with(id, |job| job.child_session.clone()).flatten() {
            let users = self.filter(|other| other.job().child_session.as_ref() == Some(&child));
            if !users.iter().any(|user| self.takes_calls(user.id)) {
                jobs.extend(
                    self.filter(|it| it.job().session.is_within(&child) && it.job().id != id),
                );
            }
        }
        jobs
    }

    fn get(&self, ids: impl IntoIterator<Item = JobId>) -> Vec<JobRef> {
        ids.into_iter().filter_map(|id| self.jobs.get(&id)).cloned().collect()
    }

    fn filter(&self, wanted: impl Fn(&Status) -> bool) -> Vec<JobRef> {
        self.jobs.values().filter(|job| wanted(&job.status.borrow())).cloned().collect()
    }

    fn with<T>(&self, id: JobId, look: impl FnOnce(&Job) -> T) -> Option<T> {
        self.jobs.get(&id).map(|job| look(job.status.borrow().job()))
    }

    fn nesting(&self, id: JobId) -> impl Iterator<Item = JobId> {
        std::iter::successors(Some(id), |&id| self.with(id, |job| job.parent).flatten())
    }
}
