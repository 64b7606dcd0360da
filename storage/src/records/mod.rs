//! Records as bytes: a version, then bincode, in pieces small enough to stay in sled's log.

#[cfg(test)]
mod golden;
#[cfg(test)]
mod properties;
pub(crate) mod v1;

use bincode::config::Config;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, keys,
    table::{Changes, Table},
};

const VERSION: u8 = 1;

/// sled gives a node of over 128 KiB a file of its own, which costs two more syncs. A leaf has up to
/// about 20 values.
const PIECE: usize = 3 * 1024;

/// Without a limit, a damaged length would abort the process by its allocation.
fn config() -> impl Config {
    bincode::config::standard().with_limit::<{ 64 << 20 }>()
}

fn encode(record: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec((VERSION, record), config())
        .expect("records are made of strings, numbers and sequences of known length")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let body = match bytes.split_first() {
        Some((&VERSION, body)) => body,
        Some((version, _)) => return Err(format!("unknown record version {version}")),
        None => return Err("it is empty".into()),
    };
    match bincode::serde::decode_from_slice(body, config()) {
        Ok((record, length)) if length == body.len() => Ok(record),
        Ok(_) => Err("it has trailing bytes".into()),
        Err(error) => Err(error.to_string()),
    }
}

/// Splits the value at a record's own key into the number of later pieces and the first piece.
fn split(head: &[u8]) -> (u32, &[u8]) {
    head.split_first_chunk()
        .map_or((0, &[]), |(count, first)| (u16::from_be_bytes(*count).into(), first))
}

impl Table {
    /// Reads the record at `key` as `R`, and converts it.
    pub(crate) fn record<R: DeserializeOwned, T>(
        &self,
        key: &[u8],
        convert: impl FnOnce(R) -> Result<T, String>,
    ) -> Result<Option<T>, Error> {
        let Some(bytes) = self.bytes(key)? else { return Ok(None) };
        decode(&bytes).and_then(convert).map(Some).map_err(|cause| Error::damaged(key, cause))
    }

    /// Replaces the record at `key`. Gives its size.
    pub(crate) fn put(
        &self,
        changes: &mut Changes,
        key: Vec<u8>,
        record: &impl Serialize,
    ) -> Result<u64, Error> {
        let bytes = encode(record);
        self.put_bytes(changes, key, &bytes).map(|()| bytes.len() as u64)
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
        self.put_bytes(changes, keys::damaged(key), &self.bytes(key)?.unwrap_or_default())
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

    fn put_bytes(&self, changes: &mut Changes, key: Vec<u8>, bytes: &[u8]) -> Result<(), Error> {
        self.remove(changes, key.clone())?;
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
