//! Every change, as server-sent events.

use std::convert::Infallible;

use axum::{
    extract::State,
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{Event, Sse},
    },
};
use futures::StreamExt as _;

use super::Shared;

pub(super) async fn follow(State(daemon): Shared, headers: HeaderMap) -> impl IntoResponse {
    let last = headers.get("last-event-id").map(|id| id.to_str().unwrap_or_default());
    let events = daemon.journal().read(last);
    Sse::new(events.map(|(id, json)| Ok::<_, Infallible>(Event::default().id(id).data(json))))
}
