//! The task that a job's work runs in, away from the actors' thread.

use std::panic::AssertUnwindSafe;

use futures::FutureExt as _;
use outlast_protocol::{Answer, Ending, QuestionKind, lifecycle::Event, text};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument as _, Span};

use super::{Command, Onset};
use crate::{BoxError, Context, Durable, Work, error, threads::Executors};

pub(super) fn spawn(
    executors: &Executors,
    Work { spec, run, executor }: Work,
    onset: Onset,
    cx: Context,
    span: Span,
) -> AbortOnDropHandle<()> {
    let executor = match executor {
        _ if spec.self_governed => executors.prompt.clone(),
        own => own.unwrap_or_else(|| executors.tools.clone()),
    };
    let reporter = Reporter(Some(cx.clone()));
    let is_new = onset.is_new();
    // The task lasts as long as its job, so it holds only what it needs, and boxes what is rare.
    let permission = match onset {
        Onset::Lost(why) => {
            let report = async { reporter.report(Event::Lost(why)) };
            return AbortOnDropHandle::new(executor.spawn(report));
        }
        Onset::Ask(prompt) => Some(await_permission(cx.clone(), prompt, spec.durable).boxed()),
        _ => None,
    };
    let graceful = spec.graceful;
    let work = async move {
        if let Some(permission) = permission
            && let Some(refused) = permission.await?
        {
            return Ok(*refused);
        }
        if let Some(cause) = cx.stop_cause().filter(|_| is_new) {
            return Ok(Ending::stopped(cause));
        }
        let running = run(cx.clone());
        if graceful {
            return running.await;
        }
        until_stopped(&cx, running).await.unwrap_or_else(|stopped| Ok(*stopped))
    };
    let task = AssertUnwindSafe(work).catch_unwind().map(|outcome| {
        reporter.report(Event::Finished(match outcome {
            Ok(Ok(ending)) => ending,
            Ok(Err(failure)) => Ending::failed(error::describe(&failure)),
            Err(panic) => Ending::failed(format!("the tool {}", text::describe_panic(&*panic))),
        }));
    });
    AbortOnDropHandle::new(executor.spawn(task.instrument(span)))
}

/// Asks a person. Gives the job's ending, unless it may run.
async fn await_permission(
    cx: Context,
    prompt: String,
    durable: Option<Durable>,
) -> Result<Option<Box<Ending>>, BoxError> {
    match until_stopped(&cx, cx.put_question(QuestionKind::Permission, &prompt, None)).await {
        Err(stopped) => return Ok(Some(stopped)),
        Ok(Ok(Answer::Allow)) => {}
        Ok(Ok(_)) => return Ok(Some(Box::new(Ending::failed("permission was denied")))),
        Ok(Err(error)) => return Err(error.into()),
    }
    if let Some(durable) = durable {
        cx.checkpoint(durable).await?;
    }
    Ok(None)
}

/// Awaits `future`, unless a stop comes first and drops it.
async fn until_stopped<T>(cx: &Context, future: impl Future<Output = T>) -> Result<T, Box<Ending>> {
    tokio::select! {
        biased;
        output = future => Ok(output),
        cause = cx.stop_requested() => Err(Box::new(Ending::stopped(cause))),
    }
}

/// Tells the Job actor what became of the task, even if its executor drops it.
struct Reporter(Option<Context>);

impl Reporter {
    fn report(mut self, event: Event) {
        if let Some(cx) = self.0.take() {
            cx.0.tell(Command::Lifecycle(event));
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if let Some(cx) = self.0.take() {
            cx.0.tell(Command::Lifecycle(Event::Lost("the executor that ran it shut down".into())));
        }
    }
}
