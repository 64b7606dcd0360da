//! Delivering a job's ending. Every ending takes the same steps: its result and notice are put
//! together, the session stores them, and only then is the job shown as ended.

use std::{mem, sync::Arc};

use outlast_protocol::{StopCause, lifecycle::Delivery, text::Cleaned, wire::event};
use outlast_storage::{CrashPoint, LogReader};
use tokio::sync::oneshot;

use super::{Command, Ctx, Event, JobActor, JobRef, Mail};
use crate::{actor::mail::Drain, messages::Completed};

impl JobActor {
    pub(super) fn stop_descendants(&mut self) {
        let (dependants, actor) =
            (self.link.supervisor.send(Drain(self.id())), self.address.clone());
        self.spawn(async move {
            let stop = StopCause::ParentEnded.into();
            let _ = JobRef::stop_all(&dependants.await.unwrap_or_default(), &stop).await;
            actor.do_send(Command::from(Event::DescendantsGone));
        });
    }

    pub(super) fn deliver(&mut self, delivery: Arc<Delivery>, ctx: &mut Ctx) {
        self.asking.clear();
        let light = delivery.is_light().then(|| complete(&delivery));
        // An ending that is not stored has nothing to wait for. The session still gets it before
        // any mail from those who see it.
        if let Some(completed) = light.clone().filter(|it| !it.0.is_stored()) {
            self.session.tell(Mail::Completed(completed.clone(), oneshot::channel().0));
            return self.delivered(completed, ctx);
        }
        let (link, session, actor) =
            (self.link.clone(), self.session.clone(), self.address.clone());
        self.spawn(async move {
            let completed = match light {
                Some(completed) => Ok(completed),
                None => link.executors.blocking(move || complete(&delivery)).await,
            };
            let Ok(completed) = completed else { return };
            // If the Session actor panics, it drops the reply. Sending the ending again is
            // harmless.
            while session.request(|reply| Mail::Completed(completed.clone(), reply)).await.is_err()
            {
                tokio::time::sleep(super::AFTER_PANIC).await;
            }
            actor.do_send(Command::Delivered(completed));
        });
    }

    pub(super) fn delivered(&mut self, completed: Completed, ctx: &mut Ctx) {
        tracing::debug!(state = %completed.job().state, "ended");
        // A claim that is not passed on to the caller is dropped here, so its notice is offered
        // again.
        for (receipt, excerpt) in mem::take(&mut self.handed_over) {
            if let Some(caller) = self.caller.upgrade()
                && completed.0.passes_on(excerpt.as_ref())
            {
                caller.add(receipt);
            }
        }
        self.link.emit(|| event::job(completed.job().clone()));
        self.retire(Ok(completed), ctx);
        CrashPoint::EndingShown.reach();
    }
}

fn complete(delivery: &Delivery) -> Completed {
    let unreadable = |error| Cleaned::from_text(&format!("[The log cannot be read: {error}]"));
    let read = |log: LogReader| match &delivery.ending.whole_log {
        Some(text) => (Cleaned::from_raw(text.as_bytes(), false), text.len() as u64),
        None => (log.tail().unwrap_or_else(unreadable), log.disk_bytes()),
    };
    let (logged, bytes) =
        delivery.marker.job.log_path.as_deref().map(LogReader::new).map(read).unzip();
    let mut completion = delivery.complete(logged);
    completion.disk_bytes += bytes.unwrap_or(0);
    Completed(Arc::new(completion))
}
