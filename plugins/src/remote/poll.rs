//! Polls all the jobs of a place together.
//!
//! Each job asks for its next look. One task answers all the looks that are due, with one request
//! for the jobs' states and one for their new output.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use outlast_actors::JobId;
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use super::{link::Link, script::Script, settings::Place, snapshot::Snapshot, survey::Survey};

/// A look that is due this soon joins the one that is due now.
const BATCHING: Duration = Duration::from_millis(500);
/// The most output that one round fetches for all jobs together.
const ROUND_BYTES: usize = 4 << 20;
/// However many jobs there are, each may fetch this much in a round.
const LEAST_SHARE: usize = 8 << 10;
/// How long a connection stays open with no job to follow.
const LINGER: Duration = Duration::from_secs(600);

/// A place, with the connection and the tasks that follow its jobs.
pub(super) struct Site {
    pub(super) link: Arc<Link>,
    pub(super) survey: Arc<Survey>,
    looks: mpsc::UnboundedSender<Look>,
}

/// What is done to a job before it is looked at. Each is safe to repeat.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// Prevent the job from starting.
    Void,
    /// Prevent the job from starting, and stop it if it runs.
    Stop,
}

struct Look {
    job: JobId,
    order: Option<Order>,
    /// How much of the job's output this machine already has.
    offset: u64,
    due: Instant,
    reply: oneshot::Sender<Result<Snapshot, String>>,
}

impl Site {
    /// Starts its task, which lasts as long as the executor.
    pub(super) fn start(place: Place) -> Arc<Self> {
        let (link, (looks, asked)) = (Link::new(place), mpsc::unbounded_channel());
        let site = Arc::new(Self { survey: Survey::new(link.clone()), link, looks });
        tokio::spawn(site.clone().answer(asked));
        site
    }

    /// Looks at a job after about `pause`.
    pub(super) async fn look(
        &self,
        job: JobId,
        order: Option<Order>,
        offset: u64,
        pause: Duration,
    ) -> Result<Snapshot, String> {
        let (reply, snapshot) = oneshot::channel();
        let _ = self.looks.send(Look { job, order, offset, due: Instant::now() + pause, reply });
        match snapshot.await {
            Ok(snapshot) => snapshot,
            // The executor is shutting down, and will drop this job's task too.
            Err(_) => std::future::pending().await,
        }
    }

    async fn answer(self: Arc<Self>, mut asked: mpsc::UnboundedReceiver<Look>) {
        let (mut waiting, mut down_since) = (Vec::<Look>::new(), None);
        loop {
            let next = waiting.iter().map(|look| look.due).min();
            let pause = next.map_or(LINGER, |due| due.saturating_duration_since(Instant::now()));
            if timeout(pause, asked.recv_many(&mut waiting, usize::MAX)).await.is_ok() {
                continue;
            }
            if next.is_none() {
                self.link.close_if_idle();
                continue;
            }
            waiting.retain(|look| !look.reply.is_closed());
            let soon = Instant::now() + BATCHING;
            let due: Vec<_> = waiting.extract_if(.., |look| look.due <= soon).collect();
            if due.is_empty() {
                continue;
            }
            match self.look_at(&due).await {
                Ok((snapshots, cost)) => {
                    down_since = None;
                    due.into_iter()
                        .zip(snapshots)
                        .for_each(|(it, snapshot)| drop(it.reply.send(Ok(snapshot))));
                    self.survey.renew_if_due();
                    // However busy the jobs are, the far side gets a rest.
                    sleep(cost.min(BATCHING)).await;
                }
                Err(why) => {
                    let all = due.into_iter().chain(waiting.drain(..));
                    all.for_each(|look| drop(look.reply.send(Err(why.clone()))));
                    let down = down_since.get_or_insert_with(Instant::now).elapsed();
                    sleep((down / 8).clamp(Duration::from_secs(1), Duration::from_secs(60))).await;
                }
            }
        }
    }

    /// Returns a snapshot for each look, and how long the request for the states took.
    async fn look_at(&self, looks: &[Look]) -> Result<(Vec<Snapshot>, Duration), String> {
        let mut request = String::new();
        for Look { job, order, .. } in looks {
            request += &match order {
                Some(Order::Void) => format!("(void {job}) 2>/dev/null\n"),
                Some(Order::Stop) => format!("(stop {job}) 2>/dev/null\n"),
                None => continue,
            };
        }
        request += &format!("look {}", self.link.place.engine().name());
        request.extend(looks.iter().map(|look| format!(" {}", look.job)));
        let began = Instant::now();
        let mut seen = Snapshot::read_all(&self.link.ask(Script::new(request)).await?.text()?);
        let cost = began.elapsed();
        let mut snapshots: Vec<_> =
            looks.iter().map(|look| seen.remove(&look.job).unwrap_or_default()).collect();
        self.add_output(looks, &mut snapshots).await?;
        Ok((snapshots, cost))
    }

    async fn add_output(&self, looks: &[Look], snapshots: &mut [Snapshot]) -> Result<(), String> {
        let behind = looks.iter().zip(snapshots);
        let behind: Vec<_> = behind
            .filter_map(|(look, it)| Some((look.job, it.piece_from(look.offset)?, it)))
            .collect();
        if behind.is_empty() {
            return Ok(());
        }
        let share = (ROUND_BYTES / behind.len()).max(LEAST_SHARE);
        let reads = behind
            .iter()
            .map(|(job, (start, skip), _)| format!("read_log {job}/log.{start} {skip} {share}\n"));
        let answer = self.link.ask(Script::new(reads.collect::<String>())).await?;
        for ((_, (start, skip), snapshot), bytes) in
            behind.into_iter().zip(answer.parts.into_iter().skip(1))
        {
            snapshot.output = Some((start + skip, bytes));
        }
        Ok(())
    }
}
