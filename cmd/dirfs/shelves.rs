//! Which directories dirfs serves.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use layers::Overlay;
use ninep::{NodeRef, ReadOnly};
use service::Principal;
use settings::{Settings, shipped};

/// The directories that agents write, in which each project has entries of its own.
const BY_PROJECT: [&str; 3] = ["m", "pl", "tmp"];
/// Where those entries are, as `@projects/PROJECT/`.
const PROJECTS: &str = "@projects";

/// A directory of the root.
#[derive(Clone)]
pub struct Shelf {
    pub name: String,
    pub dir: PathBuf,
    pub files: NodeRef,
    about: &'static str,
    /// Its files, if projects have their own among them.
    by_project: Option<Arc<Overlay>>,
}

impl Shelf {
    fn new(
        name: &str,
        about: &'static str,
        dir: PathBuf,
        shipped: Vec<(&'static str, Cow<'static, [u8]>)>,
    ) -> Result<Self> {
        let files = Overlay::new(name, std::slice::from_ref(&dir), shipped);
        let files = Arc::new(files.with_context(|| format!("{name}/"))?);
        let by_project = BY_PROJECT.contains(&name).then(|| files.clone());
        Ok(Self { name: name.to_owned(), dir, files: files.node(), about, by_project })
    }

    /// A person sees all of it. An agent sees its project's entries over those at the top, and changes only
    /// its project's.
    pub fn seen_by(&self, who: &Principal) -> ninep::Result<Self> {
        let (Some(all), Principal::Agent { key, project, .. }) = (&self.by_project, who) else {
            return Ok(self.clone());
        };
        // An agent that names no project is one of its own.
        let own = project.clone().unwrap_or_else(|| format!("session-{key}"));
        Ok(Self { files: all.branch(PROJECTS, &own)?.into_node(), ..self.clone() })
    }

    pub fn help(&self) -> String {
        format!("{:<27} {}\n", format!("{}/", self.name), self.about)
    }
}

/// These default to the config and state directories, because no sandbox is ever granted those.
pub fn own(settings: &Settings) -> Result<Vec<Shelf>> {
    let config = settings.config_dir();
    let state = settings.state_dir();
    let memory = settings.path("OLLIE_MEMORY_PATH").unwrap_or_else(|| config.join("memory"));
    let table = [
        ("a", "agents, as NAME.json or NAME.md", config.join("agents"), shipped::RC.get_dir("agents")),
        ("p", "prompt templates", config.join("prompts"), Some(&shipped::PROMPTS)),
        ("m", "memory", memory, None),
        ("pl", "task plans", state.join("plans"), None),
        ("tmp", "scratch files", state.join("scratch"), None),
        ("u", "utilities", config.join("utilities"), Some(&shipped::UTILITIES)),
        ("x", "system scripts", config.join("system"), Some(&shipped::SYSTEM_SCRIPTS)),
    ];
    let shelves = table.into_iter().map(|(name, about, dir, under)| {
        Shelf::new(name, about, dir, under.map(shipped::scripts).transpose()?.unwrap_or_default())
    });
    shelves.chain([session_scripts(settings)]).collect()
}

/// Read-only, because they share a directory with the sessions, where people run `rm -r *`.
fn session_scripts(settings: &Settings) -> Result<Shelf> {
    let about = "session/, and the scripts ls, kill ID and cleanup";
    let dir = settings.config_dir().join("session-scripts");
    let shelf = Shelf::new("s", about, dir, shipped::layer(&shipped::SESSION_SCRIPTS))?;
    Ok(Shelf { files: ReadOnly::wrap(shelf.files), ..shelf })
}

/// From `NAME=DIR` arguments. All are checked before any directory is made.
pub fn named(settings: &Settings, pairs: &[String]) -> Result<Vec<Shelf>> {
    let mut wanted: Vec<(&str, PathBuf)> = Vec::new();
    for pair in pairs {
        let halves = pair.split_once('=').filter(|(name, dir)| !name.is_empty() && !dir.is_empty());
        let (name, dir) = halves.with_context(|| format!("expected NAME=DIR, not {pair:?}"))?;
        let is_fit = !name.starts_with('.') && !name.contains('/') && name.len() <= 255;
        ensure!(is_fit, "{name:?} cannot be a NAME: it has no slash, no leading dot and at most 255 bytes");
        ensure!(wanted.iter().all(|(earlier, _)| *earlier != name), "{name:?} is given twice");
        wanted.push((name, std::path::absolute(settings.expand(dir))?));
    }
    wanted.into_iter().map(|(name, dir)| Shelf::new(name, "stored files", dir, Vec::new())).collect()
}
