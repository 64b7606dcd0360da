//! The `outlast` binary and its daemon.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context as _, Result};
use outlast::{Job, JobState};
use tempfile::TempDir;

use super::Queue;
use crate::{
    host::Host,
    process::{self, Server},
    scratch,
};

pub(crate) struct Outlast {
    program: PathBuf,
    daemon: Server,
    home: TempDir,
}

impl Outlast {
    /// Starts a daemon on this state directory.
    pub(crate) fn serve(home: TempDir) -> Result<Self> {
        Self::serve_with(home, &[])
    }

    /// Starts a daemon with no history that preloads this library. Its clients do not.
    pub(crate) fn preloading(library: &Path) -> Result<Self> {
        Self::serve_with(scratch::home()?, &[("LD_PRELOAD", library)])
    }

    /// The `outlast` that is being measured.
    pub(crate) fn program() -> Result<PathBuf> {
        let program = env::var_os("OUTLAST_BIN").map_or(
            concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/outlast").into(),
            PathBuf::from,
        );
        let missing = || format!("cannot find {}; build it or set OUTLAST_BIN", program.display());
        program.canonicalize().with_context(missing)
    }

    fn serve_with(home: TempDir, variables: &[(&str, &Path)]) -> Result<Self> {
        let program = Self::program()?;
        let outlast = || command(&program, home.path());
        let daemon = Server::start(
            outlast().arg("serve").envs(variables.iter().copied()),
            outlast().arg("status"),
        )?;
        Ok(Self { program, daemon, home })
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Result<String> {
        process::output(self.command().args(arguments))
    }

    pub(crate) fn command(&self) -> Command {
        command(&self.program, self.directory())
    }

    pub(crate) fn run_in_foreground(&self) -> Result<()> {
        self.run(&["run", "--", "sh", "-c", "true"]).map(drop)
    }

    /// Every job of every session, finished or not.
    pub(crate) fn jobs(&self) -> Result<Vec<Job>> {
        Ok(serde_json::from_str(&self.run(&["list", "--all", "--all-sessions", "--json"])?)?)
    }

    pub(crate) fn directory(&self) -> &Path {
        self.home.path()
    }

    pub(crate) fn pid(&self) -> u32 {
        self.daemon.pid()
    }
}

fn command(program: &Path, home: &Path) -> Command {
    let mut command = process::private(program, home);
    command.env("OUTLAST_DIR", home).env("OUTLAST_SESSION", Host::SESSION);
    command.env("OUTLAST_NO_AUTOSTART", "1");
    command
}

impl Queue for Outlast {
    fn fresh() -> Result<Self> {
        Self::serve(scratch::home()?)
    }

    fn start(&self) -> Result<String> {
        self.run(&["start", "--", "sh", "-c", "true"])
    }

    fn wait(&self, id: &str) -> Result<()> {
        self.run(&["wait", id]).map(drop)
    }

    fn wait_all(&self, ids: &[String]) -> Result<()> {
        process::output(self.command().arg("wait").args(ids)).map(drop)
    }

    fn succeeded(&self) -> Result<usize> {
        Ok(self.jobs()?.iter().filter(|job| job.state == JobState::Succeeded).count())
    }
}

impl Drop for Outlast {
    fn drop(&mut self) {
        if let Err(error) = self.run(&["stop", "--cancel-jobs"]) {
            eprintln!("jobs may be left running: {error:#}");
        }
    }
}
