//! Bytes on a Unix socket. No call here blocks except in [`Waiter`], so a deadline covers them all.

use std::{
    io::{ErrorKind, Write as _},
    path::Path,
    time::Duration,
};

use outlast_system::transport::{Stream, connect_at_once, read_more, write_passing};

use crate::{Error, Mode, PATIENCE, Result, mode::Use, patience::Waiter};

/// The room for a read. Most replies are short, so there is more only once a read has filled it.
const FIRST_ROOM: usize = 2 << 10;
const MORE_ROOM: usize = 64 << 10;

/// When the bytes that are being read should come.
#[derive(Clone, Copy)]
pub(crate) enum Due {
    /// If they are late, the daemon is probed.
    Soon,
    AnyTime,
}

impl<M: Mode> Waiter<M> {
    /// Appends the next bytes of `source` to `bytes`, and gives their number: 0 at its end.
    pub(crate) async fn read(
        &self,
        source: &Stream,
        bytes: &mut Vec<u8>,
        due: Due,
    ) -> Result<usize> {
        loop {
            match due {
                Due::Soon => self.until_served(source, Use::Read).await?,
                Due::AnyTime => self.until_ready(source, Use::Read).await?,
            }
            bytes.reserve(FIRST_ROOM);
            match read_more(source, bytes) {
                Err(why)
                    if matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Ok(count) if bytes.len() == bytes.capacity() => {
                    bytes.reserve(MORE_ROOM);
                    return Ok(count);
                }
                read => return read.map_err(Error::lost),
            }
        }
    }

    /// Writes all the bytes. `passed` goes with the first of them.
    pub(crate) async fn write(
        &self,
        mut stream: &Stream,
        mut bytes: &[u8],
        mut passed: Option<&Stream>,
    ) -> Result<()> {
        while !bytes.is_empty() {
            self.until_served(stream, Use::Write).await?;
            let written = match passed {
                Some(passed) => write_passing(stream, bytes, passed),
                None => stream.write(bytes),
            };
            match written {
                Ok(count) => (bytes, passed) = (&bytes[count..], None),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(Error::lost(error)),
            }
        }
        Ok(())
    }

    /// A connection, or `None` if nothing listens.
    pub(crate) async fn connect(&self, socket: &Path) -> Result<Option<Stream>> {
        let waiter = self.within(PATIENCE);
        loop {
            let error = match connect_at_once(socket) {
                Ok(stream) => return Ok(Some(stream)),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => {
                    return Ok(None);
                }
                // The daemon is there, with a full backlog.
                ErrorKind::WouldBlock => waiter.sleep(Duration::from_millis(5)).await?,
                _ => return Err(Error::io(format!("connect to {}", socket.display()), error)),
            }
        }
    }
}
