//! Lending the daemon a nursery: a child of this process from which a call's keepers are forked.
//! The call's commands then inherit this process's sandbox, priority and limits.

use std::{
    io,
    path::PathBuf,
    process::Child,
    sync::{Arc, Weak},
};

use outlast_protocol::wire::NURSERY_PROTOCOL;
use outlast_system::{CAN, keeper, processes, transport::Stream};

use crate::{Client, Error, Mode, Result, http::Request};

/// The tools that can run commands.
const RUN_COMMANDS: [&str; 2] = ["shell", "execute"];

/// Connections to this process, for a keeper to inherit.
type Sockets = [Stream; 2];

/// A nursery that may still be starting. The call is sent without waiting for it, so that the
/// nursery's start overlaps the daemon's commit.
pub(crate) struct Loan {
    /// The call sends this token to tell the daemon which nursery to use.
    pub(crate) token: String,
    starter: Child,
}

impl Loan {
    /// Waits until the nursery has started.
    pub(crate) fn confirm(mut self) -> Result<()> {
        // If SIGCHLD is ignored, there is no exit status. A nursery that failed is then reported by
        // the daemon.
        match self.starter.wait().ok().and_then(|status| status.code()) {
            Some(error @ 1..) => Err(cannot_start(io::Error::from_raw_os_error(error))),
            _ => Ok(()),
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let _ = self.starter.wait();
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

    /// Starts a nursery for one call of `tool`, if the call needs one. The nursery runs nothing
    /// unless the daemon asks, and exits when the daemon closes its connection.
    pub(crate) async fn lend_nursery(&self, tool: &str) -> Result<Option<Loan>> {
        let is_wanted = CAN.lend_keepers && RUN_COMMANDS.contains(&tool);
        let Some(program) = self.lender.as_ref().filter(|_| is_wanted) else {
            return Ok(None);
        };
        let request = Request::post(&["nurseries"]).upgrade(NURSERY_PROTOCOL);
        let reply = match self.send(&request).await {
            Err(Error::Outdated) => {
                return match difference_from_peer(&self.connect().await?) {
                    None => Ok(None),
                    Some(difference) => Err(Error::Invalid(format!(
                        "the running daemon is older than this program, and would run the command \
                         with {difference} than yours; run `outlast stop`, and shell jobs go on"
                    ))),
                };
            }
            reply => reply?,
        };
        let token = reply.token.ok_or_else(|| Error::unreadable("it has no token"))?;
        let sockets = Weak::upgrade(&self.handed_over);
        let start = |path: PathBuf| {
            keeper::lend(&path, reply.stream, sockets.as_deref().map_or(&[], |both| both))
        };
        let starter = program.path().and_then(start).map_err(cannot_start)?;
        Ok(Some(Loan { token, starter }))
    }
}

/// How the sandbox, priority or limits of the socket's peer differ from this process's, if they do.
/// A daemon of the first release cannot use a nursery, so it may run a command only if there is no
/// difference.
fn difference_from_peer(socket: &Stream) -> Option<String> {
    match processes::compare_with(processes::peer_of(socket)) {
        Err(difference) => Some(difference),
        Ok(limits) if limits.nice.is_some() => Some("another priority".into()),
        Ok(limits) if limits.cpus.is_some() => Some("other processors".into()),
        Ok(limits) => (!limits.resources.is_empty()).then(|| "other limits".into()),
    }
}
