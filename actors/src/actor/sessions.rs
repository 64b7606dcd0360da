//! The supervisor's directory of Session actors, and of the names that are one conversation.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use actix::Recipient;
use outlast_protocol::SessionId;
use weak_table::WeakValueHashMap;

use super::session::{Letter, SessionActor, SessionRef};
use crate::link::Link;

#[derive(Default)]
pub(super) struct Sessions {
    /// The actors that are loaded, each under the first name of its conversation.
    loaded: WeakValueHashMap<SessionId, Weak<Recipient<Letter>>>,
    /// Keeps the actor that was loaded last, since its session is likely to call again.
    latest: Option<SessionRef>,
    /// For each name that was linked, all the names of its conversation.
    linked: HashMap<SessionId, Arc<[SessionId]>>,
}

impl Sessions {
    pub(super) fn names(&self, id: &SessionId) -> Vec<SessionId> {
        self.linked.get(id).map_or_else(|| vec![id.clone()], |names| names.to_vec())
    }

    pub(super) fn get(&mut self, link: &Link, id: &SessionId) -> SessionRef {
        let first = self.linked.get(id).map_or(id, |names| &names[0]);
        if let Some(address) = self.loaded.get(first) {
            return SessionRef(address);
        }
        let session = SessionActor::start(link.clone(), self.names(id));
        self.loaded.insert(first.clone(), session.0.clone());
        self.latest.insert(session).clone()
    }

    /// Makes one conversation of two, which goes on under the actor of `kept`. Gives `false` if they
    /// were one already.
    pub(super) fn join(&mut self, kept: &SessionId, joined: &SessionId) -> bool {
        let (kept, joined) = (self.names(kept), self.names(joined));
        if kept == joined {
            return false;
        }
        let names: Arc<[_]> = [kept, joined].concat().into();
        self.linked.extend(names.iter().map(|name| (name.clone(), names.clone())));
        true
    }
}
