//! The socket pair that olliesrv shares out between elevated and execfs, as their standard input.
//!
//! It carries connections, not 9P: each message is one end of a fresh stream. olliesrv keeps both ends of
//! the pair open, so either server can die and its successor finds no half-spoken message.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};

const SPACE: usize = rustix::cmsg_space!(ScmRights(1));

pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// A new connection to whoever holds the other end of `pair`, now or after a restart.
pub fn dial(pair: impl AsFd) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let sent = [theirs.as_fd()];
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sent));
    sendmsg(pair, &[IoSlice::new(b"c")], &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?;
    ours.set_nonblocking(true)?;
    Ok(ours)
}

/// The next connection, or `WouldBlock`.
pub fn accept(pair: impl AsFd) -> io::Result<UnixStream> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    if recvmsg(pair, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let received = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sent) => sent.next(),
        _ => None,
    });
    let stream = UnixStream::from(received.ok_or(io::ErrorKind::ConnectionAborted)?);
    stream.set_nonblocking(true)?;
    Ok(stream)
}
