//! Follows one remote job until its ending is known.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use outlast_actors::{Context, Ending, JobState, StopCause, Timestamp, text};
use tokio::time::sleep;

use super::{
    Remotes,
    engine::{Engine, Standing},
    fetch,
    launch::{Step, Ticket},
    mirror::Mirror,
    poll::{Order, Site},
    script::Script,
    sight::{Claim, Sight},
};

/// The pause between looks grows with the job's silence, between these two limits.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// If the far side does not answer a stop within this time, the job is shown as out of reach.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// If the wrapper has not stopped the job this long after its grace, the engine is told to end it.
const FORCE_AFTER: Duration = Duration::from_secs(10);
/// A wrapper writes a heartbeat every five seconds. If the engine does not know the job, and the
/// heartbeat has not changed for this long, the job is lost.
const SILENCE: Duration = Duration::from_secs(15);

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

    pub(super) async fn submit_and_follow(mut self) -> Ending {
        if let Err(mut ending) = self.prepare_to_submit().await {
            // Voiding the job removes the values of its variables from the far side.
            let (link, request) = (self.site.link.clone(), format!("void {}", self.cx.id()));
            tokio::spawn(async move { link.ask(Script::new(request)).await.map(drop) });
            ending.never_ran = true;
            return *ending;
        }
        let Ticket { address, .. } = &self.ticket;
        let start = Script::new(format!("start_{} {}", self.engine.name(), self.cx.id()));
        let start = self.site.link.ask_slowly(start.arguments(&address.remote.sbatch));
        // If the answer is lost, following finds out whether the job started.
        let answer = self.patiently(start).await.map(|answer| answer.text());
        let (is_confirmed, refusal) =
            (matches!(answer, Ok(Ok(_))), answer.ok().and_then(Result::err));
        self.refusal = refusal
            .map(|why| Ending::failed(format!("cannot start it on {}: {why}", address.name)));
        self.submitted = Instant::now();
        // If the start was not confirmed, the caller gets its answer after the first look.
        if is_confirmed {
            self.engine.scheduler().inspect(|&scheduler| self.cx.waits_elsewhere(scheduler));
            self.cx.started();
        }
        self.follow().await
    }

    /// Waits for the job's turn, and records that it is being submitted.
    async fn prepare_to_submit(&mut self) -> Result<(), Box<Ending>> {
        if self.cx.is_held() || self.ticket.step == Step::Staged {
            self.record(Step::Staged).await?;
            self.cx.started();
            let turn = async {
                self.cx.released().await;
                while let Err(why) = self.site.look(self.cx.id(), None, 0, Duration::ZERO).await {
                    self.note_trouble(&why);
                }
            };
            tokio::select! { () = turn => {}, _ = self.cx.stop_requested() => {} }
            self.cx.out_of_reach(None);
        }
        match self.cx.stop_cause() {
            Some(cause) => Err(Ending::stopped(cause).into()),
            None => self.record(Step::Submitting).await,
        }
    }

    async fn record(&mut self, step: Step) -> Result<(), Box<Ending>> {
        self.ticket.step = step;
        let failed = |cause: String| Ending::failed(format!("cannot store the job: {cause}"));
        let durable = self.ticket.durable().map_err(|it| failed(it.to_string()))?;
        Ok(self.cx.checkpoint(durable).await.map_err(|it| failed(it.to_string()))?)
    }

    pub(super) async fn follow(mut self) -> Ending {
        self.site.survey.stir();
        let mut mirror = loop {
            match Mirror::open(&self.cx, &self.ticket) {
                Ok(mirror) => break mirror,
                Err(cause) => self.note_trouble(&format!("its log here cannot be opened: {cause}")),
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
        let (job, mut heard, mut pause) = (self.cx.id(), Instant::now(), SHORTEST_PAUSE);
        loop {
            // Read the engine's state before the job's files. If the engine says that the job is
            // over, the files that are read afterwards are final.
            let (standing, stop) =
                (self.site.survey.standing(job, self.submitted), self.cx.stop_cause());
            let order = self.order(standing.as_ref(), stop);
            let look = self.patiently(self.site.look(job, order, mirror.end(), pause));
            let sight = tokio::select! {
                sight = look => sight,
                _ = self.cx.stop_requested(), if stop.is_none() => {
                    (heard, pause) = (Instant::now(), Duration::ZERO);
                    continue;
                }
            };
            let sight = sight.and_then(|mut sight| {
                if let Some((offset, bytes)) = sight.output.take().filter(|it| !it.1.is_empty()) {
                    heard = Instant::now();
                    let stored = mirror.add(offset, &bytes);
                    // A stop may be the only way to free the disk, so that does not wait for room.
                    match (stored, stop) {
                        (Err(cause), None) => return Err(format!("its log here: {cause}")),
                        (Err(_), Some(_)) => sight.pieces.clear(),
                        (Ok(()), _) => {}
                    }
                }
                Ok(sight)
            });
            pause = (heard.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            match sight {
                Ok(sight) => {
                    self.cx.out_of_reach(None);
                    if let Claim::Run(at) = sight.claim {
                        self.begin(at);
                    }
                    if sight.piece_from(mirror.end()).is_some() {
                        pause =
                            if heard.elapsed() < LONGEST_PAUSE { Duration::ZERO } else { pause };
                    } else if let Some(ending) = self.judge(sight, standing, stop) {
                        return ending;
                    }
                    self.force_if_overdue(stop);
                }
                // A user gives up on a machine by removing its remote from the config.
                Err(_) if let Some(cause) = stop.filter(|_| self.is_forsaken()) => {
                    return Ending::abandoned(cause);
                }
                Err(why) => {
                    (self.beat, pause) = (None, LONGEST_PAUSE);
                    self.note_trouble(&why);
                }
            }
            mirror.post(false).await;
        }
    }

    /// Chooses what to do to the job before the next look. If the engine refused the job or does
    /// not have it, the job is made void. If that succeeds, the job never ran and never will.
    fn order(&self, standing: Option<&Standing>, stop: Option<StopCause>) -> Option<Order> {
        match standing {
            _ if stop.is_some() => Some(Order::Stop),
            // The engine may have given up on a node that is only silent, where the job would run
            // on.
            Some(Standing::Stopped(_)) => Some(Order::Stop),
            _ if self.has_begun => None,
            Some(Standing::Absent(_)) => Some(Order::Void),
            _ => self.refusal.as_ref().map(|_| Order::Void),
        }
    }

    fn begin(&mut self, at: Timestamp) {
        if !std::mem::replace(&mut self.has_begun, true) && self.engine.scheduler().is_some() {
            self.cx.began_elsewhere(at);
        }
        self.cx.started();
    }

    /// Returns the job's ending, if the snapshot shows one. Call it only once all the output that
    /// the snapshot lists has been mirrored.
    fn judge(
        &mut self,
        sight: Sight,
        standing: Option<Standing>,
        stop: Option<StopCause>,
    ) -> Option<Ending> {
        let by_engine = match &standing {
            Some(Standing::Stopped(ending)) => Some(Ending::clone(ending)),
            _ => self.engine.read_remarks(&sight.remarks),
        };
        let lost = |why: String| stop.map_or_else(|| Ending::interrupted(why), Ending::abandoned);
        let name = &self.ticket.address.name;
        match (sight.claim, standing) {
            (Claim::Gone, _) => {
                Some(lost(format!("its directory on {name} is gone, and it may still be running")))
            }
            // The job did start, but its claim has vanished, as can happen after a power cut.
            (Claim::Void | Claim::Free, _) if self.has_begun || self.had_output => {
                Some(lost(format!("{name} has lost its files")))
            }
            (Claim::Void, standing) => {
                Some(self.unstarted(stop, by_engine, standing, &sight.remarks))
            }
            (Claim::Free, standing) => {
                match standing {
                    Some(Standing::Pending(reason)) => self.cx.waits_elsewhere(&reason),
                    _ => self
                        .engine
                        .scheduler()
                        .into_iter()
                        .for_each(|it| self.cx.waits_elsewhere(it)),
                }
                self.cx.started();
                None
            }
            _ if let Some(record) = sight.record => Some(record.ending(stop, by_engine)),
            (_, Some(Standing::Stopped(ending))) => Some(match (stop, ending.stop_confirmed) {
                (Some(cause), Some(true)) => Ending::stopped(cause),
                (Some(cause), _) => Ending::abandoned(cause),
                (None, _) => *ending,
            }),
            (_, Some(Standing::Absent(why))) if !sight.is_alive => {
                let beat = self.beat.take().filter(|(beat, _)| *beat == sight.beat);
                let (_, since) = self.beat.insert(beat.unwrap_or((sight.beat, Instant::now())));
                let why = format!("{why}, and it left no record of its ending");
                (since.elapsed() > SILENCE).then(|| by_engine.unwrap_or_else(|| lost(why)))
            }
            _ => None,
        }
    }

    /// The ending of a job whose claim is void.
    fn unstarted(
        &mut self,
        stop: Option<StopCause>,
        by_engine: Option<Ending>,
        standing: Option<Standing>,
        remarks: &str,
    ) -> Ending {
        // The job may still be in the scheduler's queue, where it would wait only to find its claim
        // void.
        self.force();
        let mut ending =
            match (stop.map(Ending::stopped).or(self.refusal.take()).or(by_engine), standing) {
                (Some(ending), _) => ending,
                (None, Some(Standing::Absent(why))) if self.engine.scheduler().is_some() => {
                    let remarks = text::one_line(remarks, 300);
                    Ending::interrupted(
                        format!("it did not start: {why}. {remarks}").trim_end_matches(['.', ' ']),
                    )
                }
                _ => Ending::interrupted(super::CUT_SHORT),
            };
        ending.never_ran = true;
        ending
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
            site.survey.stir();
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
                        Err(why) => self.note_trouble(&why),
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
    async fn patiently<T>(&self, request: impl Future<Output = T>) -> T {
        let overdue = async {
            self.cx.stop_requested().await;
            sleep(STOP_PATIENCE).await;
            if !self.is_forsaken() {
                self.note_trouble("it does not answer");
            }
            std::future::pending().await
        };
        tokio::select! { answer = request => answer, never = overdue => never }
    }

    fn note_trouble(&self, why: &str) {
        self.cx.out_of_reach(Some(&format!("{}: {why}", self.ticket.address.name)));
        self.cx.started();
    }

    /// Whether the job's remote has been removed from the config.
    fn is_forsaken(&self) -> bool {
        self.remotes.find(&self.ticket.address.name).is_err()
    }
}
