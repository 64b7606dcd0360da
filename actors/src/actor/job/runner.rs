//! The task that a job's work runs in, away from the actors' thread.

use std::panic::AssertUnwindSafe;

use futures::FutureExt as _;
use outlast_protocol::{Answer, Ending, QuestionKind, lifecycle::Event};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument as _, Span};

use super::{Command, Onset};
use crate::{BoxError, Context, Work, error, threads::Executors};

pub(super) fn spawn(
    executors: &Executors,
    mut work: Work,
    onset: Onset,
    cx: Context,
    span: Span,
) -> AbortOnDropHandle<()> {
    let executor = match work.executor.take() {
        _ if work.spec.self_governed => executors.prompt.clone(),
        own => own.unwrap_or_else(|| executors.tools.clone()),
    };
    let reporter = Reporter(Some(cx.clone()));
    let task = async move {
        if let Onset::Lost(why) = onset {
            return reporter.report(Event::Lost(why));
        }
        let ending = match AssertUnwindSafe(run(work, onset, cx)).catch_unwind().await {
            Ok(Ok(ending)) => ending,
            Ok(Err(failure)) => Ending::failed(error::describe(&failure)),
            Err(panic) => Ending::failed(format!("the tool {}", error::describe_panic(&*panic))),
        };
        reporter.report(Event::Finished(ending));
    };
    AbortOnDropHandle::new(executor.spawn(task.instrument(span)))
}

async fn run(work: Work, onset: Onset, cx: Context) -> Result<Ending, BoxError> {
    let is_new = matches!(onset, Onset::Allowed | Onset::Ask(_));
    if let Onset::Ask(prompt) = onset {
        let asked = Box::pin(cx.put_question(QuestionKind::Permission, &prompt, None));
        match until_stopped(&cx, asked).await {
            Err(stopped) => return Ok(*stopped),
            Ok(Ok(Answer::Allow)) => {}
            Ok(answer) => {
                return answer.map(|_| Ending::failed("permission was denied")).map_err(Into::into);
            }
        }
        if let Some(durable) = work.spec.durable {
            Box::pin(cx.checkpoint(durable)).await?;
        }
    }
    if let Some(cause) = cx.stop_cause().filter(|_| is_new) {
        return Ok(Ending::stopped(cause));
    }
    let running = (work.run)(cx.clone());
    if work.spec.graceful {
        return running.await;
    }
    until_stopped(&cx, running).await.unwrap_or_else(|stopped| Ok(*stopped))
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
