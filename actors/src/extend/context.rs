//! What running work can do.

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use outlast_protocol::{
    Answer, Caller, Clocks, Durable, JobId, Marker, NoticeKind, Progress, QuestionKind, SessionId,
    StopCause, Timestamp, depth, lifecycle::Update, text,
};
use outlast_storage::LogWriter;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{
    Call, Error, JobHandle, Receipt, Runtime, Session,
    actor::{
        self,
        mail::{Command, Event, JobAddress, request},
    },
    link::Link,
    messages::Start,
};

/// How many inputs may wait for the work to take them.
const MAX_UNREAD_INPUTS: usize = 64;

type InputQueue = (mpsc::Sender<Input>, tokio::sync::Mutex<mpsc::Receiver<Input>>);

/// Why a job's future is being started: as new work, or to resume work after a restart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StartKind {
    New,
    AfterShutdown,
    AfterCrash,
}

/// A job, as its own work sees it. Once the job has ended, nothing done here changes it.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Shared>);

/// What the work and its Job actor share.
pub(crate) struct Shared {
    link: Link,
    actor: JobAddress,
    id: JobId,
    session: SessionId,
    caller: Arc<Caller>,
    clocks: Clocks,
    answer_by: Option<Duration>,
    start_kind: StartKind,
    stop: SetOnce<StopCause>,
    /// Cancelled when the job is released. A job that is not held has none.
    hold: Option<CancellationToken>,
    /// `Some` from when the actor is told of activity until it looks, with the latest progress if
    /// there is any. So however fast the work reports, the mailbox holds only one such message.
    activity: Mutex<Option<Option<Progress>>>,
    log: Mutex<Option<Box<LogWriter>>>,
    is_over: AtomicBool,
    input: Option<Box<InputQueue>>,
}

impl Shared {
    pub(crate) fn signal(&self, cause: StopCause) {
        let _ = self.stop.set(cause);
    }

    pub(crate) fn release(&self) {
        self.hold.iter().for_each(CancellationToken::cancel);
    }

    pub(crate) fn take_progress(&self) -> Option<Progress> {
        self.activity.lock().take().flatten()
    }

    pub(crate) fn close(&self) {
        self.is_over.store(true, Ordering::Release);
    }

    /// Sends a command to the Job actor, unless that has already dropped the work.
    pub(crate) fn tell(&self, command: impl Into<Command>) {
        if !self.is_over.load(Ordering::Acquire) {
            self.actor.do_send(command.into());
        }
    }

    pub(crate) fn pass_input(&self, input: Input) {
        let id = self.id;
        let Some((inputs, _)) = self.input.as_deref() else {
            let why = format!("{id} takes no input: it was not started with stdin or a terminal");
            return input.reply(Err(Error::Conflict(why)));
        };
        if let Err(refused) = inputs.try_send(input) {
            refused.into_inner().reply(Err(Error::Limit(format!("{id} is not taking input now"))));
        }
    }
}

impl Context {
    pub(crate) const MAX_PROMPT_BYTES: usize = 8 << 10;

    pub(crate) fn new(
        link: Link,
        actor: JobAddress,
        marker: &Marker,
        caller: Arc<Caller>,
        answer_by: Option<Duration>,
        start_kind: StartKind,
        accepts_input: bool,
    ) -> Self {
        let input = accepts_input.then(|| mpsc::channel(MAX_UNREAD_INPUTS));
        Self(Arc::new(Shared {
            link,
            actor,
            id: marker.job.id,
            session: marker.job.session.clone(),
            caller,
            clocks: marker.clocks,
            answer_by,
            start_kind,
            stop: SetOnce::new(),
            hold: marker.is_held().then(CancellationToken::new),
            activity: Mutex::default(),
            log: Mutex::default(),
            is_over: AtomicBool::new(false),
            input: input.map(|(sender, receiver)| Box::new((sender, receiver.into()))),
        }))
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.0.id
    }

    /// The job's session. This handle does not keep the runtime open.
    pub fn session(&self) -> Session {
        Session::new(Runtime::borrowed(self.0.link.clone()), self.0.session.clone())
    }

    /// The calling process's surroundings.
    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// The job's clocks.
    pub fn clocks(&self) -> Clocks {
        self.0.clocks
    }

    /// How long is left of the call's [`detach_within`](Call::detach_within), if it has one. Work
    /// that is barred from the background should return before that.
    pub fn time_to_answer(&self) -> Option<Duration> {
        self.0.answer_by.map(|at| at.saturating_sub(self.0.link.steady()))
    }

    /// Whether this is resumed work that a crash cut off. It is `false` for new work, and for work
    /// that an orderly shutdown had set aside.
    pub fn follows_crash(&self) -> bool {
        self.0.start_kind == StartKind::AfterCrash
    }

    /// The directory for the job's files, which is pruned with it. Create it before using it.
    pub fn directory(&self) -> PathBuf {
        self.0.link.store.directory().job(self.0.id)
    }

    /// The file of the job's output, in [`directory`](Self::directory).
    pub fn log_path(&self) -> PathBuf {
        self.0.link.store.directory().log(self.0.id)
    }

    /// Reports progress, which resets the idle timeout. It is cheap enough for a tight loop.
    pub fn progress(&self, progress: impl Into<Progress>) {
        self.note_activity(Some(progress.into()));
    }

    /// Adds to the job's output, which is kept whatever the ending, and resets the idle timeout.
    pub fn write(&self, output: impl AsRef<[u8]>) -> std::io::Result<()> {
        let mut log = self.0.log.lock();
        if self.0.is_over.load(Ordering::Acquire) {
            return Ok(());
        }
        let log = match &mut *log {
            Some(log) => log,
            None => {
                fs::create_dir_all(self.directory())?;
                let opened = LogWriter::open(&self.log_path(), LogWriter::DEFAULT_CAP)?;
                self.0.tell(Event::Update(Update::Log(self.log_path())));
                log.insert(Box::new(opened))
            }
        };
        log.write(output.as_ref())?;
        self.note_activity(None);
        Ok(())
    }

    fn note_activity(&self, progress: Option<Progress>) {
        let mut activity = self.0.activity.lock();
        if activity.is_none() {
            self.0.tell(Command::Activity);
        }
        *activity = Some(progress.or(activity.take().flatten()));
    }

    /// Resolves once the progress and output that were reported through this context show on the
    /// job.
    pub async fn flush(&self) {
        let _ = request(&self.0.actor, self.0.id, Command::Flush).await;
    }

    /// Whether the job still waits for its [queue](crate::Spec::queue) or for other jobs.
    pub fn is_held(&self) -> bool {
        self.0.hold.as_ref().is_some_and(|hold| !hold.is_cancelled())
    }

    /// Resolves when the job is no longer [held](Self::is_held), and may run. If the job is stopped
    /// while it waits, this never resolves, so await [`stop_requested`](Self::stop_requested)
    /// beside it.
    pub async fn released(&self) {
        if let Some(hold) = &self.0.hold {
            hold.cancelled().await;
        }
    }

    /// Shows the job as `waiting` until [`began_elsewhere`](Self::began_elsewhere) is called. Use
    /// it while the work waits on another machine, such as in a scheduler's queue. `what` names
    /// what it waits for.
    pub fn waits_elsewhere(&self, what: &str) {
        self.0.tell(Event::Update(Update::WaitsElsewhere(text::one_line(what, 200))));
    }

    /// Ends the wait that [`waits_elsewhere`](Self::waits_elsewhere) began. The job's elapsed time
    /// counts from `at`.
    pub fn began_elsewhere(&self, at: Timestamp) {
        self.0.tell(Event::Update(Update::BeganElsewhere(at)));
    }

    /// Reports that the job's [machine](crate::Spec::remote) cannot be reached, and why. Call it
    /// with `None` when the machine can be reached again.
    pub fn set_out_of_reach(&self, why: Option<&str>) {
        self.0.tell(Event::Update(Update::OutOfReach(why.map(|why| text::one_line(why, 1000)))));
    }

    /// Resolves when the job is asked to stop. See [`Spec::graceful`](crate::Spec::graceful).
    pub async fn stop_requested(&self) -> StopCause {
        *self.0.stop.wait().await
    }

    /// Why the job was asked to stop, if it was. This is for loops that never await.
    pub fn stop_cause(&self) -> Option<StopCause> {
        self.0.stop.get().copied()
    }

    /// Launches a nested call: a child job that is never detached on its own, has no notice, and is
    /// stopped when this job ends.
    ///
    /// Some calls report another job's ending, as a `jobs` wait does, and withhold that job's
    /// notice. Awaiting the handle makes this job the one that withholds it. The notice is
    /// acknowledged only if this job's own result contains the nested result and reaches its
    /// reader. Otherwise it is offered as usual.
    pub async fn call(&self, call: impl Into<Call>) -> Result<JobHandle, Error> {
        let mut call = call.into().nested_in(self.0.id);
        call.options.caller.get_or_insert_with(|| self.0.caller.clone());
        let start = Start::new(self.0.session.clone(), call);
        Ok(start.send(&self.0.link).await?.nested_in(self.clone()))
    }

    /// Asks the root session's person for a value. Until the answer comes, the clocks of this job
    /// and of those that wait on it stand still.
    ///
    /// `schema` tells the person, or their host's form, what is wanted. The runtime does not check
    /// the answer against it: the work must, and can ask again if it does not fit.
    pub async fn ask(&self, prompt: &str, schema: Option<Value>) -> Result<Answer, Error> {
        if let Some(schema) = &schema {
            depth::check("the schema", schema).map_err(Error::Invalid)?;
        }
        let Shared { link, id, actor, .. } = &*self.0;
        actor::ask(link, (*id, actor), QuestionKind::Elicitation, prompt, schema).await
    }

    /// Pauses the job's clocks, as an open question does, until the returned guard is dropped. Use
    /// it when the work waits for a person without going through [`ask`](Self::ask).
    pub async fn pause_clocks(&self) -> Result<impl Drop + Send + Sync + use<>, Error> {
        actor::pause_clocks(&self.0.link, self.0.id).await
    }

    /// Tells the session something while the job goes on, and resolves once that is on disk.
    ///
    /// Number these notices upwards. One whose number was already used is dropped, so work that is
    /// followed again after a restart can replay them all. The kinds `Completed` and `Question` are
    /// the runtime's own, and are refused.
    pub async fn notify(&self, number: u32, kind: NoticeKind, detail: String) -> Result<(), Error> {
        if matches!(kind, NoticeKind::Completed | NoticeKind::Question) {
            return Err(Error::Invalid(format!(
                "only the runtime posts a notice of the kind {kind}"
            )));
        }
        request(&self.0.actor, self.0.id, |reply| Event::Checkpoint(None, reply)).await?;
        request(&self.0.actor, self.0.id, |reply| Command::Notify { number, kind, detail, reply })
            .await
    }

    /// Records how to find the work after a restart, and resolves once that is on disk.
    pub async fn checkpoint(&self, durable: Durable) -> Result<(), Error> {
        request(&self.0.actor, self.0.id, |reply| Event::Checkpoint(Some(durable), reply))
            .await
            .map(drop)
    }

    /// Lets the launch of work that [confirms its start](crate::Spec::confirms_start) be answered.
    pub fn started(&self) {
        self.0.tell(Event::Started);
    }

    /// The next input sent to the job. It never comes without
    /// [`Spec::accepts_input`](crate::Spec::accepts_input).
    pub async fn input(&self) -> Input {
        if let Some((_, inputs)) = self.0.input.as_deref()
            && let Some(input) = inputs.lock().await.recv().await
        {
            return input;
        }
        std::future::pending().await
    }

    /// Makes `receipt` part of this job's result: it is acknowledged when that reaches the
    /// foreground caller, and released if it never does.
    pub fn hand_over(&self, receipt: Receipt) {
        self.0.tell(Command::HandOver(receipt, None));
    }

    /// As [`hand_over`](Self::hand_over), for a job whose result only repeats what those notices
    /// say. If its caller is lost, the session gets those notices, and none for this job.
    pub fn relay(&self, receipt: Receipt) {
        if !receipt.is_empty() {
            self.0.tell(Event::Update(Update::Relay));
            self.hand_over(receipt);
        }
    }
}

/// Text sent to a job, whose sender waits for [`reply`](Self::reply).
#[derive(Debug)]
#[non_exhaustive]
pub struct Input {
    /// The text, exactly.
    pub text: String,
    /// Whether the input ends after it.
    pub eof: bool,
    /// Whether the text is what an xterm sends for one [key](crate::JobHandle::press).
    pub is_key: bool,
    pub(crate) reply: oneshot::Sender<Result<(), Error>>,
}

impl Input {
    /// Tells the sender that the input was taken, or why none of it was: [`Error::Limit`] if there
    /// may be room later, and [`Error::Conflict`] if there never will.
    pub fn reply(self, outcome: Result<(), Error>) {
        let _ = self.reply.send(outcome);
    }
}
