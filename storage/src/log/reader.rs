//! Reading a log by offset, while it is written.

use std::{
    fs::{self, File},
    io::{self, Read as _, Seek as _, SeekFrom},
    ops::Range,
    path::Path,
};

use outlast_protocol::text::Cleaned;

use super::{Index, SavedScreen};

/// A run of a job's raw output.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// The offset of its first byte.
    pub offset: u64,
    /// How many bytes between the offset that was asked for and this one were dropped at the cap.
    pub skipped: u64,
    /// The bytes. Empty at the end of the output so far.
    pub bytes: Vec<u8>,
}

impl Chunk {
    /// The offset to read from next.
    pub fn next(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

/// Reads a log. One that does not exist reads as empty.
#[derive(Debug, Clone, Copy)]
pub struct LogReader<'a>(&'a Path);

impl<'a> LogReader<'a> {
    /// A reader of the log at `path`.
    pub fn new(path: &'a Path) -> Self {
        Self(path)
    }

    /// Up to `limit` bytes from `offset`, or from the end of the gap if `offset` is in it.
    pub fn read(&self, offset: u64, limit: usize) -> io::Result<Chunk> {
        let chunk = self.consistently(|file, index, end| {
            let (start, position, stop) = if offset < index.head {
                (offset, offset, index.head)
            } else {
                let start = offset.max(index.tail_offset);
                (start, index.tail_position.saturating_add(start - index.tail_offset), end)
            };
            let mut bytes = Vec::new();
            if start < stop {
                let length = (stop - start).min(limit as u64);
                bytes.reserve_exact(length as usize);
                file.seek(SeekFrom::Start(position))?;
                file.take(length).read_to_end(&mut bytes)?;
            }
            Ok(Chunk { offset: start, skipped: start - offset, bytes })
        })?;
        Ok(chunk.unwrap_or(Chunk { offset, ..Chunk::default() }))
    }

    /// How many bytes the log takes on disk, with the scrollback of a job on a terminal.
    pub fn disk_bytes(&self) -> u64 {
        let size = |path: &Path| fs::metadata(path).map_or(0, |file| file.len());
        size(self.0) + size(&SavedScreen::scrollback(self.0))
    }

    /// The offset just past the last byte.
    pub fn end(&self) -> io::Result<u64> {
        self.consistently(|_, _, end| Ok(end)).map(Option::unwrap_or_default)
    }

    /// The cleaned end of the output or, for a job on a terminal, of what that shows.
    pub fn tail(&self) -> io::Result<Cleaned> {
        if let Some(screen) = SavedScreen::read(self.0) {
            return screen.tail(self.0);
        }
        let (bytes, start) = self.last_of(0..u64::MAX)?;
        Ok(Cleaned::from_raw(&bytes, start > 0))
    }

    /// As much of the end of these offsets as is cleaned, and the offset at which that starts.
    pub(super) fn last_of(&self, offsets: Range<u64>) -> io::Result<(Vec<u8>, u64)> {
        let last = self.consistently(|file, index, end| {
            let end = end.min(offsets.end);
            let start = end.saturating_sub(Cleaned::WINDOW as u64);
            let start = start.max(index.tail_offset).max(offsets.start);
            let length = end.saturating_sub(start);
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(index.tail_position + (start - index.tail_offset)))?;
            file.take(length).read_to_end(&mut bytes)?;
            Ok((bytes, start))
        })?;
        Ok(last.unwrap_or_default())
    }

    pub(super) fn index(&self) -> io::Result<Index> {
        let bytes = if_present(fs::read(Index::path(self.0)))?;
        Ok(bytes.and_then(|bytes| Index::from_bytes(&bytes)).unwrap_or(Index::WHOLE))
    }

    /// Runs `read` with the file, its index and its end offset, again if a compaction crossed it.
    fn consistently<T>(
        &self,
        read: impl Fn(&mut File, Index, u64) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let Some(mut file) = if_present(File::open(self.0))? else { return Ok(None) };
        loop {
            let index = self.index()?;
            let tail =
                file.metadata()?.len().saturating_sub(index.tail_position).min(index.tail_limit);
            let value = read(&mut file, index, index.tail_offset.saturating_add(tail))?;
            if self.index()? == index {
                return Ok(Some(value));
            }
        }
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
