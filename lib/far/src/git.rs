//! A repository that stands alone on the other machine. It has only what branches, tags and the index lead
//! to, less hidden files. A stash or a loose object may hold a file that is ignored, and the config a login.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use ignore::gitignore::gitconfig_excludes_path;

/// What git needs to read the repository, and the author's name.
const SETTINGS: &str = r"^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol)|extensions\.objectformat|user\.(name|email))$";
/// The parts of a git directory that name objects.
const ROOTS: [&str; 5] = ["HEAD", "index", "packed-refs", "refs", "reftable"];

pub struct Repository {
    top: PathBuf,
    /// They differ for a linked worktree.
    own: PathBuf,
    common: PathBuf,
}

/// A command may have configured the repository, so git gets no occasion to run anything.
fn git(top: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "-c", "safe.directory=*"]).env("GIT_ALLOW_PROTOCOL", "");
    git.env("GIT_NO_LAZY_FETCH", "1").env("LC_ALL", "C");
    git.current_dir(top).env("GIT_DIR", ".git").env("GIT_WORK_TREE", ".").stdin(Stdio::null());
    git
}

fn run(git: &mut Command) -> Result<Output> {
    git.output().context("cannot run git, which packs the repository")
}

fn printed(git: &mut Command) -> Result<Vec<u8>> {
    let output = run(git)?;
    ensure!(output.status.success(), "git: {}", text::typed(&output.stderr).trim());
    Ok(output.stdout)
}

fn input<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Result<fs::File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(&Vec::from_iter(lines.flat_map(|line| [line, b"\n"])).concat())?;
    file.rewind()?;
    Ok(file)
}

fn pieces(output: &[u8], end: u8) -> impl Iterator<Item = &[u8]> {
    output.split(move |&byte| byte == end).filter(|piece| !piece.is_empty())
}

/// What the repository around `dir` ignores below it, if there is one.
pub fn ignored(dir: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut list = git(dir);
    list.args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
    let Output { status, stdout: names, stderr } =
        run(list.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE"))?;
    let said = text::typed(&stderr);
    let is_outside = said.starts_with("fatal: not a git repository (or any");
    ensure!(
        status.success() || is_outside,
        "cannot tell what is ignored in {}: {}",
        dir.display(),
        said.trim()
    );
    Ok(pieces(&names, 0).map(|name| OsStr::from_bytes(name).into()).collect())
}

impl Repository {
    /// None if `top` has none, or one that leads out of `bounds`, as a command could make it do.
    pub fn find(top: &Path, bounds: &[&Path]) -> Result<Option<Self>> {
        let found = run(git(top).args(["rev-parse", "--git-dir", "--git-common-dir"]))?.stdout;
        let dirs = pieces(&found, b'\n').flat_map(|dir| top.join(OsStr::from_bytes(dir)).canonicalize());
        let Ok([own, common]) = <[_; 2]>::try_from(Vec::from_iter(dirs)) else { return Ok(None) };
        let has_link = |root: PathBuf| {
            let mut walk = WalkBuilder::new(&root).standard_filters(false).build().flatten();
            root.is_symlink() || walk.any(|it| it.path_is_symlink())
        };
        let is_within = |dir: &PathBuf| {
            bounds.iter().any(|it| dir.starts_with(it)) && !ROOTS.iter().any(|it| has_link(dir.join(it)))
        };
        Ok((is_within(&own) && is_within(&common)).then(|| Self { top: top.to_owned(), own, common }))
    }

    /// The files that are committed in spite of an ignore rule.
    pub fn tracked_but_ignored(&self) -> Result<Vec<PathBuf>> {
        let list = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let names = printed(git(&self.top).args(list))?;
        // The index may name what is gone, or what a link now leads to outside the project.
        let is_here = |path: &PathBuf| {
            path.symlink_metadata().is_ok()
                && path.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|it| it == dir))
        };
        Ok(pieces(&names, 0).map(|name| self.top.join(OsStr::from_bytes(name))).filter(is_here).collect())
    }

    /// Makes the empty directory `to` into the git directory that is sent, without the blobs `hidden`.
    pub fn export(&self, to: &Path, hidden: &BTreeSet<String>) -> Result<()> {
        ["objects/info", "objects/pack", "refs", "info"]
            .iter()
            .try_for_each(|dir| fs::create_dir_all(to.join(dir)))?;
        let git = || git(&self.top);
        let format = "--format=%(objectname) %(refname)";
        let refs = printed(git().args(["for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes"]))?;
        // The first is empty before any commit, and the second when no branch is checked out.
        let commit = run(git().args(["rev-parse", "--quiet", "--verify", "HEAD"]))?.stdout;
        let branch = run(git().args(["symbolic-ref", "--quiet", "HEAD"]))?.stdout;
        let head = if branch.is_empty() { commit.clone() } else { [b"ref: ", &*branch].concat() };
        fs::write(to.join("HEAD"), head)?;
        fs::write(to.join("packed-refs"), &refs)?;
        let settings = run(git().args(["config", "-z", "--get-regexp", SETTINGS]))?.stdout;
        fs::write(to.join("config"), config(&String::from_utf8_lossy(&settings)))?;

        let names = fs::read_dir(&self.own)?.flatten().map(|it| PathBuf::from(it.file_name()));
        let indexes = names
            .filter(|name| name.as_os_str() == "index" || name.file_stem() == Some("sharedindex".as_ref()));
        let shared = ["shallow", "info/exclude", "info/attributes"].map(|name| (&self.common, name.into()));
        for (dir, name) in indexes.map(|name| (&self.own, name)).chain(shared) {
            if dir.join(&name).canonicalize().is_ok_and(|real| real.starts_with(dir) && real.is_file()) {
                fs::copy(dir.join(&name), to.join(&name))?;
            }
        }
        let ignores = gitconfig_excludes_path().into_iter().chain([to.join("info/exclude")]);
        fs::write(to.join("info/exclude"), Vec::from_iter(ignores.flat_map(fs::read)).join(&b'\n'))?;
        self.pack(&to.join("objects"), &[refs, commit].concat(), hidden)
    }

    /// Each line of `tips` starts with an object's name. A partial clone lacks some of what they lead to.
    fn pack(&self, objects: &Path, tips: &[u8], hidden: &BTreeSet<String>) -> Result<()> {
        let tips = input(pieces(tips, b'\n').filter_map(|line| pieces(line, b' ').next()))?;
        let list = ["rev-list", "--objects", "--no-object-names", "--indexed-objects", "--missing=allow-any"];
        let ids = printed(git(&self.top).args(list).arg("--stdin").stdin(tips))?;
        let wanted = input(pieces(&ids, b'\n').filter(|id| !hidden.contains(&*String::from_utf8_lossy(id))))?;
        // git drafts a pack among the objects that it reads, so those are only borrowed.
        let lender = objects.join("info/alternates");
        fs::write(&lender, self.common.join("objects").as_os_str().as_bytes())?;
        let mut pack = git(&self.top);
        pack.args(["pack-objects", "--quiet", "--window=0", "--delta-base-offset"])
            .arg(objects.join("pack/pack"));
        printed(pack.env("GIT_OBJECT_DIRECTORY", objects).stdin(wanted))?;
        Ok(fs::remove_file(lender)?)
    }
}

/// A config file, from what `git config -z` lists.
fn config(listed: &str) -> String {
    let line = |setting: &str| {
        let (name, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        let (section, key) = name.split_once('.')?;
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        Some(format!("[{section}]\n\t{key} = \"{value}\"\n"))
    };
    listed.split('\0').filter_map(line).collect()
}

#[test]
fn a_value_stays_one_value() {
    let wanted = "[core]\n\tfilemode = \"true\"\n[user]\n\tname = \"a \\\"b\\\"\\n[c] \\\\\"\n";
    assert_eq!(config("core.filemode\0user.name\na \"b\"\n[c] \\\0"), wanted);
}
