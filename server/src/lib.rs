//! The HTTP routes of one runtime, on the socket of its state directory.
//!
//! The daemon makes a [`Server`] and keeps it [`Listening`]. [`serve`] does the same for a host that
//! embeds the runtime. The two differ only in that a host takes no [`Order`].
//!
//! This crate is a part of `outlast`, with no stable API of its own.

mod embedded;
mod journal;
mod listening;
mod routes;

use std::sync::OnceLock;

pub use embedded::serve;
use journal::Journal;
pub use listening::Listening;
use outlast_actors::{Activation, BoxError, Error, Runtime, Shutdown};
use outlast_client::Home;
use outlast_plugins::external::External;
use outlast_protocol::wire::Rules;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

/// A request that only a daemon can carry out.
pub enum Order {
    /// Read the config again. An error that is not the runtime's own is a mistake in the config.
    Reload(outlast_protocol::wire::ReloadRequest, oneshot::Sender<Result<Activation, BoxError>>),
    /// Shut the runtime down, [close](Listening::close) the socket, and exit.
    Stop(Shutdown),
}

/// What the routes share.
pub struct Server {
    /// A weak handle, which does not keep the runtime open.
    runtime: Runtime,
    /// How many jobs were unfinished when the runtime was opened.
    recovered: usize,
    home: Home,
    external: External,
    rules: watch::Receiver<Rules>,
    orders: Option<mpsc::UnboundedSender<Order>>,
    journal: OnceLock<Journal>,
    /// Wakes [`Listening::check_paths`] before its next periodic check.
    check_paths: Notify,
    /// Cancelled once the socket is closed.
    stopped: CancellationToken,
}

impl Server {
    /// A server that refuses every [`Order`]. `external` must be one of the runtime's recoverers.
    pub fn new(
        runtime: &Runtime,
        home: Home,
        external: External,
        rules: watch::Receiver<Rules>,
    ) -> Self {
        Self {
            runtime: runtime.downgrade(),
            recovered: runtime.recovered().jobs.len(),
            home,
            external,
            rules,
            orders: None,
            journal: OnceLock::new(),
            check_paths: Notify::new(),
            stopped: CancellationToken::new(),
        }
    }

    /// Passes orders on to this channel.
    pub fn taking_orders(self, orders: mpsc::UnboundedSender<Order>) -> Self {
        Self { orders: Some(orders), ..self }
    }

    /// The channel for orders. In a host that embeds the runtime there is none, and the error says
    /// that only the host can do `what`.
    fn orders(&self, what: &str) -> Result<&mpsc::UnboundedSender<Order>, Error> {
        self.orders.as_ref().ok_or_else(|| {
            Error::Conflict(format!(
                "{} is served by a program that embeds Outlast (pid {}), and only that program can \
                 {what}",
                self.home.directory.display(),
                std::process::id()
            ))
        })
    }

    /// Started by its first reader, so that events cost nothing until someone wants them.
    fn journal(&self) -> &Journal {
        self.journal.get_or_init(|| Journal::start(&self.runtime))
    }
}
