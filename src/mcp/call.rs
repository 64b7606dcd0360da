//! One `tools/call`: its launch, what the client hears meanwhile, and its response.

use std::{collections::HashMap, future, pin::pin, time::Duration};

use anyhow::{Result, bail};
use futures::{FutureExt as _, StreamExt as _, stream::FuturesUnordered};
use outlast::{Job, JobId, JobState, Notice, NoticeId, Placeholder, Question};
use outlast_client::{Async, Claim, Client, Error, Family, Held, random_key};
use outlast_protocol::{
    internal::NoticeInternals as _,
    text::Limit,
    wire::{CallRequest, Settled},
};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CreateTaskResult,
    ErrorData, InputRequests, InputRequiredResult,
};
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    Request, Server,
    outbox::News,
    progress::ProgressReporter,
    question::{self, Asking},
    result, room, task,
};
use crate::cli::remark;

/// How long a call runs before its job's updates are followed, unless the client asked for
/// progress.
const FOLLOW_AFTER: Duration = Duration::from_millis(100);

impl Server {
    pub(super) async fn call(
        &self,
        client: &Client<Async>,
        call: CallToolRequestParams,
        request: &Request,
    ) -> Result<CallToolResponse> {
        let key = match call.request_state {
            Some(state) => key_in(&state, client).await?,
            None => random_key()?,
        };
        let launching = client.call(CallRequest {
            tool: call.name.into(),
            input: call.arguments.map(Value::Object),
            retry_key: Some(key.clone()),
            by_task: task::is_declared(request).then_some(true),
            default_background_after: Some(self.background_after),
            // Answer before the host's own timeout. That timeout arrives as a cancellation, which
            // would kill the job.
            detach_within: Some(self.background_after).filter(|limit| !limit.is_zero()),
            caller: Some(self.caller.clone()),
            ..CallRequest::default()
        });
        let launch = match launching.await {
            Ok(launch) => launch,
            Err(error) if error.code() == Some("unknown_tool") => return Err(error.into()),
            Err(error @ Error::TimedOut(_)) => return Ok(unanswered(error).into()),
            // The error goes in a tool result, so that the model can read it and correct its input.
            Err(error) => {
                let cause = ContentBlock::text(format!("{:#}", anyhow::Error::from(error)));
                let refused = |_, _| CallToolResult::error(vec![cause]);
                return Ok(self.respond(client, request, refused, None).await);
            }
        };
        let job = launch.job.clone();
        if let Some(responses) = call.input_responses {
            let family = Family::read(client, job.clone()).await?;
            question::answer_all(client, &family, responses).await?;
        }

        let mut settling = pin!(launch.settle());
        let (settled, claim) = tokio::select! {
            biased;
            () = cancelled(request) => {
                client.cancel(job.id).await?.ack().await?;
                let held = settling.await?;
                // If the job ended in another way before the cancel, nobody has seen that ending,
                // so its notice stays.
                if matches!(&held.value, Settled::Finished(it) if it.job.state == JobState::Cancelled) {
                    held.ack().await?;
                }
                bail!("{} was cancelled", job.id);
            }
            () = self.hung_up.cancelled() => bail!("stdin was closed, and {} goes on", job.id),
            settled = &mut settling => settled?.split(),
            // An error from `forward_updates` is ignored, because `settling` reports a lost daemon.
            Ok(questions) = forward_updates(client, job.clone(), request) => {
                let state = questions.keys().next().map(|question| format!("{key} {question}"));
                return Ok(InputRequiredResult::new(Some(questions), state).into());
            }
        };
        if let Settled::Detached(job) = &settled
            && task::is_declared(request)
        {
            self.outbox.post(request, News::Task(job.id, claim));
            return Ok(CreateTaskResult::new(task::of(job)).into());
        }
        let result = |room, is_alone| match settled {
            Settled::Finished(report) => result::of(report, room, is_alone),
            Settled::Detached(job) => CallToolResult::success(vec![ContentBlock::text(
                Placeholder::from(job).to_string(),
            )]),
        };
        Ok(self.respond(client, request, result, Some(claim)).await)
    }

    /// Builds a call's response: the session's pending notices, and then the result. `claim`
    /// withholds the notice of the ending that the result reports.
    ///
    /// The notices take at most half of the text that the host shows. `result` is given the room
    /// that is left, and whether there are no notices before it.
    async fn respond(
        &self,
        client: &Client<Async>,
        request: &Request,
        result: impl FnOnce(Limit, bool) -> CallToolResult,
        claim: Option<Claim<Async>>,
    ) -> CallToolResponse {
        let (mut notices, mut claims) = (Vec::new(), Vec::from_iter(claim));
        let room = room::of(request);
        match client.claim_pending().await.map(Held::split) {
            Ok((pending, mut claim)) => {
                notices =
                    Notice::fit(pending, Limit { lines: room.lines / 2, bytes: room.bytes / 2 });
                claim.narrow(&notices);
                claims.push(claim);
            }
            // Send the result anyway. The notices can go with a later one.
            Err(error) => remark(format_args!("cannot read the session's notices: {error}")),
        }
        let left = notices.iter().fold(room, |left, notice| left.less(&notice.text));
        let mut result = result(left, notices.is_empty());
        result
            .content
            .splice(..0, notices.into_iter().map(|notice| ContentBlock::text(notice.text)));
        self.outbox.post(request, News::Notices(claims));
        result.into()
    }
}

/// The result of a call to a daemon that is silent.
pub(super) fn unanswered(error: Error) -> CallToolResult {
    let next = "The call may be running. If so, a notice will tell how it ended: do not repeat it \
                before `jobs` has listed what runs.";
    CallToolResult::error(vec![ContentBlock::text(format!("{error}.\n{next}"))])
}

/// Extracts the call's key from a `requestState`, which a client sends when it repeats a call with
/// the answers to its questions.
///
/// The state is the key and a question's id. The key leads back to the job. If that job is gone,
/// the key would run the tool a second time, so this fails instead.
async fn key_in(state: &str, client: &Client<Async>) -> Result<String> {
    let wrong = || ErrorData::invalid_params(format!("wrong requestState {state:?}"), None);
    let (key, question) = state.split_once(' ').ok_or_else(wrong)?;
    let question: NoticeId = question.parse().map_err(|_| wrong())?;
    client.show(&question.job().to_string()).await?;
    Ok(key.into())
}

/// Returns when the client cancels the request. The token also fires when the service shuts down,
/// and that must not cancel the job.
async fn cancelled(request: &Request) {
    request.ct.cancelled().await;
    if request.peer.is_transport_closed() {
        future::pending().await
    }
}

/// Forwards a call's progress and questions to the client. This returns only if the client takes
/// questions as the call's result, and there are some.
async fn forward_updates(
    client: &Client<Async>,
    job: Job,
    request: &Request,
) -> Result<InputRequests> {
    if request.meta.get_progress_token().is_none() {
        sleep(FOLLOW_AFTER).await;
    }
    let mut updates = pin!(client.updates(Some(job.session.clone())).into_stream());
    let (id, asking) = (job.id, Asking::of(request));
    let (mut family, mut progress) = (Family::new(job), ProgressReporter::default());
    let (mut asked, mut answers) = (HashMap::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            Some(update) = updates.next() => family.note(update?),
            Some(()) = answers.next() => continue,
        }
        progress.report(family.head().progress.as_ref(), request).await;
        if asking == Asking::ByResult && family.questions().next().is_some() {
            match question::input_requests(&family) {
                Ok(questions) => return Ok(questions),
                Err(_) => drop(client.detach(id).await?),
            }
        }
        // An event can be older than the list that came before it. So a question is withdrawn only
        // if a fresh list confirms that it is closed.
        if asked.keys().any(|&question| !family.asks(question)) {
            family = Family::read(client, family.head().clone()).await?;
            asked.retain(|&question, _| family.asks(question));
        }
        for question in family.questions() {
            asked.entry(question.id).or_insert_with(|| {
                let withdrawn = CancellationToken::new();
                let answer = ask_or_detach(client, id, question.clone(), request);
                answers.push(withdrawn.clone().run_until_cancelled_owned(answer).map(drop));
                withdrawn.drop_guard()
            });
        }
    }
}

/// Puts a question to the client. If that cannot be done, the job is detached, and the question
/// reaches the conversation as a notice. Left in the foreground, the call would run into the host's
/// timeout, because the job's own clocks pause while it waits for an answer.
async fn ask_or_detach(client: &Client<Async>, job: JobId, question: Question, request: &Request) {
    if Asking::of(request) != Asking::ByRequest
        || question::ask(client, &request.peer, question).await.is_err()
    {
        drop(client.detach(job).await);
    }
}
