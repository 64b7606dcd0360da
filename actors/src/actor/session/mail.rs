//! How a Session actor is reached: what it can be told, and the claims that it gives out.

use std::sync::Arc;

use actix::{Message, Recipient};
use outlast_protocol::{
    Job, JobId, Notice, NoticeId, SessionId,
    session::{Holder, Offer, Reading, Selection, SessionState, Token},
};
use tokio::sync::{oneshot, watch};

use crate::{
    Error,
    actor::mail::{JobRef, Reply},
    messages::Completed,
};

/// What a Session actor can be told.
pub(crate) enum Mail {
    /// A job was launched or recovered.
    Opened(JobRef),
    /// The launch of a job that was `Opened` has been refused.
    Refused(JobId),
    /// A job has ended. The answer comes when the ending is on disk, which on a full disk can take
    /// long.
    Completed(Completed, Reply<()>),
    /// Stores a notice of a job that goes on, unless its number has been used.
    Post(Box<(Job, Option<u32>, Notice)>, Reply<()>),
    Acknowledge(Vec<NoticeId>, Reply<()>),
    /// Takes a claim on the notice of a job's ending.
    Claim(JobId, Holder, Reply<Claim>),
    /// A claim that was made by [`SessionRef::claim`].
    Claimed(NoticeId, Token, Holder),
    Release(NoticeId, Token),
    Read(Read),
    /// Gives those of these notices that lists and badges may show.
    Shown(Vec<NoticeId>, Reply<Vec<NoticeId>>),
    /// Gives the unfinished jobs.
    Jobs(Reply<Vec<JobRef>>),
    /// This conversation has been linked to that one, whose actor takes over.
    MoveTo(SessionRef, Reply<()>),
    Absorb(Box<SessionState<JobRef>>, Reply<()>),
    /// The store's answer to something that the actor asked of it.
    Stored(Box<Stored>),
    #[cfg(test)]
    Panic,
}

pub(crate) struct Read {
    pub(crate) selection: Selection,
    /// Whether the notices that are found are claimed for the reader.
    pub(crate) claims: bool,
    pub(crate) reply: Reply<Found>,
}

/// What a read found.
pub(crate) struct Found {
    pub(crate) offer: Offer,
    pub(crate) claims: Vec<Claim>,
    pub(crate) changes: Changes,
}

/// The store answers on its own thread. Its answers come back through the mailbox, and so keep the
/// order in which the store made them.
pub(crate) enum Stored {
    Ending(Completed, Result<bool, Error>, Reply<()>),
    Post(Result<Option<Notice>, Error>, Reply<()>),
    Acknowledgement(Vec<NoticeId>, Result<Vec<(SessionId, NoticeId)>, Error>, Reply<()>),
    Settlement(Vec<NoticeId>, Result<(), Error>),
    Reading { reading: Result<Reading, Error>, claims: bool, changes: Changes, reply: Reply<Found> },
}

/// How often each kind of waiter has been woken.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Wakes {
    pub(super) readers: u64,
    pub(super) waiters: u64,
}

/// Lets a reader wait for a change since its read began. It keeps the Session actor loaded.
pub(crate) struct Changes {
    pub(super) seen: Wakes,
    pub(super) wakes: watch::Receiver<Wakes>,
    pub(super) _session: SessionRef,
}

impl Changes {
    /// Resolves when there may be a notice to offer. It also does if the actor is gone, and the next
    /// read then says why.
    pub(crate) async fn notice(mut self) {
        let _ = self.wakes.wait_for(|wakes| wakes.readers != self.seen.readers).await;
    }

    /// As [`notice`](Self::notice), and also when it may be that none can come any more.
    pub(crate) async fn any(mut self) {
        let _ = self.wakes.wait_for(|wakes| *wakes != self.seen).await;
    }
}

/// Mail, together with the address that it was sent to. Holding the address keeps the actor loaded
/// until the mail has been handled.
pub(crate) struct Letter(pub(super) Mail, pub(super) SessionRef);

impl Message for Letter {
    type Result = ();
}

/// The address of a Session actor. The actor is loaded for as long as one of these exists, and
/// whatever has state in it (a job, a claim, a reader, a write) holds one. So it needs no timer.
#[derive(Clone)]
pub(crate) struct SessionRef(pub(crate) Arc<Recipient<Letter>>);

impl SessionRef {
    pub(crate) fn tell(&self, mail: Mail) {
        self.0.do_send(Letter(mail, self.clone()));
    }

    /// Sends the mail at once, and awaits its reply.
    pub(crate) fn request<T, F: FnOnce(Reply<T>) -> Mail>(
        &self,
        mail: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F> {
        let (reply, answer) = oneshot::channel();
        self.tell(mail(reply));
        async { answer.await.unwrap_or(Err(Error::ShutDown)) }
    }

    /// Takes a claim without waiting for the actor. It is in force for all mail that is sent after
    /// this call.
    pub(crate) fn claim(&self, id: NoticeId, token: Token, holder: Holder) -> Claim {
        self.tell(Mail::Claimed(id, token, holder));
        Claim { session: self.clone(), id, token }
    }
}

/// A claim on one notice, which withholds that notice from other readers until this is dropped.
pub(crate) struct Claim {
    pub(crate) session: SessionRef,
    pub(crate) id: NoticeId,
    pub(super) token: Token,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.session.tell(Mail::Release(self.id, self.token));
    }
}

/// Has the supervisor pass mail to a session's actor, loading that if need be.
pub(crate) struct ToSession(pub(crate) SessionId, pub(crate) Mail);

impl Message for ToSession {
    type Result = ();
}
