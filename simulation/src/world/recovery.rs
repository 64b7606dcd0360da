//! From a marker to a job: after a crash, and after a Job actor's death.

use outlast_protocol::lifecycle::{Detached, Lifecycle, Plan};
use outlast_storage::Marker;

use super::{Request, Work, World};
use crate::{fault::Fault, promises::Checked};

impl World<'_> {
    pub(super) fn crash(&mut self, landed: bool) -> Checked {
        self.count("crashes");
        let requests = std::mem::take(&mut self.queue);
        if landed && !requests.is_empty() {
            let acknowledged = self.stage(&requests)?;
            self.disk.commit();
            self.audit(&acknowledged)?;
        }
        for slot in &mut self.slots {
            slot.lose_actor();
            slot.deliveries.clear();
            (slot.is_dead, slot.has_caller, slot.has_receipt) = (false, false, false);
        }
        for read in self.disk.committed().markers()? {
            let mut marker = read.map_err(|unreadable| unreadable.error)?;
            marker.detached.get_or_insert(Detached::CallerLost);
            let index = self.slots.iter().position(|slot| slot.job.id == marker.job.id);
            self.readopt(index.expect("only launched jobs have markers"), marker)?;
        }
        Ok(())
    }

    /// Replaces a dead actor, unless that must wait. Gives whether it did.
    pub(super) fn revive(&mut self, index: usize) -> Checked<bool> {
        let slot = &self.slots[index];
        // A read waits for the writes before it.
        let is_writing = self.queue.iter().any(|request| match request {
            Request::Mark(job, ..) | Request::MarkEnding(job, _) | Request::Finish(job, _) => {
                *job == index
            }
            _ => false,
        });
        if is_writing || !slot.deliveries.is_empty() && !self.has(Fault::ReviveDuringEnding) {
            return Ok(false);
        }
        let ledger = self.disk.committed();
        let shown = slot.job.background.then_some(Detached::Deliberately);
        if let Some(mut marker) = ledger.marker(slot.job.id, &self.session)? {
            if !self.has(Fault::ReviveForgetsDetach) {
                marker.detached = marker.detached.or(shown);
            }
            self.readopt(index, marker)?;
        } else if let Some(finished) = ledger.finished(slot.job.id)? {
            let slot = &mut self.slots[index];
            (slot.is_dead, slot.has_caller) = (false, false);
            slot.witness(&finished.job)?;
        } else {
            let marker = Marker { detached: shown, ..slot.job.clone().into() };
            self.slots[index].key = None;
            self.queue.push(Request::Mark(index, Box::new(marker.clone()), None));
            if self.has(Fault::ReviveBeforeMarker) {
                self.readopt(index, marker)?;
            }
        }
        Ok(true)
    }

    fn readopt(&mut self, index: usize, marker: Marker) -> Checked {
        let slot = &self.slots[index];
        if matches!(slot.work, Work::Running(_)) {
            self.queue.push(Request::WithdrawQuestions(slot.job.id));
        }
        let plan = Plan {
            self_governed: true,
            foreground_only: marker.foreground_only,
            clocks: marker.clocks,
            age: self.timestamp().since(marker.job.started_at),
            ..Plan::default()
        };
        let recovered = Lifecycle::recover(plan, marker.detached, marker.stop, self.now);
        self.start_actor(index, recovered, false)
    }
}
