//! Holding a command to its limits without a cgroup, which few users are given.
//!
//! The warden looks a few times a second, and kills a command that is over a limit. Two settings of the
//! kernel cover what can happen between looks: a ceiling on processes, and who dies when memory runs out.
//! Address space is not limited, since JVMs, Go, node and sanitizers reserve far more than they use.

use std::cell::LazyCell;
use std::fs;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::resource::{Resource, getrlimit};
use sandbox::Size;

use crate::census::{self, Process};
use crate::plan::{Breach, Confinement};
use crate::scratch::{self, Usage};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// However slow a look was, as it is among thousands of processes.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// What others delete can hide from the disk's count what a command writes.
const MEASURE_EVERY: Duration = Duration::from_secs(5);
/// A pause is this many times as long as the work before it.
const THRIFT: u32 = 50;

/// Has the kernel kill commands before the user's other programs if memory runs out. Children inherit it.
pub fn volunteer_for_oom() {
    fs::write("/proc/self/oom_score_adj", "500").ok();
}

/// The command's `RLIMIT_NPROC`. It lies above the limit, so that a look can find the command over that.
pub fn process_ceiling(confinement: &Confinement) -> Option<u64> {
    let own = confinement.limits.processes?.saturating_mul(2);
    // The kernel counts by user namespace, and so without one counts all that the user runs.
    let others = if confinement.calls.has_own_processes { 0 } else { census::machine_threads()? };
    let (allowed, _) = getrlimit(Resource::RLIMIT_NPROC).ok()?;
    // The last quarter is left for the servers and the user.
    Some(own.saturating_add(others).min(allowed - allowed / 4))
}

pub struct Meter<'a> {
    confinement: &'a Confinement,
    started: SystemTime,
    next_look: Instant,
    next_measure: Instant,
    /// The most room that the disk has had since the temporary directories were measured.
    most_room: u64,
}

impl<'a> Meter<'a> {
    pub fn new(confinement: &'a Confinement) -> Self {
        let now = Instant::now();
        Self {
            confinement,
            started: SystemTime::now(),
            next_look: now + LOOK_EVERY,
            next_measure: now + MEASURE_EVERY,
            most_room: scratch::room(confinement).unwrap_or(0),
        }
    }

    pub fn until_next_look(&self) -> Duration {
        self.next_look.saturating_duration_since(Instant::now())
    }

    pub fn look_if_due(&mut self) -> Option<Breach> {
        let began = Instant::now();
        if began < self.next_look {
            return None;
        }
        // Mostly the machine's totals show that the command is within its limits, and no census is taken.
        let processes: LazyCell<_> = LazyCell::new(census::descendants);
        let breach =
            self.processes(&processes).or_else(|| self.memory(&processes)).or_else(|| self.tmp(&processes));
        self.next_look = Instant::now() + (began.elapsed() * THRIFT).clamp(LOOK_EVERY, LONGEST_PAUSE);
        breach
    }

    /// For a command that has ended, perhaps because the kernel refused it more, and whose processes are
    /// still there.
    pub fn look_back(&mut self, has_failed: bool) -> Option<Breach> {
        let processes: LazyCell<_> = LazyCell::new(census::descendants);
        has_failed.then(|| self.processes(&processes)).flatten().or_else(|| self.tmp(&processes))
    }

    fn processes(&self, processes: &LazyCell<Vec<Process>>) -> Option<Breach> {
        let limit = self.confinement.limits.processes?;
        let is_over = census::machine_threads().is_none_or(|all| all > limit)
            && processes.iter().map(|it| it.threads).sum::<u64>() > limit;
        is_over.then_some(Breach::Processes(limit))
    }

    fn memory(&self, processes: &LazyCell<Vec<Process>>) -> Option<Breach> {
        let size = self.confinement.limits.memory?;
        let machine = census::machine_memory()?;
        let limit = size.of(machine.total);
        let is_over = machine.total.saturating_sub(machine.available) > limit
            && processes.iter().map(|it| it.resident).sum::<u64>() > limit
            && processes.iter().map(Process::proportional).sum::<u64>() > limit;
        is_over.then_some(Breach::Memory(Size::Bytes(limit)))
    }

    fn tmp(&mut self, processes: &LazyCell<Vec<Process>>) -> Option<Breach> {
        let size = self.confinement.limits.tmp?;
        let room = scratch::room(self.confinement)?;
        self.most_room = self.most_room.max(room);
        let has_shrunk = self.most_room - room > size.of(room).min(room) / 16;
        let began = Instant::now();
        if !has_shrunk && began < self.next_measure {
            return None;
        }
        let usage = Usage::measure(self.confinement, if has_shrunk { processes } else { &[] });
        self.most_room = room;
        self.next_measure = Instant::now() + MEASURE_EVERY.max(began.elapsed() * THRIFT);
        let limit = size.of(room.saturating_add(usage.bytes));
        (usage.bytes > limit && usage.has_changed_since(self.started))
            .then_some(Breach::Tmp(Size::Bytes(limit)))
    }
}
