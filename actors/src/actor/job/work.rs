//! Starting a job's work, finding it again, and letting go of it. The work itself runs on one of
//! the executors in `threads.rs`.

use std::panic::AssertUnwindSafe;

use futures::{FutureExt as _, future};
use outlast_protocol::{
    Durable, Ending, Notice, NoticeKind, StopCause,
    internal::NoticeInternals as _,
    lifecycle::{Found, Update},
    text,
};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument as _;

use super::{Command, Ctx, Event, JobActor, Mail, Prepared, Reply};
use crate::{Context, Error, Input, Recovery, Work, error, extend::StartKind};

impl JobActor {
    pub(super) fn start_work(&mut self, ctx: &mut Ctx) {
        match (self.prepared.take(), &self.context) {
            (Some(prepared), _) => self.run(*prepared, None, StartKind::New),
            (None, Some(_)) => {}
            (None, None) => self.feed(Event::Lost("its actor panicked".into()), ctx),
        }
    }

    pub(super) fn follow(&mut self, stop: Option<StopCause>, follows_crash: bool) {
        let start_kind =
            if follows_crash { StartKind::AfterCrash } else { StartKind::AfterShutdown };
        if let Some(prepared) = self.prepared.take() {
            self.run(*prepared, stop, start_kind);
        }
    }

    fn run(&mut self, work: Prepared, stop: Option<StopCause>, start_kind: StartKind) {
        tracing::debug!("started");
        let (actor, marker) = (self.address.clone(), self.lifecycle.marker());
        let Prepared { work: Work { spec, run, executor }, caller, answer_by, .. } = work;
        let link = self.link.clone();
        let cx =
            Context::new(link, actor, marker, caller, answer_by, start_kind, spec.accepts_input);
        stop.into_iter().for_each(|cause| cx.0.signal(cause));
        self.context = Some(cx.clone());

        let executor = match executor {
            _ if spec.never_blocks => self.link.executors.prompt.clone(),
            own => own.unwrap_or_else(|| self.link.executors.tools.clone()),
        };
        // The task lasts as long as its job, so it holds only what it needs.
        let (graceful, reporter) = (spec.graceful, Reporter(Some(cx.clone())));
        let is_held_here = cx.is_held() && !spec.governance.confirms_start;
        let work = async move {
            if is_held_here {
                future::select(Box::pin(cx.released()), Box::pin(cx.stop_requested())).await;
            }
            let has_not_begun = start_kind == StartKind::New || is_held_here;
            if let Some(cause) = cx.stop_cause().filter(|_| has_not_begun) {
                let mut ending = Ending::stopped(cause);
                ending.never_ran = true;
                return Ok(ending);
            }
            let running = run(cx.clone());
            tokio::select! {
                biased;
                outcome = running => outcome,
                cause = cx.stop_requested(), if !graceful => Ok(Ending::stopped(cause)),
            }
        };
        let task = AssertUnwindSafe(work).catch_unwind().map(|outcome| {
            reporter.report(Event::Finished(match outcome {
                Ok(Ok(ending)) => ending,
                Ok(Err(failure)) => Ending::failed(error::describe(&failure)),
                Err(panic) => Ending::failed(format!("the tool {}", text::describe_panic(&*panic))),
            }));
        });
        self.task =
            Some(AbortOnDropHandle::new(executor.spawn(task.instrument(self.span.clone()))));
    }

    pub(super) fn drop_work(&mut self) {
        // The context is closed first. Otherwise dropping the task would report the work as lost.
        self.context.take().into_iter().for_each(|cx| cx.0.close());
        (self.task, self.prepared) = (None, None);
    }

    pub(super) fn search(&mut self, durable: Durable, ctx: &mut Ctx) {
        let Some(recoverer) = self.link.settings.recoverers.get(durable.kind()).cloned() else {
            let why = format!("no recoverer is registered for its kind, {:?}", durable.kind());
            return self.feed(Event::Found(Found::NoRecoverer(why)), ctx);
        };
        let (mut job, actor) = (self.lifecycle.job().clone(), self.address.clone());
        job.error = None;
        let directory = self.link.store.directory().job(job.id);
        // The recoverer runs on the tools' threads, where a slow one cannot delay another job's
        // ending.
        let asked = self.link.executors.tools.spawn_blocking(move || {
            recoverer.recover(&job, &durable, &directory).map_err(|cause| error::describe(&cause))
        });
        self.spawn(async move {
            let (found, work) = match asked.await.unwrap_or(Err("its recoverer panicked".into())) {
                Ok(Recovery::Resume(work)) => (Found::Running(work.spec.governance), Some(work)),
                Ok(Recovery::Ended(ending)) => (Found::Ended(ending), None),
                Ok(Recovery::Lost(why)) => (Found::Lost(why), None),
                Err(why) => {
                    tracing::warn!(why, "a job cannot be recovered yet");
                    (Found::Failed(why), None)
                }
            };
            actor.do_send(Command::Found(found, work.map(Box::new)));
        });
    }

    pub(super) fn found(&mut self, found: Found, work: Option<Box<Work>>, ctx: &mut Ctx) {
        self.prepared = work.map(|work| {
            let caller = self.link.no_caller.clone();
            Box::new(Prepared { work: *work, caller, permission: None, answer_by: None })
        });
        self.feed(Event::Found(found), ctx);
    }

    /// Makes `task` the one thing that the job waits for. It runs on the actors' thread.
    pub(super) fn spawn(&mut self, task: impl Future<Output = ()> + 'static) {
        self.task =
            Some(AbortOnDropHandle::new(actix_rt::spawn(task.instrument(self.span.clone()))));
    }

    pub(super) fn note_activity(&mut self, ctx: &mut Ctx) {
        let progress = self.context.as_ref().and_then(|cx| cx.0.take_progress());
        self.update(Update::Activity(progress), ctx);
    }

    pub(super) fn notify(&self, number: u32, kind: NoticeKind, detail: &str, reply: Reply<()>) {
        let (job, actor) = (self.status.borrow().snapshot(), self.address.clone());
        let notice = Notice::interim(&job, number, kind, detail);
        let (posted, answer) = oneshot::channel();
        self.session.tell(Mail::Post(Box::new((job, Some(number), notice)), posted));
        actix_rt::spawn(async move {
            let posted = answer.await.unwrap_or(Err(Error::ShutDown));
            if posted.is_ok() && kind == NoticeKind::Ready {
                actor.do_send(Command::from(Event::Update(Update::Ready)));
            }
            let _ = reply.send(posted);
        });
    }

    pub(super) fn pass_input(&self, input: Input) {
        match &self.context {
            Some(cx) => cx.0.pass_input(input),
            None => {
                let why = format!("{} takes no input: it cannot be followed", self.id());
                input.reply(Err(Error::Conflict(why)));
            }
        }
    }
}

/// Tells the Job actor what became of the task, even if its executor drops it.
struct Reporter(Option<Context>);

impl Reporter {
    fn report(mut self, event: Event) {
        if let Some(cx) = self.0.take() {
            cx.0.tell(event);
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if let Some(cx) = self.0.take() {
            cx.0.tell(Event::Lost("the executor that ran it shut down".into()));
        }
    }
}
