//! Which sessions exist, under which names and in which families, and where they are stored.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use ninep::{Error, Gate, Notes, Result};
use parking_lot::Mutex;
use session::names::{self, Names};
use session::{Event, Journal, Label, Listing, Prompt, Row};
use settings::Settings;
use tokio::sync::{OnceCell, mpsc};

use crate::live::{self, Assignment, Session, Watchers};

/// The other entries of `session/` and `s/`.
const RESERVED: [&str; 5] = ["new", "idx", "ls", "kill", "cleanup"];
const MAX_NAME: usize = 128;
const UNSTORED: &str = "cannot store the short names, so some may change at the next start";

pub struct Registry {
    /// Holds back `idx` while any session's gate does.
    pub gate: Gate,
    pub watchers: Arc<Watchers>,
    /// Where sessions are stored.
    living: PathBuf,
    /// Where killed ones wait. A new one is built there too, so that a crash leaves no half of it.
    pub killed: PathBuf,
    /// The keys of the killed sessions that are being deleted. A restore holds the lock throughout.
    pub deleting: tokio::sync::Mutex<HashSet<String>>,
    /// The unmerged work in the workspaces of killed sessions, by their tops.
    unmerged: Mutex<HashMap<PathBuf, Arc<OnceCell<Option<String>>>>>,
    runner: mpsc::UnboundedSender<Assignment>,
    notes: Arc<Notes>,
    index: Mutex<Index>,
    _lock: File,
}

struct Index {
    by_key: BTreeMap<String, Arc<Session>>,
    /// Those that have not been needed since the start, by their keys.
    unloaded: BTreeMap<String, Label>,
    /// The key of each name.
    by_name: HashMap<String, String>,
    /// The short names, of killed sessions too.
    shorts: Names,
    /// The names of the sessions that are being made.
    reserved: HashSet<String>,
    /// The keys of a parent and of its child.
    births: BTreeSet<(String, String)>,
    last_made: Timestamp,
    /// When a name last came or went.
    modified: SystemTime,
}

impl Index {
    fn is_free(&self, name: &str) -> bool {
        !name.is_empty() && !self.by_name.contains_key(name)
    }

    fn enter(&mut self, key: &str, name: String, parent: Option<String>) {
        self.births.extend(parent.map(|parent| (parent, key.to_owned())));
        self.by_name.insert(name, key.to_owned());
    }

    fn children(&self, key: String) -> Vec<String> {
        let births = self.births.range((key.clone(), String::new())..);
        births.take_while(|(parent, _)| *parent == key).map(|(_, child)| child.clone()).collect()
    }
}

/// The names of one session.
pub struct Named {
    pub key: String,
    pub id: String,
    pub short: String,
}

impl Named {
    pub fn shown(&self) -> &str {
        names::shown(&self.id, &self.short)
    }

    pub fn is(&self, text: &str) -> bool {
        [&self.key, &self.id, &self.short].iter().any(|name| *name == text)
    }
}

/// Tells whether `prefix` begins a name by which lists show a session.
pub fn begins(prefix: &str, id: &str, short: &str) -> bool {
    id.starts_with(prefix) || names::shown(id, short).starts_with(prefix)
}

/// A session's directory, read and ready to be admitted.
pub struct Loaded {
    pub journal: Journal,
    undelivered: Vec<Prompt>,
}

impl Loaded {
    /// This blocks.
    pub fn read(dir: PathBuf) -> Result<Self> {
        let journal = Journal::load(dir)?;
        Ok(Self { undelivered: live::leftovers(&journal)?, journal })
    }
}

impl From<Journal> for Loaded {
    fn from(journal: Journal) -> Self {
        Self { journal, undelivered: Vec::new() }
    }
}

impl Registry {
    /// A session that cannot be loaded or repaired is told of in `notes`.
    pub fn open(
        settings: &Settings,
        runner: mpsc::UnboundedSender<Assignment>,
        notes: Arc<Notes>,
    ) -> anyhow::Result<Self> {
        let living = settings.state_dir().join("sessions");
        let killed = settings.state_dir().join("killed");
        settings::make_private_dir(&living)?;
        settings::make_private_dir(&killed)?;
        let lock = File::open(&living)?;
        lock.try_lock().with_context(|| format!("another sessionfs is using {}", living.display()))?;
        let labels = Label::of_all(&living)?;
        let shorts = short_names(&settings.state_dir().join("names"), &labels, &killed, &notes)?;
        let index = Mutex::new(Index {
            by_key: BTreeMap::new(),
            unloaded: BTreeMap::new(),
            by_name: HashMap::new(),
            shorts,
            reserved: HashSet::new(),
            births: BTreeSet::new(),
            last_made: Timestamp::default(),
            modified: lock.metadata()?.modified()?,
        });
        let registry = Self {
            gate: Gate::default(),
            watchers: Arc::default(),
            living,
            killed,
            deleting: Default::default(),
            unmerged: Mutex::default(),
            runner,
            notes,
            index,
            _lock: lock,
        };
        for (key, label) in labels {
            let mut index = registry.index.lock();
            match label.filter(|label| index.is_free(&label.listing.id)) {
                Some(Label { listing, dirs }) => {
                    let listing = listing.named(&key, index.shorts.of(&key).unwrap_or_default());
                    index.enter(&key, listing.id.clone(), listing.parent.clone());
                    index.unloaded.insert(key, Label { listing, dirs });
                }
                None => {
                    drop(index);
                    registry.load(key);
                }
            }
        }
        Ok(registry)
    }

    /// Reads a stored session, which is quick unless its journal must be replayed.
    fn load(&self, key: String) {
        let dir = self.living.join(&key);
        let mut index = self.index.lock();
        if let Some(label) = index.unloaded.remove(&key) {
            index.by_name.remove(&label.listing.id);
        }
        drop(index);
        if let Err(error) = Loaded::read(dir.clone())
            .and_then(|loaded| repair(&self.insert(key.clone(), loaded), &self.notes))
        {
            self.notes.note("session", error.about(dir.display()));
            self.watchers.tell(&key);
        }
    }

    /// Everywhere that sessions are kept.
    pub fn dirs(&self) -> [PathBuf; 2] {
        [self.living.clone(), self.killed.clone()]
    }

    pub fn modified(&self) -> SystemTime {
        self.index.lock().modified
    }

    /// A key that sorts after every one given before.
    pub fn new_key(&self) -> String {
        let mut index = self.index.lock();
        let next = index.last_made.saturating_add(SignedDuration::from_micros(1)).unwrap_or_default();
        index.last_made = Timestamp::now().max(next);
        index.last_made.strftime("%Y%m%d-%H%M%S-%6f").to_string()
    }

    /// Brings a session from among the killed to life.
    pub fn admit(&self, key: String, mut loaded: Loaded) -> Result<Arc<Session>> {
        loaded.journal.move_to(self.living.join(&key))?;
        self.index.lock().modified = SystemTime::now();
        Ok(self.insert(key, loaded))
    }

    fn insert(&self, key: String, Loaded { journal, undelivered }: Loaded) -> Arc<Session> {
        let mut index = self.index.lock();
        let Index { shorts, by_name, .. } = &mut *index;
        let short = shorts.give(&key, |name| by_name.contains_key(name));
        if let Err(error) = shorts.save() {
            self.notes.note("session", Error::from(error).about(UNSTORED));
        }
        let (gate, watchers) = (self.gate.inner(), self.watchers.clone());
        let session =
            Session::new(key.clone(), short, journal, undelivered, gate, watchers, self.runner.clone());
        if !index.is_free(&session.name()) {
            // One that was copied in by hand, has lost its first line, or was restored after its name was taken.
            session.record(&Event::Renamed { name: key.clone() }).ok();
        }
        index.enter(&key, session.name(), session.parent.clone());
        self.watchers.tell(&key);
        index.by_key.insert(key, session.clone());
        session
    }

    /// Takes a session and its descendants out of sight and asks them to end. Gives those that were there.
    pub fn dismiss(&self, session: &Arc<Session>) -> Vec<Arc<Session>> {
        if !self.by_key(&session.key).is_some_and(|present| Arc::ptr_eq(&present, session)) {
            return Vec::new();
        }
        let family = self.family(session);
        let mut index = self.index.lock();
        index.modified = SystemTime::now();
        for member in &family {
            index.by_key.remove(&member.key);
            index.by_name.remove(&member.name());
            index.births.remove(&(member.parent.clone().unwrap_or_default(), member.key.clone()));
            member.doom();
            self.watchers.tell(&member.key);
        }
        family
    }

    /// Moves a dismissed session among the killed, once it has ended.
    pub async fn bury(&self, session: &Session) -> Result<()> {
        session.until_still().await;
        for peer in session.summary(|summary| summary.peers.clone()).iter().filter_map(|key| self.by_key(key))
        {
            link(session, &peer, false).ok();
        }
        session.setup().dirs().for_each(|dir| self.forget_unmerged(dir));
        let grave = self.killed.join(&session.key);
        session.bury(grave.clone())?;
        Ok(File::open(grave)?.set_modified(SystemTime::now())?)
    }

    /// Returns the cell that remembers the unmerged work in the workspace `top`.
    pub fn unmerged_in(&self, top: &Path) -> Arc<OnceCell<Option<String>>> {
        self.unmerged.lock().entry(top.to_owned()).or_default().clone()
    }

    /// Forgets what is known of the workspace around `dir`, since that may have changed.
    pub fn forget_unmerged(&self, dir: &Path) {
        let mut unmerged = self.unmerged.lock();
        dir.ancestors().for_each(|top| drop(unmerged.remove(top)));
    }

    /// Stops a session and its descendants, and returns once they have.
    pub async fn stop(&self, session: &Arc<Session>) {
        let family = self.family(session);
        family.iter().for_each(|member| member.interrupt());
        for member in family {
            member.until(|state| (!state.is_stopping()).then_some(())).await;
        }
    }

    pub fn by_key(&self, key: &str) -> Option<Arc<Session>> {
        if self.index.lock().unloaded.contains_key(key) {
            self.load(key.to_owned());
        }
        self.index.lock().by_key.get(key).cloned()
    }

    /// Returns the session with this id, or else with this short name.
    pub fn by_name(&self, name: &str) -> Option<Arc<Session>> {
        let key = self.index.lock().by_name.get(name).cloned();
        self.by_key(&key.or_else(|| self.key_of_short(name))?)
    }

    /// Returns the key of the session, alive or killed, that has this short name.
    pub fn key_of_short(&self, name: &str) -> Option<String> {
        self.index.lock().shorts.key(name).map(str::to_owned)
    }

    pub fn short_of(&self, key: &str) -> String {
        self.index.lock().shorts.of(key).unwrap_or_default().to_owned()
    }

    /// Frees the short name of a session that has been deleted.
    pub fn release_name(&self, key: &str) {
        self.index.lock().shorts.release(key);
    }

    /// Returns the living sessions with a name that `prefix` begins. It loads none.
    pub fn starting_with(&self, prefix: &str) -> Vec<Named> {
        let index = self.index.lock();
        let named = |(id, key): (&String, &String)| {
            let short = index.shorts.of(key).unwrap_or_default();
            begins(prefix, id, short).then(|| Named { key: key.clone(), id: id.clone(), short: short.into() })
        };
        index.by_name.iter().filter_map(named).collect()
    }

    /// Returns the rows of the sessions that are not loaded, which is far cheaper than loading them. One whose row
    /// cannot be read is loaded instead.
    pub async fn unloaded_rows(&self) -> Result<Vec<Row>> {
        let keys = Vec::from_iter(self.index.lock().unloaded.keys().cloned());
        let living = self.living.clone();
        let read =
            move || Ok(Vec::from_iter(keys.into_iter().map(|key| (Row::saved(&living.join(&key)), key))));
        let mut rows = Vec::new();
        for (row, key) in service::blocking(read).await? {
            match row {
                Some(row) => {
                    let name = names::shown(&row.id, &self.short_of(&key)).to_owned();
                    rows.push(Row { key, name, ..row });
                }
                None => drop(self.by_key(&key)),
            }
        }
        Ok(rows)
    }

    /// Calls `take` with the listing of each session, oldest first. It loads none.
    pub fn each_listing(&self, mut take: impl FnMut(&Listing)) {
        let mut loaded =
            Vec::from_iter(self.loaded().iter().map(|session| session.listing())).into_iter().peekable();
        for (key, label) in &self.index.lock().unloaded {
            while let Some(older) = loaded.next_if(|listing| listing.key < *key) {
                take(&older);
            }
            take(&label.listing);
        }
        loaded.for_each(|listing| take(&listing));
    }

    /// Loads every session, and returns them oldest first.
    pub fn all(&self) -> Vec<Arc<Session>> {
        let unloaded: Vec<_> = self.index.lock().unloaded.keys().cloned().collect();
        unloaded.into_iter().for_each(|key| self.load(key));
        self.loaded()
    }

    /// Those that have been needed since the start. Any other has nothing under way, and nothing in doubt.
    pub fn loaded(&self) -> Vec<Arc<Session>> {
        self.index.lock().by_key.values().cloned().collect()
    }

    /// Calls `take` with each session's key, and each of its [`session::Setup::dirs`].
    pub fn each_dir(&self, mut take: impl FnMut(&str, &Path)) {
        for session in self.loaded() {
            session.setup().dirs().for_each(|dir| take(&session.key, dir));
        }
        for (key, label) in &self.index.lock().unloaded {
            label.dirs.iter().for_each(|dir| take(key, dir));
        }
    }

    /// `session`, then its children, and theirs.
    pub fn family(&self, session: &Arc<Session>) -> Vec<Arc<Session>> {
        let mut family = vec![session.clone()];
        for next in 0.. {
            let Some(key) = family.get(next).map(|parent| parent.key.clone()) else { break };
            let children = self.index.lock().children(key);
            family.extend(children.iter().filter_map(|child| self.by_key(child)));
        }
        family
    }

    /// `session`, then its parent, and so on up.
    pub fn lineage(&self, session: &Arc<Session>) -> impl Iterator<Item = Arc<Session>> + use<'_> {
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
        if is_taken || RESERVED.contains(&name) || self.index.lock().reserved.contains(name) {
            Err(in_use(name))
        } else {
            Ok(())
        }
    }

    /// Keeps `name` for a session that is being made, until the result is dropped.
    pub fn reserve(&self, name: &str) -> Result<Reservation<'_>> {
        self.check_name(name, None)?;
        self.index.lock().reserved.insert(name.to_owned());
        Ok(Reservation { registry: self, name: name.to_owned() })
    }

    pub fn rename(&self, session: &Arc<Session>, name: &str) -> Result<()> {
        self.check_name(name, Some(session))?;
        let old = session.name();
        if old != name && self.by_key(&session.key).is_some() {
            session.record(&Event::Renamed { name: name.to_owned() })?;
            let mut index = self.index.lock();
            index.modified = SystemTime::now();
            index.by_name.remove(&old);
            index.by_name.insert(name.to_owned(), session.key.clone());
        }
        Ok(())
    }
}

/// Reads the short names from `file`, and gives one to each stored session that has none.
fn short_names(
    file: &Path,
    living: &[(String, Option<Label>)],
    killed: &Path,
    notes: &Notes,
) -> std::io::Result<Names> {
    let killed = fs::read_dir(killed)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let killed = killed.collect::<std::io::Result<Vec<_>>>()?;
    let keys = Vec::from_iter(living.iter().map(|(key, _)| key).chain(&killed).map(String::as_str));
    let ids = std::cell::LazyCell::new(|| {
        HashSet::<&str>::from_iter(living.iter().filter_map(|(_, label)| Some(&*label.as_ref()?.listing.id)))
    });
    let (names, stored) = Names::open(file, &keys, |name| ids.contains(name));
    if let Err(error) = stored {
        notes.note("session", Error::from(error).about(file.display()).about(UNSTORED));
    }
    Ok(names)
}

pub struct Reservation<'a> {
    registry: &'a Registry,
    name: String,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.registry.index.lock().reserved.remove(&self.name);
    }
}

pub fn in_use(name: &str) -> Error {
    Error::exists(format!("the name {name} is in use"))
}

/// Repairs a session that has just been loaded, and notes any damage that it was found with.
pub fn repair(session: &Session, notes: &Notes) -> Result<()> {
    if let Some(Event::Notice { text, .. }) = session.summary(|summary| summary.damage_report()).first() {
        notes.note(&format!("session/{}", session.name()), text);
    }
    session.repair()
}

/// Links or unlinks two sessions, both ways.
pub fn link(one: &Session, other: &Session, linked: bool) -> Result<()> {
    for (session, peer) in [(one, other.key.clone()), (other, one.key.clone())] {
        if session.summary(|summary| summary.peers.contains(&peer)) != linked {
            session.record(&if linked { Event::Linked { peer } } else { Event::Unlinked { peer } })?;
        }
    }
    Ok(())
}
