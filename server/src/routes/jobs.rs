//! Finding, awaiting and stopping jobs.

use std::time::Duration;

use axum::{
    Json,
    extract::{ConnectInfo, State},
    response::{AppendHeaders, IntoResponse, Response},
};
use futures::{StreamExt as _, future};
use outlast_actors::{Job, JobHandle, JobQuery, Placeholder, Receipt, Report, SessionId};
use outlast_protocol::wire::{
    Acting, CancelRequest, Cancelled, Frame, ListRequest, NEXT_PAGE, WaitRequest, WithText,
};

use super::{
    Shared,
    connection::Peer,
    error::Result,
    extract::{Params, Query, Segment},
    reply,
};
use crate::Server;

/// The most jobs on a page.
const PAGE: usize = 1000;

/// The job that `reference` means to `session`.
pub(super) async fn find(
    server: &Server,
    session: Option<&SessionId>,
    reference: &str,
) -> Result<JobHandle> {
    let session = server.runtime.session(session.map_or("(no session)", SessionId::as_str))?;
    Ok(server.runtime.job_handle(session.resolve(reference).await?).await?)
}

/// Lists jobs, without their output.
#[utoipa::path(get, path = "/v1/jobs", operation_id = "listJobs",
    params(ListRequest),
    responses(
        (status = 200, description = "One page, the newest first.", body = Vec<Job>, headers(
            ("outlast-next" = String, description = "The `after` of the next page, if any."),
        )),
        (status = 400, description = "A `limit` of 0, or an `after` that is no cursor."),
    ),
)]
pub(super) async fn list(
    State(server): Shared,
    Query(request): Query<ListRequest>,
) -> Result<impl IntoResponse> {
    let query = request.session.map_or_else(JobQuery::all_sessions, JobQuery::session);
    let query = if request.all { query.with_history() } else { query };
    let query = request.project.into_iter().fold(query, JobQuery::in_project);
    let limit = request.limit.map_or(PAGE, |limit| limit.min(PAGE));
    let page = server.runtime.jobs(query.limit(limit).after(request.after)).await?;
    Ok((AppendHeaders(page.next.map(|next| (NEXT_PAGE, next))), Json(page.jobs)))
}

/// Shows a job with its output and result. This collects no notice.
#[utoipa::path(get, path = "/v1/jobs/{id}", operation_id = "getJob",
    params(Acting),
    responses(
        (status = 200, description = "The job as it stands.", body = Report),
        (status = 404, description = "No such job."),
    ),
)]
pub(super) async fn show(
    State(server): Shared,
    Segment(id): Segment,
    Query(Acting { session }): Query<Acting>,
) -> Result<Json<Report>> {
    Ok(Json(find(&server, session.as_ref(), &id).await?.report().await?))
}

/// Waits for a job to end.
#[utoipa::path(post, path = "/v1/jobs/{id}/wait", operation_id = "waitForJob",
    params(WaitRequest), request_body = Option<WaitRequest>,
    responses(
        (status = 200, description = "The job, unfinished if the timeout ran out.", content(
            (WithText<Report> = "application/json"),
            (Frame<WithText<Report>> = "application/x-ndjson"),
        )),
        (status = 404, description = "No such job."),
    ),
)]
pub(super) async fn wait(
    State(server): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Segment(id): Segment,
    Params(request): Params<WaitRequest>,
) -> Result<Response> {
    let job = find(&server, request.session.as_ref(), &id).await?;
    let collector = request.session.filter(|_| !request.peek && !request.ready);
    let collector = collector.map(|session| server.runtime.session(session)).transpose()?;
    let waited = async move {
        let reached = async {
            if let Some(session) = &collector {
                return session.wait_for(job.clone()).await;
            }
            let is_reached = |job: Job| job.state.is_final() || request.ready && job.ready;
            if !job.updates().any(|job| future::ready(is_reached(job))).await {
                return Err(outlast_actors::Error::ShutDown);
            }
            Ok((job.report().await?, Receipt::default()))
        };
        let mut reached = std::pin::pin!(reached);
        let detached = job.updates().any(|job| future::ready(job.background));
        let early = tokio::select! {
            biased;
            reached = &mut reached => Some(reached?),
            () = tokio::time::sleep(request.timeout.unwrap_or(Duration::MAX)) => None,
            true = detached, if request.detached => None,
        };
        let (report, receipt) = match early {
            Some(reached) => reached,
            // The job may have ended just after the wait gave up. A report of an ending must come
            // with its receipt, so finish the wait in that case.
            None => match job.report().await? {
                report if report.job.state.is_final() => reached.await?,
                report => (report, Receipt::default()),
            },
        };
        let text = match request.detached && !report.job.state.is_final() {
            true if report.job.background => Placeholder::from(report.job.clone()).to_string(),
            _ => report.text(),
        };
        Ok((WithText { value: report, text }, receipt))
    };
    if request.stream {
        reply::streamed(&server, None, waited)
    } else {
        reply::plain(peer.flushes, waited.await?)
    }
}

/// Stops a job, or what a finished one left running.
#[utoipa::path(post, path = "/v1/jobs/{id}/cancel", operation_id = "cancelJob",
    params(CancelRequest), request_body = Option<CancelRequest>,
    responses(
        (status = 200, description = "Whether there was anything to stop.", content(
            (Cancelled = "application/json"),
            (Frame<Cancelled> = "application/x-ndjson"),
        )),
        (status = 404, description = "No such job."),
        (status = 409, description = "`out_of_reach`: its machine does not answer, and it stays `stopping`."),
    ),
)]
pub(super) async fn cancel(
    State(server): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Segment(id): Segment,
    Params(request): Params<CancelRequest>,
) -> Result<Response> {
    let job = find(&server, request.session.as_ref(), &id).await?;
    let (cancelled, receipt) = match request.session {
        Some(session) => server.runtime.session(session)?.cancel(job.id()).await?,
        None => (job.cancel().await?, Receipt::default()),
    };
    let answer = (Cancelled { id: job.id(), cancelled }, receipt);
    if request.stream {
        reply::streamed(&server, None, future::ok(answer))
    } else {
        reply::plain(peer.flushes, answer)
    }
}

/// Moves a job to the background.
#[utoipa::path(post, path = "/v1/jobs/{id}/detach", operation_id = "detachJob",
    params(Acting), request_body = Option<Acting>,
    responses(
        (status = 200, description = "The job.", body = Job),
        (status = 404, description = "No such job."),
        (status = 409, description = "It cannot move."),
    ),
)]
pub(super) async fn detach(
    State(server): Shared,
    Segment(id): Segment,
    Params(Acting { session }): Params<Acting>,
) -> Result<Json<Job>> {
    let job = find(&server, session.as_ref(), &id).await?;
    job.detach().await?;
    Ok(Json(job.job()))
}
