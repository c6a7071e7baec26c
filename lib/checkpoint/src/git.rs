//! What the files of a git directory mean. Git itself is never run, since a command may have configured it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The name at the top of a tree for a git directory that lies elsewhere. No file can have it.
pub const LINKED: &str = "\0git";
pub const REFTABLE: &str = "reftable";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Object,
    /// `HEAD`, `packed-refs`, or one ref.
    Ref,
    Index,
    /// The stash's log, which is the stash, and the config.
    Precious,
    /// Reflogs, `FETCH_HEAD` and the like, which git rewrites all the time.
    Scratch,
}

/// For a path in a git directory: the one that it belongs to, which may be a submodule's or a worktree's.
pub fn part(path: &Path) -> Option<(PathBuf, Part)> {
    let names: Vec<_> = path.iter().collect();
    let top = names.iter().position(|name| *name == ".git" || *name == LINKED)?;
    let kind = |at: usize| match names[at].to_str()? {
        "objects" => Some(Part::Object),
        "refs" | "HEAD" | "packed-refs" => Some(Part::Ref),
        "index" => Some(Part::Index),
        REFTABLE | "config" => Some(Part::Precious),
        "logs" => Some(if path.ends_with("logs/refs/stash") { Part::Precious } else { Part::Scratch }),
        _ => None,
    };
    let (at, part) =
        (top + 1..names.len()).find_map(|at| Some((at, kind(at)?))).unwrap_or((top + 1, Part::Scratch));
    Some((names[..at].iter().collect(), part))
}

/// Each name in `packed-refs`, with its value.
pub fn packed_refs(content: &[u8]) -> BTreeMap<PathBuf, String> {
    let text = String::from_utf8_lossy(content);
    let pairs =
        text.lines().filter_map(|line| line.split_once(' ')).filter(|(_, name)| name.starts_with("refs/"));
    pairs.map(|(value, name)| (name.into(), value.into())).collect()
}

/// One path of an index, less the times and sizes that `git status` refreshes.
#[derive(Debug, PartialEq)]
pub struct Staged<'a> {
    pub path: Vec<u8>,
    mode: &'a [u8],
    /// Its object, and its stage.
    object: &'a [u8],
}

/// The entries of an index in version 2, 3 or 4, sorted by path. None if it is no such file.
pub fn index(bytes: &[u8]) -> Option<Vec<Staged<'_>>> {
    // The length of a hash is in the config, but the wrong one does not parse.
    [20, 32].into_iter().find_map(|hash| entries(bytes, hash))
}

fn entries(bytes: &[u8], hash: usize) -> Option<Vec<Staged<'_>>> {
    const EXTENDED: usize = 0x4000;
    const LENGTH: usize = 0xfff;
    const MAX_PATH: usize = 4096;
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let (header, mut rest) = bytes.strip_prefix(b"DIRC")?.split_at_checked(8)?;
    let is_compressed = number(&header[..4]) == 4;
    let mut found: Vec<Staged> = Vec::new();
    for _ in 0..number(&header[4..]) {
        let fixed = rest.get(..42 + hash)?;
        let flags = number(&fixed[40 + hash..]);
        let mut at = fixed.len() + if flags & EXTENDED == 0 { 0 } else { 2 };
        let mut path = Vec::new();
        if is_compressed {
            let digits = rest.get(at..)?.iter().take(3).position(|byte| byte & 0x80 == 0)? + 1;
            let dropped =
                rest[at..at + digits].iter().fold(0, |sum, byte| (sum << 7 | usize::from(byte & 0x7f)) + 1)
                    - 1;
            let last = found.last().map_or(&[][..], |it| &it.path);
            path.extend(&last[..last.len().checked_sub(dropped)?]);
            at += digits;
        }
        let end = at + rest.get(at..)?.iter().position(|&byte| byte == 0)?;
        path.extend(&rest[at..end]);
        if path.len().min(LENGTH) != flags & LENGTH || path.len() > MAX_PATH {
            return None;
        }
        found.push(Staged { path, mode: &fixed[24..28], object: &fixed[40..] });
        rest = rest.get(if is_compressed { end + 1 } else { (end + 8) & !7 }..)?;
    }
    Some(found)
}

/// Whether two indexes stage the same.
pub fn stage_alike(one: &[u8], other: &[u8]) -> bool {
    index(one).is_some_and(|staged| index(other) == Some(staged))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_known_by_its_place_in_the_git_directory() {
        for (path, wanted) in [
            ("src/objects/a", None),
            (".git/objects/ab/cd", Some((".git", Part::Object))),
            (".git/refs/heads/objects", Some((".git", Part::Ref))),
            (".git/logs/HEAD", Some((".git", Part::Scratch))),
            (".git/logs/refs/stash", Some((".git", Part::Precious))),
            ("sub/.git/modules/m/index", Some(("sub/.git/modules/m", Part::Index))),
            ("sub/.git", Some(("sub/.git", Part::Scratch))),
        ] {
            assert_eq!(part(path.as_ref()), wanted.map(|(dir, part)| (dir.into(), part)), "{path}");
        }
    }
}
