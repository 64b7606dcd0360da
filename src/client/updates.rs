//! The daemon's jobs, as they change.

use anyhow::Result;
use futures::{Stream, stream};
use outlast::{Event, Job};

use super::Client;
use crate::http::wire::ListRequest;

pub(crate) enum Update {
    /// Every job that is unfinished or unacknowledged: at first, and after events were missed.
    Listed(Vec<Job>),
    Changed(Box<Job>),
}

/// The jobs of every session.
pub(crate) fn updates(client: &Client) -> impl Stream<Item = Result<Update>> {
    stream::try_unfold(client.events(), move |mut events| async move {
        loop {
            let update = match events.next().await? {
                Event::Missed => Update::Listed(client.list(ListRequest::default()).await?),
                Event::Job { job } => Update::Changed(job),
                _ => continue,
            };
            return Ok(Some((update, events)));
        }
    })
}
