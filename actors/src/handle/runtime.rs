//! The handle of a whole runtime.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use actix::Recipient;
use futures::{FutureExt as _, Stream};
use outlast_protocol::{Answer, JobId, NoticeId, SessionId};
use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::DropGuard;

use crate::{
    Activation, Builder, Caller, Error, Event, Generation, Policies, PruneReport, RecoveryReport,
    Retention, Session, ToolInfo, Trouble,
    actor::{WatchRegistry, mail::Command, session::Mail},
    link::Link,
    messages::{Activate, Request},
    prune,
};

/// An open runtime. Clones share it.
///
/// When the last clone and the last [`Session`] made from it are dropped, it stops as a crash would
/// stop it, and the next [`open`](Builder::open) recovers. [`shutdown`](Self::shutdown) is the
/// orderly way.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) link: Link,
    /// Absent from the handles that jobs and plugins get, which the runtime itself keeps alive.
    pub(super) owner: Option<Arc<Owner>>,
}

pub(super) struct Owner {
    report: RecoveryReport,
    pub(super) stop: parking_lot::Mutex<Option<DropGuard>>,
}

impl Runtime {
    /// The options for a runtime that keeps its state in `directory`.
    pub fn builder(directory: impl Into<PathBuf>) -> Builder {
        Builder::new(directory.into())
    }

    pub(crate) fn owning(link: Link, report: RecoveryReport, stop: DropGuard) -> Self {
        Self { link, owner: Some(Arc::new(Owner { report, stop: Some(stop).into() })) }
    }

    pub(crate) fn borrowed(link: Link) -> Self {
        Self { link, owner: None }
    }

    /// A handle that does not keep the runtime open, like those that jobs and plugins are given.
    pub fn downgrade(&self) -> Self {
        Self::borrowed(self.link.clone())
    }

    /// Resolves once the runtime has stopped and its directory is free.
    pub async fn stopped(&self) {
        self.link.stopped.cancelled().await;
    }

    /// The state directory, as an absolute path.
    pub fn directory(&self) -> &Path {
        self.link.store.directory().path()
    }

    /// The directory for a job's files, which is pruned with it. It may not exist.
    pub fn job_directory(&self, job: JobId) -> PathBuf {
        self.link.store.directory().job(job)
    }

    /// Whether the path of [`directory`](Self::directory) still leads to the directory that was
    /// opened. If that directory is moved, deleted or replaced, the runtime no longer stores or
    /// removes anything, and the host should drop it.
    pub fn owns_directory(&self) -> bool {
        self.link.store.directory().check_is_ours().is_ok()
    }

    /// What was unfinished when it was opened. It is empty on a plugin's or a job's handle.
    pub fn recovered(&self) -> &RecoveryReport {
        static NOTHING: RecoveryReport = RecoveryReport { jobs: Vec::new() };
        self.owner.as_ref().map_or(&NOTHING, |owner| &owner.report)
    }

    /// The session of this name. Sessions need no creating.
    pub fn session(&self, name: impl AsRef<str>) -> Result<Session, Error> {
        Ok(Session::new(self.clone(), name.as_ref().parse()?))
    }

    /// The address for one of the [`messages`](crate::messages).
    pub fn recipient<M: Request>(&self) -> Recipient<M> {
        M::recipient(self)
    }

    /// Makes these the active plugins. No job is touched.
    ///
    /// The prefix that has not changed is kept. The rest is closed in reverse, and the new suffix is
    /// started in order. A generation that fails, hangs or repeats a tool's name publishes nothing;
    /// its previous generation is started again, and it is retried at its next revision. Calls made
    /// from now on wait for a tool that is being rebuilt.
    ///
    /// It also waits for one try at the tools that are [promised](crate::Scope::promise_tools).
    pub fn activate<G>(
        &self,
        generations: G,
    ) -> impl Future<Output = Result<Activation, Error>> + Send + use<G>
    where
        G: IntoIterator<Item = Generation>,
    {
        self.activate_for(Caller::default(), generations)
    }

    /// As [`activate`](Self::activate), on behalf of `caller`. Plugins that have promised tools get
    /// the caller in their [`ToolDemand`](crate::ToolDemand), and can start a server in its directory, for
    /// example.
    pub fn activate_for<G>(
        &self,
        caller: Caller,
        generations: G,
    ) -> impl Future<Output = Result<Activation, Error>> + Send + use<G>
    where
        G: IntoIterator<Item = Generation>,
    {
        let activate = Activate(generations.into_iter().collect(), caller);
        self.link.plugins.send(activate).map(|answer| answer?)
    }

    /// Resolves once plugins have been activated. Recovered work that calls tools waits for this.
    pub async fn activated(&self) -> Result<(), Error> {
        let mut registry = self.link.plugins.send(WatchRegistry).await?;
        registry
            .wait_for(|registry| registry.was_activated)
            .await
            .map(drop)
            .map_err(|_| Error::ShutDown)
    }

    /// The active tools, by name. It waits up to ten seconds for a rebuild to finish.
    pub async fn tools(&self) -> Result<Vec<ToolInfo>, Error> {
        self.tools_for(Caller::default()).await
    }

    /// As [`tools`](Self::tools), on behalf of `caller`. See [`activate_for`](Self::activate_for).
    pub async fn tools_for(&self, caller: Caller) -> Result<Vec<ToolInfo>, Error> {
        let (mut registry, caller) =
            (self.link.plugins.send(WatchRegistry).await?, Arc::new(caller));
        let settled = async {
            registry.wait_for(|registry| registry.rebuilds == 0).map(drop).await;
            let promises: Vec<_> = registry.borrow().promises.values().cloned().collect();
            let asking =
                promises.iter().map(|it| it.demand_for_listing(&self.link, caller.clone()));
            futures::future::join_all(asking).await;
        };
        self.within(Duration::from_secs(10), settled).await;
        Ok(registry.borrow().tools.values().map(|tool| ToolInfo::clone(&tool.info)).collect())
    }

    /// The plugins whose tools do not work at the moment, and why.
    pub async fn troubles(&self) -> Result<Vec<Trouble>, Error> {
        Ok(self.link.plugins.send(WatchRegistry).await?.borrow().troubles())
    }

    /// Replaces the clocks' config, for calls from now on.
    pub fn set_policies(&self, policies: Policies) {
        *self.link.policies.lock() = policies;
        self.link.supervisor.do_send(crate::actor::queues::Resize);
    }

    /// How much history is kept.
    pub fn retention(&self) -> Retention {
        *self.link.retention.lock()
    }

    /// Replaces how much history is kept.
    pub fn set_retention(&self, retention: Retention) {
        *self.link.retention.lock() = retention;
    }

    /// Every change from now on, in every session. It ends when the runtime stops.
    pub fn events(&self) -> impl Stream<Item = Event> + Send + use<> {
        let watcher = (self.link.events.subscribe(), self.link.stopped.clone());
        futures::stream::unfold(watcher, async |(mut events, stopped)| {
            // The channel stays open for as long as any handle exists, so the stop is watched too.
            // Events that were sent before the stop are still given first.
            let received = tokio::select! {
                biased;
                received = events.recv() => received,
                () = stopped.cancelled() => return None,
            };
            match received {
                Ok(event) => Some((Arc::unwrap_or_clone(event), (events, stopped))),
                Err(RecvError::Lagged(_)) => Some((Event::Missed, (events, stopped))),
                Err(RecvError::Closed) => None,
            }
        })
    }

    /// The sessions that have unacknowledged notices.
    pub async fn sessions_with_notices(&self) -> Result<Vec<SessionId>, Error> {
        let pending = self.link.read(|ledger| ledger.pending(None)).await?;
        let mut sessions = Vec::new();
        for notices in pending.chunk_by(|one, next| one.0 == next.0) {
            let (session, ids) = (&notices[0].0, notices.iter().map(|&(_, id)| id).collect());
            let shown = self.link.session(session.clone(), |reply| Mail::Shown(ids, reply)).await?;
            sessions.extend((!shown.is_empty()).then(|| session.clone()));
        }
        Ok(sessions)
    }

    /// Gives a person's answer to a question. Never offer this to a model.
    pub async fn answer(&self, question: NoticeId, answer: Answer) -> Result<(), Error> {
        let unknown = || Error::UnknownQuestion(question.to_string());
        let job = self.link.find(question.job()).await?.ok_or_else(unknown)?;
        match job.request(|reply| Command::Answer(question, answer, reply)).await {
            Err(Error::Ended(_)) => Err(unknown()),
            outcome => outcome,
        }
    }

    /// Removes the history that `retention` does not keep. This also happens by itself as jobs end.
    pub async fn prune(&self, retention: Retention) -> Result<PruneReport, Error> {
        prune::prune(&self.link, retention, Duration::ZERO).await
    }

    /// A timeout that needs no tokio runtime of the caller's.
    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        tokio::select! {
            biased;
            output = future => Some(output),
            () = self.link.executors.sleep(limit) => None,
        }
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Runtime").field(&self.directory()).finish()
    }
}
