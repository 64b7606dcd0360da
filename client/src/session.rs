//! Requests about the client's session and its inbox.

use std::time::{Duration, Instant};

use outlast_protocol::{
    Job, JobId, Notice, NoticeId, SessionId,
    session::Wanted,
    wire::{Acks, Done, LinkRequest, ListRequest, NoticesRequest, Outlook, OutlookRequest},
};

use crate::{Client, Error, Held, Mode, Result, http::Request};

impl<M: Mode> Client<M> {
    /// The session's jobs that are unfinished or have an unacknowledged ending, the newest first.
    pub fn jobs(&self) -> M::Output<'_, Vec<Job>> {
        self.list(ListRequest { session: Some(self.session().clone()), ..ListRequest::default() })
    }

    /// Moves the session's foreground calls to the background.
    pub fn detach_all(&self) -> M::Output<'_, Vec<JobId>> {
        M::run(self.fetch(Request::post(&["sessions", self.session().as_str(), "detach"])))
    }

    /// Cancels the session's foreground calls.
    pub fn interrupt(&self) -> M::Output<'_, Vec<JobId>> {
        M::run(self.fetch(Request::post(&["sessions", self.session().as_str(), "interrupt"])))
    }

    /// Cancels the session's jobs, and removes its records and notices.
    pub fn delete(&self) -> M::Output<'_, ()> {
        let request = Request::delete(&["sessions", self.session().as_str()]);
        M::run(async move { self.fetch::<Done>(request).await.map(drop) })
    }

    /// All that is pending or, with `until`, the first batch that comes before then.
    pub fn notices(&self, until: Option<Instant>) -> M::Output<'_, Vec<Notice>> {
        M::run(self.retrying(move || async move {
            let query = NoticesRequest { wait: until.map(|end| end - Instant::now()) };
            let request = Request::get(&["sessions", self.session().as_str(), "notices"]);
            self.send(&request.query(&query)?).await?.json().await
        }))
    }

    /// Claims one batch of pending notices, except the endings that a host fetches as MCP tasks.
    /// The batch may be empty.
    pub fn claim_pending(&self) -> M::Output<'_, Held<Vec<Notice>, M>> {
        let request = Request::post(&["sessions", self.session().as_str(), "claims"]);
        M::run(async move {
            match self.retrying(|| self.hold(&request)).await {
                Err(Error::Outdated) => {
                    let notices = self.notices_except_tasks().await?;
                    self.unclaimed(&notices, notices.clone()).await
                }
                held => held,
            }
        })
    }

    /// Whether the session has a `wanted` notice, or can get one. This waits for up to `wait` while
    /// the answer is 'later', and claims nothing.
    pub fn outlook(&self, wanted: Wanted, wait: Duration) -> M::Output<'_, Outlook> {
        let began = Instant::now();
        M::run(self.retrying(move || async move {
            let wait = wait.saturating_sub(began.elapsed());
            match self.send(&self.outlook_request(wanted, wait, false)?).await {
                Err(Error::Outdated) => self.poll_outlook(wanted, wait).await,
                reply => reply?.json().await,
            }
        }))
    }

    /// As [`outlook`](Self::outlook), and claims the batch that is due.
    pub fn claim_outlook(&self, wanted: Wanted, wait: Duration) -> M::Output<'_, Held<Outlook, M>> {
        let began = Instant::now();
        M::run(self.retrying(move || async move {
            let wait = wait.saturating_sub(began.elapsed());
            match self.hold(&self.outlook_request(wanted, wait, true)?).await {
                Err(Error::Outdated) => {
                    let outlook = self.poll_outlook(wanted, wait).await?;
                    self.unclaimed(&outlook.notices.clone(), outlook).await
                }
                held => held,
            }
        }))
    }

    /// Claims the next batch with a `wanted` notice. It waits for up to `wait`, even while the session
    /// has no job.
    pub fn claim_next(&self, wanted: Wanted, wait: Duration) -> M::Output<'_, Held<Outlook, M>> {
        let query =
            OutlookRequest { wanted: Some(wanted), wait: Some(wait), stream: true, stay: true };
        M::run(async move {
            let request = Request::get(&["sessions", self.session().as_str(), "outlook"]);
            let request = request.query(&query)?;
            self.retrying(|| self.hold(&request)).await
        })
    }

    fn outlook_request(&self, wanted: Wanted, wait: Duration, stream: bool) -> Result<Request> {
        let query = OutlookRequest { wanted: Some(wanted), wait: Some(wait), stream, stay: false };
        Request::get(&["sessions", self.session().as_str(), "outlook"]).query(&query)
    }

    /// Permanently makes `other` a second name for this session's conversation.
    pub fn link(&self, other: SessionId) -> M::Output<'_, ()> {
        M::run(async move {
            let request = Request::post(&["sessions", self.session().as_str(), "links"]);
            self.fetch::<Done>(request.json(&LinkRequest { session: other })?).await.map(drop)
        })
    }

    /// Takes notices out of the inbox.
    pub fn ack(&self, ids: Vec<NoticeId>) -> M::Output<'_, ()> {
        M::run(self.acknowledge(ids))
    }

    pub(crate) async fn acknowledge(&self, ids: Vec<NoticeId>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let request = Request::post(&["sessions", self.session().as_str(), "acks"]);
        self.fetch::<Acks>(request.json(&Acks { ids })?).await.map(drop)
    }
}
