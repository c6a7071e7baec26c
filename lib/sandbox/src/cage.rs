//! A policy in the kernel's terms.

use std::fs::File;
use std::io;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use nix::errno::Errno;
use seccompiler::BpfProgram;
use settings::Settings;

use crate::{Allowed, Policy, Right, filter, reopen};

/// The Landlock that this kernel offers, as far as we may use it.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    abi: ABI,
}

impl Kernel {
    /// Fails if there is none, with a message that names the way out.
    pub fn probe(settings: &Settings) -> io::Result<Self> {
        let cure = match abi(settings)? {
            Ok(abi) => return Ok(Self { abi }),
            Err(Missing::TurnedOff) => "OLLIE_LANDLOCK_ABI=0 turns Landlock off. Unset it",
            Err(Missing::NotOffered) => {
                "this kernel has no Landlock. Boot Linux 5.13 or later with landlock in its lsm= list"
            }
        };
        Err(io::Error::other(format!(
            "commands cannot be confined: {cure}, or run them unconfined by starting ollie with \
             OLLIE_ALLOW_UNSANDBOXED=1 and setting sandbox=none"
        )))
    }

    /// Fails as `Unsupported` if there is none that a server can work under.
    pub fn for_servers(settings: &Settings) -> io::Result<Self> {
        let cause = match abi(settings)? {
            Ok(ABI::V1) => "Landlock ABI 1 lets no file move between directories",
            Ok(abi) => return Ok(Self { abi }),
            Err(Missing::TurnedOff) => "OLLIE_LANDLOCK_ABI=0 turns Landlock off",
            Err(Missing::NotOffered) => "this kernel has no Landlock",
        };
        Err(io::Error::new(io::ErrorKind::Unsupported, cause))
    }

    pub fn version(self) -> i32 {
        self.abi as i32
    }

    /// What `policy` takes away, in one line.
    pub fn summarize(self, policy: &Policy) -> String {
        let Allowed { exec, network, sockets } = policy.allowed;
        let dials = if self.governs_sockets() { policy.gives(Right::Connect) } else { sockets };
        let rights =
            [("exec", exec), ("network", network), ("unix sockets", dials), ("signals", self.abi < ABI::V6)];
        let lost = rights.iter().filter(|(_, kept)| !kept).map(|(right, _)| format!(", no {right}"));
        format!("landlock ABI {}{}", self.abi as i32, lost.collect::<String>())
    }

    /// Which protections hold under `policy`, a line each.
    pub fn describe(self, policy: &Policy) -> String {
        let allowed = policy.allowed;
        let since = |abi, held| if self.abi >= abi { held } else { "open on this kernel" };
        let sockets = match (self.governs_sockets(), allowed.sockets) {
            (true, _) => "only under connect rules",
            (false, true) => "open on this kernel",
            (false, false) => "refused",
        };
        let lines = [
            ("network", if allowed.network { "allowed" } else { "refused" }),
            ("unix sockets", sockets),
            ("signals to other processes", since(ABI::V6, "refused")),
            ("truncating other files", since(ABI::V3, "refused")),
            ("stat and chmod of other files", "open"),
        ];
        let lines = lines.map(|(what, state)| format!("{what}: {state}\n")).concat();
        format!("landlock: ABI {}\n{lines}", self.abi as i32)
    }

    fn governs_sockets(self) -> bool {
        self.abi >= ABI::V9
    }

    fn access(self, right: Right, allowed: Allowed) -> BitFlags<AccessFs> {
        let devices = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
        let write = AccessFs::from_all(self.abi) & !(devices | AccessFs::ResolveUnix);
        let access = match right {
            Right::Write => write,
            Right::Blind => write & !AccessFs::ReadDir,
            Right::Connect => AccessFs::from_all(self.abi) & AccessFs::ResolveUnix,
            Right::Read => AccessFs::from_read(self.abi),
        };
        if allowed.exec { access } else { access & !AccessFs::Execute }
    }

    fn ruleset(self, policy: &Policy) -> Result<RulesetCreated, RulesetError> {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(self.abi))?;
        if self.abi >= ABI::V6 {
            ruleset = ruleset.scope(Scope::from_all(self.abi))?;
        }
        let mut ruleset = ruleset.create()?;
        for (right, path) in &policy.grants {
            // What has gone, or has become a symlink, is simply not granted.
            let Ok(file) = reopen(path).map(File::from) else { continue };
            let mut access = self.access(*right, policy.allowed);
            if !file.metadata().is_ok_and(|found| found.is_dir()) {
                access &= AccessFs::from_file(self.abi);
            }
            if !access.is_empty() {
                ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
            }
        }
        Ok(ruleset)
    }
}

enum Missing {
    TurnedOff,
    NotOffered,
}

/// The outer error is a setting that makes no sense.
fn abi(settings: &Settings) -> io::Result<Result<ABI, Missing>> {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with this flag and no attributes, the call only reports a number.
    let offered = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    let cap = settings.get("OLLIE_LANDLOCK_ABI").map_or(Ok(u16::MAX), |cap| {
        let fault = |_| io::Error::other(format!("OLLIE_LANDLOCK_ABI must be a number, not {cap:?}"));
        cap.trim().parse().map_err(fault)
    })?;
    Ok(match (cap, offered) {
        (0, _) => Err(Missing::TurnedOff),
        (_, ..=0) => Err(Missing::NotOffered),
        _ => Ok(ABI::from((offered as i32).min(cap.into()))),
    })
}

/// Built ahead, so that entering it touches no path.
pub struct Cage {
    ruleset: RulesetCreated,
    filter: BpfProgram,
}

impl Cage {
    pub fn new(policy: &Policy, kernel: Kernel) -> io::Result<Self> {
        let unix = kernel.governs_sockets() || policy.allowed.sockets;
        let ruleset = kernel.ruleset(policy).map_err(io::Error::other)?;
        Ok(Self { ruleset, filter: filter::compile(policy.allowed, unix).map_err(io::Error::other)? })
    }

    /// Confines the calling thread, and all that it starts, for good.
    pub fn enter(self) -> io::Result<()> {
        shed_capabilities()?;
        self.ruleset.restrict_self().map_err(io::Error::other)?;
        seccompiler::apply_filter(&self.filter).map_err(io::Error::other)
    }
}

/// Root could load a module or read any process's memory. It keeps only its power over files, which
/// Landlock bounds, and no_new_privs stops exec from giving the rest back.
fn shed_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    /// CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER and CAP_FSETID.
    const KEPT: u32 = 0b1_1011;
    let mut header = [VERSION_3, 0];
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: the arrays have the layout of version 3's header and of its two triples of sets.
    Errno::result(unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) })?;
    sets = [sets[0].map(|set| set & KEPT), [0; 3]];
    // SAFETY: as above.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    Ok(())
}
