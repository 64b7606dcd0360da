//! Jobs whose work runs in the client.

use axum::{
    Json,
    extract::{ConnectInfo, State},
    response::Response,
};
use futures::future;
use outlast_actors::{
    Call, Ending, Error, Job, JobHandle, JobId, Outcome, Placeholder, Receipt, Session, Spec,
};
use outlast_plugins::external::{LeaseState, Renewing, Terms};
use outlast_protocol::wire::{
    Answered, Ask, Delivery, EndRequest, EndState, Frame, RegisterRequest, Registered,
    RenewRequest, Renewed, Rules, RulesRequest,
};

use super::{
    Shared,
    calls::{check_parent, clocks, for_repeat},
    connection::Peer,
    error::{ApiError, Result},
    extract::{Body, OutputBody, Query, Segment},
    reply,
};
use crate::Server;

/// Makes a job of work that runs in the client. It answers once the work may run.
#[utoipa::path(post, path = "/v1/sessions/{session}/external", operation_id = "registerExternal",
    request_body = RegisterRequest,
    responses(
        (status = 200, description = "The job. Run the work only if there is a token.", body = Registered),
        (status = 403, description = "Permission is denied."),
        (status = 404, description = "No such parent."),
        (status = 409, description = "The name or the key belongs to another call, or the parent has ended."),
        (status = 429, description = "The call is past a limit."),
    ),
)]
pub(super) async fn register(
    State(server): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Segment(session): Segment,
    Body(request): Body<RegisterRequest>,
) -> Result<Response> {
    let session = server.runtime.session(session)?;
    if request.tool.trim().is_empty() {
        return Err(ApiError::invalid("`tool` is empty".into()));
    }
    let token = request.token.clone().map_or_else(outlast_client::random_key, Ok);
    let token = token.map_err(ApiError::internal)?;
    let terms = Terms::new(token.clone(), request.lease.unwrap_or(Terms::DEFAULT_PERIOD))?;
    let mut policy = clocks(request.timeout, request.idle_timeout, request.background_after);
    policy.allow_background = request.allow_background;
    let mut spec = Spec::new(request.tool).policy(policy).input(request.input.unwrap_or_default());
    spec = request.title.into_iter().fold(spec, Spec::title);
    let parent = check_parent(&server, &session, request.parent).await?;
    let options = |mut call: Call| {
        call = request.token.into_iter().fold(call, Call::retry_key);
        call = request.key.into_iter().fold(call, Call::key);
        call = request.call_id.into_iter().fold(call, Call::call_id);
        call = request.name.into_iter().fold(call, Call::name);
        call = request.elapsed.into_iter().fold(call, Call::elapsed);
        call = parent.into_iter().fold(call, Call::nested_in);
        if request.background == Some(true) { call.background() } else { call }
    };
    let (job, is_owner) = server.external.register(&session, spec, terms, options).await?;
    let (shown, receipt) = as_it_stands(&session, &job).await?;
    let token = is_owner.then_some(token);
    reply::plain(peer.flushes, (Registered { job: shown.job, token, text: shown.text }, receipt))
}

/// Keeps an external job alive, and passes on its news.
#[utoipa::path(post, path = "/v1/external/{id}/renew", operation_id = "renewExternal",
    request_body = RenewRequest,
    responses(
        (status = 200, description = "The job. Stop the work if it is `stopping`.", body = Renewed),
        (status = 403, description = "The token is not this job's."),
        (status = 404, description = "No such job."),
        (status = 409, description = "The lease is over. Stop the work."),
    ),
)]
pub(super) async fn renew(
    State(server): Shared,
    Segment(id): Segment,
    OutputBody(request): OutputBody<RenewRequest>,
) -> Result<Json<Renewed>> {
    let renewing = match lease_state(&server, &id, &request.token).await? {
        LeaseState::Held(lease) => lease.renew().await?,
        LeaseState::Ended(job) => return Ok(Json(unsettled(job.job()))),
    };
    write(&renewing, request.output, request.output_offset)?;
    request.progress.into_iter().for_each(|progress| renewing.progress(progress.into()));
    request.withdraw.iter().for_each(|id| renewing.withdraw(id));
    if let Some(is_paused) = request.paused {
        renewing.set_paused(is_paused).await?;
    }
    let (mut asked, mut is_kept) = (None, false);
    if let Some(ask) = request.ask {
        let (prompt, schema, id) = match ask {
            Ask::Text(prompt) => (prompt, None, None),
            Ask::Whole { prompt, schema, id } => (prompt, schema, id),
        };
        is_kept = id.is_some();
        renewing.ask(asked.insert(id.unwrap_or_else(|| prompt.clone())), prompt, schema).await?;
    }
    if let Some(limit) = request.wait {
        let _ = tokio::time::timeout(limit, renewing.news(asked.as_deref())).await;
    }
    let mut renewed = unsettled(renewing.job().await?);
    if let Some(id) = asked.filter(|_| !renewed.job.state.is_final()) {
        let answer = renewing.answer(&id);
        if !(is_kept && answer.is_ok() || matches!(answer, Ok(None))) {
            renewing.withdraw(&id);
        }
        renewed.answered = answer?.map(|value| Answered { value });
    }
    Ok(Json(renewed))
}

/// Ends an external job. Repeating it is harmless.
#[utoipa::path(post, path = "/v1/external/{id}/end", operation_id = "endExternal",
    params(Delivery), request_body = EndRequest,
    responses(
        (status = 200, description = "The job. If it is in the background, a notice tells its ending.", content(
            (Renewed = "application/json"),
            (Frame<Renewed> = "application/x-ndjson"),
        )),
        (status = 403, description = "The token is not this job's."),
        (status = 404, description = "No such job."),
        (status = 409, description = "The lease is over, and this ending does not count."),
    ),
)]
pub(super) async fn end(
    State(server): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Segment(id): Segment,
    Query(delivery): Query<Delivery>,
    OutputBody(request): OutputBody<EndRequest>,
) -> Result<Response> {
    let settled = match lease_state(&server, &id, &request.token).await? {
        LeaseState::Ended(job) => job.rejoin().await?.settle().await?,
        LeaseState::Held(lease) => {
            let renewing = lease.renew().await?;
            // If the output cannot be written, as on a full disk, the job must still end.
            if let Err(error) = write(&renewing, request.output, request.output_offset) {
                tracing::warn!(%error, "a job's last output is lost");
            }
            let mut ending = match request.state {
                EndState::Succeeded => Ending::succeeded(),
                EndState::Failed => {
                    Ending::failed(request.error.unwrap_or("it gave no reason".into()))
                }
                EndState::Cancelled => renewing.stopped(),
            };
            ending.result = request.result;
            renewing.end(ending).await?
        }
    };
    match delivery.stream {
        true => reply::streamed(&server, None, future::ok(told(settled))),
        false => reply::plain(peer.flushes, told(settled)),
    }
}

/// Says which work must be registered before it runs. Other work need not be until it proves slow.
#[utoipa::path(get, path = "/v1/external/rules", operation_id = "getExternalRules",
    params(RulesRequest),
    responses(
        (status = 200, description = "The rules.", body = Rules),
    ),
)]
pub(super) async fn rules(
    State(server): Shared,
    Query(request): Query<RulesRequest>,
) -> Result<Json<Rules>> {
    let mut rules = server.rules.clone();
    let changed = rules.wait_for(|rules| Some(rules.revision) != request.after);
    let rules = server.stopped.run_until_cancelled(changed).await.and_then(Result::ok);
    Ok(Json(rules.ok_or(Error::ShutDown)?.clone()))
}

async fn lease_state(server: &Server, id: &str, token: &str) -> Result<LeaseState, Error> {
    let id: JobId = id.parse().map_err(|_| Error::UnknownJob(id.into()))?;
    server.external.lease_state(&server.runtime, id, token).await
}

fn write(renewing: &Renewing, output: Option<String>, offset: Option<u64>) -> Result<(), Error> {
    output.map_or(Ok(()), |output| renewing.write(output.as_bytes(), offset))
}

/// The answer to a registration: the outcome if the job has ended, and otherwise the job as it is
/// now.
async fn as_it_stands(session: &Session, handle: &JobHandle) -> Result<(Renewed, Receipt), Error> {
    match handle.job() {
        job if job.state.is_final() => {
            let (outcome, receipt) = handle.settle().await?;
            Ok(told((for_repeat(session, handle, outcome).await?, receipt)))
        }
        job => Ok((unsettled(job), Receipt::default())),
    }
}

/// An answer that carries the job but not its outcome. If the job has ended, another reply reports
/// that.
fn unsettled(job: Job) -> Renewed {
    let text = job.background.then(|| Placeholder::from(job.clone()).to_string());
    Renewed { job, text: text.unwrap_or_default(), answered: None }
}

fn told((outcome, receipt): (Outcome, Receipt)) -> (Renewed, Receipt) {
    (Renewed { job: outcome.job().clone(), text: outcome.text(), answered: None }, receipt)
}
