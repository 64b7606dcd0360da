//! The executors: the actors' own, and those that work runs on.

use std::{io, thread, time::Duration};

use outlast_protocol::text::describe_panic;
use parking_lot::RwLock;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::{BoxError, Error, error};

/// Handles to the two executors.
#[derive(Clone)]
pub(crate) struct Executors {
    /// For tools, plugins and hooks, which may block or spin.
    pub(crate) tools: Handle,
    /// For work that promises never to block, so that no tool can hold up a shell job's notice.
    pub(crate) prompt: Handle,
}

/// Keeps the executors running.
pub(crate) struct Threads(Vec<Runtime>);

impl Threads {
    /// The prompt executor is started too, unless one is given.
    pub(crate) fn start(prompt: Option<Handle>) -> io::Result<(Self, Executors)> {
        let mut threads = Self(Vec::new());
        let mut start = |name: &str, workers| {
            let runtime = Builder::new_multi_thread()
                .thread_name(name)
                .worker_threads(workers)
                .enable_all()
                .build()?;
            let handle = runtime.handle().clone();
            threads.0.push(runtime);
            io::Result::Ok(handle)
        };
        let workers = thread::available_parallelism().map_or(4, |cores| cores.get().clamp(4, 8));
        let executors = Executors {
            tools: start("outlast-tool", workers)?,
            prompt: prompt.map_or_else(|| start("outlast-prompt", 1), Ok)?,
        };
        Ok((threads, executors))
    }
}

/// Checks that the system would give a runtime its threads. sled and tokio do not report a thread
/// that they are refused: they wait for its work for ever.
pub(crate) fn check_room() -> io::Result<()> {
    const NEEDED: usize = 24;
    let hold = RwLock::new(());
    thread::scope(|scope| {
        let _all_at_once = hold.write();
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, || drop(hold.read())).map(drop);
        (0..NEEDED).try_for_each(spawn)
    })
}

/// The executor of the actors' thread. The actors do no I/O, so it has no I/O driver. Waking it
/// then needs a system call only if the thread is asleep.
pub(crate) fn for_actors() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_time().build()
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A tool may be blocking its thread for good, so wait for none.
        self.0.drain(..).for_each(Runtime::shutdown_background);
    }
}

impl Executors {
    /// Runs file I/O or a long computation.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.prompt.spawn_blocking(work).await.map_err(|_| Error::ShutDown)
    }

    /// A sleep that any executor can await.
    pub(crate) async fn sleep(&self, duration: Duration) {
        let _ = AbortOnDropHandle::new(
            self.prompt.spawn(async move { tokio::time::sleep(duration).await }),
        )
        .await;
    }
}

/// Runs a tool's, a plugin's or a hook's code on `executor`. If that code fails, panics or takes
/// longer than `limit`, the error says so in words.
///
/// The clock runs on the caller's thread, so it holds even if that code blocks its own.
pub(crate) async fn guarded<T: Send + 'static>(
    executor: &Handle,
    limit: Duration,
    code: impl Future<Output = Result<T, BoxError>> + Send + 'static,
) -> Result<T, String> {
    let task = executor.spawn(async { code.await.map_err(|failure| error::describe(&failure)) });
    match tokio::time::timeout(limit, AbortOnDropHandle::new(task)).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(lost)) => Err(lost
            .try_into_panic()
            .map_or_else(|_| "was dropped".into(), |panic| describe_panic(&*panic))),
        Err(_) => Err(format!(
            "did not finish within {}",
            outlast_protocol::units::format_duration(limit)
        )),
    }
}
