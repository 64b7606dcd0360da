//! The thread on which a plugin starts, and on which the actix actors that it starts then live.
//!
//! `Actor::start` needs a tokio `LocalSet`, which the tools' pool does not have. The thread goes back
//! to the pool as soon as it has no actor.

use std::{
    future,
    panic::{self, AssertUnwindSafe},
};

use futures::{FutureExt as _, future::BoxFuture};
use tokio::{runtime::Handle, sync::oneshot, task::LocalSet};
use tokio_util::sync::CancellationToken;

use crate::{BoxError, Scope};

/// Runs `start`, which is given up if the result is dropped. Its actors are dropped as the last step
/// of closing `scope`, or when `stop` is cancelled.
pub(crate) fn run_start(
    executor: &Handle,
    scope: &Scope,
    stop: CancellationToken,
    start: BoxFuture<'static, Result<(), BoxError>>,
) -> impl Future<Output = Result<(), BoxError>> + use<> {
    let (mut done, outcome) = oneshot::channel();
    let (handle, stopped) = (executor.clone(), stop.clone());
    let (has_cleanup, cleanup_added) = oneshot::channel();
    let thread = executor.spawn_blocking(move || {
        // Cleanups run in reverse order. The one that stops the actors must be added before the
        // plugin adds any of its own, or those could run after its actors are gone.
        let _ = cleanup_added.blocking_recv();
        let actors = LocalSet::new();
        let _entered = actors.enter();
        handle.block_on(stopped.run_until_cancelled(async {
            // `start` runs beside the set and not in it, where `block_in_place` would panic.
            let started = tokio::select! {
                started = AssertUnwindSafe(start).catch_unwind() => started,
                () = actors.run_until(future::pending()) => return,
                () = done.closed() => return,
            };
            let _ = done.send(started);
            actors.await;
        }));
    });
    scope.on_close(async move {
        stop.cancel();
        let _ = thread.await;
    });
    let _ = has_cleanup.send(());
    async { outcome.await?.unwrap_or_else(|payload| panic::resume_unwind(payload)) }
}
