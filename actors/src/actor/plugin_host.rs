//! The PluginHost: keeps the unchanged prefix of the plugin list, and rebuilds the rest.

use std::{collections::HashSet, rc::Rc, sync::Arc, time::Duration};

use actix::{Actor, Context, Handler, Message, MessageResult, ResponseFuture};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    Activation, Error, Event, Generation, Runtime, Scope, ToolDemand,
    extend::{Promise, Registry, plugin_thread},
    link::Link,
    messages::Activate,
    threads::guarded,
};

/// Plugins start in order. If one has not finished starting after this long, the next starts
/// anyway.
const HEAD_START: Duration = Duration::from_secs(1);

/// One place in the plugin list.
struct Slot {
    id: String,
    /// The revision that was asked for.
    revision: u64,
    /// Why that revision is not the one running.
    failure: Option<String>,
    running: Option<(Generation, Scope)>,
    /// The generation to switch to if the running one fails to bring its promised tools. Usually it
    /// is an earlier revision that worked. While that earlier revision runs, it is the one that was
    /// asked for.
    fallback: Option<Generation>,
}

impl Slot {
    fn promise(&self) -> Option<Promise> {
        self.running.as_ref()?.1.promise()
    }

    /// The latest of this plugin's generations that got its tools. Call this before the running one
    /// is closed, since closing forgets its promise.
    fn last_working(&self) -> Option<Generation> {
        match self.promise() {
            Some(_) if self.failure.is_none() => self.fallback.clone(),
            _ => self.running.as_ref().map(|(generation, _)| generation.clone()),
        }
    }
}

pub(crate) struct PluginHost {
    builder: Rebuilder,
    /// Locked for a whole rebuild, so that they happen one at a time and in order.
    slots: Rc<Mutex<Vec<Slot>>>,
}

impl PluginHost {
    pub(crate) fn new(link: Link) -> Self {
        Self {
            builder: Rebuilder {
                link,
                registry: watch::Sender::default(),
                host_gone: CancellationToken::new(),
            },
            slots: Rc::default(),
        }
    }
}

impl Actor for PluginHost {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        let Rebuilder { link, registry, .. } = &self.builder;
        actix_rt::spawn(announce_changes(link.clone(), registry.subscribe()));
    }
}

/// Tells the watchers when the tools differ, but not of the states that a rebuild passes through.
async fn announce_changes(link: Link, mut registry: watch::Receiver<Registry>) {
    let mut announced = Vec::new();
    while registry.changed().await.is_ok() {
        let registry = registry.borrow_and_update();
        let tools = registry.tools.values().map(|tool| &tool.info);
        if registry.rebuilds == 0 && !tools.clone().eq(&announced) {
            announced = tools.cloned().collect();
            link.emit(|| Event::Tools);
        }
    }
}

impl Handler<Activate> for PluginHost {
    type Result = ResponseFuture<Result<Activation, Error>>;

    fn handle(
        &mut self,
        Activate(wanted, caller): Activate,
        _: &mut Context<Self>,
    ) -> Self::Result {
        let (builder, slots) = (self.builder.clone(), self.slots.clone());
        let rebuilding = Rebuilding::begin(builder.registry.clone());
        Box::pin(async move {
            let mut ids = HashSet::new();
            if let Some(repeated) = wanted.iter().find(|generation| !ids.insert(&generation.id)) {
                return Err(Error::Invalid(format!(
                    "the plugin {:?} is listed twice",
                    repeated.id
                )));
            }
            let mut locked = slots.lock().await;
            let mut report = builder.activate(&mut locked, wanted).await;
            let promised = locked.iter().filter(|slot| slot.failure.is_none()).filter_map(|slot| {
                Some((slot.id.clone(), slot.running.as_ref()?.1.clone(), slot.promise()?))
            });
            let promised: Vec<_> = promised.collect();
            // Promised tools can take long to come. The lock is released first, so that waiting for
            // them delays no other call or activation.
            drop((locked, rebuilding));
            let demand = ToolDemand { caller: Arc::new(caller), is_urgent: true };
            let outcomes = promised
                .iter()
                .map(|(_, scope, promise)| builder.await_promised(&slots, scope, promise, &demand));
            let outcomes = futures::future::join_all(outcomes).await;
            for ((id, ..), outcome) in promised.into_iter().zip(outcomes) {
                if let Err(failure) = outcome {
                    report.kept.retain(|kept| *kept != id);
                    report.started.retain(|started| *started != id);
                    report.failed.push(id.clone());
                    report.errors.insert(id, failure);
                }
            }
            Ok(report)
        })
    }
}

/// While one of these lives, a call of a missing tool waits for it.
struct Rebuilding(watch::Sender<Registry>);

impl Rebuilding {
    fn begin(registry: watch::Sender<Registry>) -> Self {
        registry.send_modify(|registry| {
            (registry.rebuilds, registry.was_activated) = (registry.rebuilds + 1, true)
        });
        Self(registry)
    }
}

impl Drop for Rebuilding {
    fn drop(&mut self) {
        self.0.send_modify(|registry| registry.rebuilds -= 1);
    }
}

#[derive(Clone)]
struct Rebuilder {
    link: Link,
    registry: watch::Sender<Registry>,
    /// Ends the plugins' own actors, if the runtime is dropped with no shutdown.
    host_gone: CancellationToken,
}

impl Drop for PluginHost {
    fn drop(&mut self) {
        self.builder.host_gone.cancel();
    }
}

impl Rebuilder {
    async fn activate(&self, slots: &mut Vec<Slot>, mut wanted: Vec<Generation>) -> Activation {
        let mut report = Activation::default();
        let unchanged =
            |(slot, new): &(&Slot, &Generation)| slot.id == new.id && slot.revision == new.revision;
        let kept = slots.iter().zip(&wanted).take_while(unchanged).count();

        let mut closed = slots.split_off(kept);
        for slot in closed.iter_mut().rev() {
            slot.fallback = slot.last_working();
            if let Some((_, scope)) = &slot.running {
                self.close(&slot.id, scope).await;
                report.stopped.push(slot.id.clone());
            }
        }
        let mut starting = Vec::new();
        for generation in wanted.split_off(kept) {
            let previous = closed.extract_if(.., |slot| slot.id == generation.id).next();
            let next_may_start = CancellationToken::new();
            starting.push(actix_rt::spawn(self.clone().start_or_fall_back(
                generation,
                previous,
                next_may_start.clone(),
            )));
            let _ = tokio::time::timeout(HEAD_START, next_may_start.cancelled()).await;
        }
        slots.extend(futures::future::join_all(starting).await.into_iter().flatten());

        for (place, Slot { id, failure, .. }) in slots.iter().enumerate() {
            match failure {
                Some(failure) => {
                    report.failed.push(id.clone());
                    report.errors.insert(id.clone(), failure.clone());
                }
                None if place < kept => report.kept.push(id.clone()),
                None => report.started.push(id.clone()),
            }
        }
        self.show_failures(slots);
        report
    }

    fn show_failures(&self, slots: &[Slot]) {
        let describe = |slot: &Slot| {
            let meanwhile =
                if slot.running.is_some() { "Its previous settings stay in use. " } else { "" };
            let failure = slot.failure.as_ref()?;
            Some((
                slot.id.clone(),
                format!("{failure}\n{meanwhile}It is tried again at the next reload."),
            ))
        };
        self.registry.send_modify(|all| all.failures = slots.iter().filter_map(describe).collect());
    }

    /// Waits for one try at a generation's promised tools. If that fails, and an earlier revision
    /// still works, the earlier one takes its place.
    async fn await_promised(
        &self,
        slots: &Mutex<Vec<Slot>>,
        scope: &Scope,
        promise: &Promise,
        demand: &ToolDemand,
    ) -> Result<(), String> {
        let Err(failure) = promise.demand(&self.link, demand.clone()).await else { return Ok(()) };
        if let Some(older) = self.swap(slots, scope, Some(failure.clone())).await
            && let Some(promise) = older.promise()
            && promise.demand(&self.link, demand.clone()).await.is_err()
            // Neither revision works now, so switch back to the one that was asked for, and let it
            // keep trying.
            && let Some(promise) = self.swap(slots, &older, None).await.and_then(|it| it.promise())
        {
            promise.demand_for_listing(&self.link, demand.caller.clone()).await;
        }
        Err(failure)
    }

    /// If the generation of `scope` still runs, closes it, starts its fallback, and gives the new
    /// scope.
    ///
    /// With a `failure`, the closed generation becomes the fallback. Without one, this is a switch
    /// back to the revision that was asked for, and no fallback is kept.
    async fn swap(
        &self,
        slots: &Mutex<Vec<Slot>>,
        scope: &Scope,
        failure: Option<String>,
    ) -> Option<Scope> {
        let mut slots = slots.lock().await;
        let runs_it = |slot: &&mut Slot| slot.running.as_ref().is_some_and(|(_, it)| it.is(scope));
        let slot = slots.iter_mut().find(runs_it).filter(|_| !self.link.closing.is_cancelled())?;
        let other = slot.fallback.take()?;
        let _rebuilding = Rebuilding::begin(self.registry.clone());
        self.close(&slot.id, scope).await;
        let closed = slot.running.take().map(|(generation, _)| generation);
        (slot.fallback, slot.failure) = (closed.filter(|_| failure.is_some()), failure);
        match self.start(other, &CancellationToken::new()).await {
            Ok(running) => slot.running = Some(running),
            Err(failure) => drop(slot.failure.get_or_insert(failure)),
        }
        let started = slot.running.as_ref().map(|(_, scope)| scope.clone());
        self.show_failures(&slots);
        started
    }

    /// Starts `wanted`, or else the generation that ran before it.
    async fn start_or_fall_back(
        self,
        wanted: Generation,
        previous: Option<Slot>,
        next_may_start: CancellationToken,
    ) -> Slot {
        let _turn = next_may_start.clone().drop_guard();
        let mut slot = Slot {
            id: wanted.id.clone(),
            revision: wanted.revision,
            failure: None,
            running: None,
            fallback: None,
        };
        let (known_failure, fallback) = previous.map_or((None, None), |previous| {
            (previous.failure.filter(|_| previous.revision == wanted.revision), previous.fallback)
        });
        let fallback = fallback.filter(|older| older.revision != slot.revision);
        let started = match known_failure {
            Some(failure) => Err(failure),
            None => self.start(wanted, &next_may_start).await,
        };
        match started {
            Ok(running) => (slot.running, slot.fallback) = (Some(running), fallback),
            Err(failure) => {
                tracing::warn!(plugin = slot.id, failure, "a plugin did not start");
                slot.failure = Some(failure);
                if let Some(older) = fallback {
                    slot.running = self.start(older, &next_may_start).await.ok();
                }
            }
        }
        slot
    }

    async fn start(
        &self,
        generation: Generation,
        next_may_start: &CancellationToken,
    ) -> Result<(Generation, Scope), String> {
        let runtime = Runtime::borrowed(self.link.clone());
        let scope = Scope::new(
            generation.id.clone(),
            runtime,
            self.registry.clone(),
            next_may_start.clone(),
        );
        let start = (generation.start)(scope.clone());
        let (tools, stop) = (&self.link.executors.tools, self.host_gone.child_token());
        let start = plugin_thread::run_start(tools, &scope, stop, start);
        let start = guarded(tools, self.link.settings.plugin_timeout, start);
        let started = self.link.closing.run_until_cancelled(start).await;
        let started = started.unwrap_or_else(|| Err("the runtime shut down".into()));
        match started.and_then(|()| scope.publish().map_err(|error| error.to_string())) {
            Ok(()) => Ok((generation, scope)),
            Err(failure) => {
                self.close(&generation.id, &scope).await;
                Err(failure)
            }
        }
    }

    async fn close(&self, plugin: &str, scope: &Scope) {
        for step in scope.close() {
            let step = async {
                step.await;
                Ok(())
            };
            if let Err(failure) =
                guarded(&self.link.executors.tools, self.link.settings.plugin_timeout, step).await
            {
                tracing::warn!(plugin, failure, "a plugin did not close cleanly");
            }
        }
    }
}

/// Gives the registry, as it is after every `Activate` sent before.
pub(crate) struct WatchRegistry;

impl Message for WatchRegistry {
    type Result = watch::Receiver<Registry>;
}

impl Handler<WatchRegistry> for PluginHost {
    type Result = MessageResult<WatchRegistry>;

    fn handle(&mut self, _: WatchRegistry, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.builder.registry.subscribe())
    }
}
