//! A session's settings, and what other servers made of them.

use std::collections::BTreeSet;

use config::{Config, Key, Layers, Place, Values};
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
        }
    }
}

impl Setup {
    pub fn config(&self) -> &Config {
        &self.config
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
}

impl From<Setup> for Stored {
    fn from(Setup { layers, config, place, bound, writable, view }: Setup) -> Self {
        let cfg = config.values().clone();
        Self { cfg, layers: Some(layers), from_agent: Values::default(), place, bound, writable, view }
    }
}

impl TryFrom<Stored> for Setup {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        let Stored { cfg, layers, from_agent, place, bound, writable, view } = stored;
        let layers = layers.unwrap_or_else(|| layers_of(&cfg, from_agent));
        let config = layers.resolve();
        if *config.values() != cfg {
            return Err("cfg is not what its layers come to");
        }
        Ok(Self { layers, config, place, bound, writable, view })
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
    /// The entries of a named view's root, when it was set.
    pub entries: Vec<String>,
    /// The MCP servers whose tools it has.
    pub mcp: BTreeSet<String>,
}

impl ViewChoice {
    pub fn script(&self) -> &str {
        self.name.as_deref().unwrap_or("default")
    }

    /// Whether `path` is known to lead nowhere.
    pub fn lacks(&self, path: &str) -> bool {
        let top = path.split('/').next().unwrap_or(path);
        self.name.is_some() && !self.entries.iter().any(|entry| entry == top)
    }
}
