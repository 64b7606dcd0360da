//! While a job goes on: durable before visible, never run twice, and no stop without a reason.

use std::time::Duration;

use outlast_protocol::{
    StopCause,
    lifecycle::{Effect, Event, Found, Update},
};

use super::{LifeFacts, is_past};
use crate::{
    step::Kind,
    world::{Job, Request, Task, World},
};

impl World<'_> {
    pub(crate) fn watch_restart(&mut self, damaged: Option<usize>) {
        self.host.notices.announced = self.ledger.inbox.iter().map(|notice| notice.id).collect();
        for job in Vec::from_iter(self.ledger.markers.keys().copied()) {
            let is_awaited = self.is_still_awaited(job, damaged);
            let Job { facts, parent, .. } = &mut self.jobs[job];
            let is_orphan = parent.is_some() && !is_awaited;
            let recorded = self.ledger.markers[&job].stop.as_ref().map(|stop| stop.cause);
            let is_unreachable = damaged == Some(job);
            facts.life = LifeFacts {
                is_unreachable,
                is_damaged: is_unreachable,
                is_orphan,
                must_stop: recorded.is_some() && !is_unreachable,
                reasons: recorded
                    .into_iter()
                    .chain(is_orphan.then_some(StopCause::ParentEnded))
                    .collect(),
                ..LifeFacts::default()
            };
            facts.was_recovered = true;
            facts.was_damaged |= is_unreachable;
            facts.owe_notice(true);
            self.count(is_unreachable, "damaged markers");
            self.count(recorded.is_some(), "stops that a restart took over");
        }
    }

    /// An event is about to be fed.
    pub(crate) fn watch_event(&mut self, job: usize, event: &Event<Request>) {
        let Job { facts, actor: Some(actor), call, work, .. } = &mut self.jobs[job] else { return };
        let (life, is_open) = (&mut facts.life, actor.lifecycle.is_open());
        match event {
            Event::Stop(stop) => {
                life.reasons.push(stop.cause);
                life.must_stop = true;
            }
            Event::Interrupt(stop) => {
                life.reasons.push(stop.cause);
                life.must_leave_foreground |= !actor.lifecycle.job().background;
            }
            Event::CallerLeft if !life.is_closing && !life.has_remote_caller => {
                life.reasons.push(StopCause::CallerLeft);
                life.must_leave_foreground |= !actor.lifecycle.job().background;
            }
            Event::Attend(caller, _) if is_open => {
                // If the job had lost its earlier callers, only this caller's terms count.
                if actor.lifecycle.job().background && !life.is_detached {
                    (life.has_remote_caller, life.answer_by) = (false, None);
                    facts.is_owed_notice = false;
                }
                life.has_remote_caller |= caller.is_remote;
                life.answer_by = life.answer_by.into_iter().chain(caller.answer_by).min();
                facts.owe_notice(caller.is_remote);
            }
            Event::Suspend(_) => life.is_closing = true,
            Event::Shutdown(_) => {
                life.is_closing = true;
                if call.kind == Kind::Plain || call.needs_permission && !work.has_begun {
                    life.reasons.push(StopCause::Shutdown);
                }
            }
            Event::Pause => life.pauses += 1,
            Event::Resume => life.pauses = life.pauses.saturating_sub(1),
            Event::Update(Update::Activity(_)) => facts.silence = Duration::ZERO,
            Event::Update(Update::Relay) => life.is_relay |= is_open,
            Event::Found(found) if is_open => {
                life.is_unreachable |= matches!(found, Found::NoRecoverer(_));
                let situation = match found {
                    Found::Running(_) => "recoveries that found the work running",
                    Found::Ended(_) => "recoveries that found the work ended",
                    Found::Lost(_) => "recoveries that found the work lost",
                    Found::Failed(_) => "recoveries that failed",
                    Found::NoRecoverer(_) => "recoveries with no recoverer",
                };
                self.count(true, situation);
            }
            _ => {}
        }
    }

    /// The lifecycle has taken an event, and its effects are still to come.
    pub(crate) fn watch_state(&mut self, job: usize) {
        let is_on_disk = self.is_on_disk(job);
        let is_let_down = self.jobs[job].after.is_some_and(|it| {
            let is_forgotten = !self.is_on_disk(it) && self.jobs[job].facts.was_recovered;
            self.jobs[it].actor.is_none() && (!self.has_succeeded(it) || is_forgotten)
        });
        let Job { facts, actor: Some(actor), call, parent, .. } = &mut self.jobs[job] else {
            return;
        };
        let (marker, call, parent) = (actor.lifecycle.marker().clone(), *call, *parent);
        let is_detached = marker.is_detached_deliberately();
        let was_detached = std::mem::replace(&mut facts.life.is_detached, is_detached);
        facts.owe_notice(is_detached);
        let can_never_run = is_let_down || facts.has_failed_write;
        let life = &mut facts.life;
        life.is_held = marker.is_held();
        life.is_launched = actor.lifecycle.is_launched();
        life.must_leave_foreground &= !marker.job.background;
        let stop = marker.stop.as_ref().map(|stop| stop.cause);
        let earlier = std::mem::replace(&mut life.stop, stop);
        let has_reason = match stop.filter(|_| earlier.is_none()) {
            None => true,
            Some(StopCause::Cancel) if marker.why_cancelled.is_some() => can_never_run,
            Some(StopCause::Timeout) => is_past(call.timeout, facts.run_time),
            Some(cause @ StopCause::IdleTimeout) => {
                is_past(call.idle_timeout, facts.silence) || life.reasons.contains(&cause)
            }
            Some(cause @ (StopCause::Cancel | StopCause::CallerLeft)) => {
                life.reasons.contains(&cause) && (life.must_stop || !is_detached)
            }
            Some(cause) => life.reasons.contains(&cause),
        };
        let is_promised = life.is_launched && marker.job.background;
        let is_nested_in_background = parent.is_some() && marker.job.background;
        let is_barred = parent.is_some() || call.foreground_only && !life.is_damaged;

        self.count(
            marker.why_cancelled.is_some() && earlier.is_none(),
            "jobs that could never run",
        );
        self.check(has_reason, "a job is stopped only for a reason");
        self.check(earlier.is_none() || earlier == stop, "the first stop counts");
        self.check(is_on_disk || !is_promised, "a background job is on disk before it is shown");
        self.check(is_detached || !was_detached, "a job that was detached stays so");
        self.check(!(is_barred && is_detached), "a job that is barred from it is never detached");
        self.check(!is_nested_in_background, "a nested call stays in the foreground");
        self.count(is_detached && !was_detached && !call.background, "detached jobs");
    }

    /// An effect is about to be performed.
    pub(crate) fn watch_effect(&mut self, job: usize, effect: &Effect<Request>) {
        let Job { facts, actor: Some(actor), call, work, .. } = &self.jobs[job] else {
            return self.check(matches!(effect, Effect::Reply(..)), "a refused job does nothing");
        };
        let (call, stored) = (*call, self.ledger.markers.get(&job));
        let (life, task) = (&facts.life, actor.task);
        let is_recorded = facts.was_recovered || stored.is_some();
        let is_allowed = !call.needs_permission
            || facts.is_allowed && stored.is_some_and(|marker| !marker.awaits_permission);
        let is_stop_stored =
            !facts.is_unharmed() || stored.is_none_or(|marker| marker.stop.is_some());
        let moves_on = matches!(
            effect,
            Effect::Record { .. } | Effect::Start | Effect::Search(_) | Effect::Follow { .. }
        );
        let mut checks =
            vec![(!moves_on || life.delivery.is_none(), "nothing follows a job's ending")];
        match effect {
            Effect::Start => {
                let can_be_lost = call.kind != Kind::Plain || call.has_key || facts.was_owed_notice;
                let is_repeat = work.has_begun;
                checks.extend([
                    (!facts.was_recovered, "recovery never starts work"),
                    (!is_repeat || facts.has_panicked, "work is started once"),
                    (is_allowed, "work begins only when its permission is on disk"),
                    (is_recorded || !can_be_lost || is_repeat, "the marker comes before the work"),
                    (life.stop.is_none() || facts.has_panicked, "a stopped job does not start"),
                ]);
            }
            Effect::Follow { stop, follows_crash } => checks.extend([
                (task != Task::Work, "work is followed once at a time"),
                (is_allowed, "work begins only when its permission is on disk"),
                (*stop == life.stop, "work that is found again learns of its stop"),
                (!life.is_orphan || stop.is_some(), "an orphan is stopped"),
                (*follows_crash || facts.was_set_aside, "a crash is not taken for a shutdown"),
                (
                    !(*follows_crash && facts.is_set_aside && facts.is_unharmed()),
                    "a shutdown is not taken for a crash",
                ),
            ]),
            Effect::Signal(_) => {
                checks.push((is_stop_stored, "a stop is on disk before its signal"))
            }
            Effect::Refuse(_) => {
                checks.push((!work.has_begun && !is_recorded, "a refused launch leaves nothing"));
            }
            Effect::Reply(Request::Detach, Ok(true)) => checks.push((
                life.is_detached || call.foreground_only || life.stop.is_some(),
                "a detach that was reported is done",
            )),
            Effect::Reply(Request::Checkpoint(version), Ok(_)) => {
                let on_disk = |it: &outlast_protocol::Marker| {
                    it.durable.as_ref().map(|durable| durable.version()) >= *version
                };
                let is_done = stored.map_or(life.delivery.is_some(), on_disk);
                checks.push((is_done, "a checkpoint is on disk before it is reported"));
            }
            Effect::Reply(Request::Shutdown, Ok(true)) => {
                let can_be_found = match call.kind {
                    Kind::Plain => false,
                    Kind::Resumable => is_allowed,
                    _ => work.has_begun || facts.was_recovered || facts.has_panicked,
                };
                let has_stop = life.stop.is_none() || is_stop_stored || facts.was_recovered;
                let is_safe = life.is_unreachable || is_recorded && can_be_found && has_stop;
                checks.push((is_safe, "a shutdown leaves only what the next start can take up"));
            }
            _ => {}
        }
        checks.into_iter().for_each(|(holds, promise)| self.check(holds, promise));
        self.note_effect(job, effect);
    }

    fn note_effect(&mut self, job: usize, effect: &Effect<Request>) {
        let is_stored_aside = self.ledger.markers.get(&job).is_some_and(|it| it.was_suspended);
        let Job { facts, call, work, parent, .. } = &mut self.jobs[job];
        let is_resumable = call.kind == Kind::Resumable;
        match effect {
            Effect::DropWork => facts.was_set_aside |= is_resumable && facts.life.is_closing,
            Effect::Reply(Request::Shutdown, Ok(true)) => {
                let ran_here = work.has_begun && !facts.was_recovered && facts.life.stop.is_none();
                facts.is_set_aside |= is_stored_aside || is_resumable && ran_here;
                facts.is_set_aside &= parent.is_none();
                self.count(true, "jobs that a shutdown left");
            }
            Effect::Signal(_) => facts.life.signalled_at = Some(self.now),
            Effect::Follow { stop, follows_crash } => {
                (facts.is_set_aside, facts.silence) = (false, Duration::ZERO);
                facts.life.signalled_at = stop.map(|_| self.now);
                facts.life.is_unreachable = false;
                let is_external = call.kind == Kind::External && facts.was_recovered;
                let goes_on = parent.is_some() && facts.was_recovered && stop.is_none();
                self.count(goes_on, "nested calls that went on after a restart");
                self.count(!follows_crash, "jobs resumed after a shutdown");
                self.count(is_external, "external jobs followed after a restart");
            }
            Effect::Refuse(_) => {
                (facts.is_owed_notice, facts.life.is_closed) = (false, true);
                self.count(true, "refused launches");
            }
            Effect::Reply(Request::Attend, _) => self.count(true, "callers that came back"),
            Effect::Reply(Request::Detach, Err(_)) => self.count(true, "refused detaches"),
            Effect::Deliver(delivery) => self.watch_delivery(job, delivery),
            _ => {}
        }
    }
}
