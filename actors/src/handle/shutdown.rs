//! Bringing a runtime to an orderly end.

use std::time::Duration;

use futures::future;

use crate::{
    Error, Runtime,
    actor::{
        mail::{JobRef, Select},
        supervisor::Close,
    },
};

/// How long a shutdown waits for the jobs. On a full disk an ending waits for room, and its marker
/// then lets the next start finish it.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

/// What a shutdown does with work that could outlast it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shutdown {
    /// Leave it running, for the next start to recover. Other work ends `interrupted`.
    #[default]
    LeaveJobs,
    /// Cancel every job.
    CancelJobs,
}

impl Runtime {
    /// Waits until no job is unfinished. If `limit` passes first, [`Error::Unfinished`] names them.
    pub async fn drain(&self, limit: Option<Duration>) -> Result<(), Error> {
        let unfinished = || self.link.select(Select::All);
        let drained = async {
            while let jobs @ [_, ..] = &unfinished().await?[..] {
                future::join_all(jobs.iter().map(JobRef::gone)).await;
            }
            Ok(())
        };
        match self.within(limit.unwrap_or(Duration::MAX), drained).await {
            Some(outcome) => outcome,
            None => match &unfinished().await?[..] {
                [] => Ok(()),
                jobs => Err(Error::Unfinished(jobs.iter().map(JobRef::snapshot).collect())),
            },
        }
    }

    /// Ends the jobs that `mode` ends, closes the plugins, and frees the directory.
    pub async fn shutdown(&self, mode: Shutdown) -> Result<(), Error> {
        let owner = self
            .owner
            .as_ref()
            .ok_or_else(|| Error::Invalid("only the host can shut the runtime down".into()))?;
        let wind_down = async {
            let steps: &[_] = match mode {
                // Suspending comes first, or a subagent would take the refusal of its next call for
                // its own failure.
                Shutdown::LeaveJobs => &[Close::Suspend, Close::Leave],
                Shutdown::CancelJobs => &[Close::Cancel],
            };
            for &step in steps {
                let jobs = self.link.supervisor.send(step).await?;
                self.within(SHUTDOWN_TIMEOUT, future::join_all(jobs)).await;
            }
            self.link.closing.cancel();
            self.activate([]).await
        };
        // It can only fail if another shutdown has got further.
        let _ = wind_down.await;
        owner.stop.lock().take();
        self.link.stopped.cancelled().await;
        Ok(())
    }
}
