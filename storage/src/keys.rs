//! The key of everything in the table. This is part of the storage format.
//!
//! A session's name holds no control character, so a NUL ends it.

use outlast_protocol::{JobId, NoticeId, SessionId, Timestamp};

use crate::Position;

/// → how many commits sled holds. Any later ones are in the journal.
pub(crate) const COMMITS: &[u8] = b"commits";
/// → what is added to sled's own counter, which starts again when the store is compacted.
pub(crate) const FIRST_NUMBER: &[u8] = b"first number";
pub(crate) const MARKERS: &[u8] = b"m/";
pub(crate) const FINISHED: &[u8] = b"j/";
pub(crate) const INBOXES: &[u8] = b"i/";
pub(crate) const LINKS: &[u8] = b"l/";
pub(crate) const KEPT_KEYS: &[u8] = b"e/";
pub(crate) const NOTICES: &[u8] = b"n/";

/// → the marker. The session is in the key so that it is known even if the record is damaged.
pub(crate) fn marker(job: JobId, session: &SessionId) -> Vec<u8> {
    format!("m/{job}\0{session}").into()
}

/// → the number of the last notice that a running job posted.
pub(crate) fn posted(job: JobId) -> Vec<u8> {
    format!("p/{job}").into()
}

/// → the finished job.
pub(crate) fn finished(job: JobId) -> Vec<u8> {
    format!("j/{job}").into()
}

/// → its result, unless that is empty.
pub(crate) fn result(job: JobId) -> Vec<u8> {
    format!("r/{job}").into()
}

/// The prefix of the finished jobs of one session, or of all, by [`Position`].
pub(crate) fn timeline(session: Option<&SessionId>) -> Vec<u8> {
    format!("t/{}\0", session.map_or("", SessionId::as_str)).into()
}

/// → the last job of this name to finish.
pub(crate) fn name(session: &SessionId, name: &str) -> Vec<u8> {
    format!("a/{session}\0{name}").into()
}

/// → the job launched with this key, and the fingerprint of its input.
pub(crate) fn key(session: &SessionId, key: &str) -> Vec<u8> {
    format!("k/{session}\0{key}").into()
}

/// The prefix of the keys of every session whose name starts with this one's.
pub(crate) fn keys_under(session: &SessionId) -> Vec<u8> {
    format!("k/{session}").into()
}

/// → the [`key`] of a pruned job. These sort by when the job ended, the oldest first.
pub(crate) fn kept_key(ended_at: Timestamp, job: JobId) -> Vec<u8> {
    format!("e/{:016x}{job}", ended_at.as_micros()).into()
}

/// The prefix of a session's notices.
pub(crate) fn inbox(session: &SessionId) -> Vec<u8> {
    format!("i/{session}\0").into()
}

/// → the notice. `number` keeps the inbox in order.
pub(crate) fn inbox_entry(session: &SessionId, number: u64, id: NoticeId) -> Vec<u8> {
    format!("i/{session}\0{number:016x}{id}").into()
}

/// → the key of its [`inbox_entry`].
pub(crate) fn notice(id: NoticeId) -> Vec<u8> {
    format!("n/{id}").into()
}

/// → nothing. The two names stand for one conversation.
pub(crate) fn link(a: &SessionId, b: &SessionId) -> Vec<u8> {
    format!("l/{a}\0{b}").into()
}

/// → a later piece of the record at `key`.
pub(crate) fn chunk(key: &[u8], index: u32) -> Vec<u8> {
    [b"c/", key, b"\0", &index.to_be_bytes()].concat()
}

/// → the bytes of a damaged record that has left `key`.
pub(crate) fn damaged(key: &[u8]) -> Vec<u8> {
    [b"x/", key].concat()
}

fn halves(key: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(key.get(2..)?).ok()?.split_once('\0')
}

pub(crate) fn parse_marker(key: &[u8]) -> Option<(JobId, SessionId)> {
    let (job, session) = halves(key)?;
    Some((job.parse().ok()?, session.parse().ok()?))
}

pub(crate) fn parse_inbox_entry(key: &[u8]) -> Option<(SessionId, NoticeId)> {
    let (session, rest) = halves(key)?;
    Some((session.parse().ok()?, rest.get(16..)?.parse().ok()?))
}

/// The part of an [`inbox_entry`] by which it sorts among the entries of all inboxes.
pub(crate) fn place_in_inbox(key: &[u8]) -> Option<&str> {
    Some(halves(key)?.1)
}

pub(crate) fn session_of_key(key: &[u8]) -> Option<SessionId> {
    halves(key)?.0.parse().ok()
}

pub(crate) fn parse_link(key: &[u8]) -> Option<(SessionId, SessionId)> {
    let (a, b) = halves(key)?;
    Some((a.parse().ok()?, b.parse().ok()?))
}

pub(crate) fn parse_timeline_entry(key: &[u8]) -> Option<Position> {
    Position::parse(halves(key)?.1)
}
