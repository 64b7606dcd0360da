//! What `top` asks the daemon to do.

use anyhow::Result;
use outlast::{Answer, Job, JobId, NoticeId};
use outlast_client::{Async, Client};
use outlast_protocol::wire::RestartRequest;

#[derive(Debug, PartialEq)]
pub(super) enum Request {
    Detach(JobId),
    Cancel(JobId),
    Restart(JobId),
    Answer(NoticeId, Answer),
    Line(JobId, String),
    CloseInput(JobId),
}

/// What came of a request.
pub(super) struct Done {
    pub(super) words: String,
    /// The job that it launched.
    pub(super) job: Option<Job>,
}

pub(super) async fn send(client: &Client<Async>, request: Request) -> Result<Done> {
    let words = match request {
        Request::Restart(old) => {
            let caller = Some(outlast_plugins::shell::current_caller());
            let job = client.restart(old, RestartRequest { caller, ..Default::default() }).await?;
            return Ok(Done { words: format!("Restarted {old} as {}", job.id), job: Some(job) });
        }
        Request::Detach(job) => match client.detach(job).await? {
            moved if moved.background => format!("{job} is in the background"),
            ended => format!("{job} {}", ended.summary()),
        },
        Request::Cancel(job) => {
            // The job's session did not ask for this cancel, so it must still get the notice.
            client.cancel_as_other(job).await?;
            format!("{job} {}", client.show(&job.to_string()).await?.job.summary())
        }
        Request::Answer(question, answer) => {
            client.answer_question(question, answer).await?;
            format!("Answered {question}")
        }
        Request::Line(job, line) => {
            client.send_input(job, format!("{line}\n"), false).await?;
            format!("Sent a line to {job}")
        }
        Request::CloseInput(job) => {
            client.send_input(job, String::new(), true).await?;
            format!("Closed the stdin of {job}")
        }
    };
    Ok(Done { words, job: None })
}
