//! A runtime's life: opening its store, running its actors, and letting the directory go.

use std::{io, sync::Arc, time::Instant};

use actix_rt::System;
use futures::channel::oneshot;
use outlast_storage::Store;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::broadcast, task::LocalSet};
use tokio_util::sync::CancellationToken;

use crate::{
    Builder, Error, RecoveryReport, Runtime,
    actor::{self, JobSupervisor, PluginHost},
    link::{Core, Link},
    threads::{self, Executors, Threads},
};

/// A runtime that has yet to run.
pub(crate) struct Life {
    options: Builder,
    opened: oneshot::Sender<Result<(Link, RecoveryReport), Error>>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Life {
    /// Also gives the runtime, once it is open. If that future is dropped, the life ends.
    pub(crate) fn new(options: Builder) -> (Self, impl Future<Output = Result<Runtime, Error>>) {
        let ((opened, opening), stop) = (oneshot::channel(), CancellationToken::new());
        let guard = stop.clone().drop_guard();
        (Self { options, opened, stop, stopped: CancellationToken::new() }, async {
            let (link, report) = opening.await.map_err(|_| Error::ShutDown)??;
            Ok(Runtime::owning(link, report, guard))
        })
    }

    pub(crate) fn live_on_own_thread(self) {
        let _done = self.stopped.clone().drop_guard();
        let own = threads::for_actors().map_err(no_threads);
        match own.and_then(|own| Ok((own, self.prepare(None)?))) {
            Ok((own, (store, threads, executors))) => {
                System::with_tokio_rt(|| own).block_on(self.run_actors(store.clone(), executors));
                futures::executor::block_on(close(threads, store));
            }
            Err(error) => drop(self.opened.send(Err(error))),
        }
    }

    pub(crate) async fn live_on_this_thread(self) {
        let _done = self.stopped.clone().drop_guard();
        match self.prepare(Some(Handle::current())) {
            Ok((store, threads, executors)) => {
                // The actors have a set of their own, and are dropped with it.
                LocalSet::new().run_until(self.run_actors(store.clone(), executors)).await;
                close(threads, store).await;
            }
            Err(error) => drop(self.opened.send(Err(error))),
        }
    }

    fn prepare(&self, prompt: Option<Handle>) -> Result<(Store, Threads, Executors), Error> {
        threads::check_room().map_err(no_threads)?;
        let Builder { directory, role, .. } = &self.options;
        let store = Store::open_as(directory, *role).map_err(Error::storage)?;
        let (threads, executors) = Threads::start(prompt).map_err(no_threads)?;
        Ok((store, threads, executors))
    }

    async fn run_actors(self, store: Store, executors: Executors) {
        let Self { options, opened, stop, stopped } = self;
        let (supervisor, start_supervisor) = actor::resilient::<JobSupervisor>();
        let (plugins, start_plugins) = actor::resilient::<PluginHost>();
        let link = Arc::new(Core {
            supervisor,
            plugins,
            store,
            executors,
            events: broadcast::channel(1024).0,
            stopped,
            closing: CancellationToken::new(),
            opened: Instant::now(),
            tokens: 0.into(),
            no_caller: Arc::default(),
            policies: Mutex::new(options.policies),
            retention: Mutex::new(options.retention),
            settings: options.settings,
        });
        start_supervisor(JobSupervisor::new(link.clone()));
        start_plugins(PluginHost::new(link.clone()));
        let recovered = actor::recover_all(&link).await;
        let _ = opened.send(recovered.map(|report| (link, report)));
        stop.cancelled().await;
    }
}

/// Call it once the actors have stopped. If the work were dropped first, they would record that as
/// the ending of each job.
async fn close(threads: Threads, store: Store) {
    drop(threads);
    store.close().await;
}

pub(crate) fn no_threads(error: io::Error) -> Error {
    Error::System(format!("cannot start the runtime's threads: {error}; see `ulimit -u`"))
}
