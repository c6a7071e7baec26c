//! The servers that `mcp.json` names now. It is read at each use, so an edit needs no restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use job::Execfs;
use ninep::Notes;
use parking_lot::Mutex;
use settings::Settings;

use crate::config::{self, Entries};
use crate::courier::Courier;
use crate::server::Server;

#[derive(Clone)]
pub enum Entry {
    Enabled(Arc<Server>),
    Disabled,
    Invalid(String),
}

#[derive(Clone, Default)]
pub struct Roster {
    pub entries: BTreeMap<String, Entry>,
    /// Why the file as a whole cannot be read. The entries are then the last that could.
    pub fault: Option<String>,
}

pub struct Registry {
    settings: Settings,
    pub exec: Execfs,
    pub projects: crate::projects::Projects,
    courier: Mutex<Courier>,
    pub notes: Arc<Notes>,
    /// The file's text when it was last read, and what that came to.
    last: Mutex<(Result<String, String>, Arc<Roster>)>,
}

impl Registry {
    pub fn new(settings: Settings, courier: Courier) -> Self {
        let exec = Execfs::new(service::connect(&settings, "execfs"));
        Self {
            settings,
            exec,
            projects: Default::default(),
            courier: courier.into(),
            notes: Arc::default(),
            last: Mutex::new((Ok(String::new()), Arc::default())),
        }
    }

    pub fn current(&self) -> Arc<Roster> {
        let text = self.courier.lock().read().map_err(|error| format!("mcp.json: {error}"));
        let mut last = self.last.lock();
        if text != last.0 {
            let roster = match text.clone().and_then(|text| config::parse(&text, &self.settings)) {
                Ok(entries) => self.succeed(&last.1, entries),
                Err(fault) => {
                    self.notes.note("mcp", &fault);
                    Roster { entries: last.1.entries.clone(), fault: Some(fault) }
                }
            };
            *last = (text, Arc::new(roster));
        }
        last.1.clone()
    }

    /// Keeps the servers whose entries are as they were, stops the rest, and starts the new.
    fn succeed(&self, old: &Roster, entries: Entries) -> Roster {
        let mut old = old.entries.clone();
        let mut new = Roster::default();
        for (name, spec) in entries {
            let entry = match (spec, old.get(&name).cloned()) {
                (Ok(Some(spec)), Some(Entry::Enabled(server))) if server.vitals.spec == spec => {
                    old.remove(&name);
                    Entry::Enabled(server)
                }
                (Ok(Some(spec)), _) => Entry::Enabled(Server::start(&name, spec, &self.exec, &self.notes)),
                (Ok(None), _) => Entry::Disabled,
                (Err(fault), _) => {
                    self.notes.note("mcp", format!("{name}: {fault}"));
                    Entry::Invalid(fault)
                }
            };
            new.entries.insert(name, entry);
        }
        for entry in old.into_values() {
            if let Entry::Enabled(server) = entry {
                server.retired.cancel();
            }
        }
        new
    }
}
