//! Starting a keeper.
//!
//! The marker is already on disk, and the keeper runs nothing until it has read its whole launch
//! line. So a crash at any step leaves the job tracked, or not running.

use std::io;

use outlast_actors::{BoxError, Context, Ending, GRACE};
use outlast_system::{
    keeper::PendingKeeper,
    transport::{Stream, into_async},
};
use tokio::io::AsyncWriteExt as _;

use super::{
    Keeper,
    files::JobFiles,
    follow::Follower,
    restart::SavedOptions,
    wire::{self, Launch, Process},
};

pub(super) async fn run(
    cx: Context,
    keeper: Keeper,
    process: Process,
    options: Option<SavedOptions>,
) -> Result<Ending, BoxError> {
    let (job, files, clocks) = (cx.id(), JobFiles(cx.directory()), cx.clocks());
    let (is_held, grace) = (cx.is_held(), process.grace.unwrap_or(GRACE));
    let launch = wire::line(&Launch {
        version: if is_held { wire::HELD_VERSION } else { wire::VERSION },
        is_held,
        job,
        directory: cx.directory(),
        log: cx.log_path(),
        timeout: clocks.timeout,
        idle_timeout: clocks.idle_timeout,
        process,
    })?;
    let connect = async {
        let program = keeper.clone();
        let spawning = tokio::task::spawn_blocking(move || {
            let spawned = spawn(&program, &files, launch);
            // If saving fails, the job still runs, and a later restart reports that its options are
            // missing.
            let _ = options.map(|options| options.save(&files.0, clocks));
            spawned
        })
        .await;
        // After a panic it is not known whether a keeper was started. Following finds that out.
        let Ok(spawned) = spawning else { return Ok(None) };
        let (stream, unsent) =
            spawned.map_err(|cause| format!("cannot start {}: {cause}", keeper.name()))?;
        let Ok(mut stream) = into_async(stream) else { return Ok(None) };
        // If the keeper has died, following it finds that out too.
        let _ = stream.write_all(&unsent).await;
        Ok(Some(stream))
    };
    let ending = Follower::of_new_keeper(cx, grace).follow(connect).await;
    if ending.never_ran && ending.stop_confirmed.is_some() && !is_held {
        // The launch hung until it was cancelled. If the nursery is stuck, the next launch would
        // hang too.
        keeper.retire_nursery();
    }
    Ok(ending)
}

/// Gives the part of `launch` that has yet to be sent.
fn spawn(keeper: &Keeper, files: &JobFiles, mut launch: Vec<u8>) -> io::Result<(Stream, Vec<u8>)> {
    let lock = files.create()?;
    crash_point!(LockTaken);
    let PendingKeeper { stream, sent } = keeper.start(&launch, &lock, &files.0)?;
    crash_point!(KeeperSpawned);
    Ok((stream, launch.split_off(sent)))
}
