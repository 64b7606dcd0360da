//! Follows one remote job until its ending is known.

mod judge;
mod submit;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use outlast_actors::{Context, Ending, JobState, StopCause, Timestamp};
use tokio::time::sleep;

use super::{
    Remotes,
    engine::{Engine, EngineState},
    fetch,
    launch::Ticket,
    mirror::Mirror,
    poll::{Order, Site},
    script::Script,
    snapshot::Claim,
};

/// The pause between looks grows with the job's silence, between these two limits.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// If the far side does not answer a stop within this time, the job is shown as out of reach.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// If the wrapper has not stopped the job this long after its grace, the engine is told to end it.
const FORCE_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Follower {
    cx: Context,
    remotes: Remotes,
    ticket: Ticket,
    pub(super) site: Arc<Site>,
    engine: &'static dyn Engine,
    /// When the job was submitted. An older survey of the engine says nothing about it.
    submitted: Instant,
    /// Why the submit failed, if it did. The job may run all the same.
    refusal: Option<Ending>,
    has_begun: bool,
    /// Whether an earlier host saw any output from the job.
    had_output: bool,
    /// The wrapper's last heartbeat, and when we first saw that value.
    beat: Option<(String, Instant)>,
    /// When a stop that has been passed on is overdue.
    force_at: Option<Instant>,
}

impl Follower {
    pub(super) fn new(cx: Context, remotes: Remotes, ticket: Ticket) -> Self {
        let place = &ticket.address.remote.place;
        Self {
            site: remotes.site(place),
            engine: place.engine(),
            cx,
            remotes,
            ticket,
            submitted: Instant::now(),
            refusal: None,
            has_begun: false,
            had_output: false,
            beat: None,
            force_at: None,
        }
    }

    pub(super) async fn follow(mut self) -> Ending {
        self.site.survey.expect_change();
        let mut mirror = loop {
            match Mirror::open(&self.cx, &self.ticket) {
                Ok(mirror) => break mirror,
                Err(cause) => {
                    self.show_out_of_reach(&format!("its log here cannot be opened: {cause}"))
                }
            }
            sleep(LONGEST_PAUSE).await;
        };
        self.had_output = mirror.end() > 0;
        let mut ending = self.until_it_ends(&mut mirror).await;
        mirror.post(true).await;
        if !ending.never_ran && ending.state() != JobState::Cancelled {
            ending.advice = self.fetch().await;
        }
        ending
    }

    async fn until_it_ends(&mut self, mirror: &mut Mirror) -> Ending {
        let (job, mut last_output, mut pause) = (self.cx.id(), Instant::now(), SHORTEST_PAUSE);
        loop {
            // Read the engine's state before the job's files. If the engine says that the job is
            // over, the files that are read afterwards are final.
            let (engine_state, stop) =
                (self.site.survey.engine_state(job, self.submitted), self.cx.stop_cause());
            let order = self.order(engine_state.as_ref(), stop);
            let look = self.await_answer(self.site.look(job, order, mirror.end(), pause));
            let snapshot = tokio::select! {
                snapshot = look => snapshot,
                _ = self.cx.stop_requested(), if stop.is_none() => {
                    (last_output, pause) = (Instant::now(), Duration::ZERO);
                    continue;
                }
            };
            let snapshot = snapshot.and_then(|mut snapshot| {
                if let Some((offset, bytes)) = snapshot.output.take().filter(|it| !it.1.is_empty())
                {
                    last_output = Instant::now();
                    match (mirror.add(offset, &bytes), stop) {
                        (Ok(()), _) => {}
                        (Err(cause), None) => return Err(format!("its log here: {cause}")),
                        // A stop may be the only way to free a full disk, so skip the rest of the
                        // output and do not wait for room.
                        (Err(_), Some(_)) => snapshot.pieces.clear(),
                    }
                }
                Ok(snapshot)
            });
            pause = (last_output.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            match snapshot {
                Ok(snapshot) => {
                    self.cx.set_out_of_reach(None);
                    if let Claim::Run(at) = snapshot.claim {
                        self.begin(at);
                    }
                    if snapshot.piece_from(mirror.end()).is_some() {
                        // More output is waiting. Fetch it at once, unless none has come lately.
                        if last_output.elapsed() < LONGEST_PAUSE {
                            pause = Duration::ZERO;
                        }
                    } else if let Some(ending) = self.judge(snapshot, engine_state, stop) {
                        return ending;
                    }
                    self.force_if_overdue(stop);
                }
                // A user gives up on a machine by removing its remote from the config.
                Err(_) if let Some(cause) = stop.filter(|_| self.is_unconfigured()) => {
                    return Ending::abandoned(cause);
                }
                Err(why) => {
                    (self.beat, pause) = (None, LONGEST_PAUSE);
                    self.show_out_of_reach(&why);
                }
            }
            mirror.post(false).await;
        }
    }

    /// Chooses what to do to the job before the next look. If the engine refused the job or does
    /// not have it, the job is made void. If that succeeds, the job never ran and never will.
    fn order(&self, engine_state: Option<&EngineState>, stop: Option<StopCause>) -> Option<Order> {
        match engine_state {
            _ if stop.is_some() => Some(Order::Stop),
            // The engine may have given up on a node that is only silent, where the job would run
            // on.
            Some(EngineState::Stopped(_)) => Some(Order::Stop),
            _ if self.has_begun => None,
            Some(EngineState::Absent(_)) => Some(Order::Void),
            _ => self.refusal.as_ref().map(|_| Order::Void),
        }
    }

    fn begin(&mut self, at: Timestamp) {
        if !std::mem::replace(&mut self.has_begun, true) && self.engine.scheduler().is_some() {
            self.cx.began_elsewhere(at);
        }
        self.cx.started();
    }

    fn force_if_overdue(&mut self, stop: Option<StopCause>) {
        let (now, patience) = (Instant::now(), self.ticket.grace + FORCE_AFTER);
        if stop.is_some() && *self.force_at.get_or_insert(now + patience) <= now {
            self.force_at = Some(now + patience);
            self.force();
        }
    }

    fn force(&self) {
        let (site, job) = (self.site.clone(), self.cx.id());
        let request = Script::new(format!("force_{} {job}", self.engine.name()));
        tokio::spawn(async move {
            let _ = site.link.ask_slowly(request).await;
            site.survey.expect_change();
        });
    }

    /// Fetches the files that were asked for, and describes the outcome. If the machine cannot be
    /// reached, it keeps trying until the job is cancelled.
    async fn fetch(&self) -> Option<String> {
        let mut lines = Vec::new();
        for path in &self.ticket.fetch {
            self.cx.progress(format!("fetching {path}"));
            let fetching = async {
                loop {
                    match fetch::bring(&self.site.link, &self.cx, path).await {
                        Ok(words) => return words,
                        Err(why) => self.show_out_of_reach(&why),
                    }
                    let _ = self.site.look(self.cx.id(), None, u64::MAX, LONGEST_PAUSE).await;
                }
            };
            lines.push(tokio::select! {
                words = fetching => words,
                _ = self.cx.stop_requested() => format!("{path} was not fetched, because of a cancel."),
            });
        }
        (!lines.is_empty()).then(|| lines.join(" "))
    }

    /// Awaits a request. If the job is asked to stop meanwhile and the far side stays silent, the
    /// job is shown as out of reach, so that whoever waits for the stop gets an answer.
    async fn await_answer<T>(&self, request: impl Future<Output = T>) -> T {
        let overdue = async {
            self.cx.stop_requested().await;
            sleep(STOP_PATIENCE).await;
            if !self.is_unconfigured() {
                self.show_out_of_reach("it does not answer");
            }
            std::future::pending().await
        };
        tokio::select! { answer = request => answer, never = overdue => never }
    }

    fn show_out_of_reach(&self, why: &str) {
        self.cx.set_out_of_reach(Some(&format!("{}: {why}", self.ticket.address.name)));
        self.cx.started();
    }

    /// Whether the job's remote has been removed from the config.
    fn is_unconfigured(&self) -> bool {
        self.remotes.find(&self.ticket.address.name).is_err()
    }
}
