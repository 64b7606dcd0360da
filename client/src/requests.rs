//! Requests about jobs and the daemon that have a plain JSON answer.

use outlast_protocol::{
    Answer, Job, JobId, LinePage, NoticeId, Report, Search, SessionId,
    wire::{
        Acting, Activation, AnswerRequest, Cancelled, Done, InputRequest, ListRequest, PruneReport,
        PruneRequest, ReloadRequest, SessionsRequest, Status, StopRequest, Stopped, ToolInfo,
        ToolsRequest, claude_task,
    },
};

use crate::{Client, Error, Mode, Result, first_release, http::Request};

/// Jobs.
impl<M: Mode> Client<M> {
    /// The job with this id, start of an id or name.
    pub fn show(&self, reference: &str) -> M::Output<'_, Report> {
        M::run(self.report(reference.into()))
    }

    async fn report(&self, reference: String) -> Result<Report> {
        if reference.is_empty() {
            return Err(Error::Invalid("unknown job \"\"".into()));
        }
        let look_in = async |session: &SessionId| {
            let acting = Acting { session: Some(session.clone()) };
            self.fetch(Request::get(&["jobs", &reference]).query(&acting)?).await
        };
        match (look_in(self.session()).await, &self.fallback) {
            (Err(error), Some(fallback)) if error.code() == Some("unknown_job") => {
                look_in(fallback).await
            }
            (found, _) => found,
        }
    }

    /// Turns a reference into a job id. Do this once, before any retries, since a name can pass to
    /// another job between two attempts. Without a reference, this gives the session's latest job.
    pub fn resolve(&self, reference: Option<&str>) -> M::Output<'_, JobId> {
        let reference = reference.map(String::from);
        M::run(async move {
            if let Some(reference) = reference {
                return match reference.parse() {
                    Ok(id) => Ok(id),
                    Err(_) => Ok(self.report(reference).await?.job.id),
                };
            }
            let session = self.session().as_str();
            let none = || Error::Invalid(format!("unknown session {session:?}: it has no jobs"));
            let mut latest = self.latest(self.session()).await?;
            if let Some(fallback) = &self.fallback {
                let both = latest.into_iter().chain(self.latest(fallback).await?);
                latest = both.max_by_key(|job| job.started_at);
            }
            Ok(latest.ok_or_else(none)?.id)
        })
    }

    /// The session's latest job, not counting Claude Code's Bash calls. The latest of those would
    /// be the very command that is asking.
    async fn latest(&self, session: &SessionId) -> Result<Option<Job>> {
        for limit in [1, 1000] {
            let jobs = self.newest(session, true, limit).await?;
            if let Some(job) = jobs.into_iter().find(|job| claude_task(&job.call_id).is_none()) {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    async fn newest(&self, session: &SessionId, all: bool, limit: usize) -> Result<Vec<Job>> {
        let list = ListRequest {
            session: Some(session.clone()),
            all,
            limit: Some(limit),
            ..Default::default()
        };
        self.fetch(Request::get(&["jobs"]).query(&list)?).await
    }

    /// Every page of a list, the newest job first.
    pub fn list(&self, list: ListRequest) -> M::Output<'_, Vec<Job>> {
        M::run(self.all_pages(list))
    }

    pub(crate) async fn all_pages(&self, mut list: ListRequest) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        loop {
            let request = Request::get(&["jobs"]).query(&list)?;
            let page = || async {
                let mut reply = self.send(&request).await?;
                Ok((reply.next_page.take(), reply.json::<Vec<Job>>().await?))
            };
            let (next, page) = self.retrying(page).await?;
            jobs.extend(page);
            if next.is_none() {
                return Ok(jobs);
            }
            list.after = next;
        }
    }

    /// A page of the lines of a job's output.
    pub fn search(&self, job: JobId, search: &Search) -> M::Output<'_, LinePage> {
        let request = Request::post(&["jobs", &job.to_string(), "search"]).json(search);
        M::run(async move { self.fetch(request?).await })
    }

    /// Moves a job to the background, and gives it as it then stands.
    pub fn detach(&self, job: JobId) -> M::Output<'_, Job> {
        M::run(self.fetch(Request::post(&["jobs", &job.to_string(), "detach"])))
    }

    /// Cancels a job without acting as its session, so the session still gets the notice.
    pub fn cancel_as_other(&self, job: JobId) -> M::Output<'_, Cancelled> {
        M::run(self.fetch(Request::post(&["jobs", &job.to_string(), "cancel"])))
    }

    /// Writes to a job's input. It is tried once: a repeat could type the text twice.
    pub fn send_input(&self, job: JobId, text: String, eof: bool) -> M::Output<'_, ()> {
        self.send_with_keys(job, InputRequest { text, keys: Vec::new(), eof })
    }

    /// As [`send_input`](Self::send_input), with keys to press.
    pub fn send_with_keys(&self, job: JobId, input: InputRequest) -> M::Output<'_, ()> {
        M::run(async move {
            // If the daemon is restarting, wait for it with a cheap request that is safe to repeat.
            self.newest(self.session(), false, 1).await?;
            let request = Request::post(&["jobs", &job.to_string(), "input"]);
            let request = request.json(&input)?;
            match self.send(&request).await {
                Err(error) if first_release::refuses_a_field(&error) => Err(Error::Outdated),
                reply => reply?.json::<Done>().await.map(drop),
            }
        })
    }

    /// Answers a job's question.
    pub fn answer_question(&self, question: NoticeId, answer: Answer) -> M::Output<'_, ()> {
        M::run(async move {
            let request = Request::post(&["questions", &question.to_string(), "answer"]);
            self.fetch::<Done>(request.json(&AnswerRequest { answer })?).await.map(drop)
        })
    }
}

/// The daemon as a whole.
impl<M: Mode> Client<M> {
    /// The daemon's process, version and load.
    pub fn status(&self) -> M::Output<'_, Status> {
        M::run(self.fetch(Request::get(&["status"])))
    }

    /// Fails only if the daemon does not answer in time.
    pub fn check_alive(&self) -> M::Output<'_, ()> {
        M::run(async move {
            match self.newest(self.session(), false, 1).await {
                Err(error @ Error::TimedOut(_)) => Err(error),
                _ => Ok(()),
            }
        })
    }

    /// The active tools.
    pub fn tools(&self) -> M::Output<'_, Vec<ToolInfo>> {
        let request = Request::get(&["tools"]);
        M::run(async move { self.fetch(request.query(&ToolsRequest { cwd: cwd() })?).await })
    }

    /// The sessions that have unacknowledged notices.
    pub fn sessions_with_notices(&self) -> M::Output<'_, Vec<SessionId>> {
        let request = Request::get(&["sessions"]);
        M::run(async move { self.fetch(request.query(&SessionsRequest { pending: true })?).await })
    }

    /// Makes the daemon read its config again. Its MCP servers then get this process's environment.
    pub fn reload(&self) -> M::Output<'_, Activation> {
        let env = std::env::vars_os().map(|(name, value)| (name.into(), value.into()));
        let request = ReloadRequest { env: Some(env.collect()), cwd: cwd() };
        M::run(async move { self.fetch(Request::post(&["reload"]).json(&request)?).await })
    }

    /// Removes old finished jobs, of every session.
    pub fn prune(&self, prune: PruneRequest) -> M::Output<'_, PruneReport> {
        M::run(async move { self.fetch(Request::post(&["prune"]).query(&prune)?).await })
    }

    /// Stops the daemon, if one is running. It has let go of the directory when this returns.
    pub fn stop(&self, stop: StopRequest) -> M::Output<'_, Option<Stopped>> {
        M::run(async move {
            let request = Request::post(&["stop"]).query(&stop)?;
            let attempt = || async {
                match self.waiter.connect(&self.home().socket).await? {
                    Some(stream) => {
                        request.send(stream, &self.waiter).await?.json().await.map(Some)
                    }
                    None => Ok(None),
                }
            };
            self.retrying(attempt).await
        })
    }
}

/// This process's directory, if it has one that JSON can hold.
fn cwd() -> Option<String> {
    std::env::current_dir().ok()?.into_os_string().into_string().ok()
}
