//! What this kernel's Landlock can do.

use std::io;

use landlock::ABI;
use serde::{Deserialize, Serialize};
use settings::Settings;

use crate::policy::Policy;
use crate::profile::{Allowed, Right};

/// The Landlock that this kernel offers, as far as we may use it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Kernel {
    version: i32,
}

impl Kernel {
    /// Fails if there is none, with a message that names the way out.
    pub fn probe(settings: &Settings) -> io::Result<Self> {
        let cure = match abi(settings)? {
            Ok(abi) => return Ok(Self { version: abi as i32 }),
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
            Ok(abi) => return Ok(Self { version: abi as i32 }),
            Err(Missing::TurnedOff) => "OLLIE_LANDLOCK_ABI=0 turns Landlock off",
            Err(Missing::NotOffered) => "this kernel has no Landlock",
        };
        Err(io::Error::new(io::ErrorKind::Unsupported, cause))
    }

    pub fn version(self) -> i32 {
        self.version
    }

    /// What `policy` takes away, in one line.
    pub fn summarize(self, policy: &Policy) -> String {
        let Allowed { exec, network, sockets, .. } = policy.allowed;
        let dials = if self.governs_sockets() { policy.gives(Right::Connect) } else { sockets };
        let rights = [
            ("exec", exec),
            ("network", network),
            ("unix sockets", dials),
            ("signals", !self.governs_signals()),
        ];
        let lost = rights.iter().filter(|(_, kept)| !kept).map(|(right, _)| format!(", no {right}"));
        format!("landlock ABI {}{}", self.version, lost.collect::<String>())
    }

    pub fn governs_truncation(self) -> bool {
        self.abi() >= ABI::V3
    }

    pub fn governs_signals(self) -> bool {
        self.abi() >= ABI::V6
    }

    pub fn governs_sockets(self) -> bool {
        self.abi() >= ABI::V9
    }

    pub(crate) fn abi(self) -> ABI {
        self.version.into()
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
