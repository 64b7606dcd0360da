//! Acknowledging a background call's ending only once Claude Code has told its model.
//!
//! While a dialog is open or another call runs, Claude Code keeps the ending in memory, and loses
//! it if it exits. So a helper process holds the claim on the notice until the ending appears in a
//! transcript.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead as _, BufReader, Read as _, Seek as _, SeekFrom},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use outlast_client::Client;
use outlast_protocol::JobId;

use super::host;
use crate::cli::{hook_process::detached_command, output::write};

/// How often the transcripts are checked for new lines.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub(in crate::cli) struct AckWhenTold {
    pub(super) job: JobId,
    /// Claude Code's id for the call
    pub(super) task: String,
    /// The folder of the project's transcripts. After `/clear`, the ending goes to a new one
    pub(super) folder: PathBuf,
}

impl AckWhenTold {
    /// Starts the helper process, and returns once that process holds the claim.
    pub(super) fn spawn(self, client: &Client) -> io::Result<()> {
        let mut command =
            detached_command(client, &["claude", "ack-when-told", &self.job.to_string()])?;
        let (mut ready, writer) = io::pipe()?;
        command.arg("--").arg(self.task).arg(self.folder).stdout(writer).spawn()?;
        drop(command);
        ready.read_exact(&mut [0])
    }

    pub(super) fn run(self, client: &Client) -> Result<()> {
        let (host, claim) = (host(), client.claim_ending(self.job)?);
        let mut read_to: HashMap<_, _> = transcripts(&self.folder).collect();
        write(b"\n")?;
        loop {
            let has_exited = host.exits_within(Some(POLL_INTERVAL));
            for (path, length) in transcripts(&self.folder) {
                let offset = read_to.entry(path.clone()).or_default();
                if *offset < length && self.is_told_in(&path, offset)? {
                    return Ok(claim.ack()?);
                }
            }
            if has_exited {
                return Ok(());
            }
        }
    }

    /// Whether the complete lines after `offset` tell the model of the task's ending. That happens
    /// in an announcement, or in the result of a tool that waited for the task. A line which only
    /// records that the announcement was queued does not count.
    fn is_told_in(&self, conversation: &Path, offset: &mut u64) -> io::Result<bool> {
        let (mut file, mut line) = (BufReader::new(File::open(conversation)?), Vec::new());
        file.seek(SeekFrom::Start(*offset))?;
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            *offset += line.len() as u64;
            let text = String::from_utf8_lossy(&line);
            let names_it = [format!("<task-id>{}<", self.task), format!("<task_id>{}<", self.task)];
            if names_it.iter().any(|it| text.contains(it)) && !text.contains(r#""queue-operation""#)
            {
                return Ok(true);
            }
            line.clear();
        }
        Ok(false)
    }
}

/// The transcripts in a folder, with their lengths.
fn transcripts(folder: &Path) -> impl Iterator<Item = (PathBuf, u64)> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = files.filter(|file| file.path().extension().is_some_and(|it| it == "jsonl"));
    files.filter_map(|file| Some((file.path(), file.metadata().ok()?.len())))
}
