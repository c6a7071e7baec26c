//! Which files of a project go to the other machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use authored::AgentFile;
use client::Wanted;
use config::{Exec, Key, Place};
use ignore::WalkBuilder;
use job::projectfs::CLOSED;
use job::{Execfs, Resolve, SandboxSpec};
use ninep::Files;
use repo::{Git, Preferences};
use rights::hide::Anchors;
use rights::{Closed, Grant};
use sandbox::{Protected, Written};
use settings::Settings;

use crate::parcel::Parcel;

/// A project of this machine, and what must stay here.
#[derive(Clone)]
pub struct Project {
    place: Place,
    closed: Closed,
    protected: Protected,
    settings: Settings,
    /// What it is a copy of.
    original: Option<PathBuf>,
}

impl Project {
    /// The project in which a session that is `wanted` would work, less all that would be hidden from it.
    pub async fn of(settings: &Settings, wanted: &Wanted) -> Result<Self> {
        let given = |key| {
            let pair = wanted.pairs.iter().rfind(|(name, _)| Key::named(name) == Ok(key));
            pair.map(|(_, value)| value.as_str())
        };
        ensure!(given(Key::Exec).is_none(), "give --on or exec, not both");
        let execfs = Execfs::new(service::connect(settings, Exec::Local.server()));
        let owner = format!("far-{:016x}", fastrand::u64(..));
        let cwd = std::path::absolute(settings.expand(&wanted.dir().to_string_lossy()))?;
        let cwd = cwd.to_str().context("the directory's name is not UTF-8")?.to_owned();
        let place = execfs.resolve(&Resolve { cwd, owner: owner.clone(), within: None }).await?;
        let protected = Protected::of(settings).as_of_now(settings);
        ensure!(!protected.spans_home(place.root()), "--on would send your whole home; start in a project");

        let profile = given(Key::Sandbox).or(settings.get("OLLIE_SANDBOX"));
        let profile = profile.filter(|name| !name.eq_ignore_ascii_case("none")).unwrap_or("default");
        let mut spec = SandboxSpec::new(&owner, place.clone(), profile);
        let agent = given(Key::Agent).filter(|name| !name.is_empty()).unwrap_or("default");
        let agent = agent.trim_end_matches(".json").trim_end_matches(".md");
        let anchors = Anchors { home: &settings.home(), cwd: &place.cwd, root: place.root() };
        for grant in grants(settings, wanted, &place, agent).await? {
            let Some(pattern) = grant.hidden() else { continue };
            spec.grants
                .push(Grant::Hide(anchors.vet(pattern, None).map_err(|cause| anyhow!("{grant}: {cause}"))?));
        }
        let closed = execfs.sandbox(spec).read_project(CLOSED).await;
        execfs.forget([&*owner], []).await?;
        Ok(Self { place, closed: closed?, protected, settings: settings.clone(), original: None })
    }

    /// The same without the directory `dir`, which is free of links.
    pub fn without(mut self, dir: &Path) -> Self {
        self.closed.hidden.extend((dir != self.top()).then(|| dir.to_owned()));
        self
    }

    /// The same without what git ignores in `dir`, by the rules of the repository around that too.
    pub fn copied_from(self, dir: &Path) -> Self {
        Self { original: Some(dir.to_owned()), ..self }
    }

    pub fn top(&self) -> &Path {
        self.place.root()
    }

    pub(crate) fn name(&self) -> &Path {
        self.top().file_name().map_or("project".as_ref(), Path::new)
    }

    /// The cwd's place below the top.
    pub(crate) fn below(&self) -> &Path {
        self.place.cwd.strip_prefix(self.top()).unwrap_or("".as_ref())
    }

    /// Puts the repository, and each file that git tracks or does not ignore, in the new directory `to`.
    /// Gives what the person should be told.
    pub(crate) fn pack(&self, parcel: &mut Parcel, to: &Path) -> Result<Vec<String>> {
        let top = self.top();
        let hides = self.closed.hides(top)?;
        let protected = self.protected.clone();
        let root = top.to_owned();
        let git = Git::of(&self.settings, &Written::load(&self.settings));
        let preferences = Preferences::of(&self.settings, top)?;
        let ignored = self.original.as_deref().map(|dir| repo::ignored(&git, dir, &preferences));
        let ignored = ignored.transpose()?.unwrap_or_default();
        let hides = move |below: &Path| hides(below) || ignored.contains(below);
        let is_open = std::sync::Arc::new(move |path: &Path| {
            protected.around(path).is_none() && path.strip_prefix(&root).is_ok_and(|below| !hides(below))
        });
        let mut walk = WalkBuilder::new(top);
        let may_enter = is_open.clone();
        walk.hidden(false).ignore(false).require_git(false).parents(false).git_global(false).current_dir(top);
        // As for git, a file that is missing ignores nothing, and a malformed line costs only itself.
        walk.add_ignore(&preferences.excludes_file);
        walk.filter_entry(move |entry| entry.file_name() != ".git" && may_enter(entry.path()));
        let mut paths = BTreeSet::from([self.place.cwd.clone()]);
        for entry in walk.build() {
            paths.insert(entry?.into_path());
        }
        let bounds = Vec::from_iter(
            self.place.git.iter().chain(&self.place.repository).map(PathBuf::as_path).chain([top]),
        );
        let mut sources = BTreeMap::new();
        let mut exports = Vec::new();
        let mut notes = Vec::new();
        for dir in paths.clone().iter().filter(|it| !it.is_symlink() && it.join(".git").exists()) {
            let may_read = |path: &Path| bounds.iter().any(|bound| path.starts_with(bound));
            if !repo::GitDir::of(dir).is_sound(&may_read) {
                let dir = text::escaped(&dir.to_string_lossy());
                notes.push(format!("{dir}/.git is not sent: it is damaged, or leads out of the project"));
                continue;
            }
            let about = || format!("cannot send the repository of {}", dir.display());
            // The index may name what is gone, or what a link now leads to outside the project.
            let is_here = |path: &PathBuf| {
                path.symlink_metadata().is_ok()
                    && path.parent().is_some_and(|dir| sandbox::reopen(dir).is_ok())
                    && path.iter().all(|name| name != ".." && name != ".git")
            };
            let index = repo::tracked(dir).with_context(about)?;
            let tracked = index.paths().map(|path| dir.join(path)).filter(|path| !paths.contains(path));
            paths.extend(Vec::from_iter(tracked.filter(|path| is_open(path) && is_here(path))));
            let export = tempfile::tempdir()?;
            repo::export(&git, dir, &may_read, &self.closed.blobs, &preferences, export.path())
                .with_context(about)?;
            for entry in WalkBuilder::new(&export).standard_filters(false).build() {
                let source = entry?.into_path();
                sources.insert(dir.join(".git").join(source.strip_prefix(&export)?), source);
            }
            exports.push(export);
        }
        let with_dirs = paths.iter().flat_map(|path| path.ancestors().take_while(|dir| dir.starts_with(top)));
        sources.extend(with_dirs.map(|path| (path.to_owned(), path.to_owned())));

        for (path, source) in sources {
            let there: PathBuf = to.join(path.strip_prefix(top)?).components().collect();
            let kind =
                fs::symlink_metadata(&source).with_context(|| source.display().to_string())?.file_type();
            if kind.is_dir() {
                parcel.dir(&there, 0o755)?;
            } else if kind.is_symlink() {
                parcel.link(&there, &fs::read_link(&source)?)?;
            } else if kind.is_file() {
                parcel.copy(&there, &source)?;
            }
        }
        Ok(notes)
    }
}

/// Those that the person gives or had remembered, and those of the agent and of the project's files. Hiding needs no trust.
async fn grants(settings: &Settings, wanted: &Wanted, place: &Place, agent: &str) -> Result<Vec<Grant>> {
    let parse = |line: &String| line.parse().map_err(|cause: String| anyhow!("{line}: {cause}"));
    let mut grants = wanted.grants.iter().map(parse).collect::<Result<Vec<Grant>>>()?;
    let mut agents = Vec::new();
    let names = ["json", "md"].map(|form| format!("{agent}.{form}"));
    for name in &names {
        match client::servers::root(settings).read(&format!("a/{name}")).await {
            Err(error) if error.errno == libc::ENOENT => {}
            text => agents.push((name, text?)),
        }
    }
    let read = |path: PathBuf| Some(text::typed(&fs::read(path.is_file().then_some(&path)?).ok()?));
    let mut files = vec![settings::project_file(&settings.grants_dir(), place.root())];
    for dir in place.cwd.ancestors().take_while(|dir| dir.starts_with(place.root())) {
        files.push(dir.join(".ollie/grants"));
        for shelf in [".ollie/agents", ".claude/agents"] {
            agents.extend(names.iter().filter_map(|name| Some((name, read(dir.join(shelf).join(name))?))));
        }
    }
    for lines in files.into_iter().filter_map(read) {
        grants.extend(text::lines(&lines).flat_map(|(_, line)| line.parse::<Grant>()));
    }
    for (name, text) in agents {
        let file =
            AgentFile::parse(name, &text).map_err(|(line, cause)| anyhow!("{name}:{line}: {cause}"))?;
        grants.extend(file.grants);
    }
    Ok(grants)
}
