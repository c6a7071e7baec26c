//! Makes a new repository that holds one commit of another, with its past and its submodules.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gix_object::bstr::BString;
use parking_lot::Mutex;
use sandbox::{Right, Written};
use settings::Settings;
use tempfile::TempDir;

use crate::config::Setting;
use crate::shadow::{self, Shadow};
use crate::{Config, Git, GitDir, Location, files};

/// Submodules are followed to this depth, since one can name its own parent.
const MAX_DEPTH: usize = 10;

/// The repositories that commits are taken from. Each remote one is cloned once, and removed when this is dropped.
pub struct Sources {
    settings: Settings,
    /// By URL. One thread at a time fetches into a clone.
    clones: Mutex<HashMap<String, Arc<Mutex<Option<TempDir>>>>>,
}

/// A repository on this machine that has a commit.
struct Found {
    /// The path or URL that it was asked for by.
    url: String,
    location: Arc<Location>,
    dir: GitDir,
    commit: String,
}

/// Returns the directory that `url` names, if that is on this machine.
fn local(url: &str) -> Option<PathBuf> {
    let path = if url.starts_with('/') {
        url.into()
    } else {
        url::Url::parse(url).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?
    };
    let with_ending = PathBuf::from(format!("{}.git", Path::display(&path)));
    [path, with_ending].iter().flat_map(|path| path.canonicalize()).find(|path| path.is_dir())
}

/// Returns the URL of a submodule, which may be given relative to its parent's.
fn joined(parent: &str, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.into();
    }
    let mut whole = parent.trim_end_matches('/').to_owned();
    for part in url.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." {
            let end = whole.rfind('/').or(whole.rfind(':').map(|colon| colon + 1));
            whole.truncate(end.unwrap_or(0));
        } else {
            whole.extend([if whole.ends_with(':') { "" } else { "/" }, part]);
        }
    }
    whole
}

impl Found {
    fn new(git: &Git, url: &str, location: Arc<Location>, dir: GitDir, commit: &str) -> Result<Self> {
        let shadow = Shadow::of(git, &dir, &|path| location.holds(path))?;
        let id = shadow.ask(&["rev-parse", "--verify", &format!("{commit}^{{commit}}")]);
        let id = id.with_context(|| format!("{url} has no commit {commit}"))?;
        Ok(Self { url: url.into(), location, dir, commit: text::typed(&id).trim().into() })
    }

    fn at(git: &Git, url: &str, location: Location, commit: &str) -> Result<Self> {
        let dir = GitDir::of_any(&location.top);
        Self::new(git, url, location.into(), dir, commit)
    }

    /// Checks the commit out in `to`. Nothing later is copied, since a later commit may hold a task's solution.
    fn check_out(&self, git: &Git, to: &Path) -> Result<()> {
        let source = Shadow::of(git, &self.dir, &|path| self.location.holds(path))?;
        let write = ["pack-objects", "-q", "--revs", "--stdout", "--delta-base-offset"];
        let pack = source.run(&write, source.input([&self.commit])?);
        let is_partial =
            |setting: &Setting| ["remote.promisor", "extensions.partialclone"].contains(&&*setting.name);
        ensure!(
            pack.is_ok() || !self.dir.config().0.iter().any(is_partial),
            "{} is a partial clone, and lacks some of that commit's history. Give the URL that it was cloned from \
             as repo, or give the clone as cwd",
            self.url
        );
        let pack = pack?;
        let dir = to.join(".git");
        ["objects/info", "objects/pack", "refs/heads", "hooks"]
            .iter()
            .try_for_each(|name| fs::create_dir_all(dir.join(name)))?;
        let mut settings = shadow::format(self.dir.hash(), false);
        settings.push(Setting::new("submodule.active", "."));
        fs::write(dir.join("config"), Config(settings).to_bytes()?)?;
        fs::write(dir.join("HEAD"), "ref: refs/heads/main\n")?;
        if self.dir.common.join("shallow").exists() {
            files::copy(&self.dir.common.join("shallow"), &dir.join("shallow"))?;
        }
        // No command has had this repository yet, so its config is still ours.
        let run =
            |args: &[&str], input| git.run_confined(to, args, &[], input, &[(Right::Write, to.to_owned())]);
        run(&["index-pack", "--stdin"], pack.into())?;
        run(&["reset", "-q", "--hard", &self.commit], Stdio::null()).map(drop)
    }
}

impl Sources {
    pub fn new(settings: Settings) -> Self {
        Self { settings, clones: Mutex::default() }
    }

    /// Makes the new directory `to` into a repository with `commit` of `repo`, which is an absolute path or a URL.
    pub fn check_out(&self, git: &Git, repo: &str, commit: &str, to: &Path) -> Result<()> {
        fs::create_dir_all(to)?;
        self.check_out_all(git, &self.find(git, repo, commit, true)?, &to.canonicalize()?, MAX_DEPTH)
    }

    fn check_out_all(&self, git: &Git, found: &Found, to: &Path, depth: usize) -> Result<()> {
        ensure!(depth > 0, "submodules are nested more than {MAX_DEPTH} deep");
        found.check_out(git, to)?;
        let listing = to.join(".gitmodules");
        if files::reopen(&listing).is_err() {
            return Ok(());
        }
        let modules = Config::parse(&files::read(&listing)?).context(".gitmodules")?;
        for (path, commit) in crate::tracked(to)?.submodules() {
            let is_its_path =
                |setting: &&Setting| setting.name == "submodule.path" && setting.plain_path() == path;
            // Git too leaves a submodule empty if it is not listed, or is listed as never to be updated.
            let Some(name) =
                modules.0.iter().rfind(is_its_path).and_then(|setting| setting.subsection.as_ref())
            else {
                continue;
            };
            if modules.get_in("submodule.update", Some(name)).is_some_and(|update| update.value == "none") {
                continue;
            }
            self.find_submodule(git, found, &modules, name, path, &commit)
                .and_then(|inner| self.check_out_all(git, &inner, &to.join(path), depth - 1))
                .with_context(|| format!("submodule {}", text::escaped(&path.to_string_lossy())))?;
        }
        Ok(())
    }

    /// Takes a submodule from where its parent has it checked out, or else from its URL.
    fn find_submodule(
        &self,
        git: &Git,
        parent: &Found,
        modules: &Config,
        name: &BString,
        path: &Path,
        commit: &str,
    ) -> Result<Found> {
        let config = parent.dir.config();
        let given =
            [&config, modules].into_iter().find_map(|config| config.get_in("submodule.url", Some(name)));
        let origin =
            config.get_in("remote.url", Some(&"origin".into())).filter(|_| local(&parent.url).is_some());
        let base = origin.map_or(parent.url.clone(), |origin| origin.value.to_string());
        let url = given.map(|url| joined(&base, &url.value.to_string())).unwrap_or_default();

        let kept = parent
            .dir
            .submodules()
            .into_iter()
            .filter(|(known, _)| known.as_os_str().as_encoded_bytes() == **name);
        let top = parent.dir.work_tree().unwrap_or(parent.location.top.clone());
        let is_below = path.components().all(|part| matches!(part, Component::Normal(_)));
        let mut dirs = kept.map(|(_, dir)| dir).chain(is_below.then(|| GitDir::of(&top.join(path))));
        if let Some(found) =
            dirs.find_map(|dir| Found::new(git, &url, parent.location.clone(), dir, commit).ok())
        {
            return Ok(found);
        }
        ensure!(!url.is_empty(), ".gitmodules gives no url");
        ensure!(
            local(&url).is_none() || local(&parent.url).is_some(),
            "a remote repository may not name {url}, which is on this machine"
        );
        self.find(git, &url, commit, false)
    }

    /// `is_from_user` is false for a URL that a repository names, for which git allows only the usual protocols.
    fn find(&self, git: &Git, url: &str, commit: &str, is_from_user: bool) -> Result<Found> {
        if let Some(top) = local(url) {
            let written = Written::load(&self.settings);
            let location = Location::at(&top).with_vouched(|file, named| written.vouches(file, named));
            return Found::at(git, url, location, commit);
        }
        let slot = self.clones.lock().entry(url.into()).or_default().clone();
        let mut slot = slot.lock();
        let env = [("GIT_PROTOCOL_FROM_USER", if is_from_user { "1" } else { "0" })];
        let clone = match &mut *slot {
            Some(clone) => clone,
            None => {
                let clone = git.temporary_dir()?;
                git.run_as_user(clone.path(), &["clone", "-q", "--bare", "--", url, "."], &env)?;
                slot.insert(clone)
            }
        };
        let top = clone.path().canonicalize()?;
        Found::at(git, url, Location::at(&top), commit).or_else(|_| {
            // The commit may be one that no branch leads to.
            let fetched = git.run_as_user(&top, &["--git-dir=.", "fetch", "-q", "--", url, commit], &env);
            fetched.with_context(|| format!("{url} has no commit {commit}"))?;
            Found::at(git, url, Location::at(&top), commit)
        })
    }
}

#[test]
fn a_relative_url_starts_from_the_parent() {
    for (parent, url, wanted) in [
        ("https://host/team/app.git", "../lib.git", "https://host/team/lib.git"),
        ("https://host/team/app/", "./lib", "https://host/team/app/lib"),
        ("git@host:app.git", "../lib.git", "git@host:lib.git"),
        ("git@host:team/app.git", "../../other/lib.git", "git@host:other/lib.git"),
        ("/srv/app", "https://host/lib", "https://host/lib"),
    ] {
        assert_eq!(joined(parent, url), wanted);
    }
}
