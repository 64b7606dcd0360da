//! The memory that a job's output is read into.

use std::ops::{Deref, DerefMut};

const PAGE: usize = 4096;

/// Bytes that begin where a page does. A large `Vec` begins 16 bytes later, and at that distance
/// from a pipe's own pages, AMD's processors copy at about half their speed.
pub(super) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub(super) fn new(length: usize) -> Self {
        let mut bytes = vec![0; length + PAGE];
        let start = bytes.as_ptr().addr().wrapping_neg() % PAGE;
        bytes.truncate(start + length);
        Self { bytes, start }
    }

    /// Keeps what it holds.
    pub(super) fn grow_to(&mut self, length: usize) {
        let mut larger = Self::new(length);
        larger[..self.len()].copy_from_slice(self);
        *self = larger;
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_begins_at_a_page_and_keeps_its_bytes_as_it_grows() {
        let mut buffer = Buffer::new(3);
        buffer.copy_from_slice(b"abc");
        for length in [4096, 256 << 10] {
            buffer.grow_to(length);
            assert_eq!((buffer.as_ptr().addr() % PAGE, buffer.len()), (0, length));
            assert!(buffer.starts_with(b"abc"));
        }
    }
}
