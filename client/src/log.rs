//! Reading a job's output by offset, so that a restart neither repeats nor loses a byte.

use outlast_protocol::{
    JobId,
    wire::{LogRequest, gap_mark},
};

use crate::{
    Blocking, Client, Error, Mode, Result,
    http::{Reply, Request},
    retry::Retry,
};

/// A job's output, a piece at a time.
pub struct LogFollower<M = Blocking> {
    client: Client<M>,
    job: JobId,
    offset: u64,
    follow: bool,
    reply: Option<Reply<M>>,
}

impl<M: Mode> Client<M> {
    /// A job's output so far.
    pub fn log(&self, job: JobId) -> LogFollower<M> {
        LogFollower { client: self.clone(), job, offset: 0, follow: false, reply: None }
    }
}

impl<M: Mode> LogFollower<M> {
    /// Keeps reading from the current offset until the job ends.
    pub fn follow(self) -> Self {
        Self { follow: true, reply: None, ..self }
    }

    /// Starts at this byte.
    pub fn starting_at(self, offset: u64) -> Self {
        Self { offset, reply: None, ..self }
    }

    /// Whether it has given nothing so far.
    pub fn is_at_start(&self) -> bool {
        self.offset == 0
    }

    /// The next raw bytes, after a mark if some were dropped before them. `None` at the end.
    pub fn read(&mut self) -> M::Output<'_, Option<Vec<u8>>> {
        M::run(async move {
            Ok(self.next().await?.map(|(skipped, bytes)| match skipped {
                0 => bytes,
                _ => [gap_mark(skipped), bytes].concat(),
            }))
        })
    }

    /// As [`read`](Self::read), but in place of the mark it gives how many bytes were dropped.
    pub fn read_unmarked(&mut self) -> M::Output<'_, Option<(u64, Vec<u8>)>> {
        M::run(self.next())
    }

    async fn next(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
        let mut retry = Retry::new();
        loop {
            match self.attempt().await {
                Err(error) => retry.after(error, &self.client).await?,
                read => return read,
            }
        }
    }

    async fn attempt(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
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
        let (offset, length) = parse_head(&head)
            .ok_or_else(|| Error::unreadable("a piece of the log has no offset"))?;
        let bytes = reply.take(length).await?;
        let skipped = offset.saturating_sub(self.offset);
        self.offset = offset + length as u64;
        self.reply = Some(reply);
        Ok(Some((skipped, bytes)))
    }
}

fn parse_head(line: &[u8]) -> Option<(u64, usize)> {
    let (offset, length) = str::from_utf8(line).ok()?.trim_end().split_once(' ')?;
    Some((offset.parse().ok()?, length.parse().ok()?))
}
