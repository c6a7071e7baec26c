//! The process between a holder and a command. All that the command starts stays below it, whatever forks
//! or setsid it tries, and is killed when the command exits or execfs lets go.
//!
//! Building a root and its rules takes longer than most commands do. So a warden stays for the next command
//! of the same confinement, until something that it has mounted is no longer in its place.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process;
use std::sync::Arc;
use std::time::Instant;

use job::handover;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{Signal, killpg};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;
use rustix::fs::Mode;
use rustix::process::{PidfdFlags, Resource, Rlimit, getpid, pidfd_open, prlimit, umask};
use sandbox::{Cage, Right};

use crate::alias;
use crate::broker::{Broker, GitConfigs, Overlays};
use crate::identity::Identity;
use crate::launch::Launcher;
use crate::meter::{self, Meter};
use crate::mirror;
use crate::mounts::{self, Placed};
use crate::plan::{Confinement, Job, Plan, READY, Report, TAKEN, read_json};
use crate::registry::Registry;
use crate::sweep::{self, KILLED};
use crate::terminal;

/// What a warden has from its holder.
pub struct Inheritance {
    pub signals: SignalFd,
    pub keeper: Option<OwnedFd>,
    pub registry: Registry,
}

struct Warden<'a> {
    inheritance: &'a Inheritance,
    /// The socket on which execfs offers jobs.
    jobs: OwnedFd,
    confinement: Option<Confinement>,
    /// The rules of its commands, which are narrower than its own.
    cage: Option<Cage>,
    configs: GitConfigs,
    overlays: Option<Arc<Overlays>>,
    placed: Placed,
    /// It can be polled for a change to the machine's mounts, which a root of its own would not show.
    mount_table: Option<File>,
}

/// Makes the calling process, a fresh fork of a holder, the warden of one confinement.
pub fn run(inheritance: &Inheritance, [jobs, confinement]: [OwnedFd; 2]) -> ! {
    let mut warden = Warden {
        inheritance,
        jobs,
        confinement: None,
        cage: None,
        configs: GitConfigs::open(&[]),
        overlays: None,
        placed: Vec::new(),
        mount_table: None,
    };
    // An errno is left to tell of the program alone.
    let unconfined = |error| io::Error::other(format!("cannot confine the command: {error}"));
    let mut launcher =
        warden.confine(confinement).map_err(unconfined).and_then(|()| Launcher::fork(&mut warden.cage));
    // The first job was sent before the warden was asked for.
    let mut next = warden.take_job();
    while let Some(job) = next
        && warden.serve(job, launcher)
    {
        launcher = Launcher::fork(&mut warden.cage);
        next = warden.await_job();
    }
    // This sends execfs to another warden at once, though the launcher still holds the socket.
    rustix::net::shutdown(&warden.jobs, rustix::net::Shutdown::Both).ok();
    sweep::kill_descendants();
    process::exit(0)
}

impl Warden<'_> {
    fn confine(&mut self, confinement: OwnedFd) -> io::Result<()> {
        prctl::set_name(c"ollie-warden")?;
        prctl::set_child_subreaper(true)?;
        // The holder's requests are not the warden's to keep open.
        nix::unistd::dup2_stdin(&self.jobs)?;
        self.confinement = read_json(&confinement)?;
        let Some(Confinement { kernel, grants, calls, mounts, git_configs, .. }) = &self.confinement else {
            return Ok(());
        };
        meter::volunteer_for_oom();
        self.configs = GitConfigs::open(git_configs);
        self.overlays = Overlays::among(mounts)?;
        if let Some(keeper) = &self.inheritance.keeper {
            self.mount_table = Some(File::open("/proc/self/mountinfo")?);
            self.placed = mounts::enter(mounts, keeper)?;
            self.placed.extend(alias::attach_all(mounts)?);
        }
        self.cage = Some(Cage::with_calls(grants, calls, *kernel)?);
        let own = [(Right::Read, "/proc".into()), (Right::Terminal, "/dev/pts".into())];
        Cage::for_warden(&[grants, &own[..]].concat(), *kernel)?.enter().map(drop)
    }

    /// Returns the next job, or None if this warden is no longer wanted or no longer fit to run it.
    fn await_job(&self) -> Option<Job> {
        let signals = &self.inheritance.signals;
        loop {
            let mut events =
                Vec::from([self.jobs.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
            events
                .extend(self.mount_table.iter().map(|table| PollFd::new(table.as_fd(), PollFlags::POLLPRI)));
            poll(&mut events, PollTimeout::NONE).ok()?;
            let is_ready = |index| events.get(index).and_then(PollFd::any) == Some(true);
            if is_ready(2) {
                return None;
            }
            if !is_ready(1) {
                break;
            }
            // The signal may be left from the last command. If not, someone has ended or stopped the launcher.
            if signals.read_signal().ok()??.ssi_signo != libc::SIGCHLD as u32
                || sweep::reap(libc::WNOHANG | libc::WUNTRACED)?.0.as_raw() > 0
            {
                return None;
            }
        }
        // The kernel takes a mount away when the file that it covers is removed or replaced.
        let is_intact = self.placed.iter().all(|(path, identity)| Identity::at(path) == *identity);
        is_intact.then(|| self.take_job())?
    }

    /// Once execfs is told that a job is taken, it offers that job to no other warden.
    fn take_job(&self) -> Option<Job> {
        let job = handover::receive(&self.jobs).ok()?.1.try_into().ok()?;
        let own = pidfd_open(getpid(), PidfdFlags::empty()).ok()?;
        handover::send(&self.jobs, TAKEN, &[own.as_fd()]).ok().map(|()| job)
    }

    /// Runs a job to its end, and returns whether the warden can take another.
    fn serve(&self, job: Job, launcher: io::Result<Launcher>) -> bool {
        let Ok(control) = job[0].try_clone() else { return false };
        // The broker takes on a command's umask and directory to bind a socket.
        let own_umask = umask(Mode::empty());
        umask(own_umask);
        let ended = launcher.and_then(|launcher| self.ward(job, launcher, &control));
        sweep::kill_descendants();
        umask(own_umask);
        // A thread of the broker may still be connecting, and only a process with one thread may fork.
        let stays = matches!(ended, Ok(Some(_)))
            && std::env::set_current_dir("/").is_ok()
            && fs::metadata("/proc/self/task").is_ok_and(|threads| threads.nlink() == 3)
            && handover::send(&self.jobs, READY, &[]).is_ok();
        ended
            .map_or_else(|error| Report::failed(&error), |code| Report::Exit(code.unwrap_or(KILLED)))
            .send(&control);
        stays
    }

    /// Returns a launcher that may open the terminal at `path`, as `> /dev/stderr` does. Without mounts, the user's
    /// own terminals lie beside it, so the rules must name this one.
    fn admit_to_terminal(&self, launcher: Launcher, path: PathBuf) -> io::Result<Launcher> {
        let unmounted = self.confinement.as_ref().filter(|_| self.inheritance.keeper.is_none());
        let Some(Confinement { kernel, grants, calls, .. }) = unmounted else { return Ok(launcher) };
        drop(launcher);
        let grants = [grants, &[(Right::Terminal, path)][..]].concat();
        Launcher::fork(&mut Some(Cage::with_calls(&grants, calls, *kernel)?))
    }

    /// Returns the command's exit code, or None if it had to be killed.
    fn ward(&self, mut job: Job, mut launcher: Launcher, control: &OwnedFd) -> io::Result<Option<i32>> {
        let confinement = self.confinement.as_ref();
        // A cache that cannot be mirrored is merely cold.
        confinement
            .iter()
            .flat_map(|confinement| &confinement.mirrors)
            .for_each(|mirror| drop(mirror::make(mirror)));
        let plan: Plan = read_json(&job[1])?;
        if let Some(window) = plan.terminal {
            let path = terminal::attach(&mut job, window)
                .map_err(|error| io::Error::other(format!("cannot make a terminal: {error}")))?;
            launcher = self.admit_to_terminal(launcher, path)?;
        }
        // A cwd in a workspace may exist only once the launcher has made the plan's mounts.
        let cwd = sandbox::reopen(if plan.mounts.is_empty() { &plan.cwd } else { "/".as_ref() })
            .map_err(|error| io::Error::other(format!("cannot enter the cwd: {error}")))?;
        if let most @ Some(_) = confinement.and_then(meter::process_ceiling) {
            let pid = rustix::process::Pid::from_raw(launcher.pid.as_raw());
            prlimit(pid, Resource::Nproc, Rlimit { current: most, maximum: most })?;
        }
        let mut meter = confinement.map(Meter::new);
        launcher.start(&job, &cwd)?;
        drop((job, cwd));
        let mut broker = launcher.listener.take().zip(confinement).map(|(listener, confinement)| {
            Broker::new(
                listener,
                confinement,
                &self.inheritance.registry,
                &self.configs,
                self.overlays.as_ref(),
            )
        });
        let signals = &self.inheritance.signals;
        let Some(code) = watch(launcher.pid, control, signals, broker.as_mut(), meter.as_mut()) else {
            sweep::end_git();
            killpg(launcher.pid, Signal::SIGKILL).ok();
            return Ok(None);
        };
        if let Some(breach) = meter.and_then(|mut meter| meter.look_back(code != 0)) {
            Report::Over(breach).send(control);
        }
        Ok(Some(code))
    }
}

/// The command's exit code as a shell gives it, or None if it is to be killed. Once execfs lets go, every process
/// gets SIGTERM, and its calls are served until all have ended or the grace is over.
fn watch(
    command: Pid,
    control: &OwnedFd,
    signals: &SignalFd,
    mut broker: Option<&mut Broker>,
    mut meter: Option<&mut Meter>,
) -> Option<i32> {
    let mut deadline: Option<Instant> = None;
    loop {
        if let Some(breach) = meter.as_mut().and_then(|meter| meter.look_if_due()) {
            Report::Over(breach).send(control);
            return None;
        }
        let grace = match deadline {
            Some(deadline) => Some(deadline.checked_duration_since(Instant::now())?),
            None => None,
        };
        let patience = meter.as_ref().map(|meter| meter.until_next_look()).into_iter().chain(grace).min();
        // Rounded up, or the last millisecond would be spent spinning.
        let patience = patience.map(|time| time.as_millis() as u16 + 1);
        // A socket that has hung up is always ready, so another source takes its place.
        let lifeline = if deadline.is_none() { control.as_fd() } else { signals.as_fd() };
        let sources =
            [lifeline, signals.as_fd()].into_iter().chain(broker.as_ref().map(|broker| broker.listener()));
        let mut events: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        poll(&mut events, PollTimeout::from(patience))
            .or_else(|errno| if errno == Errno::EINTR { Ok(0) } else { Err(errno) })
            .ok()?;
        let ready: Vec<_> =
            events.iter().map(|event| event.revents().unwrap_or(PollFlags::empty())).collect();
        if !ready[0].is_empty() && deadline.is_none() {
            sweep::ask_to_end(command);
            deadline = Some(Instant::now() + job::GRACE);
        }
        if let Some(calls) = ready.get(2).filter(|calls| !calls.is_empty()) {
            // With no process left under the filter, the listener only hangs up.
            broker = broker.filter(|_| calls.contains(PollFlags::POLLIN));
            broker
                .as_mut()
                .and_then(|broker| broker.serve())
                .inspect(|&port| Report::Listening(port).send(control));
        }
        if ready[1].is_empty() {
            continue;
        }
        if signals.read_signal().ok()??.ssi_signo != libc::SIGCHLD as u32 {
            return None;
        }
        // With no child left, all that was asked to end has ended.
        while let (pid, status) = sweep::reap(libc::WNOHANG)?
            && pid.as_raw() > 0
        {
            if pid == command && deadline.is_none() {
                return Some(if libc::WIFSIGNALED(status) {
                    128 + libc::WTERMSIG(status)
                } else {
                    libc::WEXITSTATUS(status)
                });
            }
        }
    }
}
