//! What the clients were told, checked against what really ran.

use std::{
    collections::{BTreeMap, HashMap},
    fmt, fs,
    ops::Range,
    sync::{Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{SESSIONS, Soak, clients::Errand};
use crate::harness::{PATIENCE, until};

#[derive(Default)]
pub(super) struct Book(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    /// For each key, its job and the last answer that its client got.
    answers: HashMap<u64, (String, Value)>,
    /// For each job whose client is done, its key.
    keys: HashMap<String, u64>,
    /// For each job, its notice as that was first offered.
    notices: HashMap<String, Value>,
    acknowledged: HashMap<String, Instant>,
    counts: BTreeMap<String, u64>,
    faults: Vec<String>,
}

fn job_of(notice: &Value) -> String {
    notice["job"].as_str().unwrap().into()
}

impl Pages {
    fn count(&mut self, what: &str) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    /// The soak goes on, so that one run shows every kind of fault.
    fn fault(&mut self, fault: String) {
        println!("FAULT: {fault}");
        self.count("FAULTS");
        self.faults.push(fault);
    }
}

impl Book {
    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap()
    }

    pub(super) fn count(&self, what: &str) {
        self.pages().count(what);
    }

    pub(super) fn launched(&self, key: u64, job: String, answer: Value) {
        let mut pages = self.pages();
        if let Some(other) = pages.keys.insert(job.clone(), key) {
            pages.fault(format!("{job} is the job of both {key} and {other}"));
        }
        pages.answers.insert(key, (job, answer));
    }

    /// Notes a notice from a read that began at `asked`. Gives whether its job's client is done.
    pub(super) fn offered(&self, notice: &Value, asked: Instant) -> bool {
        let (mut pages, job) = (self.pages(), job_of(notice));
        if pages.acknowledged.get(&job).is_some_and(|&at| at < asked) {
            pages.fault(format!("offered after its acknowledgement: {notice}"));
        }
        let first = pages.notices.entry(job.clone()).or_insert_with(|| notice.clone()).clone();
        if first != *notice {
            pages.fault(format!("two notices of one job: {first} and {notice}"));
        }
        pages.keys.contains_key(&job)
    }

    pub(super) fn acknowledged(&self, notice: &Value) {
        self.pages().acknowledged.insert(job_of(notice), Instant::now());
    }

    pub(super) fn assert_faultless(&self) {
        assert_eq!(self.pages().faults, [""; 0]);
    }
}

impl fmt::Display for Book {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.pages().counts)
    }
}

impl Soak {
    /// Waits until every job has ended and left nothing: no notice, process, record or file.
    pub(super) fn settle(&self) {
        until("every job has ended", || self.daemon.ask("GET /v1/status", "")["running"] == 0);
        // A job that no client was told of is never acknowledged, and so fails this.
        until("every inbox is empty", || (0..SESSIONS).all(|session| self.collect(session)));
        let began = Instant::now();
        while let strays @ [_, ..] = &self.daemon.strays()[..] {
            assert!(began.elapsed() < PATIENCE, "stray processes: {strays:#?}");
            thread::sleep(Duration::from_millis(5));
        }
        until("pruning leaves no record and no file", || {
            self.daemon.ask("POST /v1/prune?max_size=1", "");
            self.daemon.ask("GET /v1/jobs?all=true", "") == Value::Array(Vec::new())
                && fs::read_dir(self.daemon.world.state.join("jobs")).unwrap().count() == 0
        });
    }

    pub(super) fn audit(&self, keys: Range<u64>) {
        let mut runs = HashMap::<u64, u64>::new();
        for line in self.daemon.world.read("runs").lines() {
            *runs.entry(line.parse().unwrap()).or_default() += 1;
        }
        let mut pages = self.book.pages();
        for (key, times) in runs.iter().filter(|(_, times)| **times > 1) {
            pages.fault(format!("job {key} ran {times} times"));
        }
        for key in keys {
            let (job, answer) = pages.answers.remove(&key).unwrap();
            let notice = pages.notices.remove(&job);
            pages.count("jobs");
            notice.iter().for_each(|_| pages.count("notices"));
            match self.verdict(key, runs.contains_key(&key), &answer, notice.as_ref()) {
                Ok(state) => pages.count(&state),
                Err(why) => pages.fault(format!(
                    "job {key} ({:?}): {why}\n  answer: {answer}\n  notice: {}",
                    self.errand(key),
                    notice.unwrap_or_default(),
                )),
            }
        }
    }

    /// The state that a job ended in, if all that was said of it is true.
    fn verdict(
        &self,
        key: u64,
        has_run: bool,
        answer: &Value,
        notice: Option<&Value>,
    ) -> Result<String, &'static str> {
        let errand = self.errand(key);
        let is_final = !matches!(answer["state"].as_str(), Some("running" | "stopping"));
        let is_awaited = errand.awaits_result();
        // An answer stands in for the notice. Both come if a kill falls before the acknowledgement.
        let ending = notice.or((is_awaited && is_final).then_some(answer)).ok_or("it is lost")?;
        if is_final && ["state", "exit_code"].iter().any(|field| answer[field] != ending[field]) {
            return Err("it has two endings");
        }
        let (state, code) = (ending["state"].as_str().unwrap(), self.exit_code(key));
        let is_true = match state {
            // No keeper is killed here, so only a launch that was cut short can be interrupted.
            "interrupted" => !has_run,
            "cancelled" => matches!(errand, Errand::Cancel | Errand::RacingCancel),
            _ => {
                has_run
                    && errand != Errand::Cancel
                    && state == if code == 0 { "succeeded" } else { "failed" }
                    && ending["exit_code"] == code
            }
        };
        if !is_true {
            return Err("its ending is false");
        }
        let words = ending.get("text").or(ending.get("output")).and_then(Value::as_str);
        let has_output = words.is_some_and(|it| it.lines().any(|it| it == format!("said-{key}.")));
        if matches!(state, "succeeded" | "failed") && !has_output {
            return Err("its output is missing");
        }
        Ok(state.into())
    }
}
