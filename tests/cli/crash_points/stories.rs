//! What is going on when the daemon dies. Each story gives the id of its one job.

use std::fs;

use outlast_storage::CrashPoint;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

pub(super) type Story = fn(&mut Trial) -> String;

/// One story, with one crash.
pub(super) struct Trial {
    pub(super) world: World,
    point: CrashPoint,
    pub(super) has_crashed: bool,
    pub(super) is_ready_unacknowledged: bool,
}

impl Trial {
    pub(super) fn new(point: CrashPoint) -> Self {
        Self { world: World::new(), point, has_crashed: false, is_ready_unacknowledged: false }
    }

    /// Starts a daemon that dies at the point. Its successor is started by whichever verb comes next.
    fn doomed(&self) -> Running {
        let mut serve = self.world.command(&["serve"]);
        Running::new(serve.env("OUTLAST_CRASH_AT", format!("{:?}", self.point)))
    }

    fn await_crash(&mut self, daemon: Running) {
        let died = daemon.finish().says(&format!("crashing at {:?}\n", self.point));
        assert_eq!(died.code, None, "it was not killed");
        self.has_crashed = true;
    }

    fn crash_while_starting(&mut self) {
        self.await_crash(self.doomed());
    }

    fn crash_during<T>(&mut self, act: impl FnOnce(&World) -> T) -> T {
        let daemon = self.doomed();
        daemon.await_remark("serving on");
        let outcome = act(&self.world);
        self.await_crash(daemon);
        outcome
    }

    /// Unlike a verb, which tries again, this leaves it to recovery to finish what was asked.
    fn crash_during_request(&mut self, request: &str, body: &str) {
        self.crash_during(|world| world.request(request, body));
    }

    /// A job that waits at its gate, with no daemon.
    fn running_job(&self, options: &[&str]) -> String {
        let started = self.world.json(&[&["start"], options, &["--", &script()]].concat());
        self.world.pid_in("runs");
        self.world.kill_daemon();
        started["id"].as_str().unwrap().into()
    }

    /// A job that has exited, with no daemon.
    fn unseen_exit(&self) -> String {
        let job = self.running_job(&[]);
        let keeper = self.world.pid_in("keeper");
        self.world.open("go");
        until("the keeper has exited", || !is_alive(keeper));
        job
    }

    /// A job whose notice is in the inbox. The daemon still runs.
    fn ended_job(&self) -> String {
        self.world.open("go");
        let job = self.world.start(&script());
        self.world.ended(&job);
        job
    }
}

fn script() -> String {
    let ready = "if [ -e speak ] && [ -z \"$said\" ]; then said=1; echo listening; fi";
    let gate = gate("go").replace("do ", &format!("do {ready}; "));
    format!("echo began; echo $PPID > keeper; echo $$ >> runs; {gate}; exit 7")
}

fn latest(world: &World) -> String {
    world.json(&["show"])["id"].as_str().unwrap().into()
}

/// A `run` whose job waits at its gate.
fn foreground(world: &World) -> (Running, String) {
    let run = world.spawn(&["run", "--", &script()]);
    run.await_output("began");
    (run, latest(world))
}

pub(super) fn upgrade(trial: &mut Trial) -> String {
    let (job, format) = (trial.running_job(&[]), trial.world.state.join("format"));
    fs::write(&format, "1\n").unwrap();
    trial.crash_while_starting();
    assert_eq!(fs::read_to_string(format).unwrap(), "2\n");
    job
}

pub(super) fn first_start(trial: &mut Trial) -> String {
    trial.crash_while_starting();
    trial.world.start(&script())
}

/// sled rewrites a damaged file as it opens it, and that must not outlast a crash either.
pub(super) fn refusal_of_a_damaged_store(trial: &mut Trial) -> String {
    let job = trial.running_job(&[]);
    trial.world.merge_journal();
    // The journal would make up for the damage, since it has not been written over yet.
    fs::remove_file(trial.world.state.join("store/journal")).unwrap();
    let path = trial.world.state.join("store/db");
    let sound = fs::read(&path).unwrap();
    let mut damaged = sound.clone();
    damaged[sound.windows(job.len()).position(|bytes| bytes == job.as_bytes()).unwrap()] ^= 1;
    fs::write(&path, &damaged).unwrap();

    trial.crash_while_starting();
    trial.world.run(&["status"]).exits(125).says("it is damaged");
    assert!(fs::read(&path).unwrap() == damaged, "the damaged store was not kept as it was");
    fs::write(&path, sound).unwrap();
    job
}

pub(super) fn launch(trial: &mut Trial) -> String {
    trial.crash_during(|world| world.start(&script()))
}

/// The launch does not fit the socket's buffer, so the keeper has only a part of it.
pub(super) fn launch_with_a_huge_environment(trial: &mut Trial) -> String {
    trial.crash_during(|world| {
        let mut start = world.command(&["start", "--", &script()]);
        start.envs((0..6).map(|number| (format!("BULK_{number}"), "x".repeat(100_000))));
        Running::new(&mut start).finish().exits(0).stdout.trim_end().into()
    })
}

pub(super) fn launch_once_allowed(trial: &mut Trial) -> String {
    trial.world.configure("[tool.shell]\npermission = 'ask'");
    trial.crash_during(|world| {
        let start = world.spawn(&["start", "--", &script()]);
        let question = world.only_notice();
        // It is refused if the daemon dies before it replies, since the question dies too.
        world.run(&["answer", question["id"].as_str().unwrap(), "allow"]);
        start.finish();
        question["job"].as_str().unwrap().into()
    })
}

/// Fills the only place in the queue `q` until `free_the_queue`, and leaves no daemon running.
fn fill_the_queue(world: &World) {
    world.json(&["start", "--session", "other", "--name", "first", "--queue", "q", &gate("free")]);
    world.kill_daemon();
}

/// Lets the job that has the place end, and forgets it.
fn free_the_queue(world: &World) {
    world.open("free");
    world.run(&["wait", "--session", "other", "first"]).exits(0);
    assert_eq!(world.http("DELETE /v1/sessions/other", "").0 / 100, 2);
}

pub(super) fn launch_into_a_full_queue(trial: &mut Trial) -> String {
    fill_the_queue(&trial.world);
    let job = trial.crash_during(|world| world.json(&["start", "--queue", "q", &script()]));
    assert_eq!(trial.world.read("runs"), "");
    free_the_queue(&trial.world);
    job["id"].as_str().unwrap().into()
}

pub(super) fn release(trial: &mut Trial) -> String {
    fill_the_queue(&trial.world);
    let job = trial.crash_during(|world| {
        let job = world.json(&["start", "--queue", "q", &script()]);
        world.open("free");
        job
    });
    free_the_queue(&trial.world);
    job["id"].as_str().unwrap().into()
}

pub(super) fn run(trial: &mut Trial) -> String {
    trial.world.open("go");
    trial.crash_during(|world| world.run(&["run", "--", &script()]).exits(7).prints("began\n"));
    latest(&trial.world)
}

pub(super) fn detach_asked_once(trial: &mut Trial) -> String {
    let (run, job, _request) = trial.crash_during(|world| {
        let (run, job) = foreground(world);
        (run, job, world.request("POST /v1/sessions/test/detach", ""))
    });
    if trial.point == CrashPoint::BeforeDetach {
        trial.world.open("go");
        run.finish().exits(7);
    } else {
        run.finish().exits(75);
    }
    job
}

pub(super) fn detach_repeated_before_the_caller_is_back(trial: &mut Trial) -> String {
    let (run, job) = trial.crash_during(|world| {
        let (run, job) = foreground(world);
        run.signal(Signal::STOP);
        assert_eq!(world.json(&["detach", &job]), json!([job]));
        (run, job)
    });
    // The detach was reported, so it is on disk.
    trial.world.kill_daemon();
    run.signal(Signal::CONT);
    run.finish().exits(75);
    job
}

pub(super) fn cancel_asked_once(trial: &mut Trial) -> String {
    let job = trial.running_job(&[]);
    trial.crash_during_request(&format!("POST /v1/jobs/{job}/cancel?session=other"), "");
    job
}

pub(super) fn cancel_repeated(trial: &mut Trial) -> String {
    let job = trial.running_job(&[]);
    let answer = trial.crash_during(|world| world.json(&["cancel", &job, "--session", "other"]));
    assert_fields!(answer, {"id": job});
    job
}

pub(super) fn ending(trial: &mut Trial) -> String {
    let job = trial.running_job(&[]);
    trial.crash_during(|world| world.open("go"));
    job
}

/// Beside the story's job, a script ends with a result that is too large for the store.
pub(super) fn large_result(trial: &mut Trial) -> String {
    let job = trial.running_job(&[]);
    let input = json!({"code": "return 'x'.repeat(500000)"}).to_string();
    trial.crash_during(|world| {
        world.run(&["call", "--session", "script", "--background", "execute", &input]).exits(0)
    });
    let notices = trial.world.json(&["inbox", "--session", "script"]);
    let [notice] = &notices.as_array().unwrap()[..] else { panic!("{notices}") };
    let script = trial.world.json(&["show", notice["job"].as_str().unwrap()]);
    if trial.point == CrashPoint::AfterEnding {
        assert_eq!(script["result"]["text"].as_str().unwrap().len(), 500_000);
    } else {
        assert_fields!(script, {"state": "interrupted"});
    }
    trial.world.http("DELETE /v1/sessions/script", "");
    job
}

pub(super) fn interim_notice(trial: &mut Trial) -> String {
    let job = trial.running_job(&["--ready-pattern", "listening"]);
    trial.crash_during(|world| world.open("speak"));
    trial.world.only_notice();
    assert_fields!(trial.world.json(&["show", &job]), {"ready": true});
    trial.is_ready_unacknowledged = true;
    job
}

pub(super) fn acknowledgement(trial: &mut Trial) -> String {
    let job = trial.ended_job();
    let ids = json!({"ids": [trial.world.only_notice()["id"]]});
    trial.world.kill_daemon();
    trial.crash_during_request("POST /v1/sessions/test/acks", &ids.to_string());
    job
}

/// The keeper tells each new daemon again that its job is ready.
pub(super) fn acknowledgement_of_an_interim_notice(trial: &mut Trial) -> String {
    trial.world.open("speak");
    let job = trial.running_job(&["--ready-pattern", "listening"]);
    let notice = trial.world.only_notice();
    trial.world.kill_daemon();
    trial.crash_during(|world| world.run(&["ack", notice["id"].as_str().unwrap()]).exits(0));
    job
}

pub(super) fn pruning(trial: &mut Trial) -> String {
    let job = trial.ended_job();
    trial.world.json(&["inbox", "--ack"]);
    trial.world.kill_daemon();
    trial.crash_during_request("POST /v1/prune?max_age=0", "");
    job
}

pub(super) fn pruning_before_the_acknowledgement(trial: &mut Trial) -> String {
    let job = trial.ended_job();
    trial.world.kill_daemon();
    trial.crash_during_request("POST /v1/prune?max_age=0", "");
    job
}

/// The store has the job's notice, and a lot of room that nothing uses any more.
pub(super) fn compaction(trial: &mut Trial) -> String {
    let (job, state) = (trial.ended_job(), trial.world.state.clone());
    trial.world.kill_daemon();
    trial.world.bloat_store();
    trial.crash_during_request("POST /v1/prune", "");
    trial.world.json(&["prune"]);
    assert!(fs::metadata(state.join("store/db")).unwrap().len() <= 1 << 20);
    assert!(!state.join("store.compacting").exists() && !state.join("store.replaced").exists());
    job
}

pub(super) fn session_deletion(trial: &mut Trial) -> String {
    let job = trial.ended_job();
    trial.world.kill_daemon();
    trial.crash_during_request("DELETE /v1/sessions/test", "");
    job
}

pub(super) fn recovery_of_a_running_job(trial: &mut Trial) -> String {
    let job = trial.running_job(&[]);
    trial.crash_while_starting();
    job
}

pub(super) fn recovery_of_an_ended_job(trial: &mut Trial) -> String {
    let job = trial.unseen_exit();
    trial.crash_while_starting();
    job
}

pub(super) fn recovery_of_a_recorded_stop(trial: &mut Trial) -> String {
    let second = std::mem::replace(&mut trial.point, CrashPoint::AfterStop);
    let job = cancel_asked_once(trial);
    trial.point = second;
    trial.crash_while_starting();
    job
}

pub(super) fn recovery_without_the_keeper(trial: &mut Trial) -> String {
    let job = trial.running_job(&[]);
    let keeper = trial.world.pid_in("keeper");
    signal(keeper, Signal::KILL);
    until("the keeper is dead", || !is_alive(keeper));
    trial.crash_while_starting();
    job
}

pub(super) fn recovery_of_a_damaged_marker(trial: &mut Trial) -> String {
    const GARBAGE: &[u8] = b"\0\0\x01not a record";
    let (job, database) = (trial.unseen_exit(), trial.world.database());
    let (marker, _) = database.scan_prefix("m/").next().unwrap().unwrap();
    database.insert(marker, GARBAGE).unwrap();
    database.flush().unwrap();
    drop(database);

    trial.crash_while_starting();
    trial.world.run(&["cancel", &job, "--session", "other"]);
    trial.world.kill_daemon();
    let mut values = trial.world.database().iter().values();
    assert!(values.any(|value| value.unwrap() == GARBAGE), "it was not kept");
    job
}
