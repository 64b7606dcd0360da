//! Bringing a runtime to an orderly end.

use std::time::Duration;

use futures::future;
use outlast_protocol::StopCause;

use crate::{
    Error, Runtime,
    actor::{self, Closing, Command},
};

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
        let unfinished = || self.link.table(|table| table.select(|_| true));
        let drained = async {
            while let jobs @ [_, ..] = &mut unfinished().await?[..] {
                future::join_all(jobs.iter_mut().map(actor::Live::ended)).await;
            }
            Ok(())
        };
        match self.within(limit.unwrap_or(Duration::MAX), drained).await {
            Some(outcome) => outcome,
            None => match &unfinished().await?[..] {
                [] => Ok(()),
                jobs => Err(Error::Unfinished(jobs.iter().map(actor::Live::job).collect())),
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
            if mode == Shutdown::LeaveJobs {
                // First, or a subagent would take the refusal of its next call for its own failure.
                self.link.supervisor.send(Closing::Suspending).await?;
                let durable = self
                    .link
                    .table(|table| table.select(|job| job.is_durable && job.job.parent.is_none()));
                future::join_all(durable.await?.iter().map(|job| job.actor.send(Command::Suspend)))
                    .await;
            }
            self.link.supervisor.send(Closing::Refusing).await?;
            let (cause, ends): (_, fn(&actor::Status) -> bool) = match mode {
                Shutdown::LeaveJobs => (StopCause::Shutdown, |job| !job.is_durable && !job.is_kept),
                Shutdown::CancelJobs => (StopCause::Cancel, |_| true),
            };
            let jobs = self.link.table(move |table| table.select(ends)).await?;
            // On a full disk an ending waits for room. Its marker lets the next start finish it.
            self.within(Duration::from_secs(30), actor::stop_all(&self.link, jobs, &cause.into()))
                .await;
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
