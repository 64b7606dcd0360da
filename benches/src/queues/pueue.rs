//! pueue, which saves its queue to a file.

use std::{path::PathBuf, thread, time::Duration};

use anyhow::{Context as _, Result};
use serde_json::{Map, Value};
use tempfile::TempDir;

use super::Queue;
use crate::{
    process::{self, Server},
    sample::until,
    scratch,
};

pub(crate) struct Pueue {
    program: PathBuf,
    _daemon: Server,
    home: TempDir,
}

impl Pueue {
    fn run(&self, arguments: &[&str]) -> Result<String> {
        process::output(process::private(&self.program, self.home.path()).args(arguments))
    }

    fn tasks(&self) -> Result<Map<String, Value>> {
        let status: Value = serde_json::from_str(&self.run(&["status", "--json"])?)?;
        status["tasks"].as_object().cloned().context("pueue's status has no tasks")
    }
}

impl Queue for Pueue {
    fn fresh() -> Result<Self> {
        let (program, home) = (process::find("pueue")?, scratch::home()?);
        let daemon = Server::start(
            &mut process::private(&process::find("pueued")?, home.path()),
            process::private(&program, home.path()).args(["parallel", "0"]),
        )?;
        Ok(Self { program, _daemon: daemon, home })
    }

    /// pueue puts the `sh -c` in front. `--immediate` lets the job skip its scheduler.
    fn start(&self) -> Result<String> {
        self.run(&["add", "--immediate", "--print-task-id", "true"])
    }

    fn wait(&self, id: &str) -> Result<()> {
        self.run(&["wait", "--quiet", id]).map(drop)
    }

    /// `pueue wait` looks only every 2 s, which would hide the daemon's rate.
    fn wait_all(&self, ids: &[String]) -> Result<()> {
        until("pueue's jobs end", || {
            // A listing is costly, and would slow the daemon if asked for more often.
            thread::sleep(Duration::from_millis(40));
            let tasks = self.tasks()?;
            Ok(ids.iter().all(|id| tasks.get(id).is_some_and(|task| result(task).is_some())))
        })
    }

    fn succeeded(&self) -> Result<usize> {
        let tasks = self.tasks()?;
        Ok(tasks.values().filter_map(result).filter(|result| *result == "Success").count())
    }
}

fn result(task: &Value) -> Option<&Value> {
    task.pointer("/status/Done/result")
}
