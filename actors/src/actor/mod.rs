//! The four kinds of actor, and the steps that span them.
//!
//! Each module uses only those before it: `mail`, then `session`, `job` and `table`, then
//! `supervisor`, and last `admission`, `control`, `queues` and `recovery`.

mod admission;
mod control;
mod job;
pub(crate) mod mail;
mod permission_text;
mod plugin_host;
pub(crate) mod queues;
mod recovery;
mod rejoin;
pub(crate) mod session;
mod sessions;
pub(crate) mod supervisor;
mod table;
#[cfg(test)]
mod tests;
mod tool_lookup;

use std::panic::AssertUnwindSafe;

use actix::{Actor, Addr, Context};
use futures::FutureExt as _;

pub(crate) use job::{ask, pause_clocks};
pub(crate) use plugin_host::{PluginHost, WatchRegistry};
pub(crate) use recovery::recover_all;
pub use recovery::{RecoveredJob, RecoveryReport};
pub(crate) use rejoin::attend;
pub(crate) use supervisor::JobSupervisor;

/// The address of an actor that must outlive its own panics, and the function that starts it.
///
/// `actix::Supervisor` does not restart an actor that panicked, and a new actor would have a new
/// address. So this one goes on with its state and mailbox, less the message that it panicked on.
/// It must keep no future in its context, since one that panicked cannot be polled again.
pub(crate) fn resilient<A: Actor<Context = Context<A>>>() -> (Addr<A>, impl FnOnce(A)) {
    let (sender, mailbox) = actix::dev::channel::channel(UNBOUNDED);
    let start = |actor| {
        let mut running = Context::with_receiver(mailbox).into_future(actor);
        actix_rt::spawn(async move {
            while AssertUnwindSafe(&mut running).catch_unwind().await.is_err() {
                tracing::error!(actor = std::any::type_name::<A>(), "panicked, and goes on");
            }
        });
    };
    (Addr::new(sender), start)
}

/// A bounded mailbox is no backpressure in actix, and lets `do_send` overtake a waiting `send`.
const UNBOUNDED: usize = 0;
