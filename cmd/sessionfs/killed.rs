//! The sessions that have been killed: listing them, and deleting them once their week is over. One whose workspace
//! has unmerged work is never deleted by time.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use config::Exec;
use ninep::{Error, Result};
use session::{Journal, Label, Listing, Setup, Summary};

use crate::hub::Hub;
use crate::registry::{self, Loaded, Named};
use crate::sandbox::Owner;
use crate::workspace::{self, Unmerged};

const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// How soon a sweep is tried again that found execfs down.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// A restore waits for the sweep to clear up after at most this many sessions.
const STEP: usize = 25;

/// The directory of a killed session.
#[derive(Clone)]
struct Entry {
    key: String,
    dir: PathBuf,
    killed: SystemTime,
}

/// A killed session whose journal has been read.
pub struct Killed {
    entry: Entry,
    pub summary: Summary,
    /// When its journal was last written.
    modified: SystemTime,
}

impl Entry {
    /// Lists `dir`, the last to be killed first. This blocks.
    fn all(dir: &Path) -> Result<Vec<Self>> {
        let entry = |found: fs::DirEntry| {
            let killed = found.metadata().and_then(|about| about.modified()).ok()?;
            Some(Self { key: found.file_name().into_string().ok()?, dir: found.path(), killed })
        };
        let mut all = Vec::from_iter(fs::read_dir(dir)?.flatten().filter_map(entry));
        all.sort_by(|one, other| (other.killed, &other.key).cmp(&(one.killed, &one.key)));
        Ok(all)
    }

    fn is_expired(&self) -> bool {
        self.killed.elapsed().is_ok_and(|age| age > KEPT)
    }

    /// Tells whether its week is over and it has no workspace, so that it counts as deleted before the sweep comes to
    /// it. This blocks, but seldom reads more than a line.
    fn is_due(&self) -> bool {
        let replayed = || Some(self.read()?.summary.setup.at_home().workspace.is_some());
        self.is_expired()
            && Label::read(&self.dir).map(|label| label.has_workspace()).or_else(replayed) != Some(true)
    }

    /// Returns nothing if the journal cannot be read, since there is then no session to show. This blocks.
    fn read(&self) -> Option<Killed> {
        let modified = self.dir.join("journal").metadata().and_then(|about| about.modified()).ok()?;
        Some(Killed { entry: self.clone(), summary: Journal::peek(&self.dir).ok()?, modified })
    }
}

impl Killed {
    pub fn key(&self) -> &str {
        &self.entry.key
    }

    pub fn listing(&self, hub: &Hub) -> Listing {
        Listing::new(&self.summary, Listing::ENDED.into(), self.modified)
            .named(self.key(), &hub.registry.short_of(self.key()))
    }
}

/// Returns the sessions that can be restored, the last to be killed first.
pub async fn all(hub: &Hub) -> Result<Vec<Killed>> {
    let dir = hub.registry.killed.clone();
    let read = move || {
        Ok(Vec::from_iter(Entry::all(&dir)?.iter().filter(|entry| !entry.is_due()).filter_map(Entry::read)))
    };
    let mut all = service::blocking(read).await?;
    let deleting = hub.registry.deleting.lock().await;
    all.retain(|killed| !deleting.contains(killed.key()));
    Ok(all)
}

/// Loads the session in `dir` that last had this id, unless it is among those `deleting`. This blocks.
pub fn load(dir: &Path, id: &str, deleting: &HashSet<String>) -> Result<(String, Loaded)> {
    let mut entries = Entry::all(dir)?;
    entries.retain(|entry| !deleting.contains(&entry.key));
    entries.sort_by_key(|entry| entry.key != id);
    let has_id = |entry: &Entry| {
        !entry.is_due() && (entry.key == id || entry.read().is_some_and(|killed| killed.summary.name == id))
    };
    let Some(Entry { key, dir, .. }) = entries.into_iter().find(has_id) else {
        return Err(no_session(id));
    };
    Ok((key, Loaded::read(dir)?))
}

pub fn no_session(name: &str) -> Error {
    let name = text::escaped(&text::abridged(name, 200));
    Error::unknown(format!("there is no session {name}; ollie ls --all lists them"))
}

/// Returns the key for `name` if that is a short name, and otherwise `name`.
pub fn key_or_id(hub: &Hub, name: &str) -> String {
    let key = hub.registry.key_of_short(name).filter(|key| hub.registry.by_key(key).is_none());
    key.unwrap_or_else(|| name.to_owned())
}

/// Returns the sessions that can be restored and that `text` names, whole or by a prefix, the last to be killed first.
pub async fn named(hub: &Arc<Hub>, text: &str) -> Result<Vec<Named>> {
    let (shared, text, key) = (hub.clone(), text.to_owned(), key_or_id(hub, text));
    let read = move || {
        let mut entries = Entry::all(&shared.registry.killed)?;
        // A key or a short name spares reading the others.
        if entries.iter().any(|entry| entry.key == key) {
            entries.retain(|entry| entry.key == key);
        }
        let named = |entry: Entry| {
            let id = Label::read(&entry.dir)
                .map(|label| label.listing.id)
                .or_else(|| Some(entry.read()?.summary.name))?;
            let named = Named { short: shared.registry.short_of(&entry.key), key: entry.key.clone(), id };
            let fits = named.is(&text) || registry::begins(&text, &named.id, &named.short);
            (fits && !entry.is_due()).then_some(named)
        };
        Ok(Vec::from_iter(entries.into_iter().filter_map(named)))
    };
    let mut found = service::blocking(read).await?;
    let deleting = hub.registry.deleting.lock().await;
    found.retain(|named| !deleting.contains(&named.key));
    Ok(found)
}

/// Names the unmerged work of a killed session. The answer is remembered until a session has worked there again.
pub async fn unmerged(hub: &Hub, killed: &Killed) -> Result<Option<String>> {
    let setup = &killed.summary.setup;
    let Some(own) = &setup.at_home().workspace else { return Ok(None) };
    let ask = || workspace::unmerged(Owner::new(hub, killed.key(), None), setup);
    hub.registry.unmerged_in(&own.copy.cwd).get_or_try_init(ask).await.cloned()
}

/// Returns those of `owners` in whose own directory no session works.
pub fn unused<'a>(hub: &Hub, mut owners: BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    hub.registry.each_dir(|_, dir| {
        dir.file_name().and_then(|name| name.to_str()).map(|name| owners.remove(name));
    });
    owners
}

/// Clears up after killed sessions, and deletes them once their week is over, for ever.
pub async fn sweep(hub: Arc<Hub>) {
    loop {
        let pause = match sweep_once(&hub).await {
            // muxfs shows a server that is down in `errors` for as long as that lasts.
            Err(error) if error.errno == libc::ENOTCONN => RETRY_AFTER,
            Err(error) => {
                hub.notes.note("session", error.about("cannot clear up after killed sessions"));
                SWEEP_EVERY
            }
            Ok(()) => SWEEP_EVERY,
        };
        hub.registry.deleting.lock().await.clear();
        tokio::time::sleep(pause).await;
    }
}

async fn sweep_once(hub: &Hub) -> Result<()> {
    let dir = hub.registry.killed.clone();
    let entries = service::blocking(move || Entry::all(&dir)).await?;
    if entries.is_empty() {
        return Ok(());
    }
    hub.servers.await_execfs().await;
    let execfs = hub.servers.execfs(&Exec::Local);
    let mut outcome = Ok(());
    for step in entries.chunks(STEP) {
        let _no_restore = hub.registry.deleting.lock().await;
        let keys = step.iter().map(|entry| &*entry.key);
        let keys = keys.filter(|key| job::is_owner(key) && hub.registry.by_key(key).is_none());
        outcome = outcome.and(execfs.forget(keys.clone(), unused(hub, keys.collect())).await);
    }
    if !entries.iter().any(Entry::is_expired) {
        return outcome;
    }
    let read = move || Ok(Vec::from_iter(entries.into_iter().map(|entry| (entry.read(), entry))));
    let read = service::blocking(read).await?;
    let kept = kept(hub, Vec::from_iter(read.iter().flat_map(|(killed, _)| killed))).await;
    let due =
        Vec::from_iter(read.iter().filter(|(_, entry)| entry.is_expired() && !kept.contains(&*entry.key)));
    for step in due.chunks(STEP) {
        outcome = outcome.and(delete(hub, step).await);
    }
    outcome.and(execfs.collect().await)
}

/// Returns the keys of those that stay: each whose week is not over, each with unmerged work, and each in whose
/// workspace a session that stays works or merges.
async fn kept<'a>(hub: &Hub, all: Vec<&'a Killed>) -> HashSet<&'a str> {
    let mut needed = HashSet::new();
    hub.registry.each_dir(|_, dir| needed.extend(dir.ancestors().map(Path::to_owned)));
    let mut staying = Vec::new();
    let mut others = Vec::new();
    for killed in all {
        let stays = !killed.entry.is_expired() || has_work(hub, killed).await;
        if stays { staying.push(killed) } else { others.push(killed) }
    }
    let mut kept = HashSet::new();
    loop {
        for killed in staying {
            kept.insert(killed.key());
            needed.extend(killed.summary.setup.dirs().flat_map(Path::ancestors).map(Path::to_owned));
        }
        let is_needed =
            |setup: &Setup| setup.workspace.as_ref().is_some_and(|own| needed.contains(&own.copy.cwd));
        staying = Vec::from_iter(others.extract_if(.., |killed| is_needed(&killed.summary.setup)));
        if staying.is_empty() {
            return kept;
        }
    }
}

/// A workspace that cannot be asked counts as having work, and `index.unmerged` gives the cause.
async fn has_work(hub: &Hub, killed: &Killed) -> bool {
    let Some(own) = &killed.summary.setup.at_home().workspace else { return false };
    // A person may have edited the copy since it was found to have none.
    if hub.registry.unmerged_in(&own.copy.cwd).get() == Some(&None) {
        hub.registry.forget_unmerged(&own.copy.cwd);
    }
    !matches!(unmerged(hub, killed).await, Ok(None))
}

/// Deletes those that have not been restored meanwhile. Their journals go last, so that the next sweep can try again.
async fn delete(hub: &Hub, due: &[&(Option<Killed>, Entry)]) -> Result<()> {
    let mut deleting = hub.registry.deleting.lock().await;
    let is_untouched =
        |entry: &Entry| entry.dir.metadata().and_then(|about| about.modified()).ok() == Some(entry.killed);
    let due = Vec::from_iter(due.iter().filter(|(_, entry)| is_untouched(entry)));
    deleting.extend(due.iter().map(|(_, entry)| entry.key.clone()));
    drop(deleting);

    let mut outcome = Ok(());
    let mut cleared = Vec::new();
    for (killed, entry) in due {
        match async { clear(hub, killed.as_ref()?).await.err() }.await {
            Some(error) => outcome = Err(error.about(&entry.key)),
            None => cleared.push(entry.clone()),
        }
    }
    let owners = cleared.iter().map(|entry| &*entry.key).filter(|key| job::is_owner(key));
    hub.servers.execfs(&Exec::Local).release(owners).await?;
    cleared.iter().for_each(|entry| hub.registry.release_name(&entry.key));
    service::blocking(move || Ok(cleared.iter().try_for_each(|entry| fs::remove_dir_all(&entry.dir))?))
        .await?;
    outcome
}

/// Removes its workspace, and its checkpoints on other machines. Those may never be back, so each gets one try.
async fn clear(hub: &Hub, killed: &Killed) -> Result<()> {
    let Summary { setup, checkpoints, .. } = &killed.summary;
    workspace::retire(Owner::new(hub, killed.key(), None), setup, Unmerged::Discard).await?;
    for exec in checkpoints.execs.iter().filter(|exec| **exec != Exec::Local && !exec.is_launched()) {
        let (execfs, key) = (hub.servers.execfs(exec), killed.key().to_owned());
        tokio::spawn(async move { execfs.discard(&key).await });
    }
    Ok(())
}
