//! task-spooler, which keeps its queue in memory.

use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use super::Queue;
use crate::{process, scratch};

pub(crate) struct Spooler {
    program: PathBuf,
    home: TempDir,
}

impl Spooler {
    pub(crate) fn run_in_foreground(&self) -> Result<()> {
        self.run(&["-f", "sh", "-c", "true"]).map(drop)
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut command = process::private(&self.program, self.home.path());
        command.env("TS_SOCKET", self.home.path().join("socket")).env("TS_MAXFINISHED", "100000");
        process::output(command.args(arguments))
    }
}

impl Queue for Spooler {
    fn fresh() -> Result<Self> {
        let spooler = Self { program: process::find("tsp")?, home: scratch::home()? };
        // The first command starts the server.
        spooler.run(&["-S", "1000"])?;
        Ok(spooler)
    }

    fn start(&self) -> Result<String> {
        self.run(&["sh", "-c", "true"])
    }

    fn wait(&self, id: &str) -> Result<()> {
        self.run(&["-w", id]).map(drop)
    }

    /// `-w` takes one id, so only the jobs that a listing shows as unfinished get one.
    fn wait_all(&self, ids: &[String]) -> Result<()> {
        let listing = self.run(&["-l"])?;
        jobs(&listing)
            .filter(|job| job[1] != "finished" && ids.iter().any(|id| id == job[0]))
            .try_for_each(|job| self.wait(job[0]))
    }

    fn succeeded(&self) -> Result<usize> {
        let listing = self.run(&["-l"])?;
        Ok(jobs(&listing).filter(|job| matches!(job[..], [_, "finished", _, "0", ..])).count())
    }
}

/// Each job's id, state, output file and exit code, then the rest of its line.
fn jobs(listing: &str) -> impl Iterator<Item = Vec<&str>> {
    listing.lines().skip(1).map(|line| line.split_whitespace().collect())
}

impl Drop for Spooler {
    fn drop(&mut self) {
        if let Err(error) = self.run(&["-K"]) {
            eprintln!("task-spooler may be left running: {error:#}");
        }
    }
}
