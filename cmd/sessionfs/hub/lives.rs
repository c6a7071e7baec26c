//! How sessions begin and end: made, killed, restored, and at last deleted.

use std::fs::{self, DirEntry, File};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agent::{Event, Setup};
use jiff::{SignedDuration, Timestamp};
use ninep::{Error, Result};

use super::{Hub, link};
use crate::session::Session;
use crate::store::{Store, VERSION};

const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);

impl Hub {
    /// A key that sorts after every one given before.
    pub fn new_key(&self) -> String {
        let mut register = self.register.lock();
        let next = register.last_made.saturating_add(SignedDuration::from_micros(1)).unwrap_or_default();
        register.last_made = Timestamp::now().max(next);
        register.last_made.strftime("%Y%m%d-%H%M%S-%6f").to_string()
    }

    /// With an empty `name`, its key is its name.
    pub fn create(
        self: &Arc<Self>,
        key: String,
        name: &str,
        parent: Option<&Session>,
        setup: Setup,
    ) -> Result<Arc<Session>> {
        let name = if name.is_empty() { key.clone() } else { name.to_owned() };
        self.check_name(&name, None)?;
        if parent.is_some_and(|parent| self.by_key(&parent.key).is_none()) {
            return Err(Error::not_found("its parent was killed"));
        }
        // Made among the killed, so that a crash leaves no half of a session.
        let mut store = Store::create(self.killed.join(&key))?;
        let parent = parent.map(|parent| parent.key.clone());
        let opening = [Event::Created { version: VERSION, name, parent }, Event::Configured(setup.into())];
        if let Err(error) = opening.iter().try_for_each(|event| store.append(event)) {
            fs::remove_dir_all(&store.dir).ok();
            return Err(Error::from(error).about("cannot write the journal"));
        }
        store.move_to(self.living.join(&key))?;
        Ok(self.admit(key, store))
    }

    /// Kills a session with its processes and children. It goes through with that even if the caller,
    /// which may be one of those processes, does not wait.
    pub async fn kill(self: &Arc<Self>, session: &Arc<Session>) -> Result<()> {
        let mut family = self.family(session);
        family.retain(|member| self.dismiss(member));
        let burials = family.into_iter().map(|member| self.clone().bury(member));
        let burials = tokio::spawn(futures_util::future::join_all(burials));
        burials.await.map_err(Error::failed)?.into_iter().collect()
    }

    async fn bury(self: Arc<Self>, session: Arc<Session>) -> Result<()> {
        let all_ended = |inner: &crate::session::Inner| {
            inner.work.iter().chain(inner.running.values()).for_each(|token| token.cancel());
            (inner.work.is_none() && inner.running.is_empty()).then_some(())
        };
        session.until(all_ended).await;
        for peer in session.summary(|it| it.peers.clone()).iter().filter_map(|key| self.by_key(key)) {
            link(&session, &peer, false).ok();
        }
        session.lock().bury();
        let grave = self.killed.join(&session.key);
        session.lock().store.move_to(grave.clone())?;
        File::open(grave)?.set_modified(SystemTime::now())?;
        let exec = self.exec(session.setup().get("exec"));
        tokio::spawn(async move { exec.forget(&session.key).await });
        Ok(())
    }

    /// Removes a session whose making was refused, so that nothing is left to restore.
    pub async fn unmake(self: &Arc<Self>, session: &Arc<Session>) -> Result<()> {
        self.kill(session).await?;
        if session.summary(|it| it.prompt.is_none()) {
            fs::remove_dir_all(session.path(""))?;
        }
        Ok(())
    }

    /// Brings back the session that last had this id.
    pub fn restore(self: &Arc<Self>, id: &str) -> Result<Arc<Session>> {
        let graves = fs::read_dir(&self.killed)?.flatten().filter_map(|entry| {
            let (key, store) = (entry.file_name().into_string().ok()?, Store::load(entry.path()).ok()?);
            let killed = entry.metadata().and_then(|it| it.modified()).ok()?;
            (key == id || store.summary.name == id).then_some((killed, key, store))
        });
        let Some((_, key, mut store)) = graves.max_by_key(|(killed, ..)| *killed) else {
            let id = text::abridged(id, 200);
            return Err(Error::not_found(format!("no session {id:?} was killed in the last week")));
        };
        store.move_to(self.living.join(&key))?;
        let session = self.admit(key, store);
        for peer in session.summary(|it| it.peers.clone()) {
            session.record(&Event::Unlinked { peer })?;
        }
        session.lock().repair()?;
        Ok(session)
    }

    /// Deletes killed sessions once their week is over, for ever.
    pub async fn sweep(self: Arc<Self>) {
        loop {
            for grave in fs::read_dir(&self.killed).into_iter().flatten().flatten() {
                let age = grave.metadata().and_then(|it| it.modified()).map(|killed| killed.elapsed());
                if matches!(age, Ok(Ok(age)) if age > KEPT) {
                    self.delete(&grave).await.ok();
                }
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    /// Its checkpoints go first, so that the next sweep can try again. Another machine may never be back,
    /// so that gets one try.
    async fn delete(&self, grave: &DirEntry) -> Result<()> {
        let key = grave.file_name().to_string_lossy().into_owned();
        for name in Store::load(grave.path()).map(|store| store.summary.trail.execs).unwrap_or_default() {
            let (exec, key) = (self.exec(&name), key.clone());
            if name.is_empty() {
                self.await_execfs().await;
                exec.discard(&key).await?;
            } else {
                tokio::spawn(async move { exec.discard(&key).await });
            }
        }
        Ok(fs::remove_dir_all(grave.path())?)
    }
}
