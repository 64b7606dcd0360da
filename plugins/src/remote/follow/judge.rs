//! Decides whether a job has ended, and how, from its files and from what its engine says.

use std::time::{Duration, Instant};

use outlast_actors::{Ending, StopCause, text};

use super::Follower;
use crate::{
    endings::{CUT_SHORT, never_ran},
    remote::{
        engine::EngineState,
        snapshot::{Claim, Snapshot},
    },
};

/// A wrapper writes a heartbeat every five seconds. If the engine does not know the job, and the
/// heartbeat has not changed for this long, the job is lost.
const SILENCE: Duration = Duration::from_secs(15);

impl Follower {
    /// Returns the job's ending, if the snapshot shows one. Call it only once all the output that
    /// the snapshot lists has been mirrored.
    pub(super) fn judge(
        &mut self,
        snapshot: Snapshot,
        engine_state: Option<EngineState>,
        stop: Option<StopCause>,
    ) -> Option<Ending> {
        let by_engine = match &engine_state {
            Some(EngineState::Stopped(ending)) => Some(Ending::clone(ending)),
            _ => self.engine.read_remarks(&snapshot.remarks),
        };
        let lost = |why: String| stop.map_or_else(|| Ending::interrupted(why), Ending::abandoned);
        let name = &self.ticket.address.name;
        match (snapshot.claim, engine_state) {
            (Claim::Gone, _) => {
                Some(lost(format!("its directory on {name} is gone, and it may still be running")))
            }
            // The job did start, but its claim has vanished, as can happen after a power cut.
            (Claim::Void | Claim::Free, _) if self.has_begun || self.had_output => {
                Some(lost(format!("{name} has lost its files")))
            }
            (Claim::Void, engine_state) => {
                Some(self.unstarted(stop, by_engine, engine_state, &snapshot.remarks))
            }
            (Claim::Free, engine_state) => {
                if let Some(EngineState::Pending(reason)) = engine_state {
                    self.cx.waits_elsewhere(&reason);
                } else if let Some(scheduler) = self.engine.scheduler() {
                    self.cx.waits_elsewhere(scheduler);
                }
                self.cx.started();
                None
            }
            _ if let Some(record) = snapshot.record => Some(record.ending(stop, by_engine)),
            (_, Some(EngineState::Stopped(ending))) => Some(match (stop, ending.stop_confirmed) {
                (Some(cause), Some(true)) => Ending::stopped(cause),
                (Some(cause), _) => Ending::abandoned(cause),
                (None, _) => *ending,
            }),
            (_, Some(EngineState::Absent(why))) if !snapshot.is_alive => {
                let beat = self.beat.take().filter(|(beat, _)| *beat == snapshot.beat);
                let (_, since) = self.beat.insert(beat.unwrap_or((snapshot.beat, Instant::now())));
                let why = format!("{why}, and it left no record of its ending");
                (since.elapsed() > SILENCE).then(|| by_engine.unwrap_or_else(|| lost(why)))
            }
            _ => None,
        }
    }

    /// The ending of a job whose claim is void.
    fn unstarted(
        &mut self,
        stop: Option<StopCause>,
        by_engine: Option<Ending>,
        engine_state: Option<EngineState>,
        remarks: &str,
    ) -> Ending {
        // The job may still be in the scheduler's queue, where it would wait only to find its claim
        // void.
        self.force();
        let ending =
            match (stop.map(Ending::stopped).or(self.refusal.take()).or(by_engine), engine_state) {
                (Some(ending), _) => ending,
                (None, Some(EngineState::Absent(why))) if self.engine.scheduler().is_some() => {
                    let remarks = text::one_line(remarks, 300);
                    Ending::interrupted(
                        format!("it did not start: {why}. {remarks}").trim_end_matches(['.', ' ']),
                    )
                }
                _ => Ending::interrupted(CUT_SHORT),
            };
        never_ran(ending)
    }
}
