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
mod openapi;
mod reply;
mod search;
mod sessions;
mod stop;

use std::{pin::pin, sync::Arc};

use axum::{
    Router,
    extract::{ConnectInfo, DefaultBodyLimit, Request, State},
    response::IntoResponse as _,
};
use connection::Connection;
use futures::future::{self, Either};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service as _, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use outlast_actors::Error;
use outlast_protocol::wire::MAX_BODY;
use outlast_system::transport::Door;
use tokio_util::task::TaskTracker;
use utoipa::OpenApi as _;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::Server;

type Shared = State<Arc<Server>>;

/// Takes connections until the server has stopped. Each gets one of `tasks`.
pub(crate) async fn serve(mut door: Door, server: Arc<Server>, tasks: TaskTracker) {
    let router = Router::from(routes())
        .fallback(error::unknown_route)
        .method_not_allowed_fallback(error::wrong_method)
        .with_state(server.clone());
    while let Some(connection) =
        server.stopped.run_until_cancelled(Connection::accept(&mut door)).await
    {
        tasks.spawn(answer_all(connection, router.clone(), server.clone()));
    }
}

/// Answers one connection's requests. Once the server has stopped, it finishes only the reply that
/// is under way.
async fn answer_all(connection: Connection, router: Router, server: Arc<Server>) {
    let (peer, router) = (connection.peer(), TowerToHyperService::new(router));
    let answer = |mut request: Request<Incoming>| {
        // The socket moves with the state directory, and a client that finds it at the new path
        // needs a new daemon.
        if !server.runtime.owns_directory() {
            server.check_paths.notify_one();
            return Either::Left(future::ok(
                error::ApiError::from(Error::ShutDown).into_response(),
            ));
        }
        request.extensions_mut().insert(ConnectInfo(peer.clone()));
        DefaultBodyLimit::max(MAX_BODY).apply(&mut request);
        Either::Right(router.call(request))
    };
    let connection = TokioIo::new(connection);
    let mut answering =
        pin!(http1::Builder::new().serve_connection(connection, service_fn(answer)));
    // An error means that the client has gone, or has been told that it does not speak HTTP.
    if server.stopped.run_until_cancelled(answering.as_mut()).await.is_none() {
        answering.as_mut().graceful_shutdown();
        let _ = answering.await;
    }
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
