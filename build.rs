//! Has the linker pack the executable's relocations, if the C library can unpack them.
//!
//! The loader patches about a hundred thousand addresses at each start. Unpacked, their list is megabytes long.
//! `scripts/dist` sets `OLLIE_PORTABLE` to leave them so, since a package may go to a machine with an older loader.

use std::env::var;
use std::process::Command;

/// The first release of glibc whose loader reads the packed form.
const PACKS_SINCE: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=OLLIE_PORTABLE");
    let is_for_this_machine = var("HOST") == var("TARGET") && var("OLLIE_PORTABLE").is_err();
    if is_for_this_machine && glibc().is_some_and(|version| *version >= *PACKS_SINCE.as_slice()) {
        println!("cargo::rustc-link-arg-bin=ollie=-Wl,-z,pack-relative-relocs");
    }
}

/// Returns the version of this machine's glibc, or None if it has another C library.
fn glibc() -> Option<Vec<u32>> {
    let printed = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&printed)
        .ok()?
        .strip_prefix("glibc ")?
        .trim()
        .split('.')
        .map(|part| part.parse().ok())
        .collect()
}
