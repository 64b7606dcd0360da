//! The harness's other half: shell jobs, and host processes to kill.

use std::{fs, path::PathBuf, process::Stdio, time::Duration};

use outlast::{
    Call, Generation, JobId, Runtime, Session,
    shell::{Keeper, Shell},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt as _, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::{Place, open, soon};

pub(crate) fn shell() -> Shell {
    Shell::new(Keeper::at(env!("CARGO_BIN_EXE_outlast")))
}

pub(crate) fn script(script: &str) -> Call {
    Call::new("shell", json!({"command": script})).background()
}

impl Place {
    /// A runtime that recovers shell jobs, with no plugin active.
    pub(crate) async fn recover(&self) -> (Runtime, Session) {
        open(self.builder().recoverer(shell())).await
    }

    /// A runtime with the shell plugin active.
    pub(crate) async fn open_with_shell(&self) -> (Runtime, Session) {
        let (runtime, session) = self.recover().await;
        runtime.activate([Generation::new("shell", 1, shell())]).await.unwrap();
        (runtime, session)
    }

    /// A script that counts its run, prints `before`, and waits for [`release`](Self::release)
    /// before it goes on to `rest`. It stops waiting if the test fails and the directory goes.
    pub(crate) fn gated(&self, rest: &str) -> String {
        let place = self.path("");
        format!(
            "cd {place:?}; echo before; echo >> runs; \
             until [ -e gate ] || [ ! -d {place:?} ]; do sleep 0.01; done; {rest}"
        )
    }

    pub(crate) fn release(&self) {
        fs::write(self.path("gate"), "").unwrap();
    }

    /// How often a gated script has started.
    pub(crate) fn runs(&self) -> usize {
        fs::read(self.path("runs")).map_or(0, |runs| runs.len())
    }

    pub(crate) fn file_of(&self, job: JobId, name: &str) -> PathBuf {
        self.state().join("jobs").join(job.to_string()).join(name)
    }

    /// The process ids of a gated job's keeper and of its script, once that has started.
    pub(crate) async fn processes(&self, job: JobId) -> [Pid; 2] {
        let path = self.file_of(job, "process.json");
        let read = || serde_json::from_slice::<Value>(&fs::read(&path).ok()?).ok();
        until(|| self.runs() > 0 && read().is_some()).await;
        let record = read().unwrap();
        ["keeper", "pid"].map(|key| Pid::from_raw(record[key].as_i64().unwrap() as i32).unwrap())
    }

    /// Waits until the keeper has recorded the ending. It needs no host.
    pub(crate) async fn ending_recorded(&self, job: JobId) {
        until(|| self.file_of(job, "exit.json").exists()).await;
    }
}

/// Waits for something that sends no event.
pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await
}

/// Whether a process has exited. Reaping it is its parent's business.
pub(crate) fn is_gone(process: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.as_raw_nonzero()));
    stat.map_or(true, |stat| stat.contains(") Z "))
}

pub(crate) async fn kill(process: Pid) {
    kill_process(process, Signal::KILL).unwrap();
    until(|| is_gone(process)).await;
}

/// A host in a process of its own. Dropping it kills it.
pub(crate) struct Host {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Host {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output }
    }

    /// Reads up to a line with `label`, and gives the word after that.
    pub(crate) async fn word_after(&mut self, label: &str) -> String {
        loop {
            let line = soon(self.output.next_line()).await.unwrap();
            let line = line.unwrap_or_else(|| panic!("the host ended before it printed {label:?}"));
            if let Some((_, rest)) = line.split_once(label) {
                return rest.split([' ', ';']).next().unwrap().to_owned();
            }
        }
    }

    /// Sends SIGKILL, and returns when the host is dead.
    pub(crate) async fn crash(mut self) {
        self.child.kill().await.unwrap();
    }

    /// The exit code, and the output that has not been read.
    pub(crate) async fn finish(mut self) -> (Option<i32>, String) {
        let mut rest = String::new();
        while let Some(line) = soon(self.output.next_line()).await.unwrap() {
            rest += &(line + "\n");
        }
        (soon(self.child.wait()).await.unwrap().code(), rest)
    }
}
