//! Outlast embedded, as a host on a multi-threaded tokio runtime has it.

use std::{path::Path, sync::LazyLock};

use anyhow::{Context as _, Result, ensure};
use futures::{StreamExt as _, TryStreamExt as _, stream};
use outlast::{
    Call, Generation, JobState, Runtime, Session, Shutdown, Spec, Work,
    shell::{Exec, Keeper, Shell},
};
use tokio::sync::Semaphore;

use crate::sample::PATIENCE;

static TOKIO: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().expect("tokio's threads start"));

/// Runs `work` from a plain thread, and fails if it is stuck.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    TOKIO.block_on(async { tokio::time::timeout(PATIENCE, work).await.context("it is stuck")? })
}

/// Runs `work` as a task, where a host's own code runs.
pub(crate) fn in_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    block_on(async { tokio::spawn(work).await? })
}

/// An open runtime with the shell plugin. It is shut down when dropped.
pub(crate) struct Host {
    pub(crate) runtime: Runtime,
    pub(crate) session: Session,
    shell: Shell,
}

impl Host {
    pub(crate) const SESSION: &str = "bench";

    pub(crate) fn open(directory: &Path) -> Result<Self> {
        Self::with_keeper(directory, Keeper::current_exe()?)
    }

    pub(crate) fn with_keeper(directory: &Path, keeper: Keeper) -> Result<Self> {
        block_on(async {
            let shell = Shell::new(keeper);
            let runtime = Runtime::builder(directory).recoverer(shell.clone()).open().await?;
            runtime.activate([Generation::new("shell", 1, shell.clone())]).await?;
            Ok(Self { session: runtime.session(Self::SESSION)?, runtime, shell })
        })
    }

    /// A call of `sh -c SCRIPT`.
    pub(crate) fn script(&self, script: &str) -> Result<Call> {
        Ok(self.shell.exec(Exec::new("/bin/sh").args(["-c", script]))?.into())
    }

    /// Takes background jobs from launch to acknowledgement, with `at_once` of them in between.
    pub(crate) fn churn(
        &self,
        jobs: usize,
        at_once: usize,
        call: impl Fn() -> Result<Call>,
    ) -> Result<()> {
        let room = Semaphore::new(at_once);
        let launch = stream::iter(0..jobs).map(Ok).try_for_each_concurrent(at_once, async |_| {
            room.acquire().await?.forget();
            self.session.start(call()?).await?;
            Ok(())
        });
        let acknowledge = async {
            let (mut notices, mut acknowledged) = (self.session.notices(), 0);
            while acknowledged < jobs {
                let batch = notices.next().await.context("the runtime stopped")?;
                let succeeded = batch.iter().all(|notice| notice.state == JobState::Succeeded);
                ensure!(succeeded, "a job did not succeed: {}", batch.text());
                let count = batch.len();
                batch.ack().await?;
                room.add_permits(count);
                acknowledged += count;
            }
            ensure!(acknowledged == jobs, "{jobs} jobs gave {acknowledged} notices");
            ensure!(self.session.inbox().await?.is_empty(), "notices are left in the inbox");
            Ok(())
        };
        block_on(async { tokio::try_join!(launch, acknowledge).map(drop) })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = TOKIO.block_on(self.runtime.shutdown(Shutdown::CancelJobs));
    }
}

/// An in-process job that succeeds at once.
pub(crate) fn nothing() -> Result<Call> {
    Ok(Work::new(Spec::new("nothing"), async |_| Ok("done")).into())
}
