//! The process between a holder and a command. All that the command starts stays below it, whatever forks
//! or setsid it tries, and is killed when the command exits or execfs lets go.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use job::handover;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid, fchdir, setsid};
use sandbox::{Cage, Right};

use crate::broker::{Broker, GitConfigs};
use crate::meter::{self, Meter};
use crate::plan::{Confinement, Plan, Report, SCRIPT};
use crate::registry::Registry;
use crate::sweep::{self, KILLED};
use crate::{mirror, mounts};

/// What a warden has from its holder.
pub struct Inheritance {
    pub signals: SignalFd,
    pub keeper: Option<OwnedFd>,
    pub registry: Registry,
}

/// Makes the calling process, a fresh fork of a holder, the warden of one job.
pub fn run(inheritance: &Inheritance, [control, streams @ ..]: [OwnedFd; 5]) -> ! {
    let control = UnixStream::from(control);
    let ending = ward(inheritance, &control, streams).map_or_else(
        |error| Report::Failed { errno: error.raw_os_error(), cause: error.to_string() },
        Report::Exit,
    );
    // Kills generation after generation: each death hands the warden the next.
    while let Some((reaped, _)) = sweep::reap(libc::WNOHANG) {
        if reaped.as_raw() == 0 && !(sweep::kill_children(|_| false) && sweep::reap(0).is_some()) {
            break;
        }
    }
    tell(&control, &ending);
    process::exit(0)
}

fn tell(mut control: &UnixStream, report: &Report) {
    control.write_all((serde_json::to_string(report).unwrap_or_default() + "\n").as_bytes()).ok();
}

fn ward(inheritance: &Inheritance, control: &UnixStream, streams: [OwnedFd; 4]) -> io::Result<i32> {
    prctl::set_name(c"ollie-warden")?;
    prctl::set_child_subreaper(true)?;
    // The holder's requests are not the warden's to keep open.
    nix::unistd::dup2_stdin(control)?;
    let mut line = String::new();
    BufReader::new(control).read_line(&mut line)?;
    let plan: Plan = serde_json::from_str(&line)?;
    // An errno is left to tell of the program alone.
    let unconfined = |error| io::Error::other(format!("cannot confine the command: {error}"));
    let confined = plan.confinement.as_ref().map(|confinement| confine(confinement, inheritance));
    let (cage, configs) = confined.transpose().map_err(unconfined)?.unzip();
    let entered = sandbox::reopen(&plan.cwd).and_then(|cwd| Ok(fchdir(cwd)?));
    entered.map_err(|error| io::Error::other(format!("cannot enter the cwd: {error}")))?;
    let mut meter = plan.confinement.as_ref().map(Meter::new);
    let (command, listener) = spawn(&plan, cage, streams)?;
    let watched = listener.zip(plan.confinement.as_ref()).zip(configs);
    let mut broker = watched.map(|((listener, confinement), configs)| {
        Broker::new(listener, confinement, &inheritance.registry, configs)
    });
    let Some(code) = watch(command, control, &inheritance.signals, broker.as_mut(), meter.as_mut()) else {
        killpg(command, Signal::SIGKILL).ok();
        return Ok(KILLED);
    };
    if let Some(breach) = meter.and_then(|mut it| it.look_back(code != 0)) {
        tell(control, &Report::Over(breach));
    }
    Ok(code)
}

/// Confines the warden, and gives the narrower cage of its command.
fn confine(confinement: &Confinement, inheritance: &Inheritance) -> io::Result<(Cage, GitConfigs)> {
    let Confinement { kernel, grants, calls, .. } = confinement;
    meter::volunteer_for_oom();
    let configs = GitConfigs::open(&confinement.git_configs);
    if let Some(keeper) = &inheritance.keeper {
        mounts::enter(&confinement.mounts, keeper)?;
    }
    let cage = Cage::with_calls(grants, calls, *kernel)?;
    let own = [(Right::Read, "/proc".into()), (Right::Terminal, "/dev/pts".into())];
    Cage::for_warden(&[grants, &own[..]].concat(), *kernel)?.enter()?;
    // A cache that cannot be mirrored is merely cold.
    confinement.mirrors.iter().for_each(|it| drop(mirror::make(it)));
    Ok((cage, configs))
}

/// Gives the command, and the descriptor on which its trapped calls arrive.
fn spawn(plan: &Plan, mut cage: Option<Cage>, streams: [OwnedFd; 4]) -> io::Result<(Pid, Option<OwnedFd>)> {
    let [stdin, stdout, stderr, script] = streams;
    let (ours, theirs) = handover::pair()?;
    let (soft, hard) = plan.file_limit;
    let ceiling = plan.confinement.as_ref().and_then(meter::process_ceiling);
    let prepare = move || {
        setsid()?;
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        SigSet::empty().thread_set_mask()?;
        if let Some(listener) = cage.take().map(Cage::enter).transpose()?.flatten() {
            handover::send(&theirs, 0, &[listener.as_fd()])?;
        }
        pass_only(&script)?;
        ceiling.map(|most| setrlimit(Resource::RLIMIT_NPROC, most, most)).transpose()?;
        Ok(setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?)
    };
    let mut command = Command::new(&plan.program);
    if let Some(name) = &plan.name {
        command.arg0(name);
    }
    command.args(&plan.args).env_clear().envs(&plan.env).stdin(stdin).stdout(stdout).stderr(stderr);
    // SAFETY: a warden has one thread until its command runs.
    let child = unsafe { command.pre_exec(prepare) }.spawn()?;
    Ok((Pid::from_raw(child.id() as i32), handover::receive(ours).ok().and_then(|(_, mut sent)| sent.pop())))
}

/// Leaves the standard streams and the script open across exec, and nothing else.
fn pass_only(script: &OwnedFd) -> io::Result<()> {
    // SAFETY: exec comes next, so whatever owned these numbers will not use them again.
    unsafe {
        Errno::result(libc::dup2(script.as_raw_fd(), SCRIPT))?;
        Errno::result(libc::syscall(libc::SYS_close_range, SCRIPT + 1, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
    }
    Ok(())
}

/// The command's exit code as a shell gives it, or None if it is to be killed.
fn watch(
    command: Pid,
    control: &UnixStream,
    signals: &SignalFd,
    mut broker: Option<&mut Broker>,
    mut meter: Option<&mut Meter>,
) -> Option<i32> {
    loop {
        if let Some(breach) = meter.as_mut().and_then(|it| it.look_if_due()) {
            tell(control, &Report::Over(breach));
            return None;
        }
        // Rounded up, or the last millisecond would be spent spinning.
        let patience = meter.as_ref().map(|it| it.until_next_look().as_millis() as u16 + 1);
        let sources =
            [control.as_fd(), signals.as_fd()].into_iter().chain(broker.as_ref().map(|it| it.listener()));
        let mut events: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        poll(&mut events, PollTimeout::from(patience))
            .or_else(|errno| if errno == Errno::EINTR { Ok(0) } else { Err(errno) })
            .ok()?;
        let ready: Vec<_> =
            events.iter().map(|event| event.revents().unwrap_or(PollFlags::empty())).collect();
        if !ready[0].is_empty() {
            // A byte asks the command to end. The end of the stream does not ask.
            nix::unistd::read(control, &mut [0]).ok().filter(|&count| count > 0)?;
            killpg(command, Signal::SIGTERM).ok();
        }
        if let Some(calls) = ready.get(2).filter(|calls| !calls.is_empty()) {
            // With no process left under the filter, the listener only hangs up.
            broker = broker.filter(|_| calls.contains(PollFlags::POLLIN));
            broker
                .as_mut()
                .and_then(|it| it.serve())
                .inspect(|&port| tell(control, &Report::Listening(port)));
        }
        if ready[1].is_empty() {
            continue;
        }
        if signals.read_signal().ok()??.ssi_signo != libc::SIGCHLD as u32 {
            return None;
        }
        while let Some((pid, status)) = sweep::reap(libc::WNOHANG).filter(|it| it.0.as_raw() > 0) {
            if pid == command {
                return Some(if libc::WIFSIGNALED(status) {
                    128 + libc::WTERMSIG(status)
                } else {
                    libc::WEXITSTATUS(status)
                });
            }
        }
    }
}
