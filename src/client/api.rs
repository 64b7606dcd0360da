//! Requests with a plain JSON answer.

use anyhow::{Context as _, Result, ensure};
use outlast::{Activation, Answer, Job, JobId, Notice, NoticeId, PruneReport, Report, ToolInfo};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{
    Client,
    retry::persist,
    transport::{self, Request},
};
use crate::http::wire::{
    Acks, Acting, AnswerRequest, Cancelled, Done, InputRequest, ListRequest, NEXT_PAGE,
    NoticesRequest, PruneRequest, Status, StopRequest, Stopped,
};

impl Client {
    async fn fetch<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        persist(|| async { self.send(&request).await?.json().await }).await
    }

    /// The job with this id, start of an id or name.
    pub(crate) async fn show(&self, reference: &str) -> Result<Report> {
        ensure!(!reference.is_empty(), outlast::Error::UnknownJob(String::new()));
        let acting = Acting { session: Some(self.session.clone()) };
        self.fetch(Request::get(&["jobs", reference]).query(&acting)?).await
    }

    /// Fixes which job is meant, since a name can pass to another job between two attempts.
    /// Without a reference it is the session's latest.
    pub(crate) async fn resolve(&self, reference: Option<&str>) -> Result<JobId> {
        if let Some(reference) = reference {
            return match reference.parse() {
                Ok(id) => Ok(id),
                Err(_) => Ok(self.show(reference).await?.job.id),
            };
        }
        let session = Some(self.session.clone());
        let latest = ListRequest { session, all: true, limit: Some(1), after: None };
        let jobs: Vec<Job> = self.fetch(Request::get(&["jobs"]).query(&latest)?).await?;
        Ok(jobs.first().ok_or_else(|| outlast::Error::UnknownSession(self.session.clone()))?.id)
    }

    /// Every page of a list, the newest job first.
    pub(crate) async fn list(&self, mut list: ListRequest) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        loop {
            let request = Request::get(&["jobs"]).query(&list)?;
            let page = || async {
                let reply = self.send(&request).await?;
                let next = reply.headers.get(NEXT_PAGE).map(|next| next.to_str()).transpose()?;
                Ok((next.map(str::to_owned), reply.json::<Vec<Job>>().await?))
            };
            let (next, page) = persist(page).await?;
            jobs.extend(page);
            if next.is_none() {
                return Ok(jobs);
            }
            list.after = next;
        }
    }

    /// Moves a job to the background, and gives it as it then stands.
    pub(crate) async fn detach(&self, job: JobId) -> Result<Job> {
        self.fetch(Request::post(&["jobs", &job.to_string(), "detach"])).await
    }

    /// Moves the session's foreground calls to the background.
    pub(crate) async fn detach_all(&self) -> Result<Vec<JobId>> {
        self.fetch(Request::post(&["sessions", self.session.as_str(), "detach"])).await
    }

    /// Stops a job as someone other than its session, which keeps its notice.
    pub(crate) async fn cancel_as_other(&self, job: JobId) -> Result<Cancelled> {
        self.fetch(Request::post(&["jobs", &job.to_string(), "cancel"])).await
    }

    /// Writes to a job's input. It is tried once: a repeat could type the text twice.
    pub(crate) async fn send_input(&self, job: JobId, text: String, eof: bool) -> Result<()> {
        // Rides out a restart that is under way, with a request that is cheap and safe to repeat.
        let probe = ListRequest {
            session: Some(self.session.clone()),
            limit: Some(1),
            ..ListRequest::default()
        };
        self.fetch::<Vec<Job>>(Request::get(&["jobs"]).query(&probe)?).await?;
        let request = Request::post(&["jobs", &job.to_string(), "input"])
            .json(&InputRequest { text, eof })?;
        self.send(&request).await?.json::<Done>().await.map(drop)
    }

    pub(crate) async fn answer_question(&self, question: NoticeId, answer: Answer) -> Result<()> {
        let request = Request::post(&["questions", &question.to_string(), "answer"]);
        self.fetch::<Done>(request.json(&AnswerRequest { answer })?).await.map(drop)
    }

    pub(crate) async fn prune(&self, prune: PruneRequest) -> Result<PruneReport> {
        self.fetch(Request::post(&["prune"]).query(&prune)?).await
    }

    /// All that is pending or, with a deadline, the first batch that comes before it.
    pub(crate) async fn notices(&self, deadline: Option<Instant>) -> Result<Vec<Notice>> {
        let read = || async {
            let query = NoticesRequest { wait: deadline.map(|end| end - Instant::now()) };
            let request = Request::get(&["sessions", self.session.as_str(), "notices"]);
            self.send(&request.query(&query)?).await?.json().await
        };
        persist(read).await
    }

    pub(crate) async fn ack(&self, ids: Vec<NoticeId>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let request = Request::post(&["sessions", self.session.as_str(), "acks"]);
        self.fetch::<Acks>(request.json(&Acks { ids })?).await.map(drop)
    }

    pub(crate) async fn status(&self) -> Result<Status> {
        self.fetch(Request::get(&["status"])).await
    }

    pub(crate) async fn tools(&self) -> Result<Vec<ToolInfo>> {
        self.fetch(Request::get(&["tools"])).await
    }

    pub(crate) async fn reload(&self) -> Result<Activation> {
        self.fetch(Request::post(&["reload"])).await
    }

    /// Stops the daemon, if one is running. It has let go of the directory when this returns.
    pub(crate) async fn stop(&self, stop: StopRequest) -> Result<Option<Stopped>> {
        let request = Request::post(&["stop"]).query(&stop)?;
        let attempt = || async {
            match transport::connect(&self.home.socket).await? {
                Some(stream) => request.send(stream).await?.json().await.map(Some),
                None => Ok(None),
            }
        };
        persist(attempt).await.context("cannot stop the daemon")
    }
}
