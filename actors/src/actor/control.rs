//! Stopping and detaching jobs on request.

use futures::future;
use outlast_protocol::{JobId, JobState, Stop, lifecycle::Event};

use super::{Command, Live, request};
use crate::{
    Error, Runtime, error,
    link::Link,
    messages::{Cancel, Selection},
};

pub(super) async fn cancel(link: Link, live: Option<Live>, cancel: Cancel) -> Result<bool, Error> {
    if let Some(job) = live {
        stop_all(&link, vec![job.clone()], &cancel.stop).await?;
        let job = &job.status.borrow().job;
        if job.leftovers.is_empty() {
            return Ok(job.state == JobState::Cancelled);
        }
    }
    let finished = link
        .read(move |ledger| ledger.finished(cancel.job))
        .await?
        .ok_or(Error::unknown(cancel.job))?;
    let recoverer = finished.kind.and_then(|kind| link.settings.recoverers.get(&kind).cloned());
    let Some(recoverer) = recoverer.filter(|_| !finished.job.leftovers.is_empty()) else {
        return Ok(false);
    };
    let directory = link.store.directory().job(cancel.job);
    let stopped = link
        .executors
        .blocking(move || recoverer.stop_leftovers(&finished.job, &directory))
        .await?;
    stopped.map_err(|cause| {
        Error::Conflict(format!(
            "cannot stop what {} left running: {}",
            cancel.job,
            error::describe(&cause)
        ))
    })
}

/// Stops these jobs, and resolves when all have ended.
pub(crate) async fn stop_all(link: &Link, jobs: Vec<Live>, stop: &Stop) -> Result<(), Error> {
    let stop_one = async |mut job: Live| {
        // An actor that died takes the request with it, so repeat that to its successor.
        while job.actor.send(Command::Lifecycle(Event::Stop(stop.clone()))).await.is_err() {
            let id = job.id;
            let Some(successor) = link.table(move |table| table.get(id)).await? else { break };
            if successor.actor == job.actor {
                link.executors.sleep(std::time::Duration::from_millis(10)).await;
            }
            job = successor;
        }
        job.ended()
            .await
            .or_else(|error| if matches!(error, Error::ShutDown) { Err(error) } else { Ok(()) })
    };
    future::try_join_all(jobs.into_iter().map(stop_one)).await.map(drop)
}

pub(super) async fn detach(link: Link, selection: Selection) -> Result<Vec<JobId>, Error> {
    match selection {
        Selection::Job(id) => match link.table(move |table| table.get(id)).await? {
            Some(job) => Ok(Vec::from_iter(detach_one(&job).await?)),
            None => Runtime::borrowed(link).job(id).await.map(|_| Vec::new()),
        },
        Selection::Session(session) => {
            let calls = link
                .table(move |table| table.select(|status| status.is_foreground_call_of(&session)))
                .await?;
            let mut moved = Vec::new();
            for outcome in future::join_all(calls.iter().map(detach_one)).await {
                match outcome {
                    // It is barred from the background.
                    Err(Error::Conflict(_)) => {}
                    outcome => moved.extend(outcome?),
                }
            }
            Ok(moved)
        }
    }
}

async fn detach_one(job: &Live) -> Result<Option<JobId>, Error> {
    match request(&job.actor, job.id, Command::Detach).await {
        // It ended first, and its waiter has the result.
        Err(Error::Ended(_)) => Ok(None),
        moved => Ok(moved?.then_some(job.id)),
    }
}
