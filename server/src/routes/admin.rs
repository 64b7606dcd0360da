//! The daemon itself.

use axum::{Json, extract::State, http::StatusCode};
use outlast_actors::{Activation, Caller, Error, JobQuery, PruneReport, ToolInfo};
use outlast_protocol::wire::{PruneRequest, ReloadRequest, Status, ToolsRequest};
use tokio::sync::oneshot;

use super::{
    Shared,
    error::{ApiError, Result},
    extract::{Params, Query},
};
use crate::Order;

/// Describes the daemon.
#[utoipa::path(get, path = "/v1/status", operation_id = "getStatus",
    responses(
        (status = 200, description = "The daemon.", body = Status),
    ),
)]
pub(super) async fn status(State(server): Shared) -> Result<Json<Status>> {
    let unfinished = server.runtime.jobs(JobQuery::all_sessions().unfinished()).await?;
    Ok(Json(Status {
        pid: std::process::id(),
        socket: server.home.socket.clone(),
        running: unfinished.jobs.len(),
        recovered: server.recovered,
        version: env!("CARGO_PKG_VERSION").into(),
        troubles: server.runtime.troubles().await?,
    }))
}

/// Reads the config again, and rebuilds the plugins that changed.
#[utoipa::path(post, path = "/v1/reload", operation_id = "reload", request_body = Option<ReloadRequest>,
    responses(
        (status = 200, description = "What became of each plugin.", body = Activation),
        (status = 400, description = "The config has a mistake."),
    ),
)]
pub(super) async fn reload(
    State(server): Shared,
    Params(request): Params<ReloadRequest>,
) -> Result<Json<Activation>> {
    let (reply, reloaded) = oneshot::channel();
    let _ = server.orders("change its tools")?.send(Order::Reload(request, reply));
    let reloaded = reloaded.await.map_err(|_| Error::ShutDown)?;
    reloaded.map(Json).map_err(|error| match error.downcast::<Error>() {
        Ok(error) => (*error).into(),
        Err(error) => ApiError::new(StatusCode::BAD_REQUEST, "config", error.to_string()),
    })
}

/// Removes old finished jobs.
#[utoipa::path(post, path = "/v1/prune", operation_id = "prune",
    params(PruneRequest), request_body = Option<PruneRequest>,
    responses(
        (status = 200, description = "What went and what stayed.", body = PruneReport),
    ),
)]
pub(super) async fn prune(
    State(server): Shared,
    Params(request): Params<PruneRequest>,
) -> Result<Json<PruneReport>> {
    let mut retention = server.runtime.retention();
    retention.max_age = request.max_age.unwrap_or(retention.max_age);
    retention.max_size = request.max_size.unwrap_or(retention.max_size);
    Ok(Json(server.runtime.prune(retention).await?))
}

/// Lists the active tools.
#[utoipa::path(get, path = "/v1/tools", operation_id = "listTools",
    params(ToolsRequest),
    responses(
        (status = 200, description = "The tools.", body = Vec<ToolInfo>),
    ),
)]
pub(super) async fn tools(
    State(server): Shared,
    Query(request): Query<ToolsRequest>,
) -> Result<Json<Vec<ToolInfo>>> {
    let caller = request.cwd.into_iter().fold(Caller::default(), Caller::cwd);
    Ok(Json(server.runtime.tools_for(caller).await?))
}
