//! Stopping the daemon.

use std::{collections::BTreeMap, future::ready, sync::Arc};

use axum::{Json, extract::State};
use futures::{StreamExt as _, stream};
use outlast_actors::{Error, Job, JobHandle, JobId, JobQuery, Runtime, Shutdown};
use outlast_protocol::wire::{StopRequest, Stopped};

use super::{Shared, error::Result, extract::Params};
use crate::{Order, Server};

/// How many finished jobs have their leftovers stopped at once.
const AT_ONCE: usize = 64;
const PAGE: usize = 1000;

/// Stops the daemon. Shell jobs go on, unless they are cancelled.
#[utoipa::path(post, path = "/v1/stop", operation_id = "stop",
    params(StopRequest), request_body = Option<StopRequest>,
    responses(
        (status = 200, description = "It is about to exit.", body = Stopped),
    ),
)]
pub(super) async fn stop(
    State(server): Shared,
    Params(request): Params<StopRequest>,
) -> Result<Json<Stopped>> {
    // A host that embeds the runtime refuses here, before any job is touched.
    server.orders("stop it")?;
    let survivors = if request.cancel_jobs {
        // This runs in its own task, because it may kill the very client that asked, which drops
        // this handler.
        tokio::spawn(stop_everything(server)).await.unwrap_or(Err(Error::ShutDown))?
    } else {
        shut_down(&server, Shutdown::LeaveJobs).await;
        Vec::new()
    };
    Ok(Json(Stopped { pid: std::process::id(), survivors }))
}

/// Stops what finished jobs left running, then every job and the daemon. It gives the jobs that may
/// still have work running.
async fn stop_everything(server: Arc<Server>) -> Result<Vec<Job>, Error> {
    let runtime = &server.runtime;
    // Unfinished jobs are listed both before and after the leftovers are stopped, because jobs
    // start and end in the meantime.
    let mut watched = unfinished(runtime).await?;
    let with_leftovers =
        select(runtime, JobQuery::all_sessions().with_history(), |job| !job.leftovers.is_empty());
    let with_leftovers = with_leftovers.await?;
    watched.retain(|id, _| !with_leftovers.contains_key(id));
    let stop = |job: JobHandle| async move { job.cancel().await.is_err().then(|| job.job()) };
    let stops = stream::iter(with_leftovers.into_values()).map(stop).buffered(AT_ONCE);
    let mut survivors: Vec<Job> = stops.filter_map(ready).collect().await;
    watched.extend(unfinished(runtime).await?);

    shut_down(&server, Shutdown::CancelJobs).await;
    survivors.extend(watched.values().map(JobHandle::job).filter(|job| {
        !job.state.is_final() || job.stop_confirmed == Some(false) || !job.leftovers.is_empty()
    }));
    Ok(survivors)
}

/// The process exits soon after this returns.
async fn shut_down(server: &Server, mode: Shutdown) {
    // Sending fails only if the daemon is stopping already.
    server.orders.iter().for_each(|orders| drop(orders.send(Order::Stop(mode))));
    server.stopped.cancelled().await;
}

async fn unfinished(runtime: &Runtime) -> Result<BTreeMap<JobId, JobHandle>, Error> {
    select(runtime, JobQuery::all_sessions().unfinished(), |_| true).await
}

async fn select(
    runtime: &Runtime,
    query: JobQuery,
    is_wanted: fn(&Job) -> bool,
) -> Result<BTreeMap<JobId, JobHandle>, Error> {
    let (mut handles, mut after) = (BTreeMap::new(), None);
    loop {
        let page = runtime.jobs(query.clone().limit(PAGE).after(after)).await?;
        for job in page.jobs.iter().filter(|job| is_wanted(job)) {
            // A job that has been pruned since it was listed has nothing running.
            handles.extend(runtime.job_handle(job.id).await.map(|handle| (job.id, handle)));
        }
        after = page.next;
        if after.is_none() {
            return Ok(handles);
        }
    }
}
