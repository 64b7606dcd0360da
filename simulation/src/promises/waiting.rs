//! Queues and `after`: nothing runs before it may, and nothing waits that need not.

use outlast_protocol::JobState;

use super::Broken;
use crate::world::{Actor, Job, World};

impl World<'_> {
    /// A job's work is about to do something for the first time.
    pub(crate) fn watch_first_step(&mut self, job: usize) {
        let Job { call, after, facts, .. } = &self.jobs[job];
        // A damaged marker does not say what its job's queue was.
        let runs = |it: &Job| {
            let is_counted = it.actor.is_some() && !it.facts.was_damaged;
            it.call.queue == call.queue && is_counted && it.work.is_running() && !it.work.is_held
        };
        let others = self.jobs_where(runs).into_iter().filter(|&it| it != job).count();
        let checks = [
            (
                call.queue.is_none_or(|places| others < places),
                "a queue runs no more than its places",
            ),
            (
                after.is_none_or(|it| self.has_succeeded(it)),
                "a job runs only after the one it waits for",
            ),
            (
                self.ledger.markers.get(&job).is_none_or(|it| !it.is_held()),
                "a release is on disk before the work runs",
            ),
        ];
        let (has_waited, is_recovered) = (self.jobs[job].work.is_held, facts.was_recovered);
        checks.into_iter().for_each(|(holds, promise)| self.check(holds, promise));
        self.count(has_waited, "jobs that ran after waiting");
        self.count(has_waited && is_recovered, "jobs that waited through a restart");
    }

    pub(super) fn has_succeeded(&self, job: usize) -> bool {
        let ended = self.jobs[job].ended.as_ref().or(self.ledger.finished.get(&job));
        ended.is_some_and(|it| it.ended.job.state == JobState::Succeeded)
    }

    pub(super) fn resting_wait(&self, job: usize, actor: &Actor) -> Vec<(bool, Broken)> {
        let (Job { call, after, work, .. }, marker) = (&self.jobs[job], actor.lifecycle.marker());
        if !actor.lifecycle.is_open() || marker.stop.is_some() || marker.awaits_permission {
            return Vec::new();
        }
        let Some(waits_for) = &marker.job.waits_for else {
            let is_stuck = work.is_held && actor.task == crate::world::Task::Work;
            return vec![(!is_stuck, "a release reaches the work")];
        };
        if !waits_for.jobs.is_empty() {
            let is_unfinished = after.is_some_and(|it| self.jobs[it].actor.is_some());
            return vec![(is_unfinished, "a job hears how the one it waits for has ended")];
        }
        let in_queue = |(other, it): &(usize, &Actor)| {
            *other != job && it.lifecycle.job().queue == marker.job.queue
        };
        let others: Vec<_> = self.actors().filter(in_queue).collect();
        let place = |actor: &Actor| actor.lifecycle.job().waits_for.as_ref()?.place;
        // A job that is stopping or suspended no longer gets its verdicts, so it may hold a place
        // without running.
        let is_in_line = |it: &Actor| {
            it.lifecycle.is_open() && it.lifecycle.marker().stop.is_none() && place(it).is_some()
        };
        let may_have_place = others.iter().filter(|(_, it)| !is_in_line(it)).count();
        let is_in_order = others
            .iter()
            .filter(|(_, it)| is_in_line(it))
            .all(|&(other, it)| (other < job) == (place(it) < waits_for.place));
        vec![
            (call.queue.is_some_and(|places| may_have_place >= places), "no place stays free"),
            (waits_for.place.is_some() && is_in_order, "a queue is first in, first out"),
        ]
    }
}
