//! What execfs needs to know of git's directories. A command may have written any of them.

use std::fs::{self, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use job::Place;
use sandbox::Protected;

use crate::seals::Seals;

const MAX_READ: u64 = 1 << 20;
/// How many directories below `modules` a submodule's is looked for.
pub const MAX_DEPTH: usize = 8;
/// The entries of a git directory that decide which programs git runs.
const STEERING: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];

/// The top of the repository that holds `cwd`. One that spans the home directory does not count, as it
/// would open all that the sandbox hides, and neither does another user's.
pub fn top<'a>(protected: &Protected, cwd: &'a Path) -> Option<&'a Path> {
    let mut dirs = cwd.ancestors().take_while(|dir| !protected.spans_home(dir));
    let (top, found) = dirs.find_map(|dir| Some((dir, dir.join(".git").symlink_metadata().ok()?)))?;
    let is_repository = top.join(".git/HEAD").is_file() || pointer(top).is_some();
    (is_repository && (top == cwd || found.uid() == fs::metadata(cwd).ok()?.uid())).then_some(top)
}

/// Where the file `.git` leads.
pub fn pointer(top: &Path) -> Option<PathBuf> {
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

pub fn read(path: &Path) -> Option<String> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    std::io::read_to_string(file.ok()?.take(MAX_READ)).ok()
}

pub fn branch(place: &Place) -> Option<String> {
    let dot_git = place.top.as_ref().unwrap_or(&place.cwd).join(".git");
    let head = [&dot_git].into_iter().chain(place.git.last()).map(|dir| dir.join("HEAD"));
    let head = head.filter(|head| sandbox::reopen(head).is_ok()).find_map(|head| read(&head))?;
    Some(text::abridged(&text::escaped(head.strip_prefix("ref: refs/heads/")?.trim()), 200))
}

/// Each key of a config in lower case, as `section.key`, with its value.
pub fn settings(config: &str) -> Vec<(String, &str)> {
    let mut section = String::new();
    let mut found = Vec::new();
    for mut line in config.lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            section = header.split([' ', '.', '"']).next().unwrap_or_default().to_lowercase();
            line = rest.trim();
        }
        if !line.is_empty() && !line.starts_with(['#', ';']) {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            found.push((format!("{section}.{}", key.trim().to_lowercase()), text::unquote(value)));
        }
    }
    found
}

/// The directories of hooks and the further configs that the config in `dir` names, for the work tree `top`.
pub fn named_by(dir: &Path, top: &Path) -> Vec<PathBuf> {
    let config = read(&dir.join("config")).unwrap_or_default();
    let named = |(key, value): (String, &str)| match key.as_str() {
        "core.hookspath" => Some(top.join(value)),
        "include.path" | "includeif.path" => Some(dir.join(value)),
        _ => None,
    };
    settings(&config).into_iter().filter_map(named).collect()
}

/// Seals what decides which programs git runs when the user runs it later, outside any sandbox.
/// `hook_dirs` are those that the user's own config names.
pub fn seal(place: &Place, hook_dirs: &[PathBuf], seals: &mut Seals) {
    let top = place.top.as_ref().unwrap_or(&place.cwd);
    let own = place.top.iter().chain([&place.cwd]).map(|dir| dir.join(".git"));
    own.chain(place.git.clone()).for_each(|dir| seal_repository(&dir, top, seals));
    hook_dirs.iter().for_each(|dir| seals.freeze_with_links(&top.join(dir)));
}

fn seal_repository(dir: &Path, top: &Path, seals: &mut Seals) {
    if !dir.is_dir() {
        return seals.freeze(dir);
    }
    STEERING
        .iter()
        .map(|name| dir.join(name))
        .chain(named_by(dir, top))
        .for_each(|path| seals.freeze_with_links(&path));
    for other in subdirectories(&dir.join("worktrees")) {
        STEERING.iter().for_each(|name| seals.freeze(&other.join(name)));
        // A worktree that commands cannot see would look deleted to `git worktree prune`.
        read(&other.join("gitdir")).inspect(|path| seals.stand_in(path.trim().as_ref()));
    }
    submodules(&dir.join("modules"), MAX_DEPTH).iter().for_each(|dir| seal_repository(dir, dir, seals));
}

/// The git directories below `modules`.
pub fn submodules(dir: &Path, depth: usize) -> Vec<PathBuf> {
    let below = subdirectories(dir).filter(|_| depth > 0);
    below
        .flat_map(|it| if it.join("HEAD").exists() { vec![it] } else { submodules(&it, depth - 1) })
        .collect()
}

pub fn subdirectories(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = sandbox::reopen(dir).and_then(|_| fs::read_dir(dir)).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()) && it.file_name().to_str().is_some())
        .map(|it| it.path())
}
