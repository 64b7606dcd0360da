//! Finding the parts of sled's log that opening it could destroy.
//!
//! The log is a file of segments of one size. Each has a number, which is its place in time, and holds
//! messages with checksums. As sled 0.34.7 opens, it replays the segments since its last snapshot, and
//! then writes zeros over every one that it found no use for. In a sound log those hold nothing that
//! is needed, unless they are among the newest, where sled looks for the torn end of a crash. In a
//! damaged log they can be any.
//!
//! This module only decides which segments are copied before the store is opened, and which are wiped
//! if that fails. Anything that it cannot parse counts as damage, and then all of them are copied.

use std::{
    fs::{self, File},
    io::{self, Read as _, Seek as _, SeekFrom},
    path::Path,
};

use sled::{MAX_MSG_HEADER_LEN, SEG_HEADER_LEN, Serialize as _};

use super::{BLOBS, LOG};

pub(super) const SEGMENT: u64 = 512 << 10;

struct Header {
    number: u64,
    /// When this segment was begun, all segments before the one with this number were complete.
    first_incomplete: u64,
}

/// The offsets of the segments to copy: the newest few, or all if there is a sign of damage.
pub(super) fn at_risk(store: &Path) -> io::Result<Vec<u64>> {
    let log = File::open(store.join(LOG))?;
    // A message can lead to a blob, and those are too rare to be worth checking.
    let mut is_sound = fs::read_dir(store.join(BLOBS)).is_ok_and(|mut all| all.next().is_none());
    let mut headers = Vec::new();
    for offset in offsets(&log)? {
        match Header::parse(&read(&log, offset, SEG_HEADER_LEN as u64)?) {
            Some(header) => headers.push((offset, header)),
            None => is_sound = is_sound && is_blank(&read(&log, offset, SEGMENT)?),
        }
    }
    let newest = headers.iter().map(|(_, header)| header.first_incomplete).max().unwrap_or(0);
    // Every full segment is checked, even among the newest. sled drops a damaged batch from its
    // start, which can lie in an older segment.
    let last = headers.iter().map(|(_, header)| header.number).max().unwrap_or(0);
    let replayed = first_after_snapshot(store)?..last;
    for (offset, header) in headers.iter().filter(|(_, it)| replayed.contains(&it.number)) {
        is_sound = is_sound && check_messages(&read(&log, *offset, SEGMENT)?, header).is_some();
    }
    if !is_sound {
        return Ok(offsets(&log)?.collect());
    }
    Ok(headers.iter().filter(|(_, it)| it.number >= newest).map(|(offset, _)| *offset).collect())
}

/// The offsets of the segments that were begun in `log` after its segments [at risk](at_risk) were
/// copied to `spare`. Those were the newest, so any other that is as new must have come later.
pub(super) fn begun_since(log: &File, spare: &File) -> io::Result<Vec<u64>> {
    let header = |file, offset| read(file, offset, SEG_HEADER_LEN as u64);
    let (mut oldest_copied, mut others) = (u64::MAX, Vec::new());
    for offset in offsets(log)? {
        let copied = header(spare, offset)?;
        if is_blank(&copied) {
            others.extend(Header::parse(&header(log, offset)?).map(|it| (offset, it.number)));
        } else {
            // If a header is damaged, all the segments were copied.
            oldest_copied = oldest_copied.min(Header::parse(&copied).map_or(0, |it| it.number));
        }
    }
    Ok(others.into_iter().filter(|&(_, number)| number >= oldest_copied).map(|it| it.0).collect())
}

/// Where each segment starts.
pub(super) fn offsets(log: &File) -> io::Result<impl Iterator<Item = u64> + use<>> {
    Ok((0..log.metadata()?.len()).step_by(SEGMENT as usize))
}

/// This many bytes from `offset`, or fewer at the end of the file.
pub(super) fn read(mut log: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    log.seek(SeekFrom::Start(offset))?;
    log.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    bytes == vec![0; bytes.len()]
}

/// A snapshot is named for the place in the log that it reaches, in hexadecimal.
fn first_after_snapshot(store: &Path) -> io::Result<u64> {
    let places = fs::read_dir(store)?.flatten().filter_map(|entry| {
        u64::from_str_radix(entry.file_name().to_str()?.strip_prefix("snap.")?, 16).ok()
    });
    Ok(places.min().unwrap_or(0) / SEGMENT)
}

impl Header {
    /// A checksum and two places in the log, all with their bits inverted but for a place's sign.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (checksum, places) = bytes.split_first_chunk()?;
        let ([own, stable], []) = places.as_chunks() else { return None };
        let number = |place| {
            let place = i64::from_le_bytes(place) ^ i64::MAX;
            u64::try_from(place).unwrap_or(0) / SEGMENT
        };
        (!u32::from_le_bytes(*checksum) == crc32fast::hash(places))
            .then(|| Self { number: number(*own), first_incomplete: number(*stable) })
    }
}

/// Gives `Some` if the segment is full of sound messages of its own.
fn check_messages(segment: &[u8], header: &Header) -> Option<()> {
    let mut rest = segment.get(SEG_HEADER_LEN..SEGMENT as usize)?;
    while rest.len() >= MAX_MSG_HEADER_LEN {
        // A checksum, a kind of one byte, three numbers of varying length, and the body.
        let (checksum, message) = rest.split_first_chunk()?;
        let mut unread = message.get(1..)?;
        let mut next = || u64::deserialize(&mut unread).ok();
        let (length, number, _page) = (next()?, next()?, next()?);
        let head = &message[..message.len() - unread.len()];
        let (body, later) = unread.split_at_checked(length.try_into().ok()?)?;
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(body);
        hasher.update(head);
        if number != header.number || hasher.finalize() != !u32::from_le_bytes(*checksum) {
            return None;
        }
        rest = later;
    }
    Some(())
}
