//! The claims that this server holds: those of unwritten responses, and those of its tasks.

use std::collections::HashMap;

use outlast::{JobId, NoticeId};
use outlast_client::{Async, Claim};
use parking_lot::Mutex;
use rmcp::model::RequestId;

use super::Request;
use crate::cli::remark;

#[derive(Default)]
pub(super) struct Outbox {
    unwritten: Mutex<HashMap<RequestId, News>>,
    /// The claims on the endings that the host will fetch with `tasks/get`.
    tasks: Mutex<HashMap<NoticeId, Claim<Async>>>,
}

/// The claims that belong to one response. If the response is never written, they are dropped, and
/// the session gets the notices.
pub(super) enum News {
    /// The response delivers the notices or endings that these claims withhold.
    Notices(Vec<Claim<Async>>),
    /// The response says that a job has become a task. The claim on its ending is kept until the
    /// host fetches the result.
    Task(JobId, Claim<Async>),
}

impl Outbox {
    /// Keeps `news` until the response to `request` is written.
    pub(super) fn post(&self, request: &Request, news: News) {
        // The transport runs on this thread, so no cancellation comes between these two lines.
        if !request.ct.is_cancelled() {
            self.unwritten.lock().insert(request.id.clone(), news);
        }
    }

    /// Drops the claims of a response that will not be written.
    pub(super) fn discard(&self, request: &RequestId) {
        self.unwritten.lock().remove(request);
    }

    /// The claims to [`settle`] once the response to `request` has been written.
    pub(super) fn take(&self, request: &RequestId) -> Vec<Claim<Async>> {
        let news = self.unwritten.lock().remove(request);
        match news {
            Some(News::Notices(claims)) => {
                // If the response reports a task's ending, its own claim replaces the one that was
                // kept for the task.
                for notice in claims.iter().flat_map(Claim::notices) {
                    self.tasks.lock().remove(notice);
                }
                return claims;
            }
            Some(News::Task(job, claim)) => self.keep_task(job, claim),
            None => {}
        }
        Vec::new()
    }

    pub(super) fn keep_task(&self, job: JobId, claim: Claim<Async>) {
        self.tasks.lock().insert(NoticeId::ending(job), claim);
    }

    pub(super) fn holds_task(&self, job: JobId) -> bool {
        // The answer to a repeated call can come with a claim on nothing.
        let holds = |claim: &Claim<Async>| !claim.notices().is_empty() && !claim.has_lapsed();
        self.tasks.lock().get(&NoticeId::ending(job)).is_some_and(holds)
    }
}

/// Acknowledges the notices of a response that has been written.
pub(super) async fn settle(claims: Vec<Claim<Async>>) {
    for claim in claims {
        if let Err(error) = claim.ack().await {
            remark(format_args!("a notice that was delivered stays in its inbox: {error}"));
        }
    }
}
