//! Deciding when to prune without being asked.

use std::time::{Duration, Instant};

use super::{RECORD_BYTES, Sweep, sweep};
use crate::{link::Link, messages::Completed};

/// Pruning that nobody asked for spares jobs this young, since a caller may still be reading them.
const MIN_AGE: Duration = Duration::from_secs(60);

/// Prunes as jobs end, so that an idle runtime needs no timer: at the first ending, then after an
/// hour or a tenth of the size budget.
#[derive(Default)]
pub(crate) struct Pruner {
    last: Option<(Instant, actix_rt::task::JoinHandle<()>)>,
    bytes_since: u64,
}

impl Pruner {
    pub(crate) fn note_ending(&mut self, link: &Link, completed: &Completed) {
        let retention = *link.retention.lock();
        self.bytes_since += RECORD_BYTES + completed.0.disk_bytes;
        let is_due = self.last.as_ref().is_none_or(|(at, task)| {
            task.is_finished()
                && (at.elapsed().as_secs() > 3600 || self.bytes_since > retention.max_size / 10)
        });
        if is_due {
            let task = actix_rt::spawn(prune_until_it_fits(link.clone()));
            (self.last, self.bytes_since) = (Some((Instant::now(), task)), 0);
        }
    }
}

/// After a burst of large jobs there may be no later ending to start another pruning, so this one
/// waits until those that it had to spare are old enough.
async fn prune_until_it_fits(link: Link) {
    loop {
        let retention = *link.retention.lock();
        match sweep(&link, retention, MIN_AGE).await {
            Ok(Sweep { has_spared_excess: true, .. }) => tokio::time::sleep(MIN_AGE / 4).await,
            Ok(_) => return,
            Err(error) => return tracing::warn!(%error, "pruning failed"),
        }
    }
}
