//! A session's settings, and what other servers made of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use config::{Config, Key, Layers, Place, Values};
use rights::Grant;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Setup {
    layers: Layers,
    /// Always what `layers` resolve to.
    config: Config,
    pub place: Place,
    /// The directory that a person gave. An agent may move the cwd within it.
    pub bound: Place,
    /// Its profile lets tools change the cwd.
    pub writable: bool,
    pub view: ViewChoice,
    pub grants: Grants,
    pub workspace: Option<Workspace>,
    /// The directories that the one it works in is a copy of, the user's own first.
    pub copied_from: Vec<PathBuf>,
}

/// A session's private copy of a project. Each place is that of a whole tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub copy: Place,
    /// What `merge` writes to.
    pub origin: Place,
}

impl Default for Setup {
    fn default() -> Self {
        let layers = Layers::default();
        Self {
            config: layers.resolve(),
            layers,
            place: Place::default(),
            bound: Place::default(),
            writable: false,
            view: ViewChoice::default(),
            grants: Grants::default(),
            workspace: None,
            copied_from: Vec::new(),
        }
    }
}

impl Setup {
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The user's directory, for which checkpoints, transcripts and grants are kept.
    pub fn project(&self) -> &Path {
        self.copied_from.first().map_or(self.bound.root(), |it| it)
    }

    /// The directories that must stay while it lives: the one it was given, and the one it merges into.
    pub fn dirs(&self) -> impl Iterator<Item = &Path> {
        [&self.bound].into_iter().chain(self.workspace.as_ref().map(|it| &it.origin)).map(|it| &*it.cwd)
    }

    /// For a session that works in this one's directory, which is not its own.
    pub fn share_workspace(&mut self) {
        self.workspace = None;
        if self.config.has_workspace {
            self.update(|layers| layers.session.set(Key::Workspace, ""));
        }
    }

    pub fn layers(&self) -> &Layers {
        &self.layers
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Layers)) {
        change(&mut self.layers);
        self.config = self.layers.resolve();
    }
}

/// The fields of a `configured` event. None has a default that would widen a right.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// The keys that have a value, for whoever reads events.
    cfg: Values,
    layers: Option<Layers>,
    /// In a line that has no layers, the values that came from the agent file.
    #[serde(default, skip_serializing)]
    from_agent: Values,
    place: Place,
    bound: Place,
    writable: bool,
    view: ViewChoice,
    #[serde(default, skip_serializing_if = "Grants::is_empty")]
    grants: Grants,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    workspace: Option<Workspace>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    copied_from: Vec<PathBuf>,
}

impl From<Setup> for Stored {
    fn from(
        Setup { layers, config, place, bound, writable, view, grants, workspace, copied_from }: Setup,
    ) -> Self {
        let cfg = config.values().clone();
        Self {
            cfg,
            layers: Some(layers),
            from_agent: Values::default(),
            place,
            bound,
            writable,
            view,
            grants,
            workspace,
            copied_from,
        }
    }
}

impl TryFrom<Stored> for Setup {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        let Stored { cfg, layers, from_agent, place, bound, writable, view, grants, workspace, copied_from } =
            stored;
        let layers = layers.unwrap_or_else(|| layers_of(&cfg, from_agent));
        let config = layers.resolve();
        if *config.values() != cfg {
            return Err("cfg is not what its layers come to");
        }
        Ok(Self { layers, config, place, bound, writable, view, grants, workspace, copied_from })
    }
}

/// Whatever differs from the agent file counts as written to the session.
fn layers_of(cfg: &Values, agent: Values) -> Layers {
    let differs = |key: &Key| cfg.get(*key) != agent.get(*key);
    let written = Key::ALL.iter().copied().filter(differs);
    let session = written.map(|key| (key, cfg.get(key).unwrap_or_default())).collect();
    Layers { agent, session, ..Layers::default() }
}

/// The namespace that a session's tools get. It is no key of `cfg`: only an agent file names one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ViewChoice {
    /// Of its bind script, unless that is the default one.
    pub name: Option<String>,
    /// Journals hold it, and nothing reads it.
    #[serde(default, skip_serializing)]
    entries: serde::de::IgnoredAny,
    /// The MCP servers whose tools it has.
    pub mcp: BTreeSet<String>,
}

impl ViewChoice {
    pub fn script(&self) -> &str {
        self.name.as_deref().unwrap_or("default")
    }

    pub fn named(name: Option<&str>) -> Self {
        Self { name: name.map(Into::into), ..Self::default() }
    }
}

/// A session's own part in its grants. The rest comes from its parent, or else is remembered for its project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    /// By a person, and whatever is hidden.
    pub given: Vec<Grant>,
    pub of_agent: Vec<Grant>,
    /// What its parent has cut out of a wider grant for it. These last as long as the parent's do.
    pub narrowed: Vec<Grant>,
    /// What it would have otherwise.
    pub dropped: Vec<Grant>,
}

impl Grants {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// All that it has, if it `inherits` these. Inherited rights to write need a profile that can.
    pub fn resolve(&self, inherits: &[Grant], is_writable: bool) -> Vec<Grant> {
        let narrowed = self.narrowed.iter().filter(|it| it.is_covered(inherits));
        let inherited = inherits.iter().filter(|it| !self.dropped.contains(it)).chain(narrowed).map(
            |grant| match grant {
                Grant::Write(path) if !is_writable => Grant::Read(path.clone()),
                _ => grant.clone(),
            },
        );
        let own = self.of_agent.iter().filter(|it| !self.dropped.contains(it)).chain(&self.given).cloned();
        let mut seen = BTreeSet::new();
        inherited.chain(own).filter(|grant| seen.insert(grant.clone())).collect()
    }

    pub fn give(&mut self, grant: Grant) {
        self.dropped.retain(|it| *it != grant);
        if !self.given.contains(&grant) {
            self.given.push(grant);
        }
    }

    /// What it `inherits` must be noted as dropped. What it was given can simply go.
    pub fn take_back(&mut self, grant: &Grant, inherits: &[Grant]) {
        self.given.retain(|it| it != grant);
        self.narrowed.retain(|it| it != grant);
        // A right to write may have reached it as one to read.
        let wider = if let Grant::Read(path) = grant { Some(Grant::Write(path.clone())) } else { None };
        for grant in [grant.clone()].into_iter().chain(wider) {
            if (inherits.contains(&grant) || self.of_agent.contains(&grant)) && !self.dropped.contains(&grant)
            {
                self.dropped.push(grant);
            }
        }
    }

    /// For a child of a session that has `all`. What is hidden stays so even if the child outlives its parent.
    pub fn for_child(all: &[Grant]) -> Self {
        Self { given: all.iter().filter(|it| !it.widens()).cloned().collect(), ..Self::default() }
    }
}
