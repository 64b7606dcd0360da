//! A client's own connections to a job's keeper, for every byte of its output, input and terminal.
//!
//! They do not pass through the daemon, so a restart of the daemon interrupts nothing. If the
//! capped log would drop output that a client has not read, the keeper stops reading from the job
//! until that client catches up or disconnects.
//!
//! There are two connections, because input that the job does not read blocks its socket, and other
//! orders must still get through.

pub(super) mod frames;
mod modes;

use std::{
    io::{self, Read as _, Write as _},
    path::Path,
    time::Duration,
};

pub use frames::{KeeperMessage, Order, Size, Stream};
pub use modes::Modes;
use outlast_system::transport::{self, Watch, poll};

use super::files::JobFiles;
pub use super::screen::{News, Screen};

/// The client's ends of the connections.
#[derive(Debug)]
pub struct Attachment {
    output: transport::Stream,
    input: transport::Stream,
}

impl Attachment {
    /// Makes the connections for a job that is yet to be launched. Its keeper inherits the other
    /// ends from a lent nursery, and so has the client's orders before the job prints anything.
    pub fn offer() -> io::Result<(Self, [transport::Stream; 2])> {
        let ((output, far_output), (input, far_input)) =
            (transport::Stream::pair()?, transport::Stream::pair()?);
        Ok((Self { output, input }, [far_output, far_input]))
    }

    /// Connects to the running job that has this directory. A keeper of the first release refuses.
    pub fn connect(directory: &Path) -> io::Result<Self> {
        let files = JobFiles(directory.into());
        Ok(Self { output: files.connect_as_client()?, input: files.connect_as_client()? })
    }

    /// Whether the job that has this directory is known to have started. A hello does not show
    /// that, because a keeper greets the connections that it inherited before it starts the job.
    pub fn has_started(directory: &Path) -> bool {
        JobFiles(directory.into()).has_started()
    }

    /// Sends an order. Input blocks while the job is behind with reading it, and fails once the job
    /// takes no more.
    pub fn order(&self, order: &Order) -> io::Result<()> {
        let is_input = matches!(order, Order::Input(_) | Order::Eof | Order::EofOnLeaving);
        let mut socket = if is_input { &self.input } else { &self.output };
        socket.write_all(&order.frame())
    }

    /// Whether a message is there to [`read`](Self::read) within this time.
    pub fn is_ready_within(&self, limit: Duration) -> bool {
        poll(&mut [Watch::new(&self.output, true, false)], Some(limit))
            .is_ok_and(|is_ready| is_ready)
    }

    /// Waits for the keeper's next message. It fails if the keeper is gone.
    pub fn read(&self) -> io::Result<KeeperMessage> {
        loop {
            let mut head = [0; frames::HEAD];
            (&self.output).read_exact(&mut head)?;
            let (kind, length) = frames::read_head(head);
            let mut body = vec![0; length];
            (&self.output).read_exact(&mut body)?;
            if let Some(told) = KeeperMessage::read(kind, body) {
                return Ok(told);
            }
        }
    }
}
