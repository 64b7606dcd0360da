//! The daemon: one runtime, its config and its socket, from start to stop.

mod log;
mod notify;
mod scope;

use std::{collections::BTreeMap, fs::File, io, path::Path, time::Duration};

use anyhow::{Context as _, Result};
use log::Log;
use notify::Notifier;
use outlast::{
    Activation, BoxError, Caller, Retention, Runtime, Shutdown, Trouble, TroubleState,
    remote::Remotes, shell::Keeper,
};
use outlast_client::Home;
use outlast_plugins::external::External;
use outlast_protocol::wire::{ReloadRequest, Rules};
use outlast_server::{Listening, Order, Server};
use outlast_storage::{Owner, Role};
use outlast_system::{daemon, files, signals};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::LocalSet,
};

use crate::config::{Config, Environment, Permissions};

/// A runtime, and what keeps it in step with its config.
struct Daemon {
    runtime: Runtime,
    home: Home,
    role: Role,
    rules: watch::Sender<Rules>,
    keeper: Keeper,
    remotes: Remotes,
    /// Read by the permission hook.
    permissions: watch::Sender<Permissions>,
    /// How many revisions of each plugin have failed to start.
    failures: watch::Sender<BTreeMap<String, u64>>,
    notifier: Mutex<Notifier>,
    /// The environment for MCP servers: that of the last `reload`, or else the daemon's own.
    environment: Mutex<Environment>,
}

impl Daemon {
    /// Reads the config again and applies it. If the config has a mistake, nothing changes.
    fn reload(&self, request: ReloadRequest, reply: oneshot::Sender<Result<Activation, BoxError>>) {
        let applied = Config::load(&self.home.config()).and_then(|config| {
            if let Some(env) = request.env {
                let env = env.into_iter().map(|(name, value)| (name.into(), value.into()));
                *self.environment.lock() = Environment::new(env, &self.home.directory);
            }
            self.apply(&config, request.cwd.into_iter().fold(Caller::default(), Caller::cwd))
        });
        match applied {
            Ok(activation) => {
                tokio::spawn(async { reply.send(activation.await.map_err(BoxError::from)) });
            }
            Err(mistake) => drop(reply.send(Err(format!("{mistake:#}").into()))),
        }
    }

    /// Applies a config, and starts the activation of its plugins. The activation continues whether
    /// or not the future is awaited.
    fn apply(
        &self,
        config: &Config,
        caller: Caller,
    ) -> Result<impl Future<Output = Result<Activation, outlast::Error>> + use<>> {
        let (failures, before) = (self.failures.clone(), self.failures.borrow().clone());
        let generations =
            config.generations(&self.keeper, &self.remotes, &self.environment.lock(), &before)?;
        // Permissions change first, so that no new tool can be called under the old ones.
        self.permissions.send_replace(config.permissions());
        self.rules.send_modify(|rules| *rules = config.permissions().rules(rules.revision + 1));
        self.remotes.set(config.remotes());
        let activation = self.runtime.activate_for(caller, generations);
        self.runtime.set_policies(config.policies());
        self.runtime.set_retention(retention(config, self.role));
        self.notifier.lock().configure(config.notify.clone());
        let runtime = self.runtime.downgrade();
        let logged = tokio::spawn(async move {
            let activation = activation.await?;
            for (plugin, error) in &activation.errors {
                tracing::error!(plugin, error, "a plugin did not start");
            }
            // Only plugins that have given up are counted. One that retries by itself keeps its
            // revision, or the next reload would restart it after it had recovered.
            let troubles = runtime.troubles().await?.into_iter();
            for Trouble { plugin, .. } in troubles.filter(|it| it.state == TroubleState::Failed) {
                // Counted from `before`, since overlapping activations report the same failure.
                let count = before.get(&plugin).map_or(1, |count| count + 1);
                failures.send_modify(|all| {
                    let known = all.entry(plugin).or_default();
                    *known = count.max(*known);
                });
            }
            Ok(activation)
        });
        Ok(async { logged.await.unwrap_or(Err(outlast::Error::ShutDown)) })
    }
}

/// How much history to keep. A guest (a daemon that a client started in an embedding host's
/// directory) prunes nothing, since it cannot know how much that host keeps.
fn retention(config: &Config, role: Role) -> Retention {
    match role {
        Role::Guest => Retention::default().max_age(Duration::MAX).max_size(u64::MAX),
        Role::Host | Role::Daemon => config.retention(),
    }
}

/// Runs the daemon until it is stopped. Call it before any thread is started.
pub(crate) fn serve(directory: &Path, detach: bool) -> Result<()> {
    let home = crate::cli::place::home(directory)?;
    // Read the directory now, because `settle_in` changes it to `/`.
    let starter = std::env::current_dir().into_iter().fold(Caller::default(), Caller::cwd);
    daemon::settle_in(detach).context("cannot set up the daemon's process")?;
    let log =
        Log::start(&home).with_context(|| format!("cannot open {}", home.directory.display()))?;
    let starting = hold_start_lock(&home, detach)
        .with_context(|| format!("cannot lock {}", home.directory.display()))?;
    let threads = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let running = run(home, detach.then_some(log), starting, starter);
    let outcome = threads.block_on(async { LocalSet::new().run_until(running).await });
    threads.shutdown_background();
    outcome
}

/// Holds the start lock until the daemon listens. Recovery can take long, and without the lock a
/// client would start a second daemon meanwhile, which would fail on the locked directory.
fn hold_start_lock(home: &Home, detach: bool) -> io::Result<Option<File>> {
    if detach {
        // The client that started this daemon holds it.
        return daemon::take_start_lock();
    }
    let lock = home.start_lock()?;
    files::lock(&lock)?;
    Ok(Some(lock))
}

/// Opens the runtime and serves it until it is told to stop. `detached` is the log that replaces
/// stderr, if a client started this daemon in the background.
async fn run(
    home: Home,
    detached: Option<Log>,
    starting: Option<File>,
    starter: Caller,
) -> Result<()> {
    if detached.is_some()
        && let Err(error) = scope::leave().await
    {
        tracing::warn!(%error, "the daemon stays in the cgroup of whoever started it");
    }
    let mut told_to_end = std::pin::pin!(signals::request_to_end()?);
    let config = Config::load(&home.config())?;
    let keeper = crate::keeper()?;
    // In an embedding host's directory, a daemon that a client started is only a guest, and stops
    // when the host comes back. One that a person starts with `outlast serve` takes the directory
    // over.
    let belongs_to_host =
        Owner::last(&home.directory).is_some_and(|last| last.role != Role::Daemon);
    let role = if belongs_to_host && detached.is_some() { Role::Guest } else { Role::Daemon };
    let builder = Runtime::builder(&home.directory).role(role).policies(config.policies());
    // Set the retention before opening. Otherwise the first pruning could use the default limits.
    let builder = builder.retention(retention(&config, role));
    let (permissions, current) = watch::channel(config.permissions());
    let builder = builder.permission_rules(move |call| current.borrow().judge(call));
    let external = External::default();
    let builder = builder.recoverer(external.clone());
    let environment = Environment::new(std::env::vars_os(), &home.directory);
    let remotes = Remotes::new(config.remotes());
    let runtime = builder
        .recoverer(remotes.clone())
        .recoverer(config.shell(&keeper))
        .recoverer(config.mcp_tasks(&environment))
        .open_on_this_thread()
        .await?;
    let (rules, failures) = (watch::Sender::default(), watch::Sender::default());
    let notifier = Notifier::new(&runtime).into();
    let daemon = Daemon {
        runtime,
        home,
        role,
        rules,
        keeper,
        remotes,
        permissions,
        failures,
        notifier,
        environment: environment.into(),
    };
    // The activation is not awaited, so a slow plugin does not delay the socket. Each call waits
    // for the tool that it needs.
    drop(daemon.apply(&config, starter)?);

    let Daemon { runtime, home, rules, .. } = &daemon;
    let (sender, mut orders) = mpsc::unbounded_channel();
    let server = Server::new(runtime, home.clone(), external, rules.subscribe());
    let mut listening = Listening::start(server.taking_orders(sender))?;
    drop(starting);
    let (socket, recovered) = (home.socket.display(), runtime.recovered().jobs.len());
    tracing::info!(pid = std::process::id(), %socket, recovered, ?role, "serving");
    match detached {
        Some(log) => log.take_stderr()?,
        None => crate::cli::remark(format_args!("serving on {socket}")),
    }

    let mode = loop {
        tokio::select! {
            Some(order) = orders.recv() => match order {
                Order::Reload(request, reply) => daemon.reload(request, reply),
                Order::Stop(mode) => break mode,
            },
            () = &mut told_to_end => break Shutdown::LeaveJobs,
            // If the directory is gone, exit at once, since an orderly stop would have to write to
            // it. The next daemon recovers as it would after a crash.
            checked = listening.check_paths() => checked?,
        }
        if role == Role::Guest && Owner::is_host_waiting(&home.directory) {
            break Shutdown::LeaveJobs;
        }
    };
    drop(orders);
    tracing::info!(?mode, "stopping");
    let outcome = runtime.shutdown(mode).await;
    listening.close().await;
    daemon.notifier.into_inner().stop().await;
    Ok(outcome?)
}
