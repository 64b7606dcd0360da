//! Acting on all of a session's jobs.

use axum::{Json, extract::State};
use outlast::{JobId, SessionId};

use super::{Shared, error::Result, extract::Segment, wire::Done};

pub(super) async fn list(State(daemon): Shared) -> Result<Json<Vec<SessionId>>> {
    Ok(Json(daemon.runtime.sessions_with_notices().await?))
}

pub(super) async fn detach(
    State(daemon): Shared,
    Segment(session): Segment,
) -> Result<Json<Vec<JobId>>> {
    Ok(Json(daemon.runtime.session(session)?.detach_all().await?))
}

pub(super) async fn interrupt(
    State(daemon): Shared,
    Segment(session): Segment,
) -> Result<Json<Vec<JobId>>> {
    Ok(Json(daemon.runtime.session(session)?.interrupt().await?))
}

pub(super) async fn delete(State(daemon): Shared, Segment(session): Segment) -> Result<Json<Done>> {
    daemon.runtime.session(session)?.delete().await?;
    Ok(Json(Done {}))
}
