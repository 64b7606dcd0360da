//! Copies the job's output to its log and its attached clients, in bounded memory.

use std::{
    io::{self, Read as _},
    path::PathBuf,
    time::Duration,
};

use outlast_actors::{LogWriter, text};
use outlast_system::{
    job::{self, Pipe},
    transport::{Watch, poll},
};

use super::{buffer::Buffer, client::Client};
use crate::shell::attachment::{Modes, Stream};

/// How much of the latest output is kept, to show its last line or to report a short log whole.
const RECENT: usize = 1024;
// So a log that is reported whole has never dropped anything.
const _: () = assert!(RECENT as u64 <= LogWriter::MIN_CAP);
/// How much of the latest output is replayed to a terminal that joins.
const REPLAYED: usize = 8 << 10;
/// If a job fills its pipe, the pipe is widened to this. Linux gives each user 64 MiB for all
/// pipes.
const WIDE_PIPE: usize = 256 << 10;

/// Once a log has grown to this size, disk space is reserved for it in steps of this size.
const AHEAD: u64 = 8 << 20;

pub(super) struct Output {
    /// The descriptors, each until every writer has closed it.
    sources: Vec<(Stream, Pipe)>,
    log: LogWriter,
    path: PathBuf,
    cap: u64,
    pub(super) clients: Vec<Client>,
    /// The modes of the job's terminal, if it has one.
    pub(super) modes: Option<Modes>,
    buffer: Buffer,
    /// The offset in the log up to which disk space is reserved.
    set_aside_to: u64,
    recent: Vec<u8>,
    /// How many bytes the log could not take, and why. The job goes on regardless.
    pub(super) lost: Option<(u64, io::Error)>,
}

/// Whether output may be left in the job's pipe for the sake of a client that is behind.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    /// Read no more than the slowest client can keep up with.
    OfClients,
    /// Read everything, as at the job's end. The log may exceed its cap until the clients have read
    /// it.
    Unchecked,
}

impl Output {
    pub(super) fn new(
        sources: Vec<(Stream, Pipe)>,
        (log, path, cap): (LogWriter, PathBuf, u64),
        has_terminal: bool,
    ) -> Self {
        Self {
            sources,
            log,
            path,
            cap,
            clients: Vec::new(),
            modes: has_terminal.then(Modes::default),
            buffer: Buffer::new(4096),
            set_aside_to: AHEAD,
            recent: Vec::new(),
            lost: None,
        }
    }

    pub(super) fn log(&self) -> &LogWriter {
        &self.log
    }

    pub(super) fn watched(&self) -> impl Iterator<Item = Watch<'_>> {
        self.sources.iter().map(|(_, source)| Watch::new(source, true, false))
    }

    /// Reads once, passes the bytes to the log and the clients, and returns them. The result is
    /// empty if no output was waiting, or if a client must catch up first.
    pub(super) fn pump(&mut self, pace: Pace) -> &[u8] {
        let room = self.room();
        let Some((stream, count)) =
            self.read(if pace == Pace::OfClients { room } else { usize::MAX })
        else {
            return &[];
        };
        self.set_aside();
        let (bytes, before) = (&self.buffer[..count], self.log.end());
        let written =
            if count > room { self.log.write_past_cap(bytes) } else { self.log.write(bytes) };
        if let Err(error) = written {
            let earlier = self.lost.take().map_or(0, |(bytes, _)| bytes);
            self.lost = Some((earlier + count as u64 - (self.log.end() - before), error));
        }
        self.clients.iter_mut().for_each(|it| it.offer(stream, bytes, before..self.log.end()));
        self.modes.iter_mut().for_each(|modes| modes.read(bytes));
        self.recent.extend_from_slice(&bytes[count.saturating_sub(RECENT)..]);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        bytes
    }

    /// Reserves disk space ahead of the log, which makes writing about a quarter faster. A log that
    /// has reached its cap needs no more space.
    fn set_aside(&mut self) {
        if self.log.end() >= self.set_aside_to && self.log.end().saturating_add(AHEAD) <= self.cap {
            job::set_aside(&self.path, AHEAD);
            self.set_aside_to = self.log.end() + AHEAD;
        }
    }

    /// Reads into the buffer from the first source that has output. The sources take turns at being
    /// first.
    fn read(&mut self, most: usize) -> Option<(Stream, usize)> {
        let most = Some(most.min(self.buffer.len())).filter(|&most| most > 0)?;
        for _ in 0..self.sources.len() {
            let (stream, mut source) = self.sources.remove(0);
            let count = match source.read(&mut self.buffer[..most]) {
                Ok(count @ 1..) => count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
                _ => continue,
            };
            // A quiet job's keeper stays small; a busy one's reads a whole pipe at a time.
            if count == self.buffer.len() && count < WIDE_PIPE {
                self.buffer.grow_to(count * 4);
                if self.buffer.len() == WIDE_PIPE {
                    job::widen(&source, WIDE_PIPE);
                }
            }
            self.sources.push((stream, source));
            if count > 0 {
                return Some((stream, count));
            }
        }
        None
    }

    /// How much may be taken from the job before a client would miss some.
    fn room(&self) -> usize {
        let least = self.clients.iter().map(|client| client.room(&self.log)).min();
        least.and_then(|room| room.try_into().ok()).unwrap_or(usize::MAX)
    }

    /// Whether the job has output waiting that cannot be read until a client catches up.
    pub(super) fn holds_the_job(&self) -> bool {
        let is_waiting = || poll(&mut Vec::from_iter(self.watched()), Some(Duration::ZERO));
        self.room() == 0 && is_waiting().unwrap_or(true)
    }

    /// Whether more of what the job has written is on its way. It may wait a moment to find out.
    pub(super) fn is_arriving(&self) -> bool {
        self.sources.iter().any(|(_, source)| job::is_arriving(source))
    }

    /// Sends the clients what they have room for, and forgets those that are gone.
    pub(super) fn flush(&mut self) {
        self.clients.iter_mut().for_each(|client| client.flush(&self.log));
        self.clients.retain(|client| !client.is_gone);
        if self.clients.iter().all(|client| client.place_in_log().is_none()) {
            let _ = self.log.trim();
        }
    }

    /// A terminal stays open, since its one descriptor is the job's input too.
    pub(super) fn close_stdout(&mut self) {
        self.sources.retain(|(stream, _)| *stream != Stream::Stdout || self.modes.is_some());
    }

    /// Tells the clients that the output has ended, and frees the disk space that was reserved.
    pub(super) fn close(&mut self) {
        self.clients.iter_mut().for_each(Client::end);
        if std::mem::replace(&mut self.set_aside_to, AHEAD) > AHEAD {
            job::set_aside(&self.path, 0);
        }
    }

    /// What to send to a terminal that joins: the job's terminal modes and, unless the job draws a
    /// whole screen, its latest lines. Those lines are stripped of escape sequences, or the
    /// terminal would answer old queries again.
    pub(super) fn screen(&self) -> String {
        let modes = self.modes.as_ref().map(Modes::redo).unwrap_or_default();
        if self.modes.as_ref().is_some_and(Modes::is_full_screen) {
            return modes;
        }
        let start = self.log.end().saturating_sub(REPLAYED as u64);
        let Ok(latest) = self.log.read(start, REPLAYED) else { return modes };
        let lines = text::clean(&latest.bytes);
        let whole = lines.split_once('\n').filter(|_| start > 0).map_or(&*lines, |(_, rest)| rest);
        modes + &whole.replace('\n', "\r\n")
    }

    /// All that the log holds, if that is text and is all still in memory. It is `None` if another
    /// program has added to the log.
    pub(super) fn whole_log(&self) -> Option<String> {
        let length = self.recent.len() as u64;
        let is_whole = self.lost.is_none()
            && self.log.end() == length
            && self.path.metadata().is_ok_and(|file| file.len() == length);
        String::from_utf8(self.recent.clone()).ok().filter(|_| is_whole)
    }

    /// The last line with anything on it, cleaned, if there has been output.
    pub(super) fn last_line(&self) -> Option<String> {
        let recent = text::clean(&self.recent);
        let line = recent.lines().rev().find(|line| !line.trim().is_empty());
        (!self.recent.is_empty()).then(|| line.unwrap_or_default().into())
    }

    /// The latest output, cleaned, if it ends in an unfinished line.
    pub(super) fn prompt(&self) -> Option<String> {
        Some(text::clean(&self.recent))
            .filter(|recent| recent.rsplit('\n').next().is_some_and(|line| !line.trim().is_empty()))
    }
}
