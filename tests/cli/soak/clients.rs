//! Launching jobs and reading their notices.

use std::{
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{SESSIONS, Soak};
use crate::harness::{Running, eventually, stalled_stdout};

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
    /// A `run` that is killed at about the time that its job ends.
    KilledRun,
    /// A `run` that is killed while it cannot print, because nobody reads its output.
    KilledStalledRun,
    /// A `wait` that is killed in that state.
    KilledStalledWait,
}

/// What became of a job's client.
pub(super) struct Client {
    pub(super) job: String,
    /// The last thing that the client printed about the job. It is null if the client was killed
    /// first.
    pub(super) answer: Value,
    /// The moment just before it was killed, unless it exited by itself.
    pub(super) killed_at: Option<Instant>,
}

impl Errand {
    pub(super) fn is_foreground(self) -> bool {
        matches!(self, Self::Foreground | Self::CliRun | Self::KilledRun | Self::KilledStalledRun)
    }

    pub(super) fn awaits_result(self) -> bool {
        self.is_foreground() || matches!(self, Self::Wait | Self::KilledStalledWait)
    }
}

impl Soak {
    pub(super) fn errand(&self, key: u64) -> Errand {
        match self.roll(("errand", key), 100) {
            0..4 => Errand::CliStart,
            4..8 => Errand::CliRun,
            8..12 => Errand::KilledRun,
            12..15 => Errand::KilledStalledRun,
            15..17 => Errand::KilledStalledWait,
            17..22 => Errand::Cancel,
            22..27 => Errand::RacingCancel,
            27..39 => Errand::Wait,
            39..53 => Errand::Foreground,
            _ => Errand::Background,
        }
    }

    pub(super) fn exit_code(&self, key: u64) -> u64 {
        self.roll(("exit", key), 200).saturating_sub(100)
    }

    /// Some jobs share a queue of one place. None that is cancelled does, since it must tidy up.
    fn queue(&self, key: u64) -> Option<&'static str> {
        let is_cancelled = matches!(self.errand(key), Errand::Cancel | Errand::RacingCancel);
        (!is_cancelled && self.roll(("queue", key), 5) == 0).then_some("one")
    }

    pub(super) fn script(&self, key: u64) -> String {
        let pause = match (self.errand(key), self.roll(("pause", key), 10)) {
            (Errand::Cancel, _) => "sleep 300",
            (_, 0) => "sleep 0.1",
            _ => ":",
        };
        let pause = match self.queue(key) {
            Some(_) => format!("mkdir place || echo {key} >> overlaps; {pause}; rmdir place"),
            None => pause.into(),
        };
        format!("echo {key} >> runs; echo said-{key}.; {pause}; exit {}", self.exit_code(key))
    }

    pub(super) fn launch(&self, key: u64) {
        let (errand, session) = (self.errand(key), format!("s{}", key % SESSIONS));
        let (script, name) = (self.script(key), format!("n{key}"));
        let _unpruned = errand.awaits_result().then(|| self.history.read().unwrap());
        let options = ["--session", &session, "--name", &name, "--", &script];
        let queue = self.queue(key).map_or(vec![], |queue| vec!["--queue", queue]);
        let cli = |verb| [&["--json", verb], &queue[..], &options[..]].concat();
        let answer = match errand {
            Errand::KilledRun | Errand::KilledStalledRun => {
                return self.book.launched(key, self.kill_client(key, &cli("run")));
            }
            Errand::CliStart | Errand::CliRun => {
                self.book.count("jobs through the CLI");
                let args = cli(if errand == Errand::CliRun { "run" } else { "start" });
                Running::new(&mut self.daemon.command(&args)).finish().json()
            }
            _ => {
                let call = json!({
                    "tool": "shell",
                    "input": {"command": script, "workdir": self.daemon.world.path(""), "queue": self.queue(key)},
                    // A `key` would be kept long after its job, and the store would rightly grow.
                    "retry_key": name,
                    "name": name,
                    "background": errand != Errand::Foreground,
                });
                self.daemon.ask(&format!("POST /v1/sessions/{session}/calls"), &call.to_string())
            }
        };
        let job = answer["id"].as_str().unwrap_or_else(|| panic!("job {key}: {answer}")).to_owned();
        if answer["waits_for"].is_object() {
            self.book.count("jobs that waited in the queue");
        }
        let answer = match errand {
            Errand::KilledStalledWait => {
                let wait = ["--json", "wait", "--session", &session, &job];
                return self.book.launched(key, self.kill_client(key, &wait));
            }
            Errand::Wait => {
                self.daemon.ask(&format!("POST /v1/jobs/{job}/wait?session={session}"), "")
            }
            Errand::Cancel | Errand::RacingCancel => {
                self.daemon.ask(&format!("POST /v1/jobs/{job}/cancel"), "");
                answer
            }
            _ => answer,
        };
        self.book.launched(key, Client { job, answer, killed_at: None });
    }

    /// Runs a verb, and kills it at some moment after its job is sure to exist.
    fn kill_client(&self, key: u64, args: &[&str]) -> Client {
        let (stalled, _unread) = stalled_stdout();
        let stdout = (self.errand(key) != Errand::KilledRun).then_some(stalled);
        let client = Running::writing_to(&mut self.daemon.command(args), stdout);
        let show = format!("GET /v1/jobs/n{key}?session=s{}", key % SESSIONS);
        let job = eventually(&format!("job {key} has printed or ended"), || {
            let job = self.daemon.attempt(&show, "")?;
            let has_printed = job["output"].as_str().is_some_and(|output| !output.is_empty());
            (has_printed || job["ended_at"].is_string()).then_some(job)
        });
        // Most moments are early, since a client is done within milliseconds of its job's end.
        let limit = 1 << (8 + self.roll(("haste", key), 10));
        thread::sleep(Duration::from_micros(self.roll(("death", key), limit)));
        let killed_at = Instant::now();
        client.signal(Signal::KILL);
        let ran = client.finish();
        Client {
            job: job["id"].as_str().unwrap().into(),
            answer: if ran.code.is_none() && ran.stdout.is_empty() {
                Value::Null
            } else {
                ran.json()
            },
            killed_at: ran.code.is_none().then_some(killed_at),
        }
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
        // A job that is pruned cannot answer a retry, so the notice stays while its client may retry.
        let ours: Vec<&Value> = inbox.iter().filter(|it| self.book.offered(it, asked)).collect();
        if !ours.is_empty() {
            // Only the job says whether it is known never to have run, and it is pruned after this.
            for notice in ours.iter().filter(|notice| notice["exit_code"].is_null()) {
                let job = notice["job"].as_str().unwrap();
                self.book.shown(&self.daemon.ask(&format!("GET /v1/jobs/{job}"), ""));
            }
            let ids: Vec<_> = ours.iter().map(|notice| &notice["id"]).collect();
            let request = format!("POST /v1/sessions/s{session}/acks");
            self.daemon.ask(&request, &json!({"ids": ids}).to_string());
            ours.into_iter().for_each(|notice| self.book.acknowledged(notice));
        }
        inbox.is_empty()
    }
}
