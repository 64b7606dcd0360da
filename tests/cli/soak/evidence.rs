//! Checks that everything which clients were told about one job is true.

use std::time::Instant;

use serde_json::Value;

use super::clients::{Client, Errand};

/// All that is known of one job.
pub(super) struct Evidence {
    pub(super) errand: Errand,
    pub(super) exit_code: u64,
    /// The line that it prints.
    pub(super) output: String,
    pub(super) has_run: bool,
    pub(super) is_said_never_to_have_run: bool,
    pub(super) client: Client,
    pub(super) notice: Option<Value>,
    pub(super) offered_at: Option<Instant>,
}

impl Evidence {
    /// The ending that the job's own client passed on, if it got so far.
    fn answered_ending(&self) -> Option<&Value> {
        Some(&self.client.answer).filter(|answer| answer["ended_at"].is_string())
    }

    /// Whether a foreground call's ending came as a notice, though its client saw the call through.
    fn is_told_twice(&self) -> bool {
        self.errand.is_foreground() && self.client.killed_at.is_none() && self.notice.is_some()
    }

    /// What this job adds to the soak's figures.
    pub(super) fn tallies(&self) -> impl Iterator<Item = &'static str> + use<> {
        let is_stand_in = self.client.answer.is_null() && self.notice.is_some();
        let tallies = [
            ("jobs", true),
            ("notices", self.notice.is_some()),
            ("killed clients", self.client.killed_at.is_some()),
            ("notices in place of killed clients", is_stand_in),
            ("answers that a restart repeated as notices", self.is_told_twice()),
            ("known never to have run", self.is_said_never_to_have_run),
        ];
        tallies.into_iter().filter_map(|(what, applies)| applies.then_some(what))
    }

    /// The state that the job ended in, or the promise that was broken.
    pub(super) fn verdict(&self, kills: u64, stops: u64) -> Result<&str, &'static str> {
        // An answer that was passed on stands in for the notice. Nothing else does.
        let answer = self.answered_ending();
        let stand_in = answer.filter(|_| self.errand.awaits_result());
        let ending = self.notice.as_ref().or(stand_in).ok_or("it is lost")?;
        // Both can come only if the client or the daemon goes before the acknowledgement is stored.
        if self.is_told_twice() && kills + stops == 0 {
            return Err("it was told twice");
        }
        let is_early = self.offered_at.zip(self.client.killed_at).is_some_and(|(at, end)| at < end);
        if is_early && self.errand.is_foreground() && kills + stops == 0 {
            return Err("its notice was offered while its own client could still tell it");
        }
        let differs =
            |answer: &Value| ["state", "exit_code"].iter().any(|it| answer[it] != ending[it]);
        if answer.is_some_and(differs) {
            return Err("it has two endings");
        }
        if self.has_run && self.is_said_never_to_have_run {
            return Err("it ran, and is said not to have");
        }
        let state = ending["state"].as_str().unwrap();
        let is_true = match state {
            "interrupted" if kills == 0 => {
                return Err("it was interrupted, though no daemon was killed");
            }
            // No keeper is killed here, so only a launch that was cut short can be interrupted.
            "interrupted" if self.has_run => false,
            "interrupted" if self.is_said_never_to_have_run => true,
            "interrupted" => return Err("it never ran, and does not say so"),
            "cancelled" => matches!(self.errand, Errand::Cancel | Errand::RacingCancel),
            _ => {
                self.has_run
                    && self.errand != Errand::Cancel
                    && state == if self.exit_code == 0 { "succeeded" } else { "failed" }
                    && ending["exit_code"] == self.exit_code
            }
        };
        if !is_true {
            return Err("its ending is false");
        }
        let words = ending.get("text").or(ending.get("output")).and_then(Value::as_str);
        let has_output = words.is_some_and(|words| words.lines().any(|line| line == self.output));
        if matches!(state, "succeeded" | "failed") && !has_output {
            return Err("its output is missing");
        }
        Ok(state)
    }
}
