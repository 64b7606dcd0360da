//! The state of a foreground call, shared by the threads that launch it, print its output and
//! handle its signals. `run`, `call`, `shim` and `claude bash` each make one.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::{JoinHandle, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail};
use outlast_client::{Client, Error, Launch};
use outlast_plugins::shell::attachment::Order;
use outlast_protocol::{Job, JobId, wire::CallRequest};

use super::{
    Exit, GRACE,
    link::{Keeper, Link},
    output::remark,
    printing::{self, Reader},
    race::{Race, Spawner},
};

pub(super) struct ForegroundCall {
    pub(super) client: Client,
    spawner: Spawner,
    /// The shortest of the call's clocks.
    clock: Option<Duration>,
    /// The job, and when it began.
    launched: OnceLock<(Job, Instant)>,
    link: Link,
    has_gap: AtomicBool,
    is_settled: AtomicBool,
    is_muted: AtomicBool,
}

impl ForegroundCall {
    /// A shell call whose keeper is asked for the output, so that it can be
    /// [printed](Self::print_output).
    pub(super) fn with_output(client: &Client, race: &Race, call: &CallRequest) -> Arc<Self> {
        Self::new(client, race, call, Link::offer(vec![Order::Follow]))
    }

    pub(super) fn new(client: &Client, race: &Race, call: &CallRequest, link: Link) -> Arc<Self> {
        let clocks = [call.timeout, call.idle_timeout, call.background_after];
        Arc::new(Self {
            client: client.clone(),
            spawner: race.spawner.clone(),
            clock: clocks.into_iter().flatten().filter(|clock| !clock.is_zero()).min(),
            launched: OnceLock::new(),
            link,
            has_gap: AtomicBool::new(false),
            is_settled: AtomicBool::new(false),
            is_muted: AtomicBool::new(false),
        })
    }

    /// Runs `work` on a thread of the race.
    pub(super) fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<Option<Exit>> + Send + 'static,
    ) -> Result<JoinHandle<bool>> {
        let call = self.clone();
        self.spawner.spawn(move || work(&call))
    }

    pub(super) fn launch(&self, call: CallRequest) -> Result<Launch> {
        self.launch_by(&self.client, call)
    }

    pub(super) fn launch_by(&self, client: &Client, call: CallRequest) -> Result<Launch> {
        let launch = self.link.launch(client, |client| client.call(call))?;
        let began = Instant::now().checked_sub(launch.job.elapsed()).unwrap_or_else(Instant::now);
        let _ = self.launched.set((launch.job.clone(), began));
        Ok(launch)
    }

    /// The job as it was launched. This waits for the launch.
    pub(super) fn job(&self) -> &Job {
        &self.launched.wait().0
    }

    pub(super) fn job_if_launched(&self) -> Option<&Job> {
        self.launched.get().map(|(job, _)| job)
    }

    pub(super) fn job_began(&self) -> Instant {
        self.launched.wait().1
    }

    /// The job that a signal should act on. If the launch is still under way, this waits up to
    /// [`GRACE`] for it.
    pub(super) fn signalled_job(&self) -> Result<JobId> {
        const UNSURE: &str = "gave up before the job had started; `outlast list` shows if it did";
        let began = Instant::now();
        while self.job_if_launched().is_none() {
            if began.elapsed() > GRACE {
                let last_look = self.client.due(Instant::now(), GRACE / 10);
                last_look.check_alive().context(UNSURE)?;
                bail!(UNSURE);
            }
            sleep(Duration::from_millis(5));
        }
        Ok(self.job().id)
    }

    /// A client that gives up on a silent daemon after [`GRACE`], for requests that a person is
    /// waiting on.
    pub(super) fn impatient(&self) -> Client {
        self.client.due(Instant::now(), GRACE)
    }

    /// Moves the job to the background, and returns whether that worked. If the daemon refuses,
    /// this prints why, and the process must not exit: closing the call's connection would detach
    /// the job even though it is not allowed in the background.
    pub(super) fn detach(&self, job: JobId) -> Result<bool> {
        match self.impatient().detach(job) {
            Ok(_) => Ok(true),
            Err(error @ Error::TimedOut(_)) => Err(error).with_context(|| format!("{job} goes on")),
            Err(error) => {
                remark(format_args!("{error:#}"));
                Ok(false)
            }
        }
    }

    /// The job's keeper, if it can be reached. This waits until the job has started or ended.
    pub(super) fn keeper(&self) -> Option<&Keeper> {
        self.link.keeper(&self.client, self.job().id, || self.is_settled())
    }

    /// Whether the job is known by now to have a terminal.
    pub(super) fn is_on_terminal(&self) -> bool {
        self.link.found().is_some_and(|keeper| keeper.has_terminal)
    }

    /// Starts a thread that prints the job's output, once there is a job.
    pub(super) fn print_output(self: &Arc<Self>, reader: Reader) -> Result<JoinHandle<bool>> {
        self.spawn(move |call| printing::print(call, &reader).map(|()| None))
    }

    /// Notes that some of the output could not be printed.
    pub(super) fn note_gap(&self) {
        self.has_gap.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_gap(&self) -> bool {
        self.has_gap.load(Ordering::Relaxed)
    }

    pub(super) fn is_muted(&self) -> bool {
        self.is_muted.load(Ordering::Relaxed)
    }

    pub(super) fn stop_printing(&self) {
        self.is_muted.store(true, Ordering::Relaxed);
    }

    /// Notes that the daemon has answered the call.
    pub(super) fn settle(&self) {
        self.is_settled.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_settled(&self) -> bool {
        self.is_settled.load(Ordering::Relaxed)
    }

    /// Waits for the race to end, but does not outwait the call's timeouts if the daemon has hung.
    ///
    /// An expired timeout does not prove a hang, because a job's clocks pause while it waits for
    /// its plugin or for a person. So each time the shortest one passes, this checks that the
    /// daemon still answers.
    pub(super) fn outcome(&self, race: &Race) -> Result<Exit> {
        let Some(clock) = self.clock else { return race.outcome() };
        loop {
            if let Some(outcome) = race.outcome_within(clock.max(Duration::from_secs(1))) {
                return outcome;
            }
            if !self.is_settled() {
                self.impatient().check_alive().with_context(|| match self.job_if_launched() {
                    Some(job) => format!("lost sight of {}", job.id),
                    None => "cannot start the job".into(),
                })?;
            }
        }
    }
}
