//! Lending the daemon a nursery, so that a call's commands run where this process stands.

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

/// A nursery that may still be starting. Its call is sent meanwhile, so that the daemon's commit and
/// its start take their time together.
pub(crate) struct Loan {
    /// What the call names it by.
    pub(crate) token: String,
    starter: Child,
}

impl Loan {
    /// Waits until it has started.
    pub(crate) fn confirm(mut self) -> Result<()> {
        // With SIGCHLD ignored there is no status to be had. If it failed, the daemon then says so.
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
    /// The same client, whose nurseries hand these sockets to their keeper for as long as they are kept.
    pub fn handing_over(&self, sockets: &Arc<Sockets>) -> Self {
        let mut client = self.clone();
        client.handed_over = Arc::downgrade(sockets);
        client
    }

    /// Starts a nursery for one call of `tool`. The
    /// nursery runs nothing unless the daemon asks, and exits when the daemon lets go of it.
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

/// How the process at the other end of this socket differs from this one, if it does. A daemon of the
/// first release borrows no nursery, so it may run a command only if it stands where this process does.
fn difference_from_peer(socket: &Stream) -> Option<String> {
    match processes::compare_with(processes::peer_of(socket)) {
        Err(difference) => Some(difference),
        Ok(limits) if limits.nice.is_some() => Some("another priority".into()),
        Ok(limits) if limits.cpus.is_some() => Some("other processors".into()),
        Ok(limits) => (!limits.resources.is_empty()).then(|| "other limits".into()),
    }
}
