//! A keeper that is stopped, or that hangs, at each moment of its life.

use std::{fs, process::Command, time::Duration};

use futures::future::join_all;
use outlast::{
    Call, Job, JobHandle, JobState, Runtime, Session, Shutdown,
    shell::{Exec, Keeper, Shell},
};
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

/// A library to preload into keepers. A keeper calls `recv` first of all and in each turn of its
/// loop, and the nursery calls `fork` for each job. A file in `PLACE` then makes the call misbehave
/// once, and the file `silent` gets the id of the process.
const MISBEHAVIOUR: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_asked(const char *file) {
    if (unlink(file) != 0) return 0;
    FILE *note = fopen(PLACE "silent.new", "w");
    fprintf(note, "%d", getpid());
    fclose(note);
    return rename(PLACE "silent.new", PLACE "silent") == 0;
}

static void hang(void) {
    while (access(PLACE, F_OK) == 0) usleep(10000);
}

ssize_t recv(int socket, void *buffer, size_t length, int flags) {
    if (is_asked(PLACE "stop")) raise(SIGSTOP);
    if (is_asked(PLACE "hang")) hang();
    return syscall(SYS_recvfrom, socket, buffer, length, flags, 0, 0);
}

pid_t fork(void) {
    if (is_asked(PLACE "hang-nursery")) hang();
    return ((pid_t (*)(void)) dlsym(RTLD_NEXT, "fork"))();
}
"#;

/// The two ways to be silent: one that SIGCONT ends, and one that only SIGKILL does.
const SILENCES: [&str; 2] = ["stop", "hang"];

/// Leaves behind a process that only its keeper can trace: it has no parent, session or variable
/// of the job's. It prints steadily, so that the keeper's loop goes round.
const ESCAPE: &str = r#"(env -i setsid sh -c 'echo $$ > new; mv new escapee
    while [ -d "$PWD" ]; do echo tick; sleep 0.05; done' &)"#;

struct Rig {
    runtime: Runtime,
    session: Session,
    shell: Shell,
    place: Place,
}

impl Rig {
    async fn new() -> Self {
        let place = Place::new();
        fs::write(place.path("library.c"), MISBEHAVIOUR).unwrap();
        // Another process writes the script. If this one did, a child forked by another test could
        // inherit the open file, and running the script would fail as busy.
        let build = r#"cc -shared -fPIC "-DPLACE=\"$PWD/\"" -o library.so library.c -ldl &&
            printf '#!/bin/sh\nLD_PRELOAD="%s" exec "%s" "$@"\n' "$PWD/library.so" "$0" > keeper &&
            chmod +x keeper"#;
        let mut sh = Command::new("sh");
        sh.args(["-c", build, env!("CARGO_BIN_EXE_outlast")]).current_dir(place.path(""));
        assert!(tokio::process::Command::from(sh).status().await.unwrap().success());
        let (runtime, session) = place.recover().await;
        Self { runtime, session, shell: Shell::new(Keeper::at(place.path("keeper"))), place }
    }

    fn call(&self, script: &str) -> Call {
        let exec = Exec::new("sh").args(["-c", script]).cwd(self.place.path("")).stdin();
        Call::from(self.shell.exec(exec).unwrap()).background()
    }

    async fn start(&self, script: &str) -> JobHandle {
        soon(self.session.call(self.call(script))).await.unwrap()
    }

    async fn pid_in(&self, name: &str) -> Pid {
        until(|| self.place.path(name).exists()).await;
        let pid = fs::read_to_string(self.place.path(name)).unwrap();
        Pid::from_raw(pid.trim().parse().unwrap()).unwrap()
    }

    fn ask_for(&self, silence: &str) {
        fs::write(self.place.path(silence), "").unwrap();
    }

    /// A job with an escaped process, whose keeper has fallen silent. Gives its three processes too.
    async fn silenced_job(&self, silence: &str) -> (JobHandle, [Pid; 3]) {
        let job = self.start(&format!("{ESCAPE}; {}", self.place.gated(""))).await;
        let [keeper, script] = self.place.processes(job.id()).await;
        let escapee = self.pid_in("escapee").await;
        self.ask_for(silence);
        assert_eq!(self.pid_in("silent").await, keeper);
        (job, [keeper, script, escapee])
    }

    async fn restart(&mut self, mode: Shutdown) {
        soon(self.runtime.shutdown(mode)).await.unwrap();
        (self.runtime, self.session) = self.place.recover().await;
    }
}

/// Checks that a job was seen to stop, that its processes are gone by then, and that its keeper goes.
async fn assert_stopped(job: Job, [keeper, script, escapee]: [Pid; 3]) {
    assert_eq!((job.state, job.stop_confirmed), (JobState::Cancelled, Some(true)));
    assert_eq!([script, escapee].map(is_gone), [true, true]);
    until(|| is_gone(keeper)).await;
}

#[tokio::test]
async fn a_cancel_stops_the_job_of_a_silent_keeper_though_input_is_stuck_on_its_way() {
    let check = async |silence| {
        let rig = Rig::new().await;
        let (job, processes) = rig.silenced_job(silence).await;
        // This is more than the socket to the keeper holds.
        let mut sending = Box::pin(job.send("x".repeat(900_000)));
        assert!(tokio::time::timeout(Duration::from_millis(200), &mut sending).await.is_err());
        assert!(soon(job.cancel()).await.unwrap());
        assert_stopped(job.job(), processes).await;
        // Only a keeper that was woken, and did the work itself, knows how the script ended.
        assert_eq!(job.job().signal, (silence == "stop").then_some(15));
    };
    join_all(SILENCES.map(check)).await;
}

#[tokio::test]
async fn a_keeper_that_falls_silent_during_a_stop_does_not_save_a_stubborn_job() {
    let check = async |silence| {
        let rig = Rig::new().await;
        let trap = format!("trap '[ -e silent ] || touch {silence}; echo refused' TERM");
        let job = rig.start(&format!("{ESCAPE}; {trap}; {}", rig.place.gated(""))).await;
        let [keeper, script] = rig.place.processes(job.id()).await;
        let escapee = rig.pid_in("escapee").await;
        assert!(soon(job.cancel()).await.unwrap());
        assert_eq!(rig.pid_in("silent").await, keeper);
        assert_stopped(job.job(), [keeper, script, escapee]).await;
    };
    join_all(SILENCES.map(check)).await;
}

#[tokio::test]
async fn a_later_host_that_cancels_as_it_shuts_down_stops_the_job_of_a_silent_keeper() {
    let check = async |silence| {
        let mut rig = Rig::new().await;
        let (job, processes) = rig.silenced_job(silence).await;
        rig.restart(Shutdown::LeaveJobs).await;
        rig.restart(Shutdown::CancelJobs).await;
        assert_stopped(rig.runtime.job(job.id()).await.unwrap(), processes).await;
    };
    join_all(SILENCES.map(check)).await;
}

#[tokio::test]
async fn a_cancel_stops_what_a_job_left_running_under_a_silent_keeper() {
    let check = async |silence| {
        let rig = Rig::new().await;
        let job = rig.start(ESCAPE).await;
        assert_ne!(soon(job.ended()).await.unwrap().job.leftovers, []);
        let escapee = rig.pid_in("escapee").await;
        rig.ask_for(silence);
        let keeper = rig.pid_in("silent").await;
        assert!(soon(job.cancel()).await.unwrap());
        assert!(is_gone(escapee));
        until(|| is_gone(keeper)).await;
    };
    join_all(SILENCES.map(check)).await;
}

#[tokio::test]
async fn a_keeper_that_is_stopped_before_its_hello_is_woken_and_runs_its_job() {
    let rig = Rig::new().await;
    rig.ask_for("stop");
    let job = rig.start("exit 7").await;
    assert!(rig.place.path("silent").exists());
    assert_eq!(only_notice(&rig.session, job.id()).await.exit_code, Some(7));
}

#[tokio::test]
async fn a_launch_that_hangs_in_its_keeper_or_the_nursery_is_cancelled_and_never_runs() {
    let check = async |silence| {
        let rig = Rig::new().await;
        rig.ask_for(silence);
        let cancel = async {
            let silent = rig.pid_in("silent").await;
            let directory = fs::read_dir(rig.place.state().join("jobs")).unwrap().next().unwrap();
            let id = directory.unwrap().file_name().to_str().unwrap().parse().unwrap();
            assert!(soon(rig.runtime.job_handle(id).await.unwrap().cancel()).await.unwrap());
            silent
        };
        let (job, silent) = tokio::join!(rig.start("echo >> runs"), cancel);
        let job = job.job();
        assert_eq!(
            (job.state, job.stop_confirmed, job.never_ran),
            (JobState::Cancelled, Some(true), true)
        );
        until(|| is_gone(silent)).await;
        assert_eq!(soon(rig.start("exit 7").await.ended()).await.unwrap().job.exit_code, Some(7));
        assert_eq!(rig.place.runs(), 0);
    };
    join_all(["hang", "hang-nursery"].map(check)).await;
}

#[tokio::test]
async fn a_stopped_keeper_is_woken_to_run_its_timeout() {
    let rig = Rig::new().await;
    let call = rig.call("kill -STOP $PPID; sleep 300").timeout(Duration::from_millis(500));
    let job = soon(rig.session.call(call)).await.unwrap();
    assert_eq!(only_notice(&rig.session, job.id()).await.state, JobState::TimedOut);
}

#[tokio::test]
async fn a_record_that_names_another_jobs_keeper_never_gets_that_one_signalled() {
    let (rig, other) = (Rig::new().await, Rig::new().await);
    let (job, processes) = rig.silenced_job("hang").await;
    let spared = other.start(&other.place.gated("exit 7")).await;
    let [bystander, _] = other.place.processes(spared.id()).await;
    kill_process(bystander, Signal::STOP).unwrap();
    let path = rig.place.file_of(job.id(), "process.json");
    let mut record: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    record["keeper"] = bystander.as_raw_pid().into();
    fs::write(&path, record.to_string()).unwrap();

    assert!(soon(job.cancel()).await.unwrap());
    assert_stopped(job.job(), processes).await;
    assert_has(fs::read_to_string(format!("/proc/{bystander}/stat")).unwrap(), ") T ");
    kill_process(bystander, Signal::CONT).unwrap();
    other.place.release();
    assert_eq!(only_notice(&other.session, spared.id()).await.exit_code, Some(7));
}
