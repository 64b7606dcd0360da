//! The lease through which an owner keeps its job alive and reports on it.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt as _;
use outlast_actors::{
    Answer, Context, Ending, Error, Job, JobHandle, JobState, Outcome, Progress, Receipt,
    StopCause, units::format_duration,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use super::{Terms, check_owner_ended, questions::Questions};

/// If a timer fires this late, the machine or this process was suspended.
const STANDSTILL: Duration = Duration::from_millis(250);

/// One owner's hold on its job.
pub struct Lease {
    cx: Context,
    terms: Terms,
    /// How many renewals are open. Each change starts the period again.
    renewals: watch::Sender<usize>,
    /// The ending that the owner has reported.
    said: watch::Sender<Option<Ending>>,
    questions: Questions,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The owner is also the job's caller. This handle keeps the call open between its requests.
    caller: Option<JobHandle>,
    /// What a waiting renewal last told the owner.
    told: News,
    /// How many bytes of output have been taken.
    written: u64,
    pause: Option<Box<dyn Send>>,
    is_closed: bool,
}

/// The changes that an owner must act on.
#[derive(Default, Clone, Copy, PartialEq)]
struct News {
    is_detached: bool,
    is_stopping: bool,
}

impl News {
    fn of(job: &Job) -> Self {
        Self { is_detached: job.background, is_stopping: job.state == JobState::Stopping }
    }
}

impl Lease {
    pub(super) async fn new(cx: Context, terms: Terms) -> Result<Self, Error> {
        let job = cx.session().runtime().job_handle(cx.id()).await?;
        let written = if job.job().log_path.is_some() { job.log_end().await? } else { 0 };
        Ok(Self {
            cx,
            terms,
            renewals: watch::Sender::default(),
            said: watch::Sender::default(),
            questions: Questions::new(),
            state: Mutex::new(State { written, ..State::default() }),
        })
    }

    pub(super) fn is_for(&self, token: &str) -> bool {
        self.terms.token == token
    }

    pub(super) fn set_caller(&self, caller: JobHandle) {
        let mut state = self.state.lock();
        if !state.is_closed {
            state.told.is_detached = caller.job().background;
            state.caller = Some(caller);
        }
    }

    /// Drops the caller's handle, so that an ending which no reply has delivered becomes a notice.
    pub(super) fn close(&self) {
        *self.state.lock() = State { is_closed: true, ..State::default() };
        self.questions.withdraw_all();
    }

    /// Waits for the ending that the owner reports, or for the lease to lapse.
    pub(super) async fn ending(&self) -> Ending {
        let mut said = self.said.subscribe();
        tokio::select! {
            biased;
            _ = said.wait_for(Option::is_some) => {}
            () = self.lapse() => {}
        }
        let lapsed = || match self.cx.stop_cause() {
            Some(cause) => Ending::abandoned(cause),
            None => Ending::interrupted(format!(
                "the program that ran it was not heard from for {}",
                format_duration(self.terms.period)
            )),
        };
        self.said.borrow().clone().unwrap_or_else(lapsed)
    }

    /// Resolves after a whole period with no renewal, during which this process was awake.
    async fn lapse(&self) {
        let (mut renewals, mut silence) = (self.renewals.subscribe(), Duration::ZERO);
        let step = (self.terms.period / 4).min(Duration::from_secs(1));
        while silence < self.terms.period {
            let _ = renewals.wait_for(|&open| open == 0).await;
            let began = Instant::now();
            let is_silent = tokio::time::timeout(step, renewals.changed()).await.is_err();
            let was_awake = began.elapsed() < step + STANDSTILL;
            silence = if is_silent && was_awake { silence + step } else { Duration::ZERO };
        }
    }

    /// Begins a renewal. The lease cannot lapse until one period after the result is dropped.
    pub async fn renew(self: Arc<Self>) -> Result<Renewing, Error> {
        self.renewals.send_modify(|open| *open += 1);
        let lease = Open(self);
        let known = lease.0.state.lock().caller.clone();
        let job = match known {
            Some(job) => job,
            // The runtime has restarted. Rejoining puts a foreground call back in the foreground.
            None => {
                let session = lease.0.cx.session();
                let job = session.runtime().job_handle(lease.0.cx.id()).await?.rejoin().await?;
                let mut state = lease.0.state.lock();
                state.caller = (!state.is_closed).then(|| job.clone());
                job
            }
        };
        Ok(Renewing { lease, job })
    }
}

/// Counts as one open renewal.
struct Open(Arc<Lease>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.renewals.send_modify(|open| *open -= 1);
    }
}

/// What an owner can do while it renews its lease.
pub struct Renewing {
    lease: Open,
    job: JobHandle,
}

impl Renewing {
    /// Reports progress.
    pub fn progress(&self, progress: Progress) {
        self.lease.0.cx.progress(progress);
    }

    /// Adds to the job's output. `offset` is where `output` begins in all that the owner has
    /// written. If it is given, a repeated request adds nothing twice.
    pub fn write(&self, output: &[u8], offset: Option<u64>) -> Result<(), Error> {
        let mut state = self.lease.0.state.lock();
        let offset = offset.unwrap_or(state.written);
        let known = usize::try_from(state.written.saturating_sub(offset)).unwrap_or(usize::MAX);
        if let Some(new @ [_, ..]) = output.get(known..) {
            let cannot = |why| Error::Storage(format!("cannot write the job's output: {why}"));
            self.lease.0.cx.write(new).map_err(cannot)?;
            state.written = offset.saturating_add(output.len() as u64);
        }
        Ok(())
    }

    /// Stops the clocks while the owner waits on a person, or starts them again.
    pub async fn set_paused(&self, is_paused: bool) -> Result<(), Error> {
        let lease = &self.lease.0;
        let pause = if is_paused { Some(lease.cx.pause_clocks().await?) } else { None };
        lease.state.lock().pause = pause.map(|pause| Box::new(pause) as _);
        Ok(())
    }

    /// Asks a person, unless the question with this `id` has been asked. It resolves once the
    /// question shows. [`answer`](Self::answer) has the answer.
    pub async fn ask(&self, id: &str, prompt: String, schema: Option<Value>) -> Result<(), Error> {
        let (lease, before) = (&self.lease.0, self.job.job().questions);
        if lease.questions.ask(&lease.cx, id, prompt, schema)? {
            let shows =
                |job: Job| std::future::ready(job.questions.iter().any(|it| !before.contains(it)));
            tokio::select! {
                _ = self.job.updates().any(shows) => {}
                () = lease.questions.answered(id) => {}
            }
        }
        Ok(())
    }

    /// The answer to the question with this `id`, if it has come.
    pub fn answer(&self, id: &str) -> Result<Option<Answer>, Error> {
        self.lease.0.questions.answer(id)
    }

    /// Withdraws the question with this `id`, or forgets its answer.
    pub fn withdraw(&self, id: &str) {
        self.lease.0.questions.withdraw(id);
    }

    /// Resolves when the job is detached or asked to stop, once for each of those. It also resolves
    /// when the job ends, or the question `asked` is answered.
    pub async fn news(&self, asked: Option<&str>) {
        let lease = &self.lease.0;
        let told = lease.state.lock().told;
        let changed = async {
            let mut updates = pin!(self.job.updates());
            while let Some(job) = updates.next().await {
                if News::of(&job) != told {
                    return lease.state.lock().told = News::of(&job);
                }
            }
        };
        tokio::select! {
            () = changed => {}
            () = lease.questions.answered(asked.unwrap_or_default()), if asked.is_some() => {}
        }
    }

    /// Returns the job's current state. It is a conflict if the job ended without its owner
    /// reporting that.
    pub async fn job(&self) -> Result<Job, Error> {
        self.lease.0.cx.flush().await;
        let job = self.job.job();
        check_owner_ended(&job).map(|()| job)
    }

    /// The ending of work that its owner has stopped, whether or not it was asked to.
    pub fn stopped(&self) -> Ending {
        Ending::stopped(self.lease.0.cx.stop_cause().unwrap_or(StopCause::Cancel))
    }

    /// Ends the job, and resolves once that is on disk. Only the first ending counts. For a
    /// foreground call, the receipt holds the notice back while the owner delivers the result
    /// itself.
    pub async fn end(self, mut ending: Ending) -> Result<(Outcome, Receipt), Error> {
        // A job shows as stopping while its stop is being written to disk, and the work is given the
        // cause only afterwards. An owner that stops in between would turn a timeout into a cancel.
        if ending.state() == JobState::Cancelled && self.job.job().state == JobState::Stopping {
            tokio::select! {
                cause = self.lease.0.cx.stop_requested() => {
                    let result = ending.result.take();
                    ending = Ending::stopped(cause);
                    ending.result = result;
                }
                _ = self.job.ended() => {}
            }
        }
        self.lease.0.said.send_modify(|said| *said = said.take().or(Some(ending)));
        check_owner_ended(&self.job.ended().await?.job)?;
        self.job.settle().await
    }
}
