//! Following the daemon's events, across its restarts.

use anyhow::Result;
use outlast::Event;

use super::{
    Client,
    retry::{Retry, lost},
    transport::{Reply, Request, decode},
};

pub(crate) struct EventFollower<'a> {
    client: &'a Client,
    reply: Option<Reply>,
}

impl Client {
    pub(crate) fn events(&self) -> EventFollower<'_> {
        EventFollower { client: self, reply: None }
    }
}

impl EventFollower<'_> {
    /// The next event. The first, and the first after each gap, is [`Event::Missed`]: list the jobs
    /// then. It is safe to drop this future and call again.
    pub(crate) async fn next(&mut self) -> Result<Event> {
        let mut retry = Retry::new();
        loop {
            match self.read().await {
                Err(error) => {
                    self.reply = None;
                    retry.after(error).await?;
                }
                event => return event,
            }
        }
    }

    async fn read(&mut self) -> Result<Event> {
        let Some(reply) = &mut self.reply else {
            self.reply = Some(self.client.send(&Request::get(&["events"])).await?);
            return Ok(Event::Missed);
        };
        loop {
            let line = reply.line().await?.ok_or_else(|| lost("its events ended"))?;
            if let Some(json) = line.strip_prefix(b"data:") {
                return decode(json);
            }
        }
    }
}
