//! Jobs whose work is a function in another program, its owner.
//!
//! The owner keeps the work. The runtime keeps the job: its clocks, its place in the lists, a cancel
//! and the one notice. The owner holds a [`Lease`], which it renews for as long as the work runs. If
//! that lapses, the job is `interrupted`, and nothing more from that owner counts.

mod lease;
mod questions;

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
    sync::Arc,
    time::Duration,
};

pub use lease::{Lease, Renewing};
use outlast_actors::{
    BoxError, Call, Context, Durable, Ending, Error, Job, JobHandle, JobId, JobState, Recoverer,
    Recovery, Runtime, Session, Spec, Work,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

const KIND: &str = "external";
/// A file in the job's directory. It keeps the token, to check a request that comes after the
/// ending.
const TOKEN_FILE: &str = "token";

/// The leases of one runtime. Register a clone with `Builder::recoverer`.
#[derive(Clone, Default)]
pub struct External {
    leases: Arc<Mutex<HashMap<JobId, Arc<Lease>>>>,
    /// The recovered jobs whose leases are about to be added to `leases`.
    resuming: watch::Sender<HashSet<JobId>>,
}

/// The token and the period of a lease.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    token: String,
    period: Duration,
}

/// The state of the job that a token belongs to.
pub enum LeaseState {
    /// The job goes on.
    Held(Arc<Lease>),
    /// The owner has ended the job.
    Ended(JobHandle),
}

impl Terms {
    /// How long a lease lasts, unless its owner says otherwise.
    pub const DEFAULT_PERIOD: Duration = Duration::from_secs(15);

    /// A lease for whoever has `token`, which lapses after `period` with no renewal.
    pub fn new(token: String, period: Duration) -> Result<Self, Error> {
        if !(16..=128).contains(&token.len()) || !token.bytes().all(|it| it.is_ascii_graphic()) {
            return Err(Error::Invalid("a token takes 16 to 128 visible ASCII characters".into()));
        }
        if period < Duration::from_millis(10) {
            return Err(Error::Invalid("a lease must last at least 10ms".into()));
        }
        Ok(Self { token, period })
    }
}

impl External {
    /// Makes a job of an owner's work, and waits until the work may run. `options` adjusts the
    /// call.
    ///
    /// It returns `false` if the owner must not run the work: a person has denied it, or its key
    /// belongs to a job with another token, or the job has ended.
    pub async fn register(
        &self,
        session: &Session,
        spec: Spec,
        terms: Terms,
        options: impl FnOnce(Call) -> Call,
    ) -> Result<(JobHandle, bool), Error> {
        let payload = serde_json::to_vec(&terms).map_err(|why| Error::System(why.to_string()))?;
        let spec = spec.durable(Durable::new(KIND, 1, payload)).confirms_start();
        let (started, mut start) = oneshot::channel();
        let call = Call::from(self.work(spec, terms.clone(), || started.send(()).is_ok()));
        let job = session.call(options(call).detach_on_drop()).await?;
        // For a repeated key, the work has been dropped by now.
        let is_repeat = start.try_recv() == Err(oneshot::error::TryRecvError::Closed);
        if !is_repeat && !start.is_terminated() {
            let _ = start.await;
        }
        let lease = self.lease(job.id()).await;
        if lease.is_none() && !is_repeat {
            // It was denied or stopped, or the runtime is stopping.
            job.ended().await?;
        }
        let lease = lease.filter(|lease| lease.is_for(&terms.token));
        lease.iter().for_each(|lease| lease.set_caller(job.clone()));
        Ok((job, lease.is_some()))
    }

    /// Finds an owner's job. It is a conflict if the job ended without its owner reporting that.
    pub async fn lease_state(
        &self,
        runtime: &Runtime,
        id: JobId,
        token: &str,
    ) -> Result<LeaseState, Error> {
        let wrong_token = || Error::Denied(format!("that is not the token of {id}"));
        if let Some(lease) = self.lease(id).await {
            return lease.is_for(token).then_some(LeaseState::Held(lease)).ok_or_else(wrong_token);
        }
        let job = runtime.job_handle(id).await?;
        let kept = fs::read_to_string(runtime.job_directory(id).join(TOKEN_FILE));
        match kept {
            Ok(kept) if kept == token => {}
            _ => return Err(wrong_token()),
        }
        if job.job().error.is_some() && !job.job().state.is_final() {
            // The job has not been recovered yet.
            return Err(Error::ShutDown);
        }
        check_owner_ended(&job.ended().await?.job).map(|()| LeaseState::Ended(job))
    }

    /// Whether an owner holds this job now.
    pub async fn holds(&self, id: JobId) -> bool {
        self.lease(id).await.is_some()
    }

    async fn lease(&self, id: JobId) -> Option<Arc<Lease>> {
        let _ = self.resuming.subscribe().wait_for(|jobs| !jobs.contains(&id)).await;
        self.leases.lock().get(&id).cloned()
    }

    /// Builds the job's work. It calls `announce` once the lease is in `leases`, and `announce`
    /// returns whether the owner is still there to be given the job.
    fn work(
        &self,
        spec: Spec,
        terms: Terms,
        announce: impl FnOnce() -> bool + Send + 'static,
    ) -> Work {
        let leases = self.leases.clone();
        Work::new(spec.decides_ending().never_blocks(), move |cx: Context| async move {
            let (directory, token) = (cx.directory(), terms.token.clone());
            tokio::task::spawn_blocking(move || {
                fs::create_dir_all(&directory)?;
                fs::write(directory.join(TOKEN_FILE), token)
            })
            .await?
            .unwrap_or_else(|error| tracing::warn!(%error, "a repeated ending will be refused"));

            let lease = Arc::new(Lease::new(cx.clone(), terms).await?);
            leases.lock().insert(cx.id(), lease.clone());
            let _listed = scopeguard::guard(cx.id(), |id| {
                leases.lock().remove(&id);
                lease.close();
            });
            if !announce() {
                return Ok(Ending::interrupted("its owner left before it was given the job"));
            }
            cx.started();
            Ok(lease.ending().await)
        })
    }
}

/// Fails if the runtime gave up on the job's owner and ended the job itself.
fn check_owner_ended(job: &Job) -> Result<(), Error> {
    match job.state == JobState::Interrupted || job.stop_confirmed == Some(false) {
        true => Err(Error::Conflict(format!("the lease is over: {} {}", job.id, job.summary()))),
        false => Ok(()),
    }
}

#[doc(hidden)]
impl Recoverer for External {
    fn kind(&self) -> &str {
        KIND
    }

    /// The lease starts afresh, since the owner could not renew it while no runtime ran.
    fn recover(&self, job: &Job, durable: &Durable, _: &Path) -> Result<Recovery, BoxError> {
        let terms = serde_json::from_slice(durable.payload())?;
        let (id, resuming) = (job.id, self.resuming.clone());
        resuming.send_if_modified(|jobs| jobs.insert(id));
        let resumed = scopeguard::guard((), move |()| {
            resuming.send_if_modified(|jobs| jobs.remove(&id));
        });
        let announce = move || {
            drop(resumed);
            true
        };
        Ok(Recovery::Resume(self.work(Spec::new(&job.tool), terms, announce)))
    }

    fn keeps_nested_calls(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for External {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.leases.lock().keys()).finish()
    }
}
