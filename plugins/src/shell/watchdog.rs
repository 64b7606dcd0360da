//! Waking a keeper whenever something depends on it, in case a signal has stopped it.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use outlast_actors::{Context, StopCause};
use tokio::time::{sleep, timeout};

use super::{
    files::JobFiles,
    takeover::{self, WAKE_PERIOD},
};

/// How long a keeper has to say hello, or to act on a timeout, before it is woken.
const LATE: Duration = Duration::from_secs(2);

/// Resolves when the job has been asked to stop, and its keeper has not stopped it in time.
pub(super) async fn until_stop_is_overdue(
    cx: &Context,
    has_hello: &AtomicBool,
    grace: Duration,
) -> StopCause {
    let cause = tokio::select! {
        cause = cx.stop_requested() => cause,
        never = wake_when_late(cx, has_hello) => never,
    };
    let keep_waking = async {
        loop {
            sleep(WAKE_PERIOD).await;
            wake(cx).await;
        }
    };
    let _ = timeout(takeover::keeper_patience(grace), keep_waking).await;
    cause
}

/// A keeper that has said hello and has no timeout to run is left alone, so a quiet job costs nothing.
async fn wake_when_late<Never>(cx: &Context, has_hello: &AtomicBool) -> Never {
    cx.released().await;
    let mut pause = LATE;
    loop {
        sleep(pause).await;
        if has_hello.load(Relaxed) {
            break;
        }
        wake(cx).await;
        pause = pause.saturating_mul(2);
    }
    let clocks = cx.clocks();
    let Some(period) = clocks.timeout.into_iter().chain(clocks.idle_timeout).min() else {
        return std::future::pending().await;
    };
    loop {
        sleep(period.max(LATE)).await;
        wake(cx).await;
    }
}

async fn wake(cx: &Context) {
    let files = JobFiles(cx.directory());
    let _ = tokio::task::spawn_blocking(move || takeover::wake_keeper(&files)).await;
}
