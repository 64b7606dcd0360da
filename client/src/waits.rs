//! Waiting for several jobs, one after another, on a single thread.

use std::{collections::VecDeque, time::Instant};

use outlast_protocol::{JobId, Report, wire::ANSWER_START};

use crate::{Blocking, Client, Held, Mode as _, Result, http::Reply, retry::Retry};

/// The most requests that are open at once. Each takes a file descriptor.
const AT_ONCE: usize = 200;
/// The most answers in a batch. Each keeps its descriptor for as long as it is held.
const BATCH: usize = 16;

/// The answers to [`Client::wait_each`], in the order of its jobs. Those that have arrived together
/// come as one batch, so that they can share an acknowledgement.
pub struct Waits {
    client: Client,
    jobs: VecDeque<JobId>,
    until: Option<Instant>,
    peek: bool,
    answered: usize,
    /// The requests for the first few `jobs`. They are made ahead of their turn, so that the notice
    /// of a job that ends early is withheld too.
    open: VecDeque<Result<Reply<Blocking>>>,
}

impl Client {
    /// As [`wait`](Self::wait), for each of these jobs.
    pub fn wait_each(&self, jobs: Vec<JobId>, until: Option<Instant>, peek: bool) -> Waits {
        Waits {
            client: self.clone(),
            jobs: jobs.into(),
            until,
            peek,
            answered: 0,
            open: VecDeque::new(),
        }
    }
}

impl Waits {
    async fn batch(&mut self) -> Result<Vec<Held<Report>>> {
        let mut batch = vec![self.first_answer().await?];
        // Only an answer is sure to end the wait. A later daemon may send other frames before it.
        let is_answered =
            |it: &mut Result<Reply<_>>| it.as_mut().is_ok_and(|it| it.goes_on_with(ANSWER_START));
        // Batches start small. A reader that wants only the first few endings, such as `head`, has
        // then gone before many more are written and acknowledged.
        while batch.len() < BATCH.min(self.answered / 4)
            && let Some(Ok(reply)) = self.open.pop_front_if(is_answered)
        {
            match self.client.answer(reply).await {
                Ok(held) => batch.push(held),
                Err(error) => self.open.push_front(Err(error)),
            }
        }
        self.answered += batch.len();
        Ok(batch)
    }

    async fn first_answer(&mut self) -> Result<Held<Report>> {
        let mut retry = Retry::new();
        loop {
            match self.attempt().await {
                Ok(held) => return Ok(held),
                // A daemon that has gone has dropped the other requests too.
                Err(error) => retry.after(error, &self.client).await.map(|()| self.open.clear())?,
            }
        }
    }

    async fn attempt(&mut self) -> Result<Held<Report>> {
        for &job in self.jobs.iter().take(AT_ONCE).skip(self.open.len()) {
            if self.open.back().is_some_and(Result::is_err) {
                break;
            }
            let request = self.client.wait_for_ending(job, self.until, self.peek)?;
            self.open.push_back(self.client.send(&request).await);
        }
        self.client.answer(self.open.pop_front().expect("there is a job, so a request")?).await
    }
}

impl Iterator for Waits {
    type Item = Result<Vec<Held<Report>>>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = (!self.jobs.is_empty()).then(|| Blocking::run(self.batch()))?;
        self.jobs.drain(..batch.as_ref().map_or(1, Vec::len));
        Some(batch)
    }
}
