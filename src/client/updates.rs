//! The daemon's jobs, as they change.

use anyhow::Result;
use futures::{Stream, stream};
use outlast::{Event, Job, SessionId};

use super::Client;
use crate::http::wire::ListRequest;

pub(crate) enum Update {
    /// Every job that is unfinished or unacknowledged: at first, and after events were missed.
    Listed(Vec<Job>),
    Changed(Box<Job>),
}

/// The changes of every session's jobs. The lists are of `session` only, if one is given.
pub(crate) fn updates(
    client: &Client,
    session: Option<SessionId>,
) -> impl Stream<Item = Result<Update>> {
    stream::try_unfold((client.events(), session), move |(mut events, session)| async move {
        loop {
            let update = match events.next().await? {
                Event::Missed => {
                    let list = ListRequest { session: session.clone(), ..ListRequest::default() };
                    Update::Listed(client.list(list).await?)
                }
                Event::Job { job, .. } => Update::Changed(job),
                _ => continue,
            };
            return Ok(Some((update, (events, session))));
        }
    })
}
