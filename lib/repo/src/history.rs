//! Questions about commits, which git answers, and the making of new ones.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use gix_object::bstr::ByteSlice;
use gix_object::{Kind, Write};

use crate::Hash;
use crate::shadow::{Shadow, lines};

/// Fewer objects than this get a file each, and more get a pack, as in a fetch.
const MAX_LOOSE: u32 = 100;
/// `.gitmodules` could otherwise hide the change of a submodule.
const ALL_SUBMODULES: &str = "--ignore-submodules=none";

/// An entry of a commit or of the index.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub mode: u32,
    pub id: String,
}

/// Each version of each path that a merge could not settle, with its stage in the index.
pub type Conflicts = Vec<(PathBuf, Blob, u8)>;

pub struct History<'a> {
    pub(crate) shadow: &'a Shadow<'a>,
    pub hash: Hash,
}

/// A commit and its parents.
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
}

/// The outcome of merging two commits. Where there are conflicts, the tree has markers.
pub struct Merged {
    pub tree: String,
    /// It can be false with no conflict in any one file, as when a directory was split.
    pub is_clean: bool,
    pub conflicts: Conflicts,
}

/// Commits that have been made again on top of another.
#[derive(Clone)]
pub struct Replayed {
    pub tip: String,
    /// How many were signed, which their copies are not.
    pub unsigned: usize,
    /// How many were left out, since their changes were there already.
    pub redundant: usize,
}

impl Blob {
    pub const FILE: u32 = 0o100644;
    pub const PROGRAM: u32 = 0o100755;
    pub const LINK: u32 = 0o120000;
    pub const SUBMODULE: u32 = 0o160000;

    fn parse(mode: &str, id: &str) -> Result<Self> {
        Ok(Self { mode: u32::from_str_radix(mode, 8)?, id: id.into() })
    }
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Splits a line of three words, a tab and a path, as git lists the entries of a tree or an index.
fn entry(line: &[u8]) -> Result<([&str; 3], PathBuf)> {
    let (words, name) = line.split_once_str("\t").context("git listed no path")?;
    let words = Vec::from_iter(str::from_utf8(words)?.split(' ')).try_into();
    Ok((words.ok().context("git listed a malformed entry")?, path(name)))
}

fn word(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).trim().into()
}

impl History<'_> {
    /// Returns the commits that `tip` leads to and none of `known` does, parents first.
    pub fn range(&self, tip: &str, known: &[&str]) -> Result<Vec<Commit>> {
        let input = self.shadow.input(known.iter().map(|id| format!("^{id}")).chain([tip.into()]))?;
        let args = ["rev-list", "--ignore-missing", "--topo-order", "--reverse", "--parents", "--stdin"];
        let commit = |line: String| {
            let mut ids = line.split(' ').map(String::from);
            Commit { id: ids.next().unwrap_or_default(), parents: ids.collect() }
        };
        Ok(lines(self.shadow.run(&args, input)?)?.into_iter().map(commit).collect())
    }

    /// Returns the newest commit that `one` has in common with any of `others`.
    pub fn fork_point(&self, one: &str, others: &[&str]) -> Result<Option<String>> {
        if others.contains(&one) {
            return Ok(Some(one.into()));
        }
        let (is_found, printed) = self.shadow.test(&[&["merge-base", one], others].concat())?;
        Ok(is_found.then(|| word(&printed)))
    }

    /// Returns every file of a commit. No commit has no files.
    pub fn files(&self, commit: Option<&str>) -> Result<BTreeMap<PathBuf, Blob>> {
        let Some(commit) = commit else { return Ok(BTreeMap::new()) };
        let listed = self.shadow.ask(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
        let file = |line| entry(line).and_then(|([mode, _, id], path)| Ok((path, Blob::parse(mode, id)?)));
        listed.split_str("\0").filter(|line| !line.is_empty()).map(file).collect()
    }

    /// Returns the paths that differ between two commits or trees, each as it is in `new`.
    pub fn changes(&self, old: Option<&str>, new: &str) -> Result<BTreeMap<PathBuf, Option<Blob>>> {
        let empty = self.hash.0.empty_tree().to_string();
        let listed =
            self.shadow.ask(&["diff-tree", "-r", "-z", ALL_SUBMODULES, old.unwrap_or(&empty), new])?;
        let mut changes = BTreeMap::new();
        for [change, name] in Vec::from_iter(listed.split_str("\0")).as_chunks().0 {
            if let [_, mode, _, id, _] = Vec::from_iter(str::from_utf8(change)?.split(' '))[..] {
                changes.insert(path(name), Some(Blob::parse(mode, id)?).filter(|blob| blob.mode != 0));
            }
        }
        Ok(changes)
    }

    /// Returns the paths that any of these commits changes.
    pub fn touched(&self, commits: &[Commit]) -> Result<BTreeSet<PathBuf>> {
        let args = [
            "diff-tree",
            "--stdin",
            "-r",
            "-c",
            "--root",
            "-z",
            "--name-only",
            "--no-commit-id",
            ALL_SUBMODULES,
        ];
        let ids = String::from_iter(commits.iter().map(|commit| format!("{}\n", commit.id)));
        let listed = self.shadow.pipe(&args, ids.as_bytes())?;
        Ok(listed.split_str("\0").filter(|name| !name.is_empty()).map(path).collect())
    }

    /// Returns the contents of these objects, in order.
    pub fn read<'i>(&self, ids: impl IntoIterator<Item = &'i str>) -> Result<Vec<Vec<u8>>> {
        let ids = String::from_iter(ids.into_iter().map(|id| format!("{id}\n")));
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let printed = self.shadow.pipe(&["cat-file", "--batch=%(objectsize)"], ids.as_bytes())?;
        let mut contents = Vec::new();
        let mut rest = &printed[..];
        while let Some((size, after)) = rest.split_once_str("\n") {
            let size = word(size).parse().with_context(|| format!("git says: {}", word(size)))?;
            let (content, after) = after.split_at_checked(size).context("git cut an object short")?;
            contents.push(content.to_vec());
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(contents)
    }

    /// Merges two commits as `git merge` would. Their names label the conflict markers.
    pub fn merge(&self, ours: &str, theirs: &str) -> Result<Merged> {
        let args = ["merge-tree", "--write-tree", "-z", "--no-messages", "--allow-unrelated-histories"];
        let (is_clean, printed) = self.shadow.test(&[&args[..], &[ours, theirs]].concat())?;
        let mut lines = printed.split_str("\0").filter(|line| !line.is_empty());
        let tree = word(lines.next().context("git cannot merge these commits")?);
        let conflict = |line| {
            let ([mode, id, stage], path) = entry(line)?;
            Ok((path, Blob::parse(mode, id)?, stage.parse()?))
        };
        Ok(Merged { tree, is_clean, conflicts: lines.map(conflict).collect::<Result<_>>()? })
    }

    /// Makes a merge commit, in the name of whoever committed the last of `parents`.
    pub fn commit_merge(&self, tree: &str, parents: [&str; 2], message: &str) -> Result<String> {
        let last = self.read([parents[1]])?.concat();
        let who = last.lines().find_map(|line| line.strip_prefix(b"committer ")).unwrap_or_default();
        let rest = [b"author ", who, b"\ncommitter ", who, b"\n\n", message.as_bytes(), b"\n"].concat();
        self.write_commit(tree, &parents, &rest)
    }

    /// Makes each of `commits` again on top of `onto`, as `git rebase` would. They must not hold a merge.
    /// Returns None if one of them conflicts.
    pub fn replay(&self, commits: &[Commit], onto: Option<&str>) -> Result<Option<Replayed>> {
        let tree_of = |commit: &str| self.shadow.ask(&["rev-parse", &format!("{commit}^{{tree}}")]);
        let mut tree = match onto {
            Some(onto) => word(&tree_of(onto)?),
            None => self.hash.0.empty_tree().to_string(),
        };
        let mut tip = onto.map(String::from);
        let (mut unsigned, mut redundant) = (0, 0);
        for (commit, content) in commits.iter().zip(self.read(commits.iter().map(|commit| &*commit.id))?) {
            let (rest, is_signed) = authorship(&content);
            // A stand-in with the same parent makes that parent the base of the merge.
            let parents = Vec::from_iter(commit.parents.iter().map(String::as_str));
            let merged = self.merge(&self.write_commit(&tree, &parents, &rest)?, &commit.id)?;
            if !merged.is_clean {
                return Ok(None);
            }
            if merged.tree == tree && !self.changes(parents.first().copied(), &commit.id)?.is_empty() {
                redundant += 1;
                continue;
            }
            tree = merged.tree;
            tip = Some(self.write_commit(&tree, tip.as_deref().as_slice(), &rest)?);
            unsigned += usize::from(is_signed);
        }
        Ok(tip.map(|tip| Replayed { tip, unsigned, redundant }))
    }

    /// Stores a commit, of which `rest` is the text from its author on. A replay stores two for each that it makes,
    /// which is too many to start git for. Git checks them in [`Self::transfer`].
    fn write_commit(&self, tree: &str, parents: &[&str], rest: &[u8]) -> Result<String> {
        let parents = String::from_iter(parents.iter().map(|id| format!("parent {id}\n")));
        let content = [format!("tree {tree}\n{parents}").as_bytes(), rest].concat();
        let objects = gix_odb::loose::Store::at(self.shadow.path.join("objects"), self.hash.0);
        let id = objects.write_buf(Kind::Commit, &content);
        Ok(id.map_err(|error| anyhow!("cannot store a commit: {error}"))?.to_string())
    }

    /// Gathers all that `tips` lead to and `known` do not, for a repository whose objects are in `stores`. `take` is
    /// given an object store that holds just that.
    pub fn transfer(
        &self,
        tips: &[&str],
        known: &[&str],
        stores: &[PathBuf],
        take: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let known = known.iter().map(|id| format!("^{id}"));
        let wanted = self.shadow.input(tips.iter().map(|id| id.to_string()).chain(known))?;
        let pack =
            self.shadow.run(&["pack-objects", "-q", "--revs", "--stdout", "--delta-base-offset"], wanted)?;
        let mut count = [0; 4];
        pack.read_exact_at(&mut count, 8)?;
        // A command may have written the objects, so git checks them against the receiver's alone, as a fetch can.
        let receiver = Shadow::of_stores(self.shadow.git, self.hash, stores)?;
        match u32::from_be_bytes(count) {
            0 => return Ok(()),
            1..MAX_LOOSE => receiver.run(&["unpack-objects", "-q", "--strict"], pack)?,
            _ => receiver.run(&["index-pack", "--stdin", "--strict"], pack)?,
        };
        take(&receiver.path.join("objects"))
    }
}

/// Returns a commit's text without its tree, parents and signatures, and whether it had a signature.
fn authorship(commit: &[u8]) -> (Vec<u8>, bool) {
    let (headers, message) = commit.split_once_str("\n\n").unwrap_or((commit, b""));
    let (mut rest, mut is_signed, mut is_kept) = (Vec::new(), false, false);
    for line in headers.split_str("\n") {
        // A line that starts with a space continues the header before it.
        if !line.starts_with(b" ") {
            is_signed |= line.starts_with(b"gpgsig");
            is_kept = !["tree ", "parent ", "gpgsig"].iter().any(|name| line.starts_with_str(name));
        }
        if is_kept {
            rest.extend([line, b"\n"].concat());
        }
    }
    ([&rest, &b"\n"[..], message].concat(), is_signed)
}
