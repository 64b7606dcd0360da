//! Tracking a job together with its nested calls, since a question from any of them blocks the job.

use std::collections::BTreeMap;

use outlast_protocol::{Job, JobId, NoticeId, Question, wire::ListRequest};

use crate::{Client, Mode, Update};

/// A job and its nested calls, as of the last update.
pub struct Family {
    head: JobId,
    members: BTreeMap<JobId, Job>,
}

impl Family {
    /// A family with no nested call yet.
    pub fn new(head: Job) -> Self {
        Self { head: head.id, members: BTreeMap::from([(head.id, head)]) }
    }

    /// The family as it now stands.
    pub fn read<M: Mode>(client: &Client<M>, head: Job) -> M::Output<'_, Self> {
        M::run(async move {
            let session = Some(head.session.clone());
            let jobs = client.all_pages(ListRequest { session, ..ListRequest::default() }).await?;
            let mut family = Self::new(head);
            family.note(Update::Listed(jobs));
            Ok(family)
        })
    }

    /// Applies an update. Jobs outside the family are ignored.
    pub fn note(&mut self, update: Update) {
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

    /// The job that the others are nested in.
    pub fn head(&self) -> &Job {
        &self.members[&self.head]
    }

    /// Whether this question is open in the family.
    pub fn asks(&self, id: NoticeId) -> bool {
        self.questions().any(|question| question.id == id)
    }

    /// The open questions of all its members.
    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        self.members.values().flat_map(|job| &job.questions)
    }
}
