//! The nurseries that clients lend, so that each client's commands inherit its sandbox, priority
//! and limits.
//!
//! A client upgrades a connection, gets a token, and starts a nursery on its end of the connection.
//! It then sends the token with its call. Only Outlast's own programs do this, so the route is not
//! in the OpenAPI document.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    response::IntoResponse,
};
use hyper::upgrade::OnUpgrade;
use hyper_util::{rt::TokioIo, server::conn::auto::upgrade::downcast};
use outlast_actors::Error;
use outlast_plugins::shell::Ground;
use outlast_protocol::wire::{NURSERY_PROTOCOL, NURSERY_TOKEN};
use parking_lot::Mutex;

use super::{
    connection::Connection,
    error::{ApiError, Result},
};

/// How long a nursery waits for its call. Closing its connection makes it exit.
const UNUSED_FOR: Duration = Duration::from_secs(30);

/// The connections whose calls have not come yet, by token.
#[derive(Clone, Default)]
pub(crate) struct Nurseries(Arc<Mutex<HashMap<String, OnUpgrade>>>);

pub(super) async fn lend(
    State(server): super::Shared,
    mut request: Request,
) -> Result<impl IntoResponse> {
    let token = outlast_client::random_key().map_err(ApiError::internal)?;
    let (nurseries, expiring) = (server.nurseries.clone(), token.clone());
    nurseries.0.lock().insert(token.clone(), hyper::upgrade::on(&mut request));
    tokio::spawn(async move {
        tokio::time::sleep(UNUSED_FOR).await;
        nurseries.0.lock().remove(&expiring);
    });
    let upgrade = [(header::CONNECTION, "upgrade"), (header::UPGRADE, NURSERY_PROTOCOL)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, upgrade, [(NURSERY_TOKEN, token)]))
}

impl Nurseries {
    /// Takes the nursery that was lent under this token, for a call of `tool`.
    pub(super) async fn take(&self, token: &str, tool: &str) -> Result<Ground> {
        // An unknown token is from an earlier daemon, or has expired. `ShutDown` makes the client
        // retry with a new nursery.
        let upgrade = self.0.lock().remove(token).ok_or(Error::ShutDown)?;
        let upgraded = upgrade.await.map_err(|_| Error::ShutDown)?;
        let connection = downcast::<TokioIo<Connection>>(upgraded);
        let connection = connection.map_err(|_| io::Error::other("it is not on a Unix socket"));
        let stream = connection.and_then(|parts| parts.io.into_inner().into_std());
        stream.and_then(|stream| Ground::lent(stream, tool == "shell")).map_err(ApiError::internal)
    }
}
