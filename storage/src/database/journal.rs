//! The latest commits, which are on disk but not yet in sled.
//!
//! A commit to sled passes through sled's own threads, and waits for the disk three times: for its
//! log, for the log's new length, and for the sync. The journal is a file whose blocks exist
//! already, so a commit to it is one write and one sync. When it is full, its commits are
//! [merged](super::Database::merge) into sled, and it is written again from its start.
//!
//! An entry is a checksum and a length, both little-endian `u32`s, and then the commit's changes.
//! Each checksum continues the one before it, and the first continues the number of commits that
//! sled holds. So reading stops at a torn entry, and at one that is left from an earlier round.

use std::{
    fs::File,
    io::{self, Read as _, Seek as _, SeekFrom, Write as _},
    path::Path,
};

use crate::{CrashPoint, directory::private_file, records, table::Changes};

pub(super) const NAME: &str = "journal";
/// Enough for dozens of shell jobs. With a larger journal each merge would be a longer pause, and
/// the pages that it changes would have left sled's cache.
const BYTES: usize = 128 << 10;

pub(crate) struct Journal {
    pub(crate) file: File,
    /// The file's length. It is zero if the disk had no room for a journal.
    capacity: usize,
    /// Where the next entry goes.
    end: usize,
    /// The checksum that the next entry continues.
    checksum: u32,
}

impl Journal {
    /// Opens the journal of a store whose sled holds `merged` commits. Gives the later commits too.
    pub(super) fn open(store: &Path, merged: u64) -> io::Result<(Self, Vec<Changes>)> {
        let mut file = private_file().read(true).open(store.join(NAME))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut journal = Self { file, capacity: bytes.len(), end: 0, checksum: merged as u32 };
        let commits = std::iter::from_fn(|| journal.read_entry(&bytes)).collect();
        Ok((journal, commits))
    }

    fn read_entry(&mut self, bytes: &[u8]) -> Option<Changes> {
        let (checksum, rest) = bytes[self.end..].split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
        let (head, expected) = self.head_for(body);
        if u32::from_le_bytes(*checksum) != expected {
            return None;
        }
        let changes: Vec<(Vec<u8>, Option<Vec<u8>>)> = records::decode(body).ok()?;
        (self.end, self.checksum) = (self.end + head.len() + body.len(), expected);
        Some(changes.into_iter().map(|(key, value)| (key, value.map(Into::into))).collect())
    }

    /// The bytes that go before `body` as the next entry, and its checksum.
    fn head_for(&self, body: &[u8]) -> (Vec<u8>, u32) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(body);
        let checksum = hasher.finalize();
        ([checksum, body.len() as u32].map(u32::to_le_bytes).concat(), checksum)
    }

    /// Gives the file all its blocks if the disk has room, and syncs what it holds.
    pub(super) fn prepare(&mut self) -> io::Result<()> {
        if self.capacity < BYTES {
            self.file.seek(SeekFrom::Start(self.capacity as u64))?;
            // A page at a time. Linux would cache one large write as large pages, and every commit
            // would then write a whole one back.
            let zeros = vec![0; BYTES - self.capacity];
            match zeros.chunks(4096).try_for_each(|page| self.file.write_all(page)) {
                Ok(()) => self.capacity = BYTES,
                Err(_) => self.file.set_len(self.capacity as u64)?,
            }
        }
        self.file.sync_data()
    }

    /// Writes and syncs a commit. Gives `false`, and writes nothing, if the commit does not fit.
    pub(super) fn append(&mut self, changes: &Changes) -> io::Result<bool> {
        let room = self.capacity - self.end;
        if crate::table::size_of(changes) > room {
            return Ok(false);
        }
        let pairs = changes.iter().map(|(key, value)| (Bytes(key), value.as_deref().map(Bytes)));
        let body = records::encode(&Vec::from_iter(pairs));
        let (mut entry, checksum) = self.head_for(&body);
        entry.extend(body);
        if entry.len() > room {
            return Ok(false);
        }
        CrashPoint::BatchApplied.reach();
        let written = self.write_at_end(&entry).and_then(|()| {
            CrashPoint::BatchFlushed.reach();
            self.file.sync_data()
        });
        // An entry that failed may be whole all the same, and must not be found by a reopening.
        written.inspect_err(|_| drop(self.write_at_end(&[0; 8])))?;
        (self.end, self.checksum) = (self.end + entry.len(), checksum);
        Ok(true)
    }

    fn write_at_end(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.end as u64))?;
        self.file.write_all(bytes)
    }

    /// Starts a new round, now that sled holds all of these commits.
    pub(super) fn restart(&mut self, merged: u64) {
        (self.end, self.checksum) = (0, merged as u32);
    }
}

/// Encoded as a `Vec<u8>` is, but in one step and not byte by byte.
struct Bytes<'a>(&'a [u8]);

impl serde::Serialize for Bytes<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn commit(number: u8) -> Changes {
        [(b"gone".into(), None), (b"new".into(), Some((&[number]).into()))].into()
    }

    fn written(store: &Path, merged: u64, numbers: &[u8]) -> Journal {
        let (mut journal, _) = Journal::open(store, merged).unwrap();
        journal.prepare().unwrap();
        numbers.iter().for_each(|&number| assert!(journal.append(&commit(number)).unwrap()));
        journal
    }

    fn found(store: &Path, merged: u64) -> Vec<Changes> {
        Journal::open(store, merged).unwrap().1
    }

    #[test]
    fn the_bytes_of_format_2_do_not_change() {
        let store = tempfile::tempdir().unwrap();
        let end = written(store.path(), 7, &[1, 2]).end;
        let expected = b"\x30\x11\x30\x59\x0f\0\0\0\x01\x02\x04gone\0\x03new\x01\x01\x01\
                         \xe9\xbe\x89\xca\x0f\0\0\0\x01\x02\x04gone\0\x03new\x01\x01\x02";
        assert_eq!(fs::read(store.path().join(NAME)).unwrap()[..end], *expected);
    }

    #[test]
    fn reading_stops_at_an_entry_that_is_torn_at_any_byte() {
        let store = tempfile::tempdir().unwrap();
        let (path, end) = (store.path().join(NAME), written(store.path(), 0, &[1, 2, 3]).end);
        let (sound, all) = (fs::read(&path).unwrap(), [1, 2, 3].map(commit));
        assert_eq!(found(store.path(), 0), all);
        for at in 0..end {
            let mut torn = sound.clone();
            torn[at] ^= 1;
            fs::write(&path, torn).unwrap();
            assert_eq!(found(store.path(), 0), all[..at / (end / 3)], "byte {at}");
        }
    }

    #[test]
    fn no_entry_of_an_earlier_round_is_read_though_it_is_in_the_right_place() {
        let store = tempfile::tempdir().unwrap();
        let mut journal = written(store.path(), 0, &[1, 2, 3]);
        journal.restart(3);
        assert_eq!(found(store.path(), 3), []);
        journal.append(&commit(1)).unwrap();
        assert_eq!(found(store.path(), 3), [commit(1)]);
    }
}
