//! Git's index, which a command can write: noise never panics, and each path in an index is tracked.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(index) = repo::GitDir::at(&ollie_fuzz::scratch()).parse_index(data) else { return };
    assert!(index.paths().all(|path| index.tracks(path) && !index.staged(path).is_empty()));
});
