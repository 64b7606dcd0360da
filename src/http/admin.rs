//! The daemon itself.

use axum::{Json, extract::State, http::StatusCode};
use outlast::{Activation, JobQuery, PruneReport, Shutdown, ToolInfo};

use super::{
    Shared,
    error::{ApiError, Result},
    extract::Params,
    wire::{PruneRequest, Status, StopRequest, Stopped},
};

pub(super) async fn status(State(daemon): Shared) -> Result<Json<Status>> {
    let unfinished = daemon.runtime.jobs(JobQuery::all_sessions().unfinished()).await?;
    Ok(Json(Status {
        pid: std::process::id(),
        socket: daemon.home.socket.clone(),
        running: unfinished.jobs.len(),
        recovered: daemon.runtime.recovered().jobs.len(),
        version: env!("CARGO_PKG_VERSION").into(),
    }))
}

pub(super) async fn reload(State(daemon): Shared) -> Result<Json<Activation>> {
    daemon.reload().await.map(Json).map_err(|error| match error.downcast::<outlast::Error>() {
        Ok(error) => error.into(),
        Err(error) => ApiError::new(StatusCode::BAD_REQUEST, "config", format!("{error:#}")),
    })
}

pub(super) async fn stop(
    State(daemon): Shared,
    Params(request): Params<StopRequest>,
) -> Json<Stopped> {
    daemon.stop(if request.cancel_jobs { Shutdown::CancelJobs } else { Shutdown::LeaveJobs }).await;
    Json(Stopped { pid: std::process::id() })
}

pub(super) async fn prune(
    State(daemon): Shared,
    Params(request): Params<PruneRequest>,
) -> Result<Json<PruneReport>> {
    let mut retention = daemon.runtime.retention();
    retention.max_age = request.older_than.unwrap_or(retention.max_age);
    retention.max_bytes = request.max_size.unwrap_or(retention.max_bytes);
    Ok(Json(daemon.runtime.prune(retention).await?))
}

pub(super) async fn tools(State(daemon): Shared) -> Result<Json<Vec<ToolInfo>>> {
    Ok(Json(daemon.runtime.tools().await?))
}
