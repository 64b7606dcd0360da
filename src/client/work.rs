//! Running a future of this process as a job, from its registration to its ending.

use std::{future::pending, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt as _, future::BoxFuture};
use outlast_client::Error as WireError;
use outlast_protocol::wire::{RegisterRequest, Registered};
use tokio::{runtime::Handle, sync::oneshot};

use super::{
    Context, Error, JobHandle, Session, Wire, WireResult,
    job::{Settlement, follow},
    lease::{Lease, RETRY_PAUSE, is_permanent},
};
use crate::{BoxError, Ending, GRACE, JobId, Outcome, Spec, StopCause, text};

/// The options of [`Session::spawn_with`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct SpawnOptions {
    key: Option<String>,
    call_id: Option<String>,
    lease: Option<Duration>,
    pub(super) parent: Option<JobId>,
}

impl SpawnOptions {
    /// Makes the spawn safe to repeat: within a session, the same key gives the same job, from any
    /// process. A repeat's closure is dropped without being called.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Keeps the host's own id for the call on the job and its notices.
    pub fn call_id(self, id: impl Into<String>) -> Self {
        Self { call_id: Some(id.into()), ..self }
    }

    /// Sets how long after this process's death the job is `interrupted`. The default is 15 seconds.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: Some(lease), ..self }
    }
}

pub(super) async fn spawn<F>(
    session: &Session,
    spec: Spec,
    options: SpawnOptions,
    run: impl FnOnce(Context) -> F + Send + 'static,
) -> Result<JobHandle, Error>
where
    F: Future<Output = Result<Ending, BoxError>> + Send + 'static,
{
    let (request, is_graceful): (RegisterRequest, _) = spec.try_into().map_err(Error::invalid)?;
    let SpawnOptions { key, call_id, lease, parent } = options;
    let request = RegisterRequest { key, call_id, lease, parent, ..request };
    let (is_background, executor) = (request.background.is_some(), Handle::try_current().ok());
    let (owner, wire) = (session.clone(), session.client.wire.clone());
    // `is_awaited` closes if the caller drops this future. That can happen long before a person
    // gives permission, and the work must then not start.
    let (is_awaited, _awaiting) = oneshot::channel::<()>();
    let launch = async move {
        let Registered { job, token, .. } = wire.register(request).await?;
        let Some(token) = token else {
            // Without a token the work must not run: permission was denied, or the key belongs to
            // an earlier job.
            let goes_on = is_background && job.background && !job.state.is_final();
            let placeholder = goes_on.then(|| job.clone().into());
            let id = job.id;
            let settle: BoxFuture<'static, _> = Box::pin(async move {
                match placeholder {
                    Some(placeholder) => Ok((Outcome::Detached(placeholder), None)),
                    None => Ok(follow(&wire, id, false).await?),
                }
            });
            return Ok((job, settle));
        };
        let lease = Arc::new(Lease::new(wire.clone(), &job, token));
        if is_awaited.is_closed() && !job.background {
            lease.stop.cancel();
        }
        let (finished, finishing) = oneshot::channel();
        let cx = Context::new(owner.clone(), lease.clone());
        let work = async move { drop(finished.send(perform(cx, is_graceful, run).await)) };
        match executor {
            Some(executor) => drop(executor.spawn(work)),
            // The work could block, so it must not run on the client's own thread.
            None => drop(tokio::task::spawn_blocking(|| Handle::current().block_on(work))),
        }
        let (tell, told) = oneshot::channel();
        owner.client.spawn_detached(keep_lease_then_end(
            wire,
            lease,
            finishing,
            Awaiter(Some(tell)),
        ));
        Ok((job, async { told.await.map_err(Error::other)? }.boxed()))
    };
    JobHandle::launch(&session.client, true, launch).await
}

/// Runs the work until it returns, or a stop drops it.
async fn perform<F>(cx: Context, is_graceful: bool, run: impl FnOnce(Context) -> F) -> Ending
where
    F: Future<Output = Result<Ending, BoxError>>,
{
    let stop = cx.lease.stop.clone();
    let give_up = async {
        stop.cancelled().await;
        if is_graceful {
            // The grace period is timed on the client's thread, since the user's executor may have
            // no timer.
            let pause = async |_| tokio::time::sleep(GRACE).map(Ok).await;
            let _ = cx.session().client.request(pause).await;
        }
    };
    let work = AssertUnwindSafe(async { run(cx.clone()).await }).catch_unwind();
    let returned = tokio::select! {
        biased;
        () = give_up => None,
        returned = work, if !stop.is_cancelled() => Some(returned),
    };
    match returned.filter(|_| !stop.is_cancelled()) {
        // The daemon replaces this cause with the real one, such as a timeout.
        None => Ending::stopped(StopCause::Cancel),
        Some(Ok(Ok(ending))) => ending,
        Some(Ok(Err(error))) => Ending::failed(text::with_causes(&*error)),
        Some(Err(panic)) => Ending::failed(format!("it {}", text::describe_panic(&*panic))),
    }
}

/// Sends the outcome to whoever awaits the job's handle. Only the first outcome is sent.
struct Awaiter(Option<oneshot::Sender<Result<Settlement, Error>>>);

impl Awaiter {
    fn tell(&mut self, news: Result<Settlement, Error>) {
        if let Some(caller) = self.0.take() {
            let _ = caller.send(news);
        }
    }
}

/// Keeps the lease while the work runs, and then ends the job.
async fn keep_lease_then_end(
    wire: Wire,
    lease: Arc<Lease>,
    work: oneshot::Receiver<Ending>,
    mut caller: Awaiter,
) {
    let tell_of_detach = async {
        let job = lease.detached().await;
        caller.tell(Ok((Outcome::Detached(job.into()), None)));
        pending().await
    };
    let mut ending = tokio::select! {
        biased;
        never = tell_of_detach => never,
        // If the work's executor has shut down, there is no ending to send, and the lease runs out.
        ending = work => ending.ok(),
        () = lease.keep() => None,
    };
    lease.stop.cancel();
    while let Some(current) = &ending {
        match end(&wire, &lease, current).await {
            Ok(settlement) => return caller.tell(Ok(settlement)),
            // The result is too large to send.
            Err(WireError::Invalid(why)) if current.result.is_some() => {
                ending = Some(Ending::failed(format!(
                    "the work ran, but its result was refused: {why}"
                )));
            }
            Err(error) if is_permanent(&error) => break,
            // No daemon answers. The caller gets the error now, and the ending is retried so that
            // it arrives as a notice.
            Err(error) => {
                caller.tell(Err(error.into()));
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
    // The lease is over, so the daemon has ended the job without the work's result. Ask it how the
    // job ended.
    if caller.0.is_some() {
        caller.tell(follow(&wire, lease.job, false).await.map_err(Error::from));
    }
}

async fn end(wire: &Wire, lease: &Lease, ending: &Ending) -> WireResult<Settlement> {
    let (ended, claim) = lease.end(ending).await?.split();
    // If the job was really detached, a notice reports its ending. If it is in the background only
    // because the daemon restarted, the answer has a claim, and the caller still gets the report.
    if ended.job.background && claim.notices().is_empty() {
        return Ok((Outcome::Detached(ended.job.into()), None));
    }
    Ok((Outcome::Finished(wire.show(&lease.job.to_string()).await?), Some(claim)))
}
