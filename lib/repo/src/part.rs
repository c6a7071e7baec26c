//! What each file in a git directory is for.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Object,
    /// `HEAD`, `packed-refs`, or one ref.
    Ref,
    /// A table of refs, which cannot be told apart without git.
    Reftable,
    Index,
    /// The stash's log, which is the stash, and the config.
    Precious,
    /// Reflogs, `FETCH_HEAD` and the like, which git rewrites all the time.
    Scratch,
}

impl Part {
    /// Takes a path from the top of a git directory. Also returns the git directory that the file belongs to, which
    /// is empty unless it is a submodule's or a worktree's.
    pub fn of(path: &Path) -> (PathBuf, Self) {
        let kind = |name: &str| match name {
            "objects" => Some(Self::Object),
            "refs" | "HEAD" | "packed-refs" => Some(Self::Ref),
            "reftable" => Some(Self::Reftable),
            "index" => Some(Self::Index),
            "config" => Some(Self::Precious),
            "logs" => Some(if path.ends_with("logs/refs/stash") { Self::Precious } else { Self::Scratch }),
            _ => None,
        };
        let found = path.iter().enumerate().find_map(|(depth, name)| Some((depth, kind(name.to_str()?)?)));
        // `info/refs` is only a listing, which each `git gc` writes anew.
        let found =
            found.filter(|(depth, _)| depth + 1 < path.iter().count() || !path.ends_with("info/refs"));
        let (depth, part) = found.unwrap_or((0, Self::Scratch));
        (path.iter().take(depth).collect(), part)
    }
}
