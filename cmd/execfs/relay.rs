//! Joins two connections. The bytes stay in the kernel, since copying them would halve a download's speed.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};

use nix::fcntl::{SpliceFFlags, splice};
use nix::sys::socket::{Shutdown, shutdown};
use tokio::io::Interest;
use tokio::net::TcpStream;

/// More than a pipe takes.
const MOST: usize = 1 << 20;

/// Until both have sent all that they will, or either fails.
pub async fn relay(one: TcpStream, other: TcpStream) -> io::Result<()> {
    [&one, &other].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    tokio::try_join!(pour(&one, &other), pour(&other, &one)).map(drop)
}

async fn pour(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    loop {
        from.readable().await?;
        // An idle connection holds no pipe, as Linux rations them for each user.
        let (outlet, inlet) = io::pipe()?;
        let mut left = match from.try_io(Interest::READABLE, || shift(from, &inlet, MOST)) {
            Ok(0) => return Ok(shutdown(to.as_raw_fd(), Shutdown::Write)?),
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            taken => taken?,
        };
        while left > 0 {
            left -= to.async_io(Interest::WRITABLE, || shift(&outlet, to, left)).await?;
        }
    }
}

fn shift(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
    Ok(splice(from, None, to, None, most, SpliceFFlags::SPLICE_F_NONBLOCK)?)
}
