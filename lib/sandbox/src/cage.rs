//! Grants in the kernel's terms.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use landlock::{
    Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use crate::filter::{Calls, Filter, Sockets};
use crate::kernel::Kernel;
use crate::paths::reopen;
use crate::policy::{Policy, Rule};
use crate::profile::Right;

/// Root could load a module or read any process's memory. It keeps only its power over files, which
/// Landlock bounds, and no_new_privs stops exec from giving the rest back.
const OVER_FILES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID);

/// Built ahead, so that entering it touches no path.
pub struct Cage {
    ruleset: RulesetCreated,
    filter: Option<Filter>,
    kept: CapabilitySet,
}

impl Cage {
    /// For a process that no warden watches.
    pub fn new(policy: &Policy, kernel: Kernel) -> io::Result<Self> {
        Self::with_calls(&policy.grants, &Self::calls(policy, kernel), kernel)
    }

    /// What such a process may call.
    pub fn calls(policy: &Policy, kernel: Kernel) -> Calls {
        let all_if = |is_allowed| if is_allowed { Sockets::All } else { Sockets::None };
        Calls {
            exec: policy.allowed.exec,
            ip: all_if(policy.allowed.network),
            unix: all_if(kernel.governs_sockets() || policy.allowed.sockets),
            ..Calls::default()
        }
    }

    pub fn with_calls(grants: &[Rule], calls: &Calls, kernel: Kernel) -> io::Result<Self> {
        let handled = AccessFs::from_all(kernel.abi());
        // Where it sees only its enclosure's processes, one command may signal another.
        let scopes = Scope::from_all(kernel.abi())
            & if calls.has_own_processes { !Scope::Signal } else { BitFlags::all() };
        let granted = if calls.exec { handled } else { handled & !AccessFs::Execute };
        let ruleset = ruleset(grants, handled, granted, scopes).map_err(io::Error::other)?;
        Ok(Self { ruleset, filter: Some(Filter::new(calls)), kept: OVER_FILES })
    }

    /// For a warden, which acts for its commands. It has their files, and may reach into their processes.
    pub fn for_warden(grants: &[Rule], kernel: Kernel) -> io::Result<Self> {
        let handled = AccessFs::from_all(kernel.abi()) & !AccessFs::ResolveUnix;
        let ruleset = ruleset(grants, handled, handled, BitFlags::empty()).map_err(io::Error::other)?;
        Ok(Self { ruleset, filter: None, kept: OVER_FILES | CapabilitySet::SYS_PTRACE })
    }

    /// Confines the calling thread, and all that it starts, for good. If any calls are trapped, it gives
    /// the descriptor on which they arrive.
    pub fn enter(self) -> io::Result<Option<OwnedFd>> {
        let kept = capabilities(None)?.permitted & self.kept;
        set_capabilities(
            None,
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
        )?;
        self.ruleset.restrict_self().map_err(io::Error::other)?;
        self.filter.map_or(Ok(None), |filter| filter.install())
    }
}

fn access(right: Right) -> BitFlags<AccessFs> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::Execute;
    let write = !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev | AccessFs::ResolveUnix);
    match right {
        Right::Write => write,
        Right::Blind => write & !AccessFs::ReadDir,
        Right::Connect => AccessFs::ResolveUnix.into(),
        Right::Read => read,
        Right::List => AccessFs::ReadDir.into(),
        Right::Terminal => read | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
    }
}

fn ruleset(
    grants: &[Rule],
    handled: BitFlags<AccessFs>,
    granted: BitFlags<AccessFs>,
    scopes: BitFlags<Scope>,
) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled)?;
    if !scopes.is_empty() {
        ruleset = ruleset.scope(scopes)?;
    }
    let mut ruleset = ruleset.create()?;
    for (right, path) in grants {
        // What has gone, or has become a symlink, is simply not granted.
        let Ok(file) = reopen(path).map(File::from) else { continue };
        let mut access = access(*right) & granted;
        if !file.metadata().is_ok_and(|found| found.is_dir()) {
            access &= AccessFs::from_file(landlock::ABI::V9);
        }
        if !access.is_empty() {
            ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
        }
    }
    Ok(ruleset)
}
