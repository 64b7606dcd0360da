//! Lending the daemon a nursery: a child of this process from which a call's keepers are forked.
//! The call's commands then inherit this process's sandbox, priority and limits. The daemon's end
//! of the connection to the nursery is passed along with the call's request.

use std::{
    io,
    process::Child,
    sync::{Arc, Weak},
};

use outlast_protocol::wire::CallRequest;
use outlast_system::{CAN, keeper, transport::Stream};

use crate::{
    Client, Error, Mode, Program, Result,
    http::{Reply, Request},
};

/// The tools that can run commands.
const RUN_COMMANDS: [&str; 2] = ["shell", "execute"];

/// Connections to this process, for a keeper to inherit.
type Sockets = [Stream; 2];

/// When a request's nursery is started.
#[derive(PartialEq)]
pub(crate) enum Start {
    /// If the nursery cannot be started, nothing is sent.
    BeforeRequest,
    /// While the daemon admits and stores the job, which is quicker. If the nursery then cannot be
    /// started, the job ends as one that never ran. So this is only for a call that can do nothing
    /// without its nursery, and that uses up nobody's key.
    AfterRequest,
}

/// A nursery, with the go-between that starts it if that is still at work.
struct Starting(Option<Child>);

impl Starting {
    /// Waits for the go-between, and fails if that could not start the nursery.
    fn confirm(mut self) -> Result<()> {
        // If SIGCHLD is ignored, there is no exit status. A nursery that failed is then reported by
        // the daemon.
        match self.0.take().and_then(|mut starter| starter.wait().ok()?.code()) {
            Some(error @ 1..) => Err(cannot_start(io::Error::from_raw_os_error(error))),
            _ => Ok(()),
        }
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|starter| drop(starter.wait()));
    }
}

fn cannot_start(cause: io::Error) -> Error {
    Error::io("start the command's keeper", cause)
}

impl<M: Mode> Client<M> {
    /// The same client, whose nurseries pass these sockets on to their keeper. It holds them
    /// weakly, so dropping the `Arc` closes them.
    pub fn handing_over(&self, sockets: &Arc<Sockets>) -> Self {
        let mut client = self.clone();
        client.handed_over = Arc::downgrade(sockets);
        client
    }

    /// Whether this client lends a nursery to a call of this tool.
    pub(crate) fn lends_to(&self, tool: &str) -> bool {
        CAN.lend_keepers && self.lender.is_some() && RUN_COMMANDS.contains(&tool)
    }

    /// As [`lends_to`](Self::lends_to). The `jobs` tool runs a command when it restarts a job.
    pub(crate) fn lends_to_call(&self, CallRequest { tool, input, .. }: &CallRequest) -> bool {
        let restarts = tool == "jobs" && input.iter().any(|it| it["action"] == "restart");
        self.lends_to(if restarts { "shell" } else { tool })
    }

    /// Sends a request with a new nursery, and returns when its reply begins. The nursery runs
    /// nothing unless the daemon asks, and exits when the daemon closes its connection.
    pub(crate) async fn send_lending(
        &self,
        connection: Stream,
        request: Request,
        start: Start,
    ) -> Result<Reply<M>> {
        let (daemons, its) = Stream::pair().map_err(cannot_start)?;
        let request = request.passing(daemons);
        if start == Start::BeforeRequest {
            self.start_nursery(its)?.confirm()?;
            return request.send(connection, &self.waiter).await;
        }
        request.write(&connection, &self.waiter).await?;
        let starting = self.start_nursery(its)?;
        let reply = Reply::begin(connection, &self.waiter).await;
        starting.confirm().and(reply)
    }

    fn start_nursery(&self, orders: Stream) -> Result<Starting> {
        let sockets = Weak::upgrade(&self.handed_over);
        let attached = sockets.as_deref().map_or(&[][..], |both| both);
        let program =
            self.lender.as_ref().map_or(Err(io::ErrorKind::NotFound.into()), Program::path);
        program
            .and_then(|it| keeper::lend(&it, orders, attached))
            .map(Starting)
            .map_err(cannot_start)
    }
}
