//! What execfs needs to know of git's directories. A command may have written any of them.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use job::Place;
use sandbox::{Policy, Protected};

const MAX_READ: u64 = 64 << 10;
/// How many directories below `modules` a submodule's is looked for.
const MAX_DEPTH: usize = 8;
/// The entries of a git directory that decide which programs git runs.
const STEERING: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];

/// The top of the repository that holds `cwd`. One that spans the home directory does not count, as it
/// would open all that the sandbox hides, and neither does another user's.
pub fn top<'a>(protected: &Protected, cwd: &'a Path) -> Option<&'a Path> {
    let mut dirs = cwd.ancestors().take_while(|dir| !protected.lies_within(dir));
    let (top, found) = dirs.find_map(|dir| Some((dir, dir.join(".git").symlink_metadata().ok()?)))?;
    let is_repository = top.join(".git/HEAD").is_file() || pointer(top).is_some();
    (is_repository && (top == cwd || found.uid() == fs::metadata(cwd).ok()?.uid())).then_some(top)
}

/// Where the file `.git` leads.
fn pointer(top: &Path) -> Option<PathBuf> {
    top.join(read(&top.join(".git"))?.lines().next()?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()
}

/// The git directories that lie outside a linked worktree or a submodule. `.git` counts only if it names a
/// place that a command here could not write, and which points back.
pub fn linked_dirs(top: &Path) -> Option<Vec<PathBuf>> {
    let own = pointer(top).filter(|own| !own.starts_with(top))?;
    let leads_to =
        |path: &str, target: &Path| own.join(path.trim()).canonicalize().is_ok_and(|it| it == target);
    let is_repository = |dir: &Path| dir.join("HEAD").is_file() && dir.join("objects").is_dir();
    if is_repository(&own) {
        let config = read(&own.join("config"))?;
        let worktree = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        return leads_to(text::unquote(worktree), top).then(|| vec![own]);
    }
    let shared = own.parent().filter(|dir| dir.ends_with("worktrees"))?.parent()?.to_owned();
    (leads_to(&read(&own.join("gitdir"))?, &top.join(".git")) && is_repository(&shared))
        .then(|| vec![shared, own])
}

fn read(path: &Path) -> Option<String> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    std::io::read_to_string(file.ok()?.take(MAX_READ)).ok()
}

pub fn branch(place: &Place) -> Option<String> {
    let dot_git = place.top.as_ref().unwrap_or(&place.cwd).join(".git");
    let head = [&dot_git].into_iter().chain(place.git.last()).map(|dir| dir.join("HEAD"));
    let head = head.filter(|head| sandbox::reopen(head).is_ok()).find_map(|head| read(&head))?;
    Some(text::abridged(&text::escaped(head.strip_prefix("ref: refs/heads/")?.trim()), 200))
}

/// The paths that must not be renamed or removed, each with whether it may be changed. They decide what git
/// runs when the user runs it later, outside any sandbox.
pub fn pins(place: &Place, policy: &Policy) -> BTreeMap<PathBuf, bool> {
    let mut pins = BTreeMap::new();
    let own = place.top.iter().chain([&place.cwd]).map(|dir| dir.join(".git"));
    own.chain(place.git.clone()).for_each(|dir| pin_repository(&dir, policy, &mut pins));
    pins.retain(|path, _| policy.writes(path) && sandbox::reopen(path).is_ok());
    pins
}

fn pin_repository(dir: &Path, policy: &Policy, pins: &mut BTreeMap<PathBuf, bool>) {
    let Ok(found) = dir.symlink_metadata() else { return };
    pins.insert(dir.to_owned(), found.is_dir());
    pins.extend(STEERING.map(|name| (dir.join(name), false)));
    // A worktree that commands cannot see would look deleted to `git worktree prune`.
    for other in subdirectories(&dir.join("worktrees")) {
        if read(&other.join("gitdir"))
            .is_some_and(|it| Path::new(it.trim()).exists() && !policy.writes(it.trim().as_ref()))
        {
            pins.extend([(dir.join("worktrees"), true), (other, false)]);
        }
    }
    pin_submodules(&dir.join("modules"), MAX_DEPTH, policy, pins);
}

fn pin_submodules(dir: &Path, depth: usize, policy: &Policy, pins: &mut BTreeMap<PathBuf, bool>) {
    for below in subdirectories(dir).filter(|_| depth > 0) {
        pins.insert(dir.to_owned(), true);
        if below.join("HEAD").exists() {
            pin_repository(&below, policy, pins);
        } else {
            pin_submodules(&below, depth - 1, policy, pins);
        }
    }
}

fn subdirectories(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = sandbox::reopen(dir).and_then(|_| fs::read_dir(dir)).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()) && it.file_name().to_str().is_some())
        .map(|it| it.path())
}
