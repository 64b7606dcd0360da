//! Opening a runtime.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use futures::FutureExt as _;
use outlast_storage::Role;

use crate::{
    Error, Permission, PermissionRequest, Policies, Recoverer, Retention, Runtime,
    extend::Hook,
    life::{Life, no_threads},
    link::Settings,
};

/// The options of a runtime that is not open yet. [`Runtime::builder`] makes one.
#[must_use]
pub struct Builder {
    pub(crate) directory: PathBuf,
    pub(crate) role: Role,
    pub(crate) settings: Settings,
    pub(crate) policies: Policies,
    pub(crate) retention: Retention,
}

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
        let (life, opening) = Life::new(self);
        let thread = thread::Builder::new().name("outlast-actors".into());
        thread.spawn(|| life.live_on_own_thread()).map_err(no_threads)?;
        opening.await
    }

    /// As [`open`](Self::open), but the actors, and work that
    /// [never blocks](crate::Spec::never_blocks), run on the caller's thread. That thread must
    /// have a `LocalSet`, and must never block. Each step of a job then wakes no other thread.
    ///
    /// This is for Outlast's own daemon, and is not stable.
    #[doc(hidden)]
    pub async fn open_on_this_thread(self) -> Result<Runtime, Error> {
        let (life, opening) = Life::new(self);
        actix_rt::spawn(life.live_on_this_thread());
        opening.await
    }
}
