//! The Tasks extension. A task is a background job under the same id, read from the daemon each time.

use std::time::SystemTime;

use anyhow::Result;
use outlast::{Job, JobId, JobState, Report, Timestamp, ToolResult};
use outlast_client::{Async, Client, Family};
use outlast_protocol::text::Limit;
use rmcp::{
    ErrorData,
    model::{DetailedTask, GetTaskResult, InputResponses, Task, TaskPayload, TaskStatus},
};

use super::{
    Request, Server,
    outbox::News,
    question::{self, Asking},
    result, room,
};

const POLL_INTERVAL_MS: u64 = 1000;

pub(super) fn is_declared(request: &Request) -> bool {
    request.client_capabilities().is_some_and(|client| client.supports_tasks())
}

/// The job as a task in the `working` state. It has no time to live, because the job is kept until
/// its result has been read.
pub(super) fn of(job: &Job) -> Task {
    let changed = job.ended_at.unwrap_or(job.started_at).to_string();
    let progress = job.progress.as_ref().map(|progress| format!(": {progress}"));
    let status = format!("`{}` {}{}", job.title, job.summary(), progress.unwrap_or_default());
    Task::new(job.id.to_string(), TaskStatus::Working, job.started_at.to_string(), changed)
        .with_status_message(status)
        .with_poll_interval_ms(POLL_INTERVAL_MS)
}

/// Whether the job ended with an error and nothing else, as when its MCP server died. That is what
/// MCP means by a failed task: a failure that a tool reports is a result.
fn failed_without_result(Report { job, result, .. }: &Report) -> bool {
    matches!(job.state, JobState::Failed | JobState::Interrupted)
        && job.exit_code.or(job.signal).is_none()
        && result.as_ref().is_none_or(|result| *result == ToolResult::default())
}

fn ended(report: Report, room: Limit) -> Result<TaskPayload> {
    Ok(if report.job.state == JobState::Cancelled {
        TaskPayload::Cancelled
    } else if failed_without_result(&report) {
        failed(report.text())?
    } else {
        let result = serde_json::to_value(result::of(report, room, true))?;
        TaskPayload::Completed { result: serde_json::from_value(result)? }
    })
}

fn failed(why: String) -> Result<TaskPayload> {
    let error = serde_json::to_value(ErrorData::internal_error(why, None))?;
    Ok(TaskPayload::Failed { error: serde_json::from_value(error)? })
}

fn is_unknown(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(outlast_client::Error::code) == Some("unknown_job")
}

/// The answer for a task that this server gave out, but whose job the daemon no longer knows.
fn forgotten(id: &str) -> Result<GetTaskResult> {
    let why =
        format!("{id} is gone with its session or its state directory; how it ended is unknown");
    let now = Timestamp::from(SystemTime::now()).to_string();
    let task = Task::new(id.to_owned(), TaskStatus::Failed, now.clone(), now);
    Ok(GetTaskResult::new(DetailedTask::new(task, failed(why)?)))
}

impl Server {
    pub(super) async fn show_task(&self, id: &str, request: &Request) -> Result<GetTaskResult> {
        let (client, job) = match self.find(id).await {
            // Report a failed task. After a protocol error, a host would keep polling and never
            // tell its model.
            Err(error)
                if is_unknown(&error) && id.parse().is_ok_and(|it| self.outbox.holds_task(it)) =>
            {
                return forgotten(id);
            }
            found => found?,
        };
        let task = of(&job);
        if job.state.is_final() {
            let (report, claim) = client.wait(job.id, None, false).await?.split();
            let payload = ended(report, room::of(request))?;
            self.outbox.post(request, News::Notices(vec![claim]));
            return Ok(GetTaskResult::new(DetailedTask::new(task, payload)));
        }
        // The claim from the launch is gone if this server or the daemon has restarted since.
        if !self.outbox.holds_task(job.id) {
            self.outbox.keep_task(job.id, client.claim_ending(job.id).await?);
        }
        let payload = if Asking::of(request) == Asking::Unable {
            TaskPayload::Working
        } else {
            match question::input_requests(&Family::read(&client, job).await?)? {
                none if none.is_empty() => TaskPayload::Working,
                input_requests => TaskPayload::InputRequired { input_requests },
            }
        };
        Ok(GetTaskResult::new(DetailedTask::new(task, payload)))
    }

    pub(super) async fn answer_task(&self, id: &str, responses: InputResponses) -> Result<()> {
        let (client, job) = self.find(id).await?;
        question::answer_all(&client, &Family::read(&client, job).await?, responses).await
    }

    pub(super) async fn stop_task(&self, id: &str, request: &Request) -> Result<()> {
        let (client, job) = self.find(id).await?;
        self.outbox.post(request, News::Notices(vec![client.cancel(job.id).await?.claim]));
        Ok(())
    }

    /// A task's job, and a client in its session: a host's poll need not name the conversation.
    async fn find(&self, id: &str) -> Result<(Client<Async>, Job)> {
        let unknown = |_| ErrorData::invalid_params(format!("there is no task {id:?}"), None);
        let job = self.client.show(&id.parse::<JobId>().map_err(unknown)?.to_string()).await?.job;
        Ok((self.client.acting_as(job.session.clone()), job))
    }
}
