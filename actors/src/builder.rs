//! Opening a runtime.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use actix_rt::System;
use futures::{FutureExt as _, channel::oneshot};
use outlast_storage::{Role, Store};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Permission, PermissionRequest, Policies, Recoverer, RecoveryReport, Retention, Runtime,
    actor::{self, JobSupervisor, PluginHost},
    extend::Hook,
    link::{Core, Link, Settings},
    threads::{self, Threads},
};

/// The options of a runtime that is not open yet. [`Runtime::builder`] makes one.
#[must_use]
pub struct Builder {
    directory: PathBuf,
    role: Role,
    settings: Settings,
    policies: Policies,
    retention: Retention,
}

type Opened = Result<(Link, RecoveryReport), Error>;

impl Builder {
    pub(crate) fn new(directory: PathBuf) -> Self {
        let settings = Settings {
            recoverers: HashMap::new(),
            hook: None,
            max_jobs: 200_000,
            plugin_timeout: Duration::from_secs(30),
        };
        let (policies, retention) = (Policies::default(), Retention::default());
        Self { directory, role: Role::Host, settings, policies, retention }
    }

    /// The state directory, as it was given.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// For Outlast's own daemon, which is not recorded as the directory's host.
    #[doc(hidden)]
    pub fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Registers the recoverer of one kind of durable work. It belongs to no plugin, so that work
    /// is recovered whichever plugins are active.
    pub fn recoverer(mut self, recoverer: impl Recoverer) -> Self {
        self.settings.recoverers.insert(recoverer.kind().to_owned(), Arc::new(recoverer));
        self
    }

    /// Sets the hook that every call passes, nested ones too. If it panics or takes more than a
    /// minute, the call is denied.
    pub fn permission<F>(
        mut self,
        hook: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Permission> + Send + 'static,
    {
        self.settings.hook = Some(Hook::Code(Arc::new(move |request| hook(request).boxed())));
        self
    }

    /// As [`permission`](Self::permission), for rules that neither block nor panic.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub fn permission_rules(
        mut self,
        rules: impl Fn(&PermissionRequest) -> Permission + Send + Sync + 'static,
    ) -> Self {
        self.settings.hook = Some(Hook::Rules(Box::new(rules)));
        self
    }

    /// Sets the clocks' defaults and each tool's config.
    pub fn policies(self, policies: Policies) -> Self {
        Self { policies, ..self }
    }

    /// Sets how much history is kept.
    pub fn retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// Sets how many jobs may be unfinished at once. The default is 200,000.
    pub fn max_jobs(mut self, limit: usize) -> Self {
        self.settings.max_jobs = limit;
        self
    }

    /// Sets how long a plugin may take to start or to close. The default is 30 seconds.
    pub fn plugin_timeout(mut self, limit: Duration) -> Self {
        self.settings.plugin_timeout = limit;
        self
    }

    /// Takes the directory, recovers what was unfinished in it, and starts the actors.
    ///
    /// Only one runtime can have a directory open, so this fails with [`Error::Locked`] if another
    /// has it. There is one exception: if the command line has started a daemon in a directory that
    /// a host had opened before, that daemon stops and lets the host back in.
    pub async fn open(self) -> Result<Runtime, Error> {
        let (opened, opening) = oneshot::channel();
        let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
        // If this future is dropped, so is the guard, and the thread lets the directory go.
        let (signal, guard) = (stop.clone(), stop.drop_guard());
        let thread = thread::Builder::new().name("outlast-actors".into()).spawn(move || {
            let _done = stopped.clone().drop_guard();
            self.run(opened, &signal, stopped);
        });
        thread.map_err(no_threads)?;
        let (link, report) = opening.await.map_err(|_| Error::ShutDown)??;
        Ok(Runtime::owning(link, report, guard))
    }

    /// The life of the actors' thread.
    fn run(
        self,
        opened: oneshot::Sender<Opened>,
        stop: &CancellationToken,
        stopped: CancellationToken,
    ) {
        let room = threads::check_room().map_err(no_threads);
        let store =
            room.and_then(|()| Store::open_as(&self.directory, self.role).map_err(Error::storage));
        let start = || Ok((threads::for_actors()?, Threads::start()?));
        let (store, (own, (threads, executors))) =
            match store.and_then(|store| Ok((store, start().map_err(no_threads)?))) {
                Ok(parts) => parts,
                Err(error) => return drop(opened.send(Err(error))),
            };
        System::with_tokio_rt(|| own).block_on(async {
            let (supervisor, start_supervisor) = actor::resilient::<JobSupervisor>();
            let (plugins, start_plugins) = actor::resilient::<PluginHost>();
            let link = Arc::new(Core {
                supervisor,
                plugins,
                store: store.clone(),
                executors,
                events: broadcast::channel(1024).0,
                stopped,
                closing: CancellationToken::new(),
                opened: std::time::Instant::now(),
                tokens: 0.into(),
                no_caller: Arc::default(),
                policies: Mutex::new(self.policies),
                retention: Mutex::new(self.retention),
                settings: self.settings,
            });
            start_supervisor(JobSupervisor::new(link.clone()));
            start_plugins(PluginHost::new(link.clone()));
            let recovered = actor::recover_all(&link).await;
            let _ = opened.send(recovered.map(|report| (link, report)));
            stop.cancelled().await;
        });
        // The actors have stopped by now. If the work were dropped first, they would record that as
        // the ending of each job.
        drop(threads);
        futures::executor::block_on(store.close());
    }
}

fn no_threads(error: std::io::Error) -> Error {
    Error::System(format!("cannot start the runtime's threads: {error}; see `ulimit -u`"))
}
