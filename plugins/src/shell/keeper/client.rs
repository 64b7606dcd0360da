//! One connection of an [attached](crate::shell::attachment) client. It never blocks the keeper.

use std::{
    collections::VecDeque,
    io::{self, Read as _, Write as _},
    ops::Range,
};

use outlast_actors::LogWriter;
use outlast_system::transport;

use crate::shell::attachment::{KeeperMessage, Order, Stream, frames};

/// The most that is read from the log, or from a client's input, at a time.
const PIECE: usize = 128 << 10;
/// The most changes between stdout and stderr that are remembered for a client that is behind.
const MAX_UNREAD: usize = 8192;

pub(super) struct Client {
    pub(super) socket: transport::Stream,
    inbox: Vec<u8>,
    /// A frame on its way out, and how much of it has left.
    outbox: (Vec<u8>, usize),
    unread: VecDeque<Unread>,
    is_following: bool,
    pub(super) sends_input: bool,
    pub(super) ends_input: bool,
    /// Whether it shows the output on a person's terminal.
    pub(super) attends: bool,
    pub(super) is_gone: bool,
}

/// What has yet to be sent to a client.
enum Unread {
    /// These offsets of the log.
    Logged(Stream, Range<u64>),
    Frame(Vec<u8>),
}

impl Client {
    pub(super) fn greet(socket: transport::Stream, has_terminal: bool) -> Self {
        let mut client = Self {
            is_gone: socket.set_nonblocking(true).is_err(),
            socket,
            inbox: Vec::new(),
            outbox: (KeeperMessage::Hello { has_terminal }.frame(), 0),
            unread: VecDeque::new(),
            is_following: false,
            sends_input: false,
            attends: false,
            ends_input: false,
        };
        client.write();
        client
    }

    /// Reads once, and returns the orders that are then complete.
    pub(super) fn receive(&mut self) -> Vec<Order> {
        let before = self.inbox.len();
        let most = if self.sends_input { PIECE } else { 512 };
        let read = (&self.socket).take(most as u64).read_to_end(&mut self.inbox);
        self.is_gone |= match read {
            Ok(_) => self.inbox.len() - before < most,
            Err(error) => error.kind() != io::ErrorKind::WouldBlock,
        };
        let (mut orders, mut rest) = (Vec::new(), &self.inbox[..]);
        while let Some((&head, after)) = rest.split_first_chunk()
            && let (kind, length) = frames::read_head(head)
            && let Some((body, after)) = after.split_at_checked(length)
        {
            orders.extend(Order::read(kind, body));
            rest = after;
        }
        self.inbox.drain(..self.inbox.len() - rest.len());
        orders
    }

    /// Starts to send the output, from the log's first byte.
    pub(super) fn follow(&mut self, log: &LogWriter) {
        self.is_following = true;
        self.note_logged(Stream::Stdout, 0..log.end());
    }

    /// Sends `screen`, and then the output from now on.
    pub(super) fn join(&mut self, screen: &[u8]) {
        self.is_following = true;
        self.unread.push_back(Unread::Frame(Stream::Stdout.frame(screen)));
    }

    /// Takes new output. `logged` is the range of the log that holds it, which covers only its
    /// start if the disk was full.
    pub(super) fn offer(&mut self, stream: Stream, bytes: &[u8], logged: Range<u64>) {
        if !self.is_following {
            return;
        }
        if !self.is_behind() {
            self.outbox = (stream.frame(bytes), 0);
            return self.write();
        }
        let unlogged = &bytes[(logged.end - logged.start) as usize..];
        self.note_logged(stream, logged);
        if !unlogged.is_empty() {
            self.unread.push_back(Unread::Frame(stream.frame(unlogged)));
        }
    }

    fn note_logged(&mut self, stream: Stream, offsets: Range<u64>) {
        match self.unread.back_mut() {
            _ if offsets.is_empty() => {}
            Some(Unread::Logged(last, range)) if *last == stream => range.end = offsets.end,
            _ => self.unread.push_back(Unread::Logged(stream, offsets)),
        }
    }

    /// Queues the news of the job's end, behind the output so far.
    pub(super) fn end(&mut self) {
        if std::mem::take(&mut self.is_following) {
            self.unread.push_back(Unread::Frame(KeeperMessage::End.frame()));
        }
    }

    pub(super) fn is_behind(&self) -> bool {
        self.outbox.1 < self.outbox.0.len() || !self.unread.is_empty()
    }

    /// The first offset of the log that it has yet to read, if there is one.
    pub(super) fn place_in_log(&self) -> Option<u64> {
        self.unread.iter().find_map(|unread| match unread {
            Unread::Logged(_, range) => Some(range.start),
            Unread::Frame(_) => None,
        })
    }

    /// How much more output may be taken from the job, if this client is to miss none.
    pub(super) fn room(&self, log: &LogWriter) -> u64 {
        let is_in_memory = matches!(self.unread.back(), Some(Unread::Frame(_)));
        if self.is_following && (is_in_memory || self.unread.len() >= MAX_UNREAD) {
            return 0;
        }
        match self.place_in_log() {
            Some(offset) => log.room_without_dropping(offset),
            // The next output will wait in the log, behind the frame that is on its way out.
            None if self.is_following && self.is_behind() => log.room_without_dropping(log.end()),
            None => u64::MAX,
        }
    }

    /// Sends as much as the socket takes, up to one more frame.
    pub(super) fn flush(&mut self, log: &LogWriter) {
        self.write();
        if self.outbox.1 == self.outbox.0.len() {
            match self.next_frame(log) {
                Ok(frame) => self.outbox = (frame, 0),
                // Closing without `End` tells the client that it does not have everything.
                Err(_) => self.is_gone = true,
            }
            self.write();
        }
    }

    fn next_frame(&mut self, log: &LogWriter) -> io::Result<Vec<u8>> {
        let (stream, mut range) = match self.unread.pop_front() {
            None => return Ok(Vec::new()),
            Some(Unread::Frame(frame)) => return Ok(frame),
            Some(Unread::Logged(stream, range)) => (stream, range),
        };
        let chunk = log.read(range.start, (range.end - range.start).min(PIECE as u64) as usize)?;
        let (frame, count) = match (chunk.skipped, chunk.bytes.len()) {
            (0, 0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            (0, count) => (stream.frame(&chunk.bytes), count as u64),
            (skipped, _) => (KeeperMessage::Gap(skipped).frame(), skipped),
        };
        range.start += count;
        if !range.is_empty() {
            self.unread.push_front(Unread::Logged(stream, range));
        }
        Ok(frame)
    }

    fn write(&mut self) {
        while let unsent @ [_, ..] = &self.outbox.0[self.outbox.1..] {
            match (&self.socket).write(unsent) {
                Ok(written) => self.outbox.1 += written,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                // The client's last input may still be unread, so leave it to `receive` to mark it
                // as gone.
                Err(_) => {
                    (self.outbox, self.unread, self.is_following) = Default::default();
                }
            }
        }
    }
}
