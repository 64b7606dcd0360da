//! Whether a connection is still good.
//!
//! One failed HTTP request does not show that the connection is lost: a gateway may have failed
//! just once, and the session can hold state that a new one would lack. So a failure only raises a
//! doubt, and a harmless request then checks the connection.

use std::convert::Infallible;

use rmcp::{
    Peer, RoleClient,
    model::{ClientRequest, ListToolsRequest},
};
use tokio::sync::watch;

use super::fault::{self, Kind};

#[derive(Clone, Default)]
pub(super) struct Health {
    doubts: watch::Sender<()>,
    loss: watch::Sender<Option<String>>,
}

impl Health {
    /// Asks for the connection to be checked.
    pub(super) fn doubt(&self) {
        self.doubts.send_replace(());
    }

    /// Marks the connection as lost. The first cause is kept.
    pub(super) fn lose(&self, cause: String) {
        self.loss.send_modify(|loss| *loss = loss.take().or(Some(cause)));
    }

    /// Why the connection is no longer good, if it is not.
    pub(super) fn loss(&self) -> Option<String> {
        self.loss.borrow().clone()
    }

    /// Resolves with the cause once the connection is lost.
    pub(super) async fn lost(&self) -> String {
        let mut loss = self.loss.subscribe();
        let loss = loss.wait_for(Option::is_some).await;
        loss.ok().and_then(|loss| loss.clone()).unwrap_or_default()
    }

    /// Asks the server for its tools, and gives the connection up unless the server itself answers.
    pub(super) async fn examine(&self, peer: &Peer<RoleClient>) {
        let request = ClientRequest::ListToolsRequest(ListToolsRequest::default());
        if let Err(error) = peer.send_request(request).await
            && matches!(Kind::of(&error), Some(Kind::Outage | Kind::Refusal))
        {
            self.lose(fault::describe_request(&error));
        }
    }

    /// Checks the connection each time that a doubt is raised.
    pub(super) async fn check_when_doubted(&self, peer: &Peer<RoleClient>) -> Infallible {
        let mut doubts = self.doubts.subscribe();
        loop {
            let _ = doubts.changed().await;
            self.examine(peer).await;
        }
    }
}
