//! Has the linker pack the executable's relocations, if the C library can unpack them.
//!
//! The loader patches about a hundred thousand addresses at each start. Unpacked, their list is megabytes long.

use std::env::var;
use std::process::Command;

/// The first release of glibc whose loader reads the packed form.
const PACKS_SINCE: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if var("HOST") == var("TARGET") && glibc().is_some_and(|version| *version >= *PACKS_SINCE.as_slice()) {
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
