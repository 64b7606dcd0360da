//! A stand-in for a slow disk: a library that delays the syncs of the program that preloads it.

use std::{fs, path::PathBuf, process::Command, time::Duration};

use anyhow::{Context as _, Result};
use tempfile::TempDir;

use crate::{process, scratch};

pub(crate) const DELAY: Duration = Duration::from_millis(10);

const SOURCE: &str = "slow_sync.c";
const LIBRARY: &str = "slow_sync.so";
const RECORD: &str = "delays";

pub(crate) struct SlowSync(TempDir);

impl SlowSync {
    pub(crate) fn compile() -> Result<Self> {
        let directory = scratch::directory()?;
        let record = directory.path().join(RECORD);
        fs::write(&record, "")?;
        fs::write(directory.path().join(SOURCE), include_str!("slow_sync.c"))?;
        process::output(
            Command::new("cc")
                .current_dir(&directory)
                .args(["-O2", "-shared", "-fPIC", "-o", LIBRARY, SOURCE])
                .arg(format!("-DDELAY_MS={}", DELAY.as_millis()))
                .arg(format!("-DRECORD={record:?}")),
        )?;
        Ok(Self(directory))
    }

    /// The value for `LD_PRELOAD`.
    pub(crate) fn library(&self) -> PathBuf {
        self.0.path().join(LIBRARY)
    }

    /// The seconds by which each sync has been delayed since the last call of this.
    pub(crate) fn take_delays(&self) -> Result<Vec<f64>> {
        let record = self.0.path().join(RECORD);
        let text = fs::read_to_string(&record)?;
        fs::write(&record, "")?;
        let seconds = |line: &str| Ok(line.parse::<f64>().context("a damaged record")? / 1e9);
        text.lines().map(seconds).collect()
    }
}
