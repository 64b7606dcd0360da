//! Writes messages to a server's stdin, and counts how much of them the server has read.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use outlast_system::group::Backlog;
use serde::Serialize;
use tokio::{io::AsyncWriteExt as _, process::ChildStdin, sync::mpsc};

/// A server's stdin. A separate task writes to it, so a server that does not read blocks nobody.
pub(super) struct Input {
    /// Closes when the server closes its end.
    pub(super) queue: mpsc::UnboundedSender<Vec<u8>>,
    /// How many bytes were ever put in the queue.
    pub(super) queued: u64,
    /// How many of those have been written to the pipe.
    written: Arc<AtomicU64>,
    backlog: Backlog,
}

impl Input {
    pub(super) fn new(mut stdin: ChildStdin) -> io::Result<Self> {
        let (queue, mut lines) = mpsc::unbounded_channel::<Vec<u8>>();
        let backlog = Backlog::of(&stdin)?;
        let written = Arc::new(AtomicU64::new(0));
        let count = written.clone();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                for part in line.chunks(Backlog::PIECE) {
                    stdin.write_all(part).await?;
                    count.fetch_add(part.len() as u64, Ordering::Relaxed);
                }
            }
            io::Result::Ok(())
        });
        Ok(Self { queue, queued: 0, written, backlog })
    }

    pub(super) fn write(&mut self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).expect("a message is JSON");
        line.push(b'\n');
        self.queued += line.len() as u64;
        // `receive` notices a closed queue.
        let _ = self.queue.send(line);
    }

    /// How many bytes the server has read.
    pub(super) fn taken(&self) -> u64 {
        let unread = self.backlog.bytes();
        self.written.load(Ordering::Relaxed).saturating_sub(unread)
    }
}
