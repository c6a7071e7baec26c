//! Git's index, which a command can write: noise never panics, and one that parses stages what it stages.

#![no_main]

#[path = "../../lib/checkpoint/src/git.rs"]
#[allow(dead_code, reason = "only a checkpoint has paths")]
mod git;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [version, count, rest @ ..] = data else { return };
    let index = [b"DIRC", &[0, 0, 0, 2 + version % 3, 0, 0, 0, count % 4][..], rest].concat();
    assert_eq!(git::stage_alike(&index, &index), git::index(&index).is_some());
    assert!(git::packed_refs(data).keys().all(|name| name.starts_with("refs")));
});
