//! A job's raw output.

use axum::{
    body::Body,
    extract::{ConnectInfo, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse as _, Response},
};
use futures::{TryStreamExt as _, future::OptionFuture, stream};
use outlast_actors::{Chunk, Error};
use outlast_protocol::wire::{LogRequest, gap_mark};
use tokio::sync::oneshot::Receiver;

use super::{
    Shared,
    connection::Peer,
    error::Result,
    extract::{Query, Segment},
    jobs::find,
};

/// Reads a job's raw output.
#[utoipa::path(get, path = "/v1/jobs/{id}/log", operation_id = "readLog",
    params(LogRequest),
    responses(
        (status = 200, description = "The bytes.", content_type = "application/octet-stream"),
        (status = 404, description = "No such job."),
    ),
)]
pub(super) async fn read(
    State(server): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Segment(id): Segment,
    Query(request): Query<LogRequest>,
) -> Result<Response> {
    let job = find(&server, request.session.as_ref(), &id).await?;
    // Without `follow`, the reply stops at the log's current end, however fast the job prints.
    let end = if request.follow { u64::MAX } else { job.log_end().await? };
    let start = (Box::pin(job.follow_log(request.offset)), request.offset, None);
    let chunks = stream::try_unfold(start, move |(mut log, offset, written)| {
        let flushes = peer.flushes.clone();
        async move {
            // Wait until the previous chunk has been written. Otherwise hyper would read many
            // chunks ahead, and buffer them for a client that has stalled.
            OptionFuture::<Receiver<()>>::from(written).await;
            let chunk = if offset < end { log.try_next().await? } else { None };
            let next = chunk.as_ref().map_or(end, Chunk::next);
            Ok::<_, Error>(chunk.map(|chunk| (chunk, (log, next, Some(flushes.next())))))
        }
    });
    let bytes = chunks.map_ok(move |chunk| {
        let head = match chunk.skipped {
            _ if request.framed => format!("{} {}\n", chunk.offset, chunk.bytes.len()).into_bytes(),
            0 => return chunk.bytes,
            skipped => gap_mark(skipped),
        };
        [head, chunk.bytes].concat()
    });
    Ok(([(CONTENT_TYPE, "application/octet-stream")], Body::from_stream(bytes)).into_response())
}
