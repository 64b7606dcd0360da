//! What an attached client and a keeper say to each other: a kind, a length and that many bytes.
//!
//! Old keepers outlive upgrades, so this only grows, and each side passes over a kind that it does
//! not know.

/// The length of a frame's kind and length.
pub(in crate::shell) const HEAD: usize = 5;

/// From client to keeper.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Order {
    /// Send all the output, from its first byte.
    Follow,
    /// Send what a terminal needs to show the job as it is now, and then all further output.
    Join,
    /// Give stderr a pipe of its own, as in a pipeline. It has an effect only before the job
    /// starts.
    KeepStderrApart,
    /// Give the job's terminal this size.
    Resize(Size),
    /// Write these bytes, exactly, to the job's input.
    Input(Vec<u8>),
    /// End the job's input.
    Eof,
    /// End the job's input when this connection closes.
    EofOnLeaving,
    /// Close the job's stdout, so that its next write brings it SIGPIPE.
    CloseStdout,
    /// The output goes to a person's terminal, which answers the job's queries by itself. If this
    /// comes before the job starts, the job keeps its caller's pager and editor.
    Attend,
}

/// The size of a terminal, in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    /// Its height.
    pub rows: u16,
    /// Its width.
    pub columns: u16,
}

impl Size {
    /// The size of a job's terminal, when no real terminal is attached.
    pub const DEFAULT: Self = Self { rows: 40, columns: 120 };
}

/// Where a job wrote something. It is `Stdout` for both, unless stderr is kept apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// From keeper to client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeeperMessage {
    /// The first message on each connection.
    Hello {
        /// Whether the job runs on a terminal.
        has_terminal: bool,
    },
    /// The job wrote this.
    Output(Stream, Vec<u8>),
    /// The log had dropped this many bytes here before the client came.
    Gap(u64),
    /// The job has ended, and all of its output has been sent.
    End,
}

impl Order {
    pub(in crate::shell) fn frame(&self) -> Vec<u8> {
        match self {
            Self::Follow => frame(0, &[]),
            Self::Join => frame(1, &[]),
            Self::KeepStderrApart => frame(2, &[]),
            Self::Resize(it) => {
                frame(3, [it.rows, it.columns].map(u16::to_le_bytes).as_flattened())
            }
            Self::Input(bytes) => frame(4, bytes),
            Self::Eof => frame(5, &[]),
            Self::EofOnLeaving => frame(6, &[]),
            Self::CloseStdout => frame(7, &[]),
            Self::Attend => frame(8, &[]),
        }
    }

    pub(in crate::shell) fn read(kind: u8, body: &[u8]) -> Option<Self> {
        Some(match (kind, body) {
            (0, _) => Self::Follow,
            (1, _) => Self::Join,
            (2, _) => Self::KeepStderrApart,
            (3, &[a, b, c, d, ..]) => {
                let [rows, columns] = [[a, b], [c, d]].map(u16::from_le_bytes);
                Self::Resize(Size { rows, columns })
            }
            (4, _) => Self::Input(body.into()),
            (5, _) => Self::Eof,
            (6, _) => Self::EofOnLeaving,
            (7, _) => Self::CloseStdout,
            (8, _) => Self::Attend,
            _ => return None,
        })
    }
}

impl Stream {
    pub(in crate::shell) fn frame(self, output: &[u8]) -> Vec<u8> {
        frame(if self == Self::Stdout { 1 } else { 2 }, output)
    }
}

impl KeeperMessage {
    pub(in crate::shell) fn frame(&self) -> Vec<u8> {
        match self {
            Self::Hello { has_terminal } => frame(0, &[u8::from(*has_terminal)]),
            Self::Output(stream, bytes) => stream.frame(bytes),
            Self::Gap(bytes) => frame(3, &bytes.to_le_bytes()),
            Self::End => frame(4, &[]),
        }
    }

    pub(super) fn read(kind: u8, body: Vec<u8>) -> Option<Self> {
        Some(match kind {
            0 => Self::Hello { has_terminal: body.first() == Some(&1) },
            1 => Self::Output(Stream::Stdout, body),
            2 => Self::Output(Stream::Stderr, body),
            3 => Self::Gap(u64::from_le_bytes(*body.first_chunk()?)),
            4 => Self::End,
            _ => return None,
        })
    }
}

fn frame(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32).to_le_bytes(), body].concat()
}

/// A frame's kind, and the length of its body.
pub(in crate::shell) fn read_head([kind, length @ ..]: [u8; HEAD]) -> (u8, usize) {
    (kind, u32::from_le_bytes(length) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_keep_the_form_that_old_keepers_know() {
        let size = Size { rows: 24, columns: 300 };
        let orders: [(_, &[u8]); _] = [
            (Order::Follow, b"\0\0\0\0\0"),
            (Order::Join, b"\x01\0\0\0\0"),
            (Order::KeepStderrApart, b"\x02\0\0\0\0"),
            (Order::Resize(size), b"\x03\x04\0\0\0\x18\0\x2c\x01"),
            (Order::Input(b"y".into()), b"\x04\x01\0\0\0y"),
            (Order::Eof, b"\x05\0\0\0\0"),
            (Order::EofOnLeaving, b"\x06\0\0\0\0"),
            (Order::CloseStdout, b"\x07\0\0\0\0"),
            (Order::Attend, b"\x08\0\0\0\0"),
        ];
        for (order, bytes) in orders {
            assert_eq!(order.frame(), bytes);
            assert_eq!(Order::read(bytes[0], &bytes[HEAD..]), Some(order));
        }
        let news: [(_, &[u8]); _] = [
            (KeeperMessage::Hello { has_terminal: true }, b"\0\x01\0\0\0\x01"),
            (KeeperMessage::Output(Stream::Stdout, b"o".into()), b"\x01\x01\0\0\0o"),
            (KeeperMessage::Output(Stream::Stderr, b"e".into()), b"\x02\x01\0\0\0e"),
            (KeeperMessage::Gap(9), b"\x03\x08\0\0\0\x09\0\0\0\0\0\0\0"),
            (KeeperMessage::End, b"\x04\0\0\0\0"),
        ];
        for (told, bytes) in news {
            assert_eq!(told.frame(), bytes);
            assert_eq!(KeeperMessage::read(bytes[0], bytes[HEAD..].into()), Some(told));
        }
    }
}
