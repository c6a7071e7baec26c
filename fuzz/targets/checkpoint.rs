//! A real checkpoint store with some bytes overwritten: a damaged pack never gives wrong content.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use checkpoint::{Direction, Store};
use ollie_fuzz::scratch;

const FILES: [&str; 3] = ["pack", "1", "index"];

/// The bytes of [`FILES`] with the first checkpoint closed and the second open, and the first one's diff.
static SOUND: LazyLock<([Vec<u8>; 3], String)> = LazyLock::new(|| {
    let dir = scratch().join("store");
    let project = scratch().join("project");
    fs::create_dir_all(&dir).unwrap();
    fs::create_dir_all(&project).unwrap();
    fs::write(project.join("a"), "one\n").unwrap();
    let mut store = Store::open(&dir, &project).unwrap();
    store.begin(1).unwrap();
    fs::write(project.join("a"), "two\n").unwrap();
    fs::create_dir(project.join("d")).unwrap();
    std::os::unix::fs::symlink("../a", project.join("d/link")).unwrap();
    assert_eq!(store.end(1).unwrap(), 3);
    store.begin(2).unwrap();
    (FILES.map(|name| fs::read(dir.join(name)).unwrap()), store.diff(1).unwrap())
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [which, offset, damage @ ..] = data else { return };
    let (mut files, sound_diff) = SOUND.clone();
    let dir = scratch().join("store");
    let which = usize::from(*which) % FILES.len();
    let length = files[which].len();
    let start = usize::from(*offset) % length;
    files[which].splice(start..length.min(start + damage.len()), damage.iter().copied());
    FILES.iter().zip(files).for_each(|(name, bytes)| fs::write(dir.join(name), bytes).unwrap());

    let mut store = Store::open(&dir, &scratch().join("project")).unwrap();
    let diff = store.diff(1).ok();
    let undo = store.check(1, Direction::Undo);
    match FILES[which] {
        "pack" => assert!(diff.is_none_or(|diff| diff == sound_diff && undo.is_ok())),
        "index" => assert_eq!(diff, Some(sound_diff)),
        _ => drop(store.check(1, Direction::Redo)),
    }
    if store.end(2).is_ok_and(|paths| paths > 0) {
        store.diff(2).ok();
    }
    store.begin(2).expect("no damage keeps the next checkpoint from beginning");
});
