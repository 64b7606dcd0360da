//! The storage thread, and the handle that sends it work.

use std::{
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use futures::channel::oneshot;
use outlast_protocol::NoticeId;

use crate::{
    Directory, Error, Ledger, Role, database::compaction, error::caught, settled::Settled,
    table::Table,
};

/// The most writes in one commit. It bounds how long the first of them waits. The pages that a
/// larger group reads would also have left sled's cache again by the time that it writes them.
const MAX_GROUP: usize = 128;

/// How long a deferred write waits to share the commit of another write. A commit of its own would
/// delay the next launch by a whole sync.
const MAX_DEFERRAL: Duration = Duration::from_millis(50);
/// After this long with nothing to do, the thread may take a [snapshot](Table::snapshot_if_due).
const IDLE_BEFORE_SNAPSHOT: Duration = Duration::from_secs(5);

/// Told whether the commit that a write was part of reached the disk.
type Committed = Box<dyn FnOnce(Result<(), Error>) + Send>;
type Write = Box<dyn FnOnce(Result<&mut Ledger, Error>) -> Committed + Send>;
/// Runs between commits. Only a compaction uses it to change anything.
type Read = Box<dyn FnOnce(&mut Ledger) + Send>;

enum Request {
    Write(Write),
    /// A write that nobody waits for, and whose commit may be put off for [`MAX_DEFERRAL`].
    DeferredWrite(Write),
    Read(Read),
    /// A read that need not see the deferred writes, and so does not force their commit.
    Peek(Read),
    Close(oneshot::Sender<()>),
}

/// A handle to the storage thread. Writes happen in the order of the calls, polled or not, and a
/// read sees every write called before it.
#[derive(Debug, Clone)]
pub struct Store {
    requests: mpsc::Sender<Request>,
    directory: Directory,
    settled: Arc<Settled>,
}

impl Store {
    /// Takes the directory and opens its store, creating both if need be. Blocks.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_as(path, Role::Host)
    }

    /// As [`open`](Self::open), for a program of this sort.
    pub fn open_as(path: &Path, role: Role) -> Result<Self, Error> {
        let (directory, lock) = Directory::claim(path, role)?;
        let table = Table::open(directory.database())?;
        // The format is raised only after the store has opened. If it cannot be opened, the older
        // version that wrote it can still use the directory.
        directory.raise_format()?;
        let (settled, left) = Settled::open(&directory.settled());
        let ledger = Ledger { table, directory: directory.clone() };
        let (requests, queue) = mpsc::channel();
        let serve = move || {
            let closed = serve(ledger, &queue);
            drop(lock);
            drop(closed);
        };
        let spawned = thread::Builder::new().name("outlast-storage".into()).spawn(serve);
        spawned.map_err(Error::io("start the storage thread for", path))?;
        let store = Self { requests, directory, settled: Arc::new(settled) };
        let _ = store.requests.send(Request::Write(store.acknowledge_settled(left, drop)));
        Ok(store)
    }

    /// The state directory.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Reads what is committed.
    pub fn read<T, F>(&self, read: F) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Ledger) -> Result<T, Error> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.read_then(read, |outcome| drop(reply.send(outcome)));
        async { answer.await.unwrap_or(Err(Error::Closed)) }
    }

    /// Reads what is committed, and calls `then` on the storage thread. That call comes after the
    /// `then` of every write that the read saw, and before the `then` of every other.
    pub fn read_then<T>(
        &self,
        read: impl FnOnce(&Ledger) -> Result<T, Error> + Send + 'static,
        then: impl FnOnce(Result<T, Error>) + Send + 'static,
    ) {
        let _ = self.requests.send(Request::Read(reading(read, then)));
    }

    /// As [`read`](Self::read), but it may still see a notice that has been [settled](Self::settle), and
    /// so does not hurry that commit.
    pub fn peek<T, F>(&self, read: F) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Ledger) -> Result<T, Error> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let _ =
            self.requests.send(Request::Peek(reading(read, |outcome| drop(reply.send(outcome)))));
        async { answer.await.unwrap_or(Err(Error::Closed)) }
    }

    /// Makes a change, and resolves once it is on disk.
    pub fn write<T, F>(&self, write: F) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Ledger) -> Result<T, Error> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.write_then(write, |outcome| drop(reply.send(outcome)));
        async { answer.await.unwrap_or(Err(Error::Closed)) }
    }

    /// Makes a change, and calls `then` on the storage thread once it is on disk. Unlike futures,
    /// these calls come in the order of the writes.
    pub fn write_then<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Ledger) -> Result<T, Error> + Send + 'static,
        then: impl FnOnce(Result<T, Error>) + Send + 'static,
    ) {
        let _ = self.requests.send(Request::Write(writing(write, then)));
    }

    /// Acknowledges notices for a caller that cannot wait for a sync. Once this has returned, a kill
    /// of the process does not bring them back. Calls `then` as [`write_then`](Self::write_then) does.
    pub fn settle(
        &self,
        ids: Vec<NoticeId>,
        then: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) {
        self.settled.begin(&ids);
        let _ = self.requests.send(Request::DeferredWrite(self.acknowledge_settled(ids, then)));
    }

    fn acknowledge_settled(
        &self,
        ids: Vec<NoticeId>,
        then: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Write {
        let settled = self.settled.clone();
        writing(
            move |ledger| ledger.acknowledge(&ids).map(drop),
            move |outcome| {
                settled.end(outcome.is_ok());
                then(outcome);
            },
        )
    }

    /// Rewrites the store if most of its file is dead. Other requests wait for the rewriting, which
    /// takes time in proportion to what is alive.
    pub async fn compact(&self) -> Result<(), Error> {
        let path = self.directory.database();
        let threshold = self.read(move |_| Ok(compaction::threshold(&path))).await?;
        let (mut alive, mut next) = (0, Some(sled::IVec::default()));
        // The live entries are weighed in steps, so that other requests are served in between.
        while let Some(after) = next {
            if alive >= threshold {
                return Ok(());
            }
            let step = move |ledger: &Ledger| ledger.table.weigh(&after, MAX_GROUP);
            let (bytes, last) = self.read(step).await?;
            (alive, next) = (alive + bytes, last);
        }
        let (reply, answer) = oneshot::channel();
        let compact = move |Ledger { table, directory }: &mut Ledger| {
            drop(reply.send(directory.check_is_ours().and_then(|()| table.compact(alive))));
        };
        let _ = self.requests.send(Request::Read(Box::new(compact)));
        answer.await.unwrap_or(Err(Error::Closed))
    }

    /// Finishes what was asked before, and resolves once the directory is free.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let (closed, wait) = oneshot::channel();
        let _ = self.requests.send(Request::Close(closed));
        async { wait.await.unwrap_or(()) }
    }
}

fn reading<T>(
    read: impl FnOnce(&Ledger) -> Result<T, Error> + Send + 'static,
    then: impl FnOnce(Result<T, Error>) + Send + 'static,
) -> Read {
    Box::new(|ledger| {
        let outcome = caught(|| read(ledger)).map_err(ledger.table.failed_to("read the store"));
        if let Err(error) = caught(|| then(outcome.flatten())) {
            tracing::error!(%error, "a read was not answered");
        }
    })
}

fn writing<T: Send + 'static>(
    write: impl FnOnce(&mut Ledger) -> Result<T, Error> + Send + 'static,
    then: impl FnOnce(Result<T, Error>) + Send + 'static,
) -> Write {
    Box::new(|ledger| {
        let staged = ledger.and_then(|ledger| {
            caught(|| write(ledger)).map_err(ledger.table.failed_to("write to the store"))?
        });
        Box::new(|committed| then(committed.and(staged)))
    })
}

/// Serves requests until it is closed. Gives whoever waits for that.
fn serve(mut ledger: Ledger, queue: &mpsc::Receiver<Request>) -> Option<oneshot::Sender<()>> {
    let (mut writes, mut commit_by) = (Vec::new(), None::<Instant>);
    loop {
        let timeout = match commit_by {
            Some(due) => due.saturating_duration_since(Instant::now()),
            None if ledger.table.is_snapshot_due() => IDLE_BEFORE_SNAPSHOT,
            None => Duration::MAX,
        };
        let first = queue.recv_timeout(timeout);
        let mut is_last =
            first.as_ref().is_err_and(|why| *why == mpsc::RecvTimeoutError::Disconnected);
        let is_idle = first.is_err() && writes.is_empty();
        if ledger.table.check().is_err() && ledger.directory.check_is_ours().is_ok() {
            ledger.table.revive();
        }
        let (mut reads, mut closed, mut is_awaited) = (Vec::new(), None, false);
        for request in first.into_iter().chain(queue.try_iter()).take(MAX_GROUP) {
            match request {
                Request::Write(write) => {
                    writes.push(write);
                    is_awaited = true;
                }
                Request::DeferredWrite(write) => {
                    writes.push(write);
                    commit_by.get_or_insert_with(|| Instant::now() + MAX_DEFERRAL);
                }
                Request::Peek(read) if !is_awaited => read(&mut ledger),
                // With no write before it, a read need not wait for a sync.
                Request::Read(read) if writes.is_empty() => read(&mut ledger),
                Request::Read(read) | Request::Peek(read) => reads.push(read),
                Request::Close(waiter) => (closed, is_last) = (Some(waiter), true),
            }
        }
        let is_due = commit_by.is_some_and(|due| due <= Instant::now());
        if !writes.is_empty() && (is_awaited || is_due || is_last || !reads.is_empty()) {
            commit_by = None;
            commit(&mut ledger, std::mem::take(&mut writes));
        }
        reads.into_iter().for_each(|read| read(&mut ledger));
        let Ledger { table, directory } = &mut ledger;
        if is_last && directory.check_is_ours().is_ok() {
            table.merge();
        }
        if is_idle || is_last || table.is_snapshot_overdue() {
            table.snapshot_if_due(directory.check_is_ours().is_ok());
        }
        if is_last {
            return closed;
        }
    }
}

fn commit(ledger: &mut Ledger, writes: Vec<Write>) {
    let ready = ledger.directory.check_is_ours().and_then(|()| ledger.table.check());
    let staged: Vec<_> =
        writes.into_iter().map(|write| write(ready.clone().map(|()| &mut *ledger))).collect();
    let committed = ready.and_then(|()| ledger.table.commit());
    for answer in staged {
        if let Err(error) = caught(|| answer(committed.clone())) {
            tracing::error!(%error, "a write was not answered");
        }
    }
}
