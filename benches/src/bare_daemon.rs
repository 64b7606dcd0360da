//! A daemon on Outlast's libraries with none of Outlast's code, for the floors.
//!
//! A request is JSON over HTTP on one thread, a message to an actor on a second and, if it asks for
//! a commit, a synced write on a third. Commits that wait together share one sync.

use std::{fs::File, io::Write as _, os::unix::fs::FileExt as _, path::Path, sync::mpsc, thread};

use actix::{Actor, Handler, Message, ResponseFuture, System};
use anyhow::Result;
use axum::{Json, Router, http::StatusCode, routing::post};
use serde_json::Value;
use tokio::{net::UnixListener, sync::oneshot};

const PAGE: usize = 4096;
const PAGES: usize = 64;
/// About the size of a job's record.
const RECORD: usize = 512;

/// Its threads end when it is dropped.
pub(crate) struct BareDaemon {
    system: System,
    _serving: oneshot::Sender<()>,
}

impl BareDaemon {
    pub(crate) fn start(directory: &Path) -> Result<Self> {
        let (store, (started, starting)) = (start_store(directory)?, mpsc::channel());
        thread::spawn(move || {
            let runner = System::new();
            runner
                .block_on(async { drop(started.send((System::current(), Clerk(store).start()))) });
            runner.run()
        });
        let (system, clerk) = starting.recv()?;
        let answer = async move |Json(request): Json<Value>| {
            let is_done = clerk.send(Step { commits: request["commits"] == true }).await;
            is_done.unwrap_or(false).then_some(Json(request)).ok_or(StatusCode::BAD_GATEWAY)
        };

        let (socket, (serving, dropped)) = (directory.join("socket"), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { UnixListener::bind(&socket) })?;
        let serve = axum::serve(listener, Router::new().route("/", post(answer)));
        let serve = serve.with_graceful_shutdown(async { dropped.await.unwrap_or(()) });
        thread::spawn(move || runtime.block_on(serve.into_future()));
        Ok(Self { system, _serving: serving })
    }
}

impl Drop for BareDaemon {
    fn drop(&mut self) {
        self.system.stop();
    }
}

/// Takes a commit, and says whether it is on disk.
type Store = mpsc::Sender<oneshot::Sender<bool>>;

/// Writes into blocks that exist already, which is the quickest way to sync.
fn start_store(directory: &Path) -> Result<Store> {
    let mut file = File::create(directory.join("journal"))?;
    (0..PAGES).try_for_each(|_| file.write_all(&[0; PAGE]))?;
    file.sync_all()?;
    let (store, commits): (Store, _) = mpsc::channel();
    thread::spawn(move || {
        for (first, page) in commits.iter().zip((0..PAGES).cycle()) {
            let group = Vec::from_iter([first].into_iter().chain(commits.try_iter()));
            let written = file.write_all_at(&vec![1; RECORD * group.len()], (page * PAGE) as u64);
            let is_synced = written.and_then(|()| file.sync_data()).is_ok();
            group.into_iter().for_each(|commit| _ = commit.send(is_synced));
        }
    });
    Ok(store)
}

struct Clerk(Store);

struct Step {
    commits: bool,
}

impl Actor for Clerk {
    type Context = actix::Context<Self>;
}

impl Message for Step {
    type Result = bool;
}

impl Handler<Step> for Clerk {
    type Result = ResponseFuture<bool>;

    fn handle(&mut self, Step { commits }: Step, _: &mut Self::Context) -> Self::Result {
        let (commit, synced) = oneshot::channel();
        let is_queued = commits && self.0.send(commit).is_ok();
        Box::pin(async move { !commits || is_queued && synced.await.unwrap_or(false) })
    }
}
