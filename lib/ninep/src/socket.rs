//! A unix socket that wakes its owner only when there is something to do.
//!
//! tokio's own also listens for room to write, which the kernel announces each time the peer reads. That
//! doubles the wake-ups in an exchange of small messages.

use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};

/// The two directions of a byte stream.
pub type Transport = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

pub fn transport(socket: UnixStream) -> io::Result<Transport> {
    socket.set_nonblocking(true)?;
    let input = Receiver::from_owned_fd_unchecked(socket.try_clone()?.into())?;
    Ok((Box::new(input), Box::new(Output { socket, stalled: None })))
}

struct Output {
    socket: UnixStream,
    /// Listens for room, while there is none.
    stalled: Option<Sender>,
}

impl AsyncWrite for Output {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        let Self { socket, stalled } = &mut *self;
        let sender = match stalled {
            Some(sender) => sender,
            None => match socket.write(data) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    stalled.insert(Sender::from_owned_fd_unchecked(socket.try_clone()?.into())?)
                }
                written => return Poll::Ready(written),
            },
        };
        let written = ready!(Pin::new(sender).poll_write(context, data));
        *stalled = None;
        Poll::Ready(written)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.shutdown(std::net::Shutdown::Write))
    }
}
