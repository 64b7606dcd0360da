//! The daemon's HTTP face: JSON under `/v1`, thin over the runtime's handles.

mod admin;
mod calls;
mod error;
mod events;
mod extract;
mod input;
mod jobs;
mod log;
mod notices;
mod reply;
mod sessions;
pub(crate) mod wire;

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    routing::{delete, get, post},
};

use crate::daemon::Daemon;

type Shared = State<Arc<Daemon>>;

/// Room for the longest command line and environment that a kernel takes, as JSON.
const MAX_BODY: usize = 16 << 20;

pub(crate) fn router(daemon: Arc<Daemon>) -> Router {
    Router::new()
        .route("/v1/sessions", get(sessions::list))
        .route("/v1/sessions/{session}/calls", post(calls::call))
        .route("/v1/sessions/{session}/notices", get(notices::read))
        .route("/v1/sessions/{session}/acks", post(notices::ack))
        .route("/v1/sessions/{session}/detach", post(sessions::detach))
        .route("/v1/sessions/{session}/interrupt", post(sessions::interrupt))
        .route("/v1/sessions/{session}", delete(sessions::delete))
        .route("/v1/jobs", get(jobs::list))
        .route("/v1/jobs/{id}", get(jobs::show))
        .route("/v1/jobs/{id}/log", get(log::read))
        .route("/v1/jobs/{id}/wait", post(jobs::wait))
        .route("/v1/jobs/{id}/cancel", post(jobs::cancel))
        .route("/v1/jobs/{id}/detach", post(jobs::detach))
        .route("/v1/jobs/{id}/input", post(input::send))
        .route("/v1/questions/{id}/answer", post(input::answer))
        .route("/v1/events", get(events::follow))
        .route("/v1/tools", get(admin::tools))
        .route("/v1/prune", post(admin::prune))
        .route("/v1/status", get(admin::status))
        .route("/v1/reload", post(admin::reload))
        .route("/v1/stop", post(admin::stop))
        .fallback(error::unknown_route)
        .method_not_allowed_fallback(error::wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(daemon)
}
