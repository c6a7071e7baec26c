//! What asks a front end to end.

use std::io;
use std::os::fd::AsFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::signal::unix::{SignalKind, signal};

/// Catches the signals that ask a program to end, from now on, and gives the first.
pub fn signalled() -> io::Result<impl Future<Output = i32>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut quit = signal(SignalKind::quit())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => libc::SIGINT,
            _ = terminate.recv() => libc::SIGTERM,
            _ = hangup.recv() => libc::SIGHUP,
            _ = quit.recv() => libc::SIGQUIT,
        }
    })
}

/// Notices a closed pipe without writing to it, since the answer may be minutes away.
pub async fn reader_gone() {
    let watch = || {
        let stdout = io::stdout();
        let mut trouble = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
        while poll(&mut trouble, PollTimeout::NONE) == Err(Errno::EINTR) {}
    };
    tokio::task::spawn_blocking(watch).await.ok();
}
