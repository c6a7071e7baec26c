//! What all sessions share: the other servers, and the register of who exists under which name.

mod fork;
mod lives;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent::Event;
use anyhow::Context;
use job::Exec;
use ninep::{Error, Files, Gate, NodeRef, Notes, Result};
use parking_lot::Mutex;
use settings::Settings;

use crate::session::Session;
use crate::store::Store;
use crate::transcripts::Transcripts;
use crate::turn::checkpoint;

/// The other entries of `session/` and `s/`.
const RESERVED: [&str; 5] = ["new", "idx", "ls", "kill", "cleanup"];
const MAX_NAME: usize = 128;
const EXECFS_START: Duration = Duration::from_secs(10);

pub struct Hub {
    pub settings: Settings,
    pub mount: Option<PathBuf>,
    pub transcripts: Transcripts,
    pub notes: Notes,
    /// Attached in each session's own name.
    pub mcpfs: Arc<ninep::Link>,
    /// Holds back `idx` while any session's gate does.
    pub gate: Gate,
    /// Where sessions are stored, and where killed ones wait.
    living: PathBuf,
    killed: PathBuf,
    servers: Mutex<HashMap<String, NodeRef>>,
    register: Mutex<Register>,
    _lock: File,
}

#[derive(Default)]
struct Register {
    by_key: BTreeMap<String, Arc<Session>>,
    by_name: HashMap<String, Arc<Session>>,
    /// The keys of a parent and of its child.
    births: BTreeSet<(String, String)>,
    last_made: jiff::Timestamp,
}

impl Hub {
    pub fn open(settings: Settings, mount: Option<PathBuf>) -> anyhow::Result<Arc<Self>> {
        let (living, killed) = (settings.state_dir().join("sessions"), settings.state_dir().join("killed"));
        settings::make_private_dir(&living)?;
        settings::make_private_dir(&killed)?;
        let lock = File::open(&living)?;
        lock.try_lock().with_context(|| format!("another sessionfs is using {}", living.display()))?;
        let transcripts = Transcripts::open(&settings)?;
        let (notes, gate, servers, register) = Default::default();
        let hub = Arc::new(Self {
            mcpfs: ninep::Link::unix(settings.socket("mcpfs")),
            settings,
            mount,
            transcripts,
            notes,
            gate,
            living,
            killed,
            servers,
            register,
            _lock: lock,
        });
        for entry in fs::read_dir(&hub.living)? {
            let entry = entry?;
            let key = entry.file_name().to_string_lossy().into_owned();
            if let Err(error) = hub.load(key, entry.path()) {
                hub.notes.note("session", error.about(entry.path().display()));
            }
        }
        Ok(hub)
    }

    fn load(self: &Arc<Self>, key: String, dir: PathBuf) -> Result<()> {
        let silence = fs::metadata(dir.join("journal"))?.modified()?.elapsed().unwrap_or_default();
        let session = self.admit(key, Store::load(dir)?);
        let mut inner = session.lock();
        inner.repair().inspect_err(|error| inner.fault = Some(error.clone()))?;
        checkpoint::expire(&mut inner, silence)
    }

    /// Everywhere that sessions are kept.
    pub fn dirs(&self) -> [PathBuf; 2] {
        [self.living.clone(), self.killed.clone()]
    }

    /// The root of the server posted as `name`.
    pub fn server(&self, name: &str) -> NodeRef {
        let mut servers = self.servers.lock();
        servers.entry(name.to_owned()).or_insert_with(|| service::connect(&self.settings, name)).clone()
    }

    /// What runs commands for a session whose `exec` key has this value.
    pub fn exec(&self, name: &str) -> Exec {
        Exec::new(self.server(if name.is_empty() { "execfs" } else { name }))
    }

    /// The servers start side by side, so work that is due at the start gives execfs a while to listen.
    pub async fn await_execfs(&self) {
        let listens = async {
            while self.server("execfs").read(".help").await.is_err() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(EXECFS_START, listens).await.ok();
    }

    fn admit(self: &Arc<Self>, key: String, store: Store) -> Arc<Session> {
        let session = Session::new(self.clone(), key.clone(), store);
        let mut register = self.register.lock();
        if register.by_name.contains_key(&session.name()) {
            // A directory copied in by hand, or a restored session whose name has been taken since.
            session.record(&Event::Renamed { name: key.clone() }).ok();
        }
        register.births.extend(session.parent.clone().map(|parent| (parent, key.clone())));
        register.by_name.insert(session.name(), session.clone());
        register.by_key.insert(key, session.clone());
        session
    }

    /// Says whether it was there.
    fn dismiss(&self, session: &Session) -> bool {
        let mut register = self.register.lock();
        let was_there = register.by_key.remove(&session.key).is_some();
        if was_there {
            register.by_name.remove(&session.name());
            register.births.remove(&(session.parent.clone().unwrap_or_default(), session.key.clone()));
        }
        was_there
    }

    pub fn by_key(&self, key: &str) -> Option<Arc<Session>> {
        self.register.lock().by_key.get(key).cloned()
    }

    pub fn by_name(&self, name: &str) -> Option<Arc<Session>> {
        self.register.lock().by_name.get(name).cloned()
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<Arc<Session>> {
        self.register.lock().by_key.values().cloned().collect()
    }

    /// `session`, then its children, and theirs.
    pub fn family(&self, session: &Arc<Session>) -> Vec<Arc<Session>> {
        let register = self.register.lock();
        let mut family = vec![session.clone()];
        for next in 0.. {
            let Some(key) = family.get(next).map(|parent| parent.key.clone()) else { break };
            let births = register.births.range((key.clone(), String::new())..);
            let children = births.take_while(|(parent, _)| *parent == key);
            family.extend(children.filter_map(|(_, child)| register.by_key.get(child).cloned()));
        }
        family
    }

    /// `session`, then its parent, and so on up.
    pub fn lineage(&self, session: &Arc<Session>) -> impl Iterator<Item = Arc<Session>> {
        std::iter::successors(Some(session.clone()), |child| self.by_key(child.parent.as_ref()?))
    }

    /// Whether `name` is fit for `session`, or with none for a new one.
    pub fn check_name(&self, name: &str, session: Option<&Session>) -> Result<()> {
        let is_plain = text::escaped(name) == name && name.trim() == name && !name.contains('/');
        if name.is_empty() || name.len() > MAX_NAME || name.starts_with(['.', '-']) || !is_plain {
            return Err(Error::invalid(format!(
                "{:?} cannot be a name: it has 1 to {MAX_NAME} bytes, no slash, backslash or control \
                 character, and no leading dot or dash",
                text::abridged(name, 200)
            )));
        }
        let holder = self.by_name(name).or_else(|| self.by_key(name));
        let is_taken = holder.is_some_and(|holder| session.is_none_or(|session| session.key != holder.key));
        if is_taken || RESERVED.contains(&name) {
            return Err(Error::exists(format!("the name {name} is in use")));
        }
        Ok(())
    }

    pub fn rename(&self, session: &Arc<Session>, name: &str) -> Result<()> {
        self.check_name(name, Some(session))?;
        let old = session.name();
        if old != name && self.by_key(&session.key).is_some() {
            session.record(&Event::Renamed { name: name.to_owned() })?;
            let mut register = self.register.lock();
            register.by_name.remove(&old);
            register.by_name.insert(name.to_owned(), session.clone());
        }
        Ok(())
    }
}

/// Links or unlinks two sessions, both ways.
pub fn link(one: &Session, other: &Session, linked: bool) -> Result<()> {
    for (session, peer) in [(one, other.key.clone()), (other, one.key.clone())] {
        if session.summary(|it| it.peers.contains(&peer)) != linked {
            session.record(&if linked { Event::Linked { peer } } else { Event::Unlinked { peer } })?;
        }
    }
    Ok(())
}
