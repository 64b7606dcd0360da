//! A job and the calls nested in it, whose questions hold it up too.

use std::collections::BTreeMap;

use anyhow::Result;
use outlast::{Job, JobId, NoticeId, Question};

use super::{Client, Update};
use crate::http::wire::ListRequest;

pub(crate) struct Family {
    head: JobId,
    members: BTreeMap<JobId, Job>,
}

impl Family {
    pub(crate) fn new(head: Job) -> Self {
        Self { head: head.id, members: BTreeMap::from([(head.id, head)]) }
    }

    /// The family as it now stands.
    pub(crate) async fn read(client: &Client, head: Job) -> Result<Self> {
        let list = ListRequest { session: Some(head.session.clone()), ..ListRequest::default() };
        let mut family = Self::new(head);
        family.note(Update::Listed(client.list(list).await?));
        Ok(family)
    }

    pub(crate) fn note(&mut self, update: Update) {
        let jobs = match update {
            Update::Listed(jobs) => {
                self.members.retain(|&id, _| id == self.head);
                jobs
            }
            Update::Changed(job) => vec![*job],
        };
        // Oldest first, so that a parent is known before its children.
        for job in jobs.into_iter().rev() {
            if job.id == self.head || job.parent.is_some_and(|id| self.members.contains_key(&id)) {
                self.members.insert(job.id, job);
            }
        }
    }

    pub(crate) fn head(&self) -> &Job {
        &self.members[&self.head]
    }

    pub(crate) fn asks(&self, id: NoticeId) -> bool {
        self.questions().any(|question| question.id == id)
    }

    pub(crate) fn questions(&self) -> impl Iterator<Item = &Question> {
        self.members.values().flat_map(|job| &job.questions)
    }
}
