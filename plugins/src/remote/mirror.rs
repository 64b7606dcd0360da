//! A remote job's log on this machine, and the notices that its patterns give rise to.

use std::{fs, io, path::PathBuf, time::Instant};

use outlast_actors::{Context, LogWriter, text};
use serde::{Deserialize, Serialize};

use super::launch::Ticket;
use crate::watcher::{self, InterimNotice, Watcher};

pub(super) const FILE: &str = "remote-notices.json";

pub(super) struct Mirror {
    cx: Context,
    log: LogWriter,
    watcher: Watcher,
    /// Every matching line before this offset is in a notice.
    told_up_to: u64,
    /// How many of the watcher's notices have been posted by this host.
    posted: usize,
}

/// What the next host needs in order to report each matching line only once.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    notices: Vec<InterimNotice>,
    told_up_to: u64,
}

impl Mirror {
    /// Opens the log, and takes up the watch where an earlier host left it.
    pub(super) fn open(cx: &Context, ticket: &Ticket) -> io::Result<Self> {
        fs::create_dir_all(cx.directory())?;
        let saved = fs::read(path(cx)).ok().and_then(|it| serde_json::from_slice(&it).ok());
        let Saved { notices, told_up_to } = saved.unwrap_or_default();
        let compile = |pattern: &Option<String>| watcher::compile(pattern.as_deref()).ok()?;
        let (ready, watch) = (compile(&ticket.ready_pattern), compile(&ticket.watch));
        let mut watcher = Watcher::new(ready, None, watch, Instant::now()).after(notices);
        let (log, mut offset) = (LogWriter::open(&cx.log_path(), ticket.max_log)?, told_up_to);
        while watcher.is_looking() && offset < log.end() {
            let chunk = log.read(offset, 1 << 20)?;
            watcher.read(&chunk.bytes, Instant::now());
            offset = chunk.next().max(offset + 1);
        }
        Ok(Self { cx: cx.clone(), log, watcher, told_up_to, posted: 0 })
    }

    /// The offset up to which the output has been mirrored or dropped.
    pub(super) fn end(&self) -> u64 {
        self.log.end()
    }

    /// Adds output that begins at `offset`. The far side has dropped any before that.
    pub(super) fn add(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.log.skip_to(offset)?;
        let written = self.log.write(bytes);
        let stored = &bytes[..(self.log.end().saturating_sub(offset) as usize).min(bytes.len())];
        self.watcher.read(stored, Instant::now());
        let last = text::clean(&stored[stored.len().saturating_sub(4096)..]);
        last.lines().rfind(|line| !line.trim().is_empty()).inspect(|&line| self.cx.progress(line));
        written
    }

    /// Posts the notices that are due. With `is_last`, the job has ended and all of them are due.
    pub(super) async fn post(&mut self, is_last: bool) {
        match is_last {
            true => self.watcher.finish(Instant::now()),
            false => self.watcher.tick(Instant::now()),
        }
        if let Some(untold) = self.watcher.untold_bytes() {
            self.told_up_to = self.log.end().saturating_sub(untold);
        }
        if self.posted == self.watcher.notices.len() {
            return;
        }
        let saved = Saved { notices: self.watcher.notices.clone(), told_up_to: self.told_up_to };
        // If this write fails, the next host numbers the notices afresh, and the runtime drops the
        // repeats.
        let _ = serde_json::to_vec(&saved).map(|bytes| fs::write(path(&self.cx), bytes));
        for InterimNotice { number, kind, detail } in saved.notices.into_iter().skip(self.posted) {
            if self.cx.notify(number, kind, detail).await.is_err() {
                return;
            }
            self.posted += 1;
        }
    }
}

fn path(cx: &Context) -> PathBuf {
    cx.directory().join(FILE)
}
