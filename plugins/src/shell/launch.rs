//! Starting a keeper.
//!
//! The marker is already on disk, and the keeper runs nothing until it has read its whole launch
//! line. So a crash at any step leaves the job tracked, or not running.

use std::{
    io::{self, Write as _},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt as _},
    },
    process::{Child, Command, Stdio},
};

use outlast_actors::{BoxError, Context, CrashPoint};
use outlast_protocol::{Ending, JobId};
use tokio::io::AsyncWriteExt as _;

use super::{
    Keeper,
    files::JobFiles,
    follow::{self, Follower},
    keeper, platform,
    wire::{self, Launch, Process},
};

pub(super) async fn run(cx: Context, keeper: Keeper, process: Process) -> Result<Ending, BoxError> {
    let (job, files, clocks) = (cx.id(), JobFiles(cx.directory()), cx.clocks());
    let launch = wire::line(&Launch {
        version: wire::VERSION,
        job,
        directory: cx.directory(),
        log: cx.log_path(),
        timeout: clocks.timeout,
        idle_timeout: clocks.idle_timeout,
        process,
    })?;
    let spawning = tokio::task::spawn_blocking(move || {
        spawn(&keeper, &files, job, launch)
            .map_err(|cause| format!("cannot start the keeper {}: {cause}", keeper.path.display()))
    });
    let (child, stream, unsent) = spawning.await??;
    let _reaper = Reaper(Some((child, JobFiles(cx.directory()))));
    let mut stream = follow::into_async(stream)?;
    // If the keeper has died, following it finds that out.
    let _ = stream.write_all(&unsent).await;
    drop(unsent);
    Ok(Follower::of_new_keeper(cx).follow(Some(stream)).await)
}

/// By absolute path and with no `pre_exec`, so that this is a `posix_spawn`, whose cost does not
/// grow with the host's memory. The keeper does the set-up.
///
/// Gives the part of `launch` that did not fit the socket's buffer. Nearly always that is nothing, so
/// a keeper that was spawned starts its job even if the host dies at once.
fn spawn(
    keeper: &Keeper,
    files: &JobFiles,
    job: JobId,
    mut launch: Vec<u8>,
) -> io::Result<(Child, UnixStream, Vec<u8>)> {
    let lock = files.create()?;
    CrashPoint::LockTaken.reach();
    let (mut ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let sent = ours.write(&launch)?;
    let unsent = launch.split_off(sent);
    let loader_paths = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"];
    let child = Command::new(&keeper.path)
        .arg0(platform::KEEPER_NAME)
        .args([keeper::FLAG, &job.to_string()])
        .env_clear()
        .envs(loader_paths.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .stdin(OwnedFd::from(theirs))
        .stdout(lock)
        .stderr(Stdio::null())
        .spawn()?;
    CrashPoint::KeeperSpawned.reach();
    Ok((child, ours, unsent))
}

/// Reaps the keeper, by its pid alone, when it exits. With leftovers that is long after the job.
struct Reaper(Option<(Child, JobFiles)>);

impl Drop for Reaper {
    fn drop(&mut self) {
        let (Some((mut child, files)), Ok(executor)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        executor.spawn(async move {
            let mut pause = std::time::Duration::from_millis(5);
            loop {
                tokio::time::sleep(pause).await;
                if !matches!(child.try_wait(), Ok(None)) {
                    return;
                }
                // A keeper that stays closes its connections as it exits, so this needs no polling.
                match files.connect().and_then(follow::into_async) {
                    Ok(mut stream) => {
                        drop(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await)
                    }
                    Err(_) => pause = follow::longer(pause),
                }
            }
        });
    }
}
