//! The process that an enclosure is. Requests come on its standard input, and at their end it exits, which
//! in namespaces of its own kills every command. Its standard output is the enclosure's registry.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;
use std::time::Instant;

use job::handover;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, fork, setsid};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use crate::plan::{HOLDER, Kind, SOCKET_V6, WARDEN};
use crate::registry::Registry;
use crate::warden::{self, Inheritance};
use crate::{entrance, masker, namespaces, overlays, probe, sweep};

/// The program `ollie-holder KIND`. With no kind, it tells what this machine allows.
pub fn hold() -> ExitCode {
    let kind =
        Kind::ALL.into_iter().find(|kind| std::env::args_os().nth(1).is_some_and(|it| it == kind.name()));
    let args = Vec::from_iter(std::env::args_os().skip(1));
    if let [job, place, words @ ..] = &args[..]
        && job == entrance::ENTER
    {
        return entrance::run(place, words);
    }
    let masked =
        args.split_first().filter(|(job, _)| *job == masker::MASK).map(|(_, paths)| masker::run(paths));
    match masked.or_else(|| overlays::run(&args)).unwrap_or_else(|| kind.map_or_else(probe::report, serve)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{HOLDER}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(kind: Kind) -> io::Result<()> {
    // A signal to execfs's process group must leave the wardens to clean up.
    setsid()?;
    SigSet::all().thread_set_mask()?;
    let heeded = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    // Made first, this keeps whatever a spawn needs off the number of a command's script.
    let signals = SignalFd::with_flags(&heeded, SfdFlags::SFD_CLOEXEC)?;
    let keeper = (kind != Kind::Bare).then(|| namespaces::enter(kind)).transpose()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    let registry = Registry::from(io::stdout().as_fd().try_clone_to_owned()?);
    let inheritance = Inheritance { signals, keeper, registry };
    let mut wardens = HashSet::new();
    loop {
        let requests = io::stdin();
        let mut events =
            [requests.as_fd(), inheritance.signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut events, PollTimeout::NONE)?;
        if events[1].any() == Some(true) {
            inheritance.signals.read_signal()?;
            bury(&mut wardens);
        }
        match handover::receive(&requests) {
            Ok((WARDEN, descriptors)) => wardens.extend(start(&inheritance, descriptors)),
            Ok((word, reply)) => drop(reply.first().map(|reply| give_socket(word, reply))),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => return await_wardens(&inheritance.signals, wardens),
        }
    }
}

/// Gives the commands that still run the time to end on the SIGTERM that their wardens send.
fn await_wardens(signals: &SignalFd, mut wardens: HashSet<Pid>) -> io::Result<()> {
    let deadline = Instant::now() + job::GRACE;
    while let Some(left) = deadline.checked_duration_since(Instant::now()).filter(|_| !wardens.is_empty()) {
        if poll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], left.as_millis() as u16 + 1)? > 0 {
            signals.read_signal()?;
            bury(&mut wardens);
        }
    }
    Ok(())
}

/// If this fails, execfs sees the warden's socket close.
fn start(inheritance: &Inheritance, descriptors: Vec<OwnedFd>) -> Option<Pid> {
    let descriptors = descriptors.try_into().ok()?;
    // SAFETY: a holder has one thread.
    match unsafe { fork() }.ok()? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => warden::run(inheritance, descriptors),
    }
}

/// A command may be able to kill or stop its warden. That ends all that the warden held.
fn bury(wardens: &mut HashSet<Pid>) {
    let mut has_orphans = false;
    while let Some((pid, status)) =
        sweep::reap(libc::WNOHANG | libc::WUNTRACED).filter(|it| it.0.as_raw() > 0)
    {
        if libc::WIFSTOPPED(status) {
            kill(pid, Signal::SIGKILL).ok();
        } else {
            has_orphans |= !wardens.remove(&pid) || status != 0;
        }
    }
    if has_orphans {
        sweep::kill_children(|child| wardens.contains(&child));
    }
}

fn give_socket(word: u8, reply: &OwnedFd) -> io::Result<()> {
    let family = if word == SOCKET_V6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let made = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    handover::send(reply, word, &[made.as_fd()])
}
