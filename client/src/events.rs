//! Following the daemon's events, across its restarts.

use outlast_protocol::{
    Job, SessionId,
    wire::{Event, ListRequest},
};

use crate::{
    Blocking, Client, Error, Mode, Result,
    http::{Reply, Request, decode},
    retry::Retry,
};

impl<M: Mode> Client<M> {
    /// Every change in the daemon.
    pub fn events(&self) -> EventFollower<M> {
        EventFollower { client: self.clone(), reply: None }
    }

    /// The changes of every session's jobs. The lists are of `session` only, if one is given.
    pub fn updates(&self, session: Option<SessionId>) -> UpdateFollower<M> {
        UpdateFollower { events: self.events(), session }
    }
}

/// The daemon's events, one at a time.
pub struct EventFollower<M = Blocking> {
    client: Client<M>,
    reply: Option<Reply<M>>,
}

impl<M: Mode> EventFollower<M> {
    /// The next event. The first, and the first after each gap, is [`Event::Missed`]: list the jobs
    /// then. An async client may drop the future and call again.
    pub fn read(&mut self) -> M::Output<'_, Event> {
        M::run(self.retrying())
    }

    async fn retrying(&mut self) -> Result<Event> {
        let mut retry = Retry::new();
        loop {
            match self.attempt().await {
                Err(error) => {
                    self.reply = None;
                    retry.after(error, &self.client).await?;
                }
                event => return event,
            }
        }
    }

    async fn attempt(&mut self) -> Result<Event> {
        let Some(reply) = &mut self.reply else {
            self.reply = Some(self.client.send(&Request::get(&["events"])).await?);
            return Ok(Event::Missed);
        };
        loop {
            let line = reply.line().await?.ok_or_else(|| Error::lost("its events ended"))?;
            if let Some(json) = line.strip_prefix(b"data:") {
                return decode(json);
            }
        }
    }
}

/// News of the daemon's jobs.
#[derive(Debug)]
pub enum Update {
    /// Every job that is unfinished or unacknowledged: at first, and after events were missed.
    Listed(Vec<Job>),
    /// One job, as it now is.
    Changed(Box<Job>),
}

/// The daemon's jobs, as they change.
pub struct UpdateFollower<M = Blocking> {
    events: EventFollower<M>,
    session: Option<SessionId>,
}

impl<M: Mode> UpdateFollower<M> {
    /// The next update.
    pub fn read(&mut self) -> M::Output<'_, Update> {
        M::run(async move {
            loop {
                match self.events.retrying().await? {
                    Event::Missed => break,
                    Event::Job { job, .. } => return Ok(Update::Changed(job)),
                    _ => {}
                }
            }
            let list = ListRequest { session: self.session.clone(), ..ListRequest::default() };
            self.events.client.all_pages(list).await.map(Update::Listed)
        })
    }
}

#[cfg(feature = "async")]
impl UpdateFollower<crate::Async> {
    /// The updates as a stream, which loses none when it is one branch of a `select!`.
    pub fn into_stream(self) -> impl futures::Stream<Item = Result<Update>> + Send {
        futures::stream::try_unfold(self, |mut updates| async {
            Ok(Some((updates.read().await?, updates)))
        })
    }
}
