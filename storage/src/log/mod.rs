//! A job's output: one plain file of raw bytes, capped at its first and last parts.
//!
//! Until the cap is reached the file is exactly the output. From then on it is the first quarter of
//! the cap, a line that marks the gap, and the latest output. An *offset* counts all the bytes that
//! the job ever wrote, so a follower's place stays valid when the file is compacted.
//!
//! A small index file beside the log says where the last part lies. The writer updates it before it
//! moves any byte that the old index pointed to, and a reader reads it before and after the data.
//! So readers take no lock, never slow the writer, and never see bytes out of place.

mod reader;
mod screen;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};

pub use reader::{Chunk, LogReader};
pub use screen::SavedScreen;
pub use writer::LogWriter;

/// Where the two parts of a compacted log are. Stored as four little-endian `u64`s.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Index {
    /// The length of the first part, which starts the file.
    head: u64,
    /// The offset of the last part's first byte.
    tail_offset: u64,
    /// Where in the file that byte is.
    tail_position: u64,
    /// The most that the last part holds. Bytes past it are left over from a move.
    tail_limit: u64,
}

impl Index {
    /// The index of a log that has not been compacted.
    const WHOLE: Self = Self { head: 0, tail_offset: 0, tail_position: 0, tail_limit: u64::MAX };

    fn path(log: &Path) -> PathBuf {
        log.with_extension("index")
    }

    fn to_bytes(self) -> Vec<u8> {
        [self.head, self.tail_offset, self.tail_position, self.tail_limit]
            .map(u64::to_le_bytes)
            .concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[head, offset, position, limit], []) = bytes.as_chunks() else { return None };
        let [head, tail_offset, tail_position, tail_limit] =
            [head, offset, position, limit].map(u64::from_le_bytes);
        Some(Self { head, tail_offset, tail_position, tail_limit })
    }
}
