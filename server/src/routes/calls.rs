//! Launching jobs.

use std::time::{Duration, SystemTime};

use axum::{
    Json,
    extract::{ConnectInfo, State},
    response::Response,
};
use futures::StreamExt as _;
use outlast_actors::{
    Call, Caller, Error, Job, JobHandle, JobId, Outcome, Policy, Receipt, Session,
};
use outlast_plugins::shell::{self, Ground};
use outlast_protocol::{
    Notice, NoticeKind, Timestamp,
    wire::{CallRequest, Delivery, Frame, RestartRequest, Settled, WithText},
};

use super::{
    Shared,
    connection::Peer,
    error::{ApiError, Result},
    extract::{Body, Params, Query, Segment},
    jobs::find,
    reply,
};
use crate::Server;

const NO_SOCKET: &str =
    "the caller's socket did not arrive; the daemon may have too many open files (`ulimit -n`)";

/// Calls a tool. If the connection is lost, the job moves to the background.
#[utoipa::path(post, path = "/v1/sessions/{session}/calls", operation_id = "call",
    params(Delivery), request_body = CallRequest,
    responses(
        (status = 200, description = "The report, or the job if it is in the background.", content(
            (WithText<Settled> = "application/json"),
            (Frame<WithText<Settled>> = "application/x-ndjson"),
        )),
        (status = 403, description = "Permission is denied. Nothing ran."),
        (status = 404, description = "No such tool."),
        (status = 409, description = "The name or the key belongs to another call."),
        (status = 429, description = "The call is past a limit."),
    ),
)]
pub(super) async fn call(
    State(server): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Segment(session): Segment,
    Query(delivery): Query<Delivery>,
    Body(mut request): Body<CallRequest>,
) -> Result<Response> {
    let background = request.background == Some(true);
    // A call whose key names a job that had already ended may need another answer: see
    // `for_repeat`. That does not apply to a task, whose client fetches the ending, or to a retry
    // key, which should get the answer of the first attempt.
    let is_keyed = request.key.is_some() && request.by_task != Some(true);
    let keyed_at = is_keyed.then(|| Timestamp::from(SystemTime::now()));
    request.caller = with_ground(&peer, request.caller.take(), request.nursery, &request.tool)?;
    let session = server.runtime.session(session)?;
    let parent = check_parent(&server, &session, request.parent).await?;
    let handle =
        session.call(parent.into_iter().fold(into_call(request)?, Call::nested_in)).await?;
    let job = handle.job();
    let had_ended = keyed_at.zip(job.ended_at).is_some_and(|(asked, ended)| ended <= asked);
    let settled = async move {
        // For a call that has become a task, a streamed answer keeps the task's ending withheld. A
        // plain answer must not take that receipt: writing the answer would acknowledge an ending
        // that it does not report.
        let task = || if delivery.stream { handle.task_receipt() } else { Receipt::default() };
        // A repeated key can name a foreground job, which this caller did not ask to wait for.
        let (mut outcome, receipt) = match background && !had_ended {
            true => (Outcome::Detached(handle.job().into()), Receipt::default()),
            false => handle.settle().await?,
        };
        if had_ended {
            outcome = for_repeat(&session, &handle, outcome).await?;
        }
        let text = outcome.text();
        Ok(match outcome {
            Outcome::Finished(report) => {
                (WithText { value: Settled::Finished(report), text }, receipt)
            }
            Outcome::Detached(it) => (WithText { value: Settled::Detached(it.job), text }, task()),
        })
    };
    if delivery.stream {
        reply::streamed(&server, Some(job), settled)
    } else {
        reply::plain(peer.flushes, settled.await?)
    }
}

/// Stops a shell job if it runs, and starts a new one in the background with its command, directory,
/// name and options. The new job belongs to the same session.
#[utoipa::path(post, path = "/v1/jobs/{id}/restart", operation_id = "restartJob",
    request_body = Option<RestartRequest>,
    responses(
        (status = 200, description = "The new job.", body = Job),
        (status = 403, description = "Permission is denied. Nothing was stopped."),
        (status = 404, description = "No such job."),
        (status = 409, description = "It cannot be restarted. Nothing was stopped."),
    ),
)]
pub(super) async fn restart(
    State(server): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Segment(id): Segment,
    Params(request): Params<RestartRequest>,
) -> Result<Json<Job>> {
    let caller = with_ground(&peer, request.caller, request.nursery, "shell")?;
    let old = find(&server, request.session.as_ref(), &id).await?.job();
    let by = request.session.unwrap_or_else(|| old.session.clone());
    let call = shell::restart(&server.runtime, &old, by, request.env)?;
    if request.wait_ready && !shell::can_become_ready(&server.runtime, &old) {
        let why = format!("{} has no ready pattern or ready port to wait for", old.id);
        return Err(Error::Conflict(why).into());
    }
    let call = request.retry_key.into_iter().fold(call, Call::retry_key);
    let call = caller.into_iter().fold(call, Call::caller);
    let new = server.runtime.session(old.session)?.call(call).await?;
    if request.wait_ready && !new.updates().any(async |it| it.ready || it.state.is_final()).await {
        // The daemon is stopping. The client repeats the request, and its retry key finds `new`.
        return Err(Error::ShutDown.into());
    }
    Ok(Json(new.job()))
}

/// Adds the caller's ground: the sandbox, priority and limits that its commands must run with. They
/// come from the nursery that the client lent, or else from the process at the other end of the
/// connection.
fn with_ground(
    peer: &Peer,
    caller: Option<Caller>,
    has_nursery: bool,
    tool: &str,
) -> Result<Option<Caller>> {
    let ground = match (has_nursery, &caller) {
        (true, _) => {
            // The system drops a passed socket if the daemon has no descriptor for it.
            let none = || Error::Limit(NO_SOCKET.into());
            let nursery = peer.passed.lock().take().ok_or_else(none)?;
            Ground::lent(nursery, tool == "shell").map_err(ApiError::internal)?
        }
        (false, Some(_)) => Ground::of_process(peer.pid),
        (false, None) => return Ok(None),
    };
    Ok(Some(caller.unwrap_or_default().with_extension(ground)))
}

/// The answer to a call that repeats the key of a finished job. A placeholder promises a notice, so
/// if that notice has already been acknowledged, the call gets the job's report instead.
pub(super) async fn for_repeat(
    session: &Session,
    job: &JobHandle,
    outcome: Outcome,
) -> Result<Outcome, Error> {
    if matches!(outcome, Outcome::Finished(_)) || !outcome.job().state.is_final() {
        return Ok(outcome);
    }
    let tells_ending = |it: &Notice| it.job == job.id() && it.kind == NoticeKind::Completed;
    let is_due = session.inbox().await?.iter().any(tells_ending);
    Ok(if is_due { outcome } else { Outcome::Finished(job.report().await?) })
}

/// Checks that a call may be nested in `parent`, which must be a running external job of the same
/// session. No other kind of job makes its nested calls over HTTP.
pub(super) async fn check_parent(
    server: &Server,
    session: &Session,
    parent: Option<JobId>,
) -> Result<Option<JobId>> {
    let Some(id) = parent else { return Ok(None) };
    let job = server.runtime.job_handle(id).await?.job();
    if job.state.is_final() {
        return Err(Error::Ended(id).into());
    }
    if !server.external.holds(id).await || job.session != *session.id() {
        return Err(ApiError::invalid(format!(
            "the parent {id} is no external job of this session"
        )));
    }
    Ok(parent)
}

pub(super) fn clocks(
    timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    background_after: Option<Duration>,
) -> Policy {
    let mut policy = Policy::default();
    (policy.timeout, policy.idle_timeout) = (timeout, idle_timeout);
    policy.background_after = background_after;
    policy
}

fn into_call(request: CallRequest) -> Result<Call> {
    let policy = clocks(request.timeout, request.idle_timeout, request.background_after);
    let input = request.input.unwrap_or_else(|| serde_json::json!({}));
    let mut call = Call::new(request.tool, input).policy(policy).detach_on_drop();
    if request.background == Some(true) {
        call = call.background();
    }
    if let Some(delay) = request.default_background_after {
        call = call.default_background_after(delay);
    }
    if let Some(limit) = request.detach_within {
        call = call.detach_within(limit);
    }
    if request.by_task == Some(true) {
        call = call.by_task();
    }
    call = match (request.key, request.retry_key) {
        (Some(_), Some(_)) => {
            return Err(ApiError::invalid("give `key` or `retry_key`, not both".into()));
        }
        (Some(key), None) => call.key(key),
        (None, Some(key)) if request.first_try => call.retry_key(key).with_new_key(),
        (None, Some(key)) => call.retry_key(key),
        (None, None) => call,
    };
    if let Some(id) = request.call_id {
        call = call.call_id(id);
    }
    if let Some(name) = request.name {
        call = call.name(name);
    }
    if let Some(caller) = request.caller {
        call = call.caller(caller);
    }
    Ok(call)
}
