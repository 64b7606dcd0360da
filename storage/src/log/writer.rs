//! Appending to a log, and compacting it at its cap.

use std::{
    fs::File,
    io::{self, Read as _, Seek as _, SeekFrom, Write as _},
    path::{Path, PathBuf},
};

use super::{Chunk, Index, LogReader};

/// Writes a job's log, for work that does that itself (see `Spec::writes_own_log`). A log must have
/// only one writer.
///
/// Once the log reaches its cap, it keeps its first and last parts and drops the middle, in a form
/// that the runtime's readers understand. The writer's memory does not depend on the cap.
#[derive(Debug)]
pub struct LogWriter {
    path: PathBuf,
    file: File,
    cap: u64,
    index: Index,
    /// The length of the file.
    length: u64,
}

impl LogWriter {
    /// The cap, unless a job asks for another.
    pub const DEFAULT_CAP: u64 = 64 << 20;
    /// The smallest cap that leaves room for both parts and the line between them.
    pub const MIN_CAP: u64 = 1024;

    /// Opens the log at `path` to add to it, creating it if need be. `cap` is in bytes.
    pub fn open(path: &Path, cap: u64) -> io::Result<Self> {
        let mut file = File::options().create(true).truncate(false).write(true).open(path)?;
        let length = file.seek(SeekFrom::End(0))?;
        let index = LogReader::new(path).index()?;
        Ok(Self { path: path.into(), file, cap: cap.max(Self::MIN_CAP), index, length })
    }

    /// The offset just past the last byte.
    pub fn end(&self) -> u64 {
        self.index.tail_offset + self.length.saturating_sub(self.index.tail_position)
    }

    /// Appends `bytes`. After an error, [`end`](Self::end) tells how many of them were stored.
    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.length >= self.cap || self.index.tail_limit != u64::MAX {
                self.compact()?;
            }
            let room = usize::try_from(self.cap - self.length).unwrap_or(usize::MAX);
            let written = self.file.write(&bytes[..bytes.len().min(room)])?;
            self.length += written as u64;
            bytes = &bytes[written..];
        }
        Ok(())
    }

    /// Continues the log at a later offset. Use it when copying a log that has itself dropped the
    /// bytes in between. A log can have only one gap, so this drops everything after the first
    /// part.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        if offset <= self.end() {
            return Ok(());
        }
        // An empty last part, beyond where the line about the gap goes.
        let tail_position = self.length + Self::MIN_CAP;
        self.publish(Index {
            head: self.head(),
            tail_offset: offset,
            tail_position,
            tail_limit: 0,
        })?;
        self.compact()
    }

    /// The length of the first part, which is settled by the first gap.
    fn head(&self) -> u64 {
        if self.index == Index::WHOLE { self.length.min(self.cap / 4) } else { self.index.head }
    }

    /// Up to `limit` bytes from `offset`, or from the end of the gap if `offset` is in it.
    pub fn read(&self, offset: u64, limit: usize) -> io::Result<Chunk> {
        LogReader::new(&self.path).read(offset, limit)
    }

    /// How many more bytes can be written for certain without dropping any output from `offset` on.
    /// A writer can use this to wait for a reader that is still at `offset`.
    pub fn room_without_dropping(&self, offset: u64) -> u64 {
        let until_full = self.cap.saturating_sub(self.length);
        let survives_compaction =
            self.end().saturating_sub(offset).saturating_add(until_full) <= self.cap / 8;
        // A compaction leaves over half of the cap free.
        until_full + if survives_compaction { self.cap / 2 } else { 0 }
    }

    /// As [`write`](Self::write), but it drops nothing. The file may then be over its cap until the
    /// next `write` or [`trim`](Self::trim).
    pub fn write_past_cap(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.index.tail_limit != u64::MAX {
            self.compact()?;
        }
        let outcome = self.file.write_all(bytes);
        self.length = self.file.stream_position()?;
        outcome
    }

    /// Brings the file back under its cap.
    pub fn trim(&mut self) -> io::Result<()> {
        if self.length > self.cap { self.compact() } else { Ok(()) }
    }

    /// Moves the newest eighth of the cap to just after the first part. Each step leaves the file
    /// and its index in agreement, so a crash or a full disk between them misplaces nothing.
    fn compact(&mut self) -> io::Result<()> {
        if self.index.tail_limit == u64::MAX {
            let (head, kept) = (self.head(), self.cap / 8);
            let tail_offset = self.end() - kept;
            self.publish(Index {
                head,
                tail_offset,
                tail_position: self.length - kept,
                tail_limit: kept,
            })?;
        }
        let Index { head, tail_offset, tail_position: source, tail_limit: kept } = self.index;
        let gap =
            format!("\n[outlast: {:>20} bytes of output were dropped here]\n", tail_offset - head);
        let tail_position = head + gap.len() as u64;
        if source != tail_position {
            let mut tail = File::open(&self.path)?;
            tail.seek(SeekFrom::Start(source))?;
            self.file.seek(SeekFrom::Start(head))?;
            self.file.write_all(gap.as_bytes())?;
            io::copy(&mut tail.take(kept), &mut self.file)?;
            self.publish(Index { tail_position, ..self.index })?;
        }
        self.file.set_len(tail_position + kept)?;
        self.length = self.file.seek(SeekFrom::End(0))?;
        self.publish(Index { tail_limit: u64::MAX, ..self.index })
    }

    fn publish(&mut self, index: Index) -> io::Result<()> {
        let path = Index::path(&self.path);
        File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(path)?
            .write_all(&index.to_bytes())?;
        self.index = index;
        Ok(())
    }
}
