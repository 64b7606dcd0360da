//! Passing open descriptors to another process, along with bytes on a Unix socket.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    io::{FdFlags, fcntl_setfd, retry_on_intr},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
        recvmsg, sendmsg,
    },
};

use super::native;

/// Room for three descriptors, which is the most that one message takes.
const SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// Writes once. The descriptors go with the first byte.
pub(super) fn send(socket: impl AsFd, bytes: &[u8], passed: &[BorrowedFd]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(passed));
    let data = [IoSlice::new(bytes)];
    Ok(retry_on_intr(|| sendmsg(&socket, &data, &mut control, native::NO_SIGPIPE))?)
}

/// Reads once. Gives the number of bytes, and the descriptors that came with them.
pub(super) fn receive(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut data = [IoSliceMut::new(bytes)];
    let read = retry_on_intr(|| recvmsg(&socket, &mut data, &mut control, native::CLOSE_ON_EXEC))?;
    let Some(RecvAncillaryMessage::ScmRights(passed)) = control.drain().next() else {
        return Ok((read.bytes, Vec::new()));
    };
    let passed: Vec<_> = passed.collect();
    if native::CLOSE_ON_EXEC.is_empty() {
        passed.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::CLOEXEC))?;
    }
    Ok((read.bytes, passed))
}
