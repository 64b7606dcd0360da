//! A record in the table, in pieces small enough to stay in sled's log.

use crate::{
    Error, keys,
    table::{Changes, Table},
};

/// sled gives a node of over 128 KiB a file of its own, which costs two more syncs. A leaf has up to
/// about 20 values.
pub(super) const PIECE: usize = 3 * 1024;

/// Splits the value at a record's own key into the number of later pieces and the first piece.
pub(super) fn split(head: &[u8]) -> (u32, &[u8]) {
    head.split_first_chunk()
        .map_or((0, &[]), |(count, first)| (u16::from_be_bytes(*count).into(), first))
}

impl Table {
    /// The record at `key`, as `read` understands its bytes.
    pub(crate) fn record<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<Option<T>, Error> {
        let Some(bytes) = self.bytes(key)? else { return Ok(None) };
        read(&bytes).map(Some).map_err(|cause| Error::damaged(key, cause))
    }

    pub(crate) fn remove(&self, changes: &mut Changes, key: Vec<u8>) -> Result<(), Error> {
        if let Some(head) = self.get(&key)? {
            changes.extend((1..=split(&head).0).map(|index| (keys::chunk(&key, index), None)));
            changes.insert(key, None);
        }
        Ok(())
    }

    /// Copies a damaged record to where nothing overwrites it.
    pub(crate) fn set_aside(&self, changes: &mut Changes, key: &[u8]) -> Result<(), Error> {
        self.put(changes, keys::damaged(key), &self.bytes(key)?.unwrap_or_default())
    }

    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let Some(head) = self.get(key)? else { return Ok(None) };
        let (later, first) = split(&head);
        let mut bytes = first.to_vec();
        for index in 1..=later {
            // A missing piece leaves the record short, which decoding reports.
            let Some(piece) = self.get(&keys::chunk(key, index))? else { break };
            bytes.extend_from_slice(&piece);
        }
        Ok(Some(bytes))
    }

    /// Replaces the record at `key`.
    pub(crate) fn put(
        &self,
        changes: &mut Changes,
        key: Vec<u8>,
        bytes: &[u8],
    ) -> Result<(), Error> {
        self.remove(changes, key.clone())?;
        Self::add(changes, key, bytes)
    }

    /// As [`put`](Self::put), for a key that is known to have no record. That saves a lookup.
    pub(crate) fn add(changes: &mut Changes, key: Vec<u8>, bytes: &[u8]) -> Result<(), Error> {
        let mut pieces = bytes.chunks(PIECE);
        let first = pieces.next().unwrap_or_default();
        let later = u16::try_from(pieces.len()).map_err(|_| Error::damaged(&key, "too large"))?;
        changes.extend(
            (1..).zip(pieces).map(|(index, piece)| (keys::chunk(&key, index), Some(piece.into()))),
        );
        changes.insert(key, Some([&later.to_be_bytes(), first].concat().into()));
        Ok(())
    }
}
