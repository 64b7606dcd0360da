//! Bytes on a Unix socket. No call here blocks except in [`Waiter`], so a deadline covers them all.

use std::{
    io::{ErrorKind, Write as _},
    path::Path,
    time::Duration,
};

use outlast_system::transport::{Stream, connect_at_once, read_more, write_passing};

use crate::{Error, Mode, PATIENCE, Result, mode::Use, patience::Waiter};

/// The room that each read has, at least.
const READ_BYTES: usize = 64 << 10;

impl<M: Mode> Waiter<M> {
    /// Appends the next bytes of `source` to `bytes`, and gives their number: 0 at its end.
    pub(crate) async fn read(&self, source: &Stream, bytes: &mut Vec<u8>) -> Result<usize> {
        loop {
            self.until_ready(source, Use::Read).await?;
            if let Some(count) = read_now(source, bytes)? {
                return Ok(count);
            }
        }
    }

    /// As [`read`](Self::read), for bytes that the daemon should send soon: if they are late, it is
    /// probed.
    pub(crate) async fn read_served(&self, source: &Stream, bytes: &mut Vec<u8>) -> Result<usize> {
        loop {
            self.until_served(source, Use::Read).await?;
            if let Some(count) = read_now(source, bytes)? {
                return Ok(count);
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

/// Gives `None` if nothing has come after all.
fn read_now(source: &Stream, bytes: &mut Vec<u8>) -> Result<Option<usize>> {
    bytes.reserve(READ_BYTES);
    match read_more(source, bytes) {
        Err(why) if matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        read => read.map(Some).map_err(Error::lost),
    }
}
