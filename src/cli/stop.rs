//! `outlast stop`. It succeeds only when what it was asked to stop is gone.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use outlast_client::{Client, Home, Owner, PATIENCE, SLOWEST_START};
use outlast_protocol::wire::{StopRequest, Stopped};
use outlast_storage::Role;
use outlast_system::processes::exits_within;

use super::{
    Exit, Output,
    output::{remark, standing},
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Args)]
pub(super) struct Stop {
    /// Cancel every job first
    #[arg(long)]
    cancel_jobs: bool,
    // Never set. It is there to catch `stop NAME`.
    #[arg(hide = true, value_name = "ID", value_parser = no_job)]
    _job: Option<String>,
}

fn no_job(_: &str) -> Result<String, &'static str> {
    Err("`stop` is for the daemon; to stop a job, use `outlast cancel ID`")
}

impl Stop {
    pub(super) fn run(self, client: &Client, out: Output) -> Result<Exit> {
        let Some(stopped) = self.stop(client).context("cannot stop the daemon")? else {
            remark("no daemon is running");
            return Ok(Exit::OK);
        };
        for job in &stopped.survivors {
            out.failure(
                "unfinished",
                format_args!("the daemon has stopped, but {}", standing(job)),
            );
        }
        Ok(if stopped.survivors.is_empty() { Exit::OK } else { Exit::ERROR })
    }

    /// Stops the daemon, or returns `None` if there is none.
    ///
    /// Only the directory's lock shows that there is none. A missing socket does not: a daemon may
    /// not be listening yet, or may be about to recreate a socket that was removed.
    fn stop(&self, client: &Client) -> Result<Option<Stopped>> {
        let (home, began) = (client.home(), Instant::now());
        loop {
            let owner = home.owner();
            refuse_embedding_host(home, owner)?;
            if self.cancel_jobs && owner.is_none() {
                // Jobs keep running without a daemon, and only a daemon can cancel them. So start
                // one.
                client.status()?;
            }
            let owner = owner.or_else(|| home.owner());
            if let Some(stopped) = client.stop(StopRequest { cancel_jobs: self.cancel_jobs })? {
                await_exit(home, owner, stopped.pid)?;
                return Ok(Some(stopped));
            }
            // A daemon locks the directory before it releases the start lock. Checking the start
            // lock first means that a starting daemon is seen by at least one check.
            let (is_starting, owner) = (home.is_starting(), home.owner());
            if !is_starting && owner.is_none() && !self.cancel_jobs {
                return Ok(None);
            }
            let can_get_ready = is_starting && !owner.is_some_and(|owner| owner.is_stopped);
            if began.elapsed() > if can_get_ready { SLOWEST_START } else { PATIENCE } {
                bail!("nothing listens on {}: {}", home.socket.display(), home.explain_silence());
            }
            sleep(POLL_INTERVAL);
        }
    }
}

/// Fails if the directory is open in a program that embeds the runtime. `stop` must not end such a
/// program, even if it serves the socket.
fn refuse_embedding_host(home: &Home, owner: Option<Owner>) -> Result<()> {
    let record = outlast_storage::Owner::with_pid(&home.directory, owner.and_then(|it| it.pid));
    match record.filter(|record| record.role == Role::Host) {
        Some(host) => bail!(
            "{} is open in {host}. Nothing was stopped: end that program instead",
            home.directory.display()
        ),
        None => Ok(()),
    }
}

/// Waits for a daemon that has agreed to stop. If the daemon is in another pid namespace, its pid
/// means nothing here, so only its lock is watched.
fn await_exit(home: &Home, owner: Option<Owner>, pid: u32) -> Result<()> {
    let began = Instant::now();
    while home.owner().is_some_and(|owner| owner.pid == Some(pid)) {
        ensure!(began.elapsed() < PATIENCE, "{}", home.explain_silence());
        sleep(POLL_INTERVAL);
    }
    if owner.is_some_and(|owner| owner.is_visible && owner.pid == Some(pid)) {
        ensure!(
            exits_within(pid, Some(PATIENCE)),
            "it has freed its directory, but pid {pid} has not exited"
        );
    }
    Ok(())
}
