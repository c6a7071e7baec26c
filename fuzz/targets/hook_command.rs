//! The files that a hook's command may run: all are absolute, and a script at its start is among them.

#![no_main]

#[path = "../../lib/project/src/scripts.rs"]
#[allow(dead_code, reason = "a server's entry becomes such a command too")]
mod scripts;

use std::path::Path;

libfuzzer_sys::fuzz_target!(|command: &str| {
    let mut named = scripts::Named::default();
    named.add(&format!("sh first.sh; {command}"), &["/project".as_ref()]);
    assert!(named.paths.iter().all(|path| path.is_absolute()));
    assert!(named.interpreted.is_subset(&named.paths));
    assert!(named.interpreted.contains(Path::new("/project/first.sh")));
});
