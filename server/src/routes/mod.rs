//! The HTTP API: JSON routes under `/v1`, each a thin layer over the runtime's handles.

mod admin;
mod calls;
mod connection;
mod constraints;
mod error;
mod events;
mod external;
mod extract;
mod input;
mod jobs;
mod log;
mod notices;
mod nurseries;
mod openapi;
mod reply;
mod search;
mod sessions;
mod stop;

use std::{io, sync::Arc};

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::Response,
};
use connection::{Listener, Peer};
pub(crate) use nurseries::Nurseries;
use outlast_protocol::wire::MAX_BODY;
use outlast_system::transport::Door;
use utoipa::OpenApi as _;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::Server;

type Shared = State<Arc<Server>>;

/// Answers requests until the server has stopped and its last replies have left.
pub(crate) async fn serve(listener: Door, server: Arc<Server>) -> io::Result<()> {
    let stopped = server.stopped.clone().cancelled_owned();
    let router = Router::from(routes())
        .route("/v1/nurseries", axum::routing::post(nurseries::lend))
        .fallback(error::unknown_route)
        .method_not_allowed_fallback(error::wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn_with_state(server.clone(), check_directory))
        .with_state(server);
    let service = router.into_make_service_with_connect_info::<Peer>();
    axum::serve(Listener(listener), service).with_graceful_shutdown(stopped).await
}

/// Refuses requests once the state directory has been moved. The socket moves with the directory,
/// and a client that finds it at the new path needs a new daemon.
async fn check_directory(
    State(server): Shared,
    request: Request,
    next: Next,
) -> error::Result<Response> {
    if !server.runtime.owns_directory() {
        server.check_paths.notify_one();
        return Err(outlast_actors::Error::ShutDown.into());
    }
    Ok(next.run(request).await)
}

/// The routes and their descriptions, from one list so that they cannot differ.
fn routes() -> OpenApiRouter<Arc<Server>> {
    OpenApiRouter::with_openapi(openapi::Base::openapi())
        .routes(routes!(sessions::list))
        .routes(routes!(calls::call))
        .routes(routes!(external::register))
        .routes(routes!(external::renew))
        .routes(routes!(external::end))
        .routes(routes!(external::rules))
        .routes(routes!(notices::read))
        .routes(routes!(notices::outlook))
        .routes(routes!(notices::claim))
        .routes(routes!(notices::ack))
        .routes(routes!(sessions::link))
        .routes(routes!(sessions::detach))
        .routes(routes!(sessions::interrupt))
        .routes(routes!(sessions::delete))
        .routes(routes!(jobs::list))
        .routes(routes!(jobs::show))
        .routes(routes!(log::read))
        .routes(routes!(search::search))
        .routes(routes!(jobs::wait))
        .routes(routes!(jobs::cancel))
        .routes(routes!(jobs::detach))
        .routes(routes!(calls::restart))
        .routes(routes!(input::send))
        .routes(routes!(input::answer))
        .routes(routes!(events::follow))
        .routes(routes!(admin::tools))
        .routes(routes!(admin::prune))
        .routes(routes!(admin::status))
        .routes(routes!(admin::reload))
        .routes(routes!(stop::stop))
        .routes(routes!(openapi::document))
}
