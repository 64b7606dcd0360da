//! Reading a job's output by offset, so that a restart neither repeats nor loses a byte.

use anyhow::{Context as _, Result};
use outlast::JobId;

use super::{
    Client,
    retry::Retry,
    transport::{Reply, Request},
};
use crate::http::wire::{LogRequest, gap_mark};

pub(crate) struct LogFollower<'a> {
    client: &'a Client,
    job: JobId,
    offset: u64,
    follow: bool,
    reply: Option<Reply>,
}

impl Client {
    /// A job's output so far.
    pub(crate) fn log(&self, job: JobId) -> LogFollower<'_> {
        LogFollower { client: self, job, offset: 0, follow: false, reply: None }
    }
}

impl LogFollower<'_> {
    /// Goes on from where it is until the job ends.
    pub(crate) fn follow(self) -> Self {
        Self { follow: true, reply: None, ..self }
    }

    /// The next raw bytes, after a mark if some were dropped before them. `None` at the end.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let mut retry = Retry::new();
        loop {
            match self.read().await {
                Err(error) => retry.after(error).await?,
                read => return read,
            }
        }
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let mut reply = match self.reply.take() {
            Some(reply) => reply,
            None => {
                let (offset, follow) = (self.offset, self.follow);
                let query = LogRequest { session: None, offset, follow, framed: true };
                let request = Request::get(&["jobs", &self.job.to_string(), "log"]);
                self.client.send(&request.query(&query)?).await?
            }
        };
        let Some(head) = reply.line().await? else { return Ok(None) };
        let (offset, length) = parse_head(&head).context("cannot read the daemon's log frame")?;
        let bytes = reply.take(length).await?;
        let skipped = offset.saturating_sub(self.offset);
        self.offset = offset + length as u64;
        self.reply = Some(reply);
        Ok(Some(if skipped == 0 { bytes } else { [gap_mark(skipped), bytes].concat() }))
    }
}

fn parse_head(line: &[u8]) -> Option<(u64, usize)> {
    let (offset, length) = str::from_utf8(line).ok()?.trim_end().split_once(' ')?;
    Some((offset.parse().ok()?, length.parse().ok()?))
}
