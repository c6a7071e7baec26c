//! The seccomp filter, which closes what Landlock leaves open.

use std::collections::BTreeMap;

use libc::c_int;
use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::Allowed;

/// The bits of a socket's type that are not flags.
const SOCKET_TYPE: u64 = 0xf;
/// On x86-64 the same calls can be made again with this bit set.
const X32: i64 = 0x4000_0000;

/// Refuses unix sockets unless `unix`, and what else `allowed` leaves out.
pub(crate) fn compile(allowed: Allowed, unix: bool) -> Result<BpfProgram, BackendError> {
    let mut families = Vec::new();
    let mut pairs = vec![rule(0, Ne, &[libc::AF_UNIX])?];
    if allowed.network {
        // The resolver asks netlink which addresses the machine has.
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    if unix {
        families.push(libc::AF_UNIX);
    } else {
        // One end of a datagram pair can still send to any named socket.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            pairs.push(rule(1, MaskedEq(SOCKET_TYPE), &[kind])?);
        }
    }
    // A call with no rules is always refused.
    let sockets = if families.is_empty() { Vec::new() } else { vec![rule(0, Ne, &families)?] };
    let mut refused = BTreeMap::from([(libc::SYS_socket, sockets), (libc::SYS_socketpair, pairs)]);
    // io_uring makes sockets without calling socket, and the kernel's keyrings hold credentials.
    for call in [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key] {
        refused.insert(call, Vec::new());
    }
    if !allowed.exec {
        refused.extend([(libc::SYS_execve, Vec::new()), (libc::SYS_execveat, Vec::new())]);
    }
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// Matches a call whose `argument` compares so with all of `values`.
fn rule(argument: u8, comparison: SeccompCmpOp, values: &[c_int]) -> Result<SeccompRule, BackendError> {
    let condition =
        |&value| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison.clone(), value as u64);
    SeccompRule::new(values.iter().map(condition).collect::<Result<_, _>>()?)
}
