//! Launching jobs and reading their notices.

use std::{sync::mpsc::Receiver, time::Instant};

use serde_json::{Value, json};

use super::{SESSIONS, Soak};
use crate::harness::Running;

/// What a client does with a job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Errand {
    Background,
    Foreground,
    Wait,
    /// Cancels a job that would not end by itself.
    Cancel,
    /// Cancels a job that may end first.
    RacingCancel,
    CliStart,
    CliRun,
}

impl Errand {
    pub(super) fn awaits_result(self) -> bool {
        matches!(self, Self::Foreground | Self::Wait | Self::CliRun)
    }
}

impl Soak {
    pub(super) fn errand(&self, key: u64) -> Errand {
        match self.roll(("errand", key), 100) {
            0..2 => Errand::CliStart,
            2..4 => Errand::CliRun,
            4..9 => Errand::Cancel,
            9..14 => Errand::RacingCancel,
            14..26 => Errand::Wait,
            26..40 => Errand::Foreground,
            _ => Errand::Background,
        }
    }

    pub(super) fn exit_code(&self, key: u64) -> u64 {
        self.roll(("exit", key), 200).saturating_sub(100)
    }

    fn script(&self, key: u64) -> String {
        let pause = match (self.errand(key), self.roll(("pause", key), 10)) {
            (Errand::Cancel, _) => "sleep 300",
            (_, 0) => "sleep 0.1",
            _ => ":",
        };
        format!("echo {key} >> runs; echo said-{key}.; {pause}; exit {}", self.exit_code(key))
    }

    pub(super) fn launch(&self, key: u64) {
        let (errand, session) = (self.errand(key), format!("s{}", key % SESSIONS));
        let (script, name) = (self.script(key), key.to_string());
        let _unpruned = errand.awaits_result().then(|| self.history.read().unwrap());
        let answer = if let Errand::CliStart | Errand::CliRun = errand {
            let verb = if errand == Errand::CliRun { "run" } else { "start" };
            let args = ["--json", verb, "--session", &session, "--key", &name, "--", &script];
            self.book.count("jobs through the CLI");
            Running::new(&mut self.daemon.command(&args)).finish().json()
        } else {
            let call = json!({
                "tool": "shell",
                "input": {"command": script, "workdir": self.daemon.world.path("")},
                "key": name,
                "background": errand != Errand::Foreground,
            });
            self.daemon.ask(&format!("POST /v1/sessions/{session}/calls"), &call.to_string())
        };
        let job = answer["id"].as_str().unwrap_or_else(|| panic!("job {key}: {answer}")).to_owned();
        let answer = match errand {
            Errand::Wait => {
                self.daemon.ask(&format!("POST /v1/jobs/{job}/wait?session={session}"), "")
            }
            Errand::Cancel | Errand::RacingCancel => {
                self.daemon.ask(&format!("POST /v1/jobs/{job}/cancel"), "");
                answer
            }
            _ => answer,
        };
        self.book.launched(key, job, answer);
    }

    /// Reads as launches are announced, until there are no more.
    pub(super) fn read_notices(&self, session: u64, launches: &Receiver<()>) {
        while launches.recv().is_ok() {
            launches.try_iter().for_each(drop);
            self.collect(session);
        }
    }

    /// Reads a session's inbox once. Gives whether it was empty.
    pub(super) fn collect(&self, session: u64) -> bool {
        let asked = Instant::now();
        let inbox = self.daemon.ask(&format!("GET /v1/sessions/s{session}/notices"), "");
        let inbox = inbox.as_array().unwrap();
        // A job that is pruned takes its key with it, so the notice stays while its client may retry.
        let ours: Vec<&Value> = inbox.iter().filter(|it| self.book.offered(it, asked)).collect();
        if !ours.is_empty() {
            let ids: Vec<_> = ours.iter().map(|notice| &notice["id"]).collect();
            let request = format!("POST /v1/sessions/s{session}/acks");
            self.daemon.ask(&request, &json!({"ids": ids}).to_string());
            ours.into_iter().for_each(|notice| self.book.acknowledged(notice));
        }
        inbox.is_empty()
    }
}
