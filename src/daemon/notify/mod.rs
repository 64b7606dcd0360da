//! `[notify]`: running the user's command for each waking notice.
//!
//! The notifier only watches: it delays no job and acknowledges nothing. It learns of notices from
//! the runtime's events, which leave out a foreground ending that the caller is about to report.
//! Events are not stored and can be missed. So at its start, and after missed events, the notifier
//! reads the inboxes for notices that it has not handled.

mod command;
mod record;

use std::{
    collections::{HashSet, VecDeque},
    pin::pin,
    time::Duration,
};

use futures::{Stream, StreamExt as _, stream::FuturesUnordered};
use outlast::{Error, Event, Notice, Runtime};
use record::Record;
use tokio::{sync::watch, task::JoinHandle};

use crate::config::NotifyTable;

/// How many runs of the command can be under way.
const AT_ONCE: usize = 8;
/// How many notices wait in memory for their turn. The rest wait in their inboxes.
const QUEUED: usize = 256;
/// How long the runs that are under way may take when the daemon stops.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// The daemon's handle of its notifier. Without `[notify]` nothing runs, and no event is made.
pub(super) struct Notifier {
    runtime: Runtime,
    active: Option<(watch::Sender<NotifyTable>, JoinHandle<()>)>,
}

impl Notifier {
    pub(super) fn new(runtime: &Runtime) -> Self {
        Self { runtime: runtime.downgrade(), active: None }
    }

    /// Uses `table` for every notice from now on. Commands that are already running continue.
    pub(super) fn configure(&mut self, table: Option<NotifyTable>) {
        match (table, &self.active) {
            (Some(table), Some((current, _))) => drop(current.send_replace(table)),
            (Some(table), None) => {
                let (current, tables) = watch::channel(table);
                let dispatcher = Dispatcher {
                    runtime: self.runtime.clone(),
                    record: Record::open(&self.runtime),
                    queue: VecDeque::new(),
                    is_behind: true,
                };
                let task = tokio::spawn(dispatcher.run(self.runtime.events(), tables));
                self.active = Some((current, task));
            }
            (None, _) => {
                self.active = None;
                Record::remove(&self.runtime);
            }
        }
    }

    /// Gives the runs that are under way a moment, and kills what is left of them.
    pub(super) async fn stop(self) {
        if let Some((current, mut task)) = self.active {
            drop(current);
            if tokio::time::timeout(STOP_GRACE, &mut task).await.is_err() {
                task.abort();
                let _ = task.await;
            }
        }
    }
}

struct Dispatcher {
    runtime: Runtime,
    record: Record,
    queue: VecDeque<Notice>,
    /// Whether an inbox may hold a notice that has been neither handled nor queued.
    is_behind: bool,
}

impl Dispatcher {
    /// Runs the command for each notice, until the sender of `tables` is dropped.
    async fn run(
        mut self,
        events: impl Stream<Item = Event>,
        mut tables: watch::Receiver<NotifyTable>,
    ) {
        let (mut events, mut runs) = (pin!(events.fuse()), FuturesUnordered::new());
        while tables.has_changed().is_ok() {
            if self.queue.is_empty() && (self.is_behind || self.record.needs_narrowing()) {
                // A failure is not retried until events are missed again, or the next daemon
                // starts.
                if let Err(error) = self.catch_up().await {
                    tracing::warn!(%error, "the notifier cannot read the inboxes");
                }
            }
            if runs.len() < AT_ONCE
                && tables.has_changed().is_ok()
                && let Some(notice) = self.queue.pop_front()
            {
                self.record.add(notice.id);
                let (table, directory) = (tables.borrow().clone(), self.runtime.directory().into());
                runs.push(command::run(table, directory, notice));
                continue;
            }
            tokio::select! {
                biased;
                Some(()) = runs.next() => {}
                _ = tables.changed() => {}
                Some(event) = events.next() => match event {
                    Event::Notice { notice, .. } => self.enqueue(notice),
                    Event::Missed => self.is_behind = true,
                    _ => {}
                },
            }
        }
        runs.count().await;
    }

    fn enqueue(&mut self, notice: Notice) {
        let is_queued = || self.queue.iter().any(|queued| queued.id == notice.id);
        if !notice.wake || self.record.was_told(notice.id) || is_queued() {
            return;
        }
        match self.queue.len() < QUEUED {
            true => self.queue.push_back(notice),
            false => self.is_behind = true,
        }
    }

    async fn catch_up(&mut self) -> Result<(), Error> {
        self.is_behind = false;
        let mut pending = HashSet::new();
        for session in self.runtime.sessions_with_notices().await? {
            for notice in self.runtime.session(session)?.inbox().await? {
                pending.insert(notice.id);
                if !self.record.is_old(notice.id) {
                    self.enqueue(notice);
                }
            }
        }
        self.record.narrow_to(pending);
        Ok(())
    }
}
