//! Plugins, their generations, and the scope that each generation lives in.

use std::sync::Arc;

use futures::{FutureExt as _, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Promise, Published, Registry, ToolDemand};
use crate::{BoxError, Error, Runtime, Tool};

/// Provides tools. It owns them, but never the jobs that they launch.
///
/// An async closure that takes a [`Scope`] is a plugin too.
pub trait Plugin: Send + Sync + 'static {
    /// Sets up one generation. Its tools are published when this succeeds.
    ///
    /// It may start actix actors. They get a thread of their own, and are dropped once the scope has
    /// closed. So a job that must outlast the generation should not depend on one.
    fn start(&self, scope: Scope) -> impl Future<Output = Result<(), BoxError>> + Send;
}

impl<F, R> Plugin for F
where
    F: Fn(Scope) -> R + Send + Sync + 'static,
    R: Future<Output = Result<(), BoxError>> + Send,
{
    fn start(&self, scope: Scope) -> impl Future<Output = Result<(), BoxError>> + Send {
        self(scope)
    }
}

/// One revision of a plugin. Two with the same id and revision are taken to be the same.
#[derive(Clone)]
pub struct Generation {
    pub(crate) id: String,
    pub(crate) revision: u64,
    pub(crate) start: Arc<dyn Fn(Scope) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>,
}

impl Generation {
    /// `plugin`, known as `id`, at `revision`.
    pub fn new(id: impl Into<String>, revision: u64, plugin: impl Plugin) -> Self {
        let plugin = Arc::new(plugin);
        let start = move |scope| {
            let plugin = plugin.clone();
            async move { plugin.start(scope).await }.boxed()
        };
        Self { id: id.into(), revision, start: Arc::new(start) }
    }
}

/// The life of one generation. Closing it ends its tasks and withdraws its tools, and nothing else.
#[derive(Clone)]
pub struct Scope(Arc<Inner>);

struct Inner {
    id: String,
    runtime: Runtime,
    registry: watch::Sender<Registry>,
    tasks: TaskTracker,
    closing: CancellationToken,
    stepped_aside: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_published: bool,
    tools: Vec<Published>,
    promise: Option<Promise>,
    troubles: Vec<String>,
    on_close: Vec<BoxFuture<'static, ()>>,
}

impl Scope {
    /// The runtime. This handle does not keep it open.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// Adds a tool. After the start, it is an error if another tool has its name.
    pub fn add_tool(&self, tool: impl Tool) -> Result<(), Error> {
        let added = self.describe(Arc::new(tool));
        let mut state = self.0.state.lock();
        let tools = state.tools.iter().cloned().chain([added]).collect();
        self.replace(&mut state, tools)
    }

    /// Replaces all of this generation's tools in one step.
    pub fn set_tools(&self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Result<(), Error> {
        let tools = tools.into_iter().map(|tool| self.describe(tool)).collect();
        self.replace(&mut self.0.state.lock(), tools)
    }

    /// Announces tools that are not available yet, such as those of a server that is slow to start.
    /// Call it during the start. Their names must begin with `prefix`. The promise is fulfilled the
    /// next time that tools are set or added.
    ///
    /// Until then, the runtime awaits `fetch` whenever the tools are wanted: by an activation, by a
    /// list of tools, or by a call of a name with that prefix. `fetch` must limit its own wait. If
    /// it fails, the activation or the call reports its error. The generation keeps running after
    /// that, unless the plugin's previous revision still works, in which case that revision
    /// replaces it.
    pub fn promise_tools<R>(
        &self,
        prefix: impl Into<String>,
        fetch: impl Fn(ToolDemand) -> R + Send + Sync + 'static,
    ) where
        R: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.0.state.lock().promise = Some(Promise {
            prefix: prefix.into(),
            fetch: Arc::new(move |demand| fetch(demand).boxed()),
            kept: CancellationToken::new(),
            closing: self.0.closing.clone(),
        });
    }

    /// Reports what is wrong with this generation while it keeps retrying. The messages replace the
    /// earlier ones, and [`Runtime::troubles`] shows them. An empty list says that all is well.
    pub fn set_troubles(&self, messages: impl IntoIterator<Item = String>) {
        let messages = messages.into_iter().collect();
        let mut state = self.0.state.lock();
        state.troubles = messages;
        self.show(&state);
    }

    /// Runs a task until it ends or the scope closes. Work that must outlast that is a job.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.0.closing.clone().run_until_cancelled_owned(task);
        self.0.tasks.spawn_on(task, &self.0.runtime.link.executors.tools);
    }

    /// Awaits `cleanup` when the scope closes, after its tasks have ended. The last added goes first.
    pub fn on_close(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        self.0.state.lock().on_close.push(cleanup.boxed());
    }

    /// Lets the later plugins start now, as they would anyway after a second. Call it before a slow
    /// step that they do not depend on.
    pub fn step_aside(&self) {
        self.0.stepped_aside.cancel();
    }

    pub(crate) fn new(
        id: String,
        runtime: Runtime,
        registry: watch::Sender<Registry>,
        stepped_aside: CancellationToken,
    ) -> Self {
        Self(Arc::new(Inner {
            id,
            runtime,
            registry,
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            stepped_aside,
            state: Mutex::default(),
        }))
    }

    pub(crate) fn publish(&self) -> Result<(), Error> {
        let mut state = self.0.state.lock();
        self.register(&state.tools)?;
        state.is_published = true;
        self.show(&state);
        Ok(())
    }

    /// Its promise, until that is kept.
    pub(crate) fn promise(&self) -> Option<Promise> {
        self.0.state.lock().promise.clone()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Brings the registry in step with the promise and the troubles.
    fn show(&self, state: &State) {
        if state.is_published {
            self.0.registry.send_modify(|registry| {
                registry.promises.remove(&self.0.id);
                registry.promises.extend(state.promise.clone().map(|it| (self.0.id.clone(), it)));
                registry.reported.insert(self.0.id.clone(), state.troubles.clone());
            });
        }
    }

    /// Withdraws the tools at once, and gives the steps that remain. Those run the plugin's code.
    pub(crate) fn close(&self) -> Vec<BoxFuture<'static, ()>> {
        let mut state = self.0.state.lock();
        let State { is_published, tools, promise, on_close, .. } = std::mem::take(&mut *state);
        if is_published {
            self.0.registry.send_modify(|registry| {
                registry.withdraw(&self.0.id);
                registry.promises.remove(&self.0.id);
                registry.reported.remove(&self.0.id);
            });
        }
        self.0.closing.cancel();
        self.0.tasks.close();
        let tasks = self.0.tasks.clone();
        let wind_down = async move {
            tasks.wait().await;
            drop((tools, promise));
        };
        std::iter::once(wind_down.boxed()).chain(on_close.into_iter().rev()).collect()
    }

    fn describe(&self, tool: Arc<dyn Tool>) -> Published {
        Published::new(self.0.id.clone(), tool)
    }

    fn replace(&self, state: &mut State, tools: Vec<Published>) -> Result<(), Error> {
        // The scope has closed, so tools that were kept now would never be dropped.
        if self.0.closing.is_cancelled() {
            return Ok(());
        }
        if state.is_published {
            self.register(&tools)?;
        }
        state.tools = tools;
        if let Some(promise) = state.promise.take() {
            self.show(state);
            promise.kept.cancel();
        }
        Ok(())
    }

    /// Makes `tools` this scope's entries in the registry: all of them, or none.
    fn register(&self, tools: &[Published]) -> Result<(), Error> {
        let mut outcome = Ok(());
        self.0.registry.send_if_modified(|registry| {
            outcome = registry.replace(&self.0.id, tools);
            outcome.is_ok()
        });
        outcome
    }
}
