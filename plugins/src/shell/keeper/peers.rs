//! The hosts that are connected. A slow or dead one never holds the keeper up.

use std::io::{self, BufRead as _, BufReader, Write as _};

use outlast_system::transport::Stream;
use serde::{Serialize, de::DeserializeOwned};

use crate::shell::wire;

pub(super) struct Peer {
    reader: BufReader<Stream>,
    line: Vec<u8>,
    unsent: Vec<u8>,
    pub(super) is_gone: bool,
    /// How many notices this host has been sent.
    pub(super) notices_told: usize,
}

impl Peer {
    pub(super) fn new(stream: Stream) -> Self {
        let reader = BufReader::with_capacity(4096, stream);
        Self { reader, line: Vec::new(), unsent: Vec::new(), is_gone: false, notices_told: 0 }
    }

    pub(super) fn stream(&self) -> &Stream {
        self.reader.get_ref()
    }

    /// The next whole message that is understood, if one has come.
    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            match self.reader.read_until(b'\n', &mut self.line) {
                Ok(_) if self.line.ends_with(b"\n") => {
                    if let Ok(message) = serde_json::from_slice(&std::mem::take(&mut self.line)) {
                        return Some(message);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
                _ => {
                    self.is_gone = true;
                    return None;
                }
            }
        }
    }

    pub(super) fn is_behind(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(super) fn send(&mut self, news: &impl Serialize) {
        self.unsent.extend(wire::line(news).unwrap_or_default());
        self.flush();
    }

    pub(super) fn flush(&mut self) {
        while self.is_behind() {
            match self.stream().write(&self.unsent) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                // The host's last requests may still be unread, so leave it to `receive` to mark it
                // as gone.
                Err(_) => self.unsent.clear(),
            }
        }
    }
}
