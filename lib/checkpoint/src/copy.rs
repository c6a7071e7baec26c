//! Copying a project into a workspace. Nothing is linked, since a write there must not reach the original.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::fs::FileType;
use store::{Entry, Id};

use crate::disk::{self, Stat};
use crate::git;
use crate::names::name;
use crate::project::Project;
use crate::spread;

/// The most in one ignored directory.
const MAX_GAP: u64 = 4 << 30;
/// The most in a file whose paths are rewritten.
const MAX_SCRIPT: u64 = 256 << 10;

pub struct Copy<'a> {
    project: &'a Project<'a>,
    to: &'a Path,
    left: Mutex<Vec<PathBuf>>,
}

impl<'a> Copy<'a> {
    pub fn new(project: &'a Project<'a>, to: &'a Path) -> Self {
        Self { project, to, left: Mutex::default() }
    }

    /// `tree` is the project's scan. The files go to `draft`, which is to be renamed. Gives what was left out.
    pub fn run(self, tree: Id, draft: &Path) -> Result<Vec<PathBuf>> {
        let Project { disk, scope, .. } = self.project;
        self.dir("".as_ref(), draft, Some(tree))?;
        let copy = draft.canonicalize()?.join(".git");
        if disk.has_linked() {
            fs::remove_file(&copy).ok();
            self.dir(git::LINKED.as_ref(), &copy, None)?;
        }
        // A linked worktree has submodules of its own, which take the place of the main work tree's.
        if let [common, own] = &scope.git[..]
            && disk.has_linked()
        {
            let modules = Path::new(git::LINKED).join(own.strip_prefix(common)?).join("modules");
            if copy.join("modules").exists() {
                fs::remove_dir_all(copy.join("modules"))?;
            }
            if disk.dir(&modules).is_ok() {
                self.dir(&modules, &copy.join("modules"), None)?;
            }
        }
        if copy.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            repo::detach(&scope.git_program(), &scope.root, &copy)?;
        }
        Ok(self.left.into_inner())
    }

    /// `scanned` is None below a gap.
    fn dir(&self, path: &Path, to: &Path, scanned: Option<Id>) -> Result<()> {
        let Project { disk, hides, .. } = self.project;
        let listed =
            disk.dir(path).and_then(|dir| Ok((disk::list(&dir)?.collect::<Result<Vec<_>, _>>()?, dir)));
        let Ok((names, dir)) = listed else { return self.leave(path) };
        fs::create_dir(to).with_context(|| name(to))?;
        let tree = scanned.map(|id| self.project.objects().tree(id)).transpose()?;
        let is_git = path.ends_with(".git") || path.ends_with(git::LINKED);
        let copy = |name: &OsStr| {
            let path = path.join(name);
            let is_skipped =
                hides(&path) || is_git && (name == "worktrees" || name.as_bytes().ends_with(b".lock"));
            let Some(stat) = (!is_skipped).then(|| Stat::of(&dir, name).ok()).flatten() else {
                return Ok(());
            };
            let entry = tree.as_ref().and_then(|tree| tree.get(name));
            let is_covered = entry.is_some_and(|it| !it.is_gap() && !it.is_ignored());
            if entry.is_some_and(|it| it.is_gap() && it.is_ignored()) && self.size(&path, stat) > MAX_GAP {
                return self.leave(&path);
            }
            match stat.kind {
                FileType::Directory => self.dir(&path, &to.join(name), entry.and_then(Entry::below)),
                FileType::RegularFile => {
                    self.file(&path, &to.join(name), stat, is_covered).with_context(|| self::name(&path))
                }
                FileType::Symlink => {
                    let target = disk::target(&dir, name)?;
                    let inside = Path::new(&target)
                        .strip_prefix(&self.project.scope.root)
                        .ok()
                        .filter(|_| entry.is_none());
                    Ok(symlink(inside.map_or(PathBuf::from(&target), |it| self.to.join(it)), to.join(name))?)
                }
                _ => Ok(()),
            }
        };
        spread::filter_map(names, |name| copy(&name).map(Some))?;
        Ok(fs::set_permissions(to, Permissions::from_mode(Stat::of(&dir, "".as_ref())?.mode))?)
    }

    fn leave(&self, path: &Path) -> Result<()> {
        self.left.lock().push(path.to_owned());
        Ok(())
    }

    fn size(&self, path: &Path, stat: Stat) -> u64 {
        let Ok(dir) = self.project.disk.dir(path) else { return stat.size };
        let below = |name: &OsStr| Some(self.size_in(path, name, Stat::of(&dir, name).ok()?));
        disk::list(&dir).into_iter().flatten().flatten().filter_map(|name| below(&name)).sum()
    }

    fn size_in(&self, dir: &Path, name: &OsStr, stat: Stat) -> u64 {
        if stat.kind == FileType::Directory { self.size(&dir.join(name), stat) } else { stat.size }
    }

    /// It keeps its time, so that builds are up to date.
    fn file(&self, path: &Path, to: &Path, stat: Stat, is_covered: bool) -> Result<()> {
        let disk = &self.project.disk;
        let Ok(mut from) = disk.file(path) else { return self.leave(path) };
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(to)?;
        let text = (!is_covered && stat.size <= MAX_SCRIPT && self.names_the_project(path))
            .then(|| disk.read(path, stat.size));
        match text.transpose()?.and_then(|it| String::from_utf8(it).ok()) {
            Some(text) => file.write_all(self.relocated(&text).as_bytes())?,
            None => drop(io::copy(&mut from, &mut file)?),
        }
        file.set_permissions(Permissions::from_mode(stat.mode))?;
        Ok(file.set_modified(UNIX_EPOCH + Duration::from_nanos(stat.modified.max(0) as u64))?)
    }

    /// Scripts in a virtual environment, and editable installs, would run the original's code.
    fn names_the_project(&self, path: &Path) -> bool {
        let (dir, name) = disk::split(path);
        let name = name.to_string_lossy();
        let is_pointer =
            name.starts_with("__editable__") || name.ends_with(".pth") || name.ends_with(".egg-link");
        dir.ends_with("bin") || dir.ends_with(".bin") || dir.ends_with("site-packages") && is_pointer
    }

    fn relocated(&self, text: &str) -> String {
        let [from, to] = [&self.project.scope.root, self.to].map(|dir| dir.to_string_lossy());
        let mut pieces = text.split(&*from);
        let first = pieces.next().unwrap_or_default().to_owned();
        let is_longer_name =
            |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
        pieces.fold(first, |text, rest| text + if is_longer_name(rest) { &from } else { &to } + rest)
    }
}
