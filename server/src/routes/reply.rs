//! Replies that carry a job's ending, and so stand in for its notice.
//!
//! The notice is withheld by a [`Receipt`] that lives no longer than the connection. If that is lost
//! before the notice is acknowledged, the notice is offered after all.

use std::convert::Infallible;

use axum::{
    body::{Body, Bytes},
    http::header::CONTENT_TYPE,
    response::{IntoResponse as _, Response},
};
use futures::{FutureExt as _, Stream, StreamExt as _, future, stream};
use outlast_actors::{Job, Receipt};
use outlast_protocol::wire::Frame;
use serde::Serialize;

use super::{
    connection::Flushes,
    error::{ApiError, Result},
};
use crate::Server;

/// Answers with the value, and acknowledges the receipt once that has been written to the socket.
pub(super) fn plain(
    flushes: Flushes,
    (value, receipt): (impl Serialize, Receipt),
) -> Result<Response> {
    let json = line(&value)?;
    if receipt.is_empty() {
        return Ok(([(CONTENT_TYPE, "application/json")], json).into_response());
    }
    // This runs when hyper takes the bytes, so the next flush means that they have been written.
    let body = async move {
        let written = flushes.next();
        // The ack has its own task, because hyper drops the body if the client hangs up before its
        // end.
        let acknowledging = tokio::spawn(async {
            if written.await.is_ok()
                && let Err(error) = receipt.ack().await
            {
                tracing::warn!(%error, "a notice stays in its inbox although its news was told");
            }
        });
        stream::iter([json]).chain(afterwards(acknowledging.map(drop)))
    };
    Ok(respond("application/json", body.flatten_stream()))
}

/// Answers in [`Frame`]s, and leaves the acknowledging to the client.
pub(super) fn streamed<T: Serialize + Send + 'static>(
    server: &Server,
    launched: Option<Job>,
    answer: impl Future<Output = Result<(T, Receipt)>> + Send + 'static,
) -> Result<Response> {
    let launched = launched.map(|job| line(&Frame::<T>::Launched(job.into()))).transpose()?;
    let stopped = server.stopped.clone();
    let rest = async move {
        let framed = answer.await.and_then(|(value, receipt)| {
            Ok((line(&Frame::Answer { value, withheld: receipt.notices() })?, receipt))
        });
        let (frame, receipt) = framed.unwrap_or_else(|error| {
            (line(&Frame::<T>::Error(error.failure)).unwrap_or_default(), Receipt::default())
        });
        let hold = async move {
            if !receipt.is_empty() {
                stopped.cancelled().await;
            }
        };
        stream::iter([frame]).chain(afterwards(hold))
    };
    let frames = stream::iter(launched).chain(stream::once(rest).flatten());
    Ok(respond("application/x-ndjson", frames))
}

fn line(value: &impl Serialize) -> Result<Bytes> {
    Ok((serde_json::to_string(value).map_err(ApiError::internal)? + "\n").into())
}

/// A stream that has no bytes, and ends once `work` is done.
fn afterwards(work: impl Future<Output = ()>) -> impl Stream<Item = Bytes> {
    stream::once(work).filter_map(|()| future::ready(None))
}

fn respond(kind: &'static str, body: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    ([(CONTENT_TYPE, kind)], Body::from_stream(body.map(Ok::<_, Infallible>))).into_response()
}
