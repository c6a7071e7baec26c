//! Making the directory that a session works in agree with its key `workspace`.

use std::path::Path;
use std::sync::Arc;

use config::Key;
use job::{Execfs, Place, Resolve};
use ninep::{Error, Notes, Result};
use session::{Setup, Workspace};
use store::order::Order;

use crate::hub::Hub;
use crate::resolver;
use crate::sandbox::Owner;

/// Takes a session from its settings `old` to `new`, whose cwd this may move into a workspace or out
/// of one. Gives what the person should be told.
pub async fn realize(owner: Owner<'_>, old: &Setup, new: &mut Setup) -> Result<Vec<String>> {
    let Owner { hub, key, .. } = owner;
    let is_wanted = new.config().has_workspace;
    let mut notes = Vec::new();
    if let Some(own) = &old.workspace {
        let is_near =
            |dir: &Place| new.bound.cwd.starts_with(&dir.cwd) && new.config().exec == old.config().exec;
        let [is_inside, is_at_origin] = [&own.copy, &own.origin].map(is_near);
        if is_wanted && (is_inside || is_at_origin) {
            new.workspace = Some(own.clone());
            new.copied_from.clone_from(&old.copied_from);
            return if is_inside { Ok(()) } else { relocate(hub, new, &own.origin.cwd, &own.copy.cwd).await }
                .map(|()| Vec::new());
        }
        if is_inside {
            relocate(hub, new, &own.copy.cwd, &own.origin.cwd).await?;
        }
        require_still(hub, key)?;
        notes = retire(owner, old, Unmerged::Refuse)
            .await
            .map_err(|error| error.about("cannot leave the workspace"))?;
        new.copied_from =
            old.copied_from.iter().take_while(|dir| **dir != own.origin.cwd && is_inside).cloned().collect();
    } else if !new.bound.cwd.starts_with(old.bound.root()) {
        new.copied_from.clear();
    }
    new.workspace = None;
    if is_wanted {
        require_still(hub, key)?;
        notes.extend(make(owner, new, None).await?);
    }
    Ok(notes)
}

fn require_still(hub: &Hub, key: &str) -> Result<()> {
    let is_busy = hub
        .registry
        .by_key(key)
        .is_some_and(|session| session.look(|state| state.is_working() || state.running().len() > 0));
    if is_busy {
        Err(Error::busy("a session changes its workspace only while it is idle and runs no command"))
    } else {
        Ok(())
    }
}

/// Copies the directory of `setup`. The copy of the workspace of the session `like` merges where that does.
pub async fn make(owner: Owner<'_>, setup: &mut Setup, like: Option<&str>) -> Result<Vec<String>> {
    let hub = owner.hub;
    // What the project hides is not to be copied.
    let resolved = resolver::resolve(owner, setup).await.and_then(|resolution| resolution.require_rules());
    resolved.map_err(|error| error.about("cannot make a workspace"))?;
    let execfs = hub.servers.execfs(&setup.config().exec);
    let sibling = setup.workspace.take().filter(|_| like.is_some());
    let source = sibling.as_ref().map_or(setup.bound.whole(), |sibling| sibling.copy.clone());
    let id = hub.registry.new_key();
    let mut unfinished =
        Unfinished { execfs: execfs.clone(), notes: hub.notes.clone(), holder: Some(id.clone()) };
    let holder = execfs.resolve(&Resolve { owner: id.clone(), ..Resolve::default() }).await?.cwd;
    let to = holder.join(source.cwd.file_name().unwrap_or("project".as_ref()));
    let order = Order::Copy { to: to.clone(), like: like.map(Into::into) };
    let copied = owner.tree(setup, &source, Some(holder)).order(order).await;
    if copied.is_err() {
        execfs.forget([], [id.as_str()]).await.ok();
    }
    let notes = copied.map_err(|error| error.about("cannot make a workspace"))?.notes;
    relocate(hub, setup, &source.cwd, &to).await?;
    setup.copied_from.extend(sibling.is_none().then(|| source.cwd.clone()));
    let copy = Place { cwd: to, ..Place::default() };
    setup.workspace = Some(Workspace { copy, origin: sibling.map_or(source, |sibling| sibling.origin) });
    unfinished.holder = None;
    Ok(notes)
}

/// Removes a workspace whose making has failed or been given up. No session knows of it, so nothing else would.
struct Unfinished {
    execfs: Execfs,
    notes: Arc<Notes>,
    /// The name of the directory that holds it. None once the workspace is finished.
    holder: Option<String>,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let Some(holder) = self.holder.take() else { return };
        let (execfs, notes) = (self.execfs.clone(), self.notes.clone());
        tokio::spawn(async move {
            if let Err(error) = execfs.unmake(&holder).await {
                notes.note("session", error.about("cannot remove an unfinished workspace"));
            }
        });
    }
}

/// Moves its cwd from below `from` to the same place below `to`.
async fn relocate(hub: &Hub, setup: &mut Setup, from: &Path, to: &Path) -> Result<()> {
    let execfs = hub.servers.execfs(&setup.config().exec);
    for place in [&mut setup.place, &mut setup.bound] {
        let cwd = to.join(place.cwd.strip_prefix(from).unwrap_or("".as_ref())).display().to_string();
        let found = execfs.resolve(&Resolve { cwd, ..Resolve::default() }).await?;
        if !found.cwd.starts_with(to) {
            return Err(Error::denied(format!(
                "the cwd's place in {} is a link that leads out of it",
                to.display()
            )));
        }
        let is_narrow = found.top.as_ref().is_some_and(|top| place.is_narrow || !top.starts_with(to));
        *place = Place { is_narrow, ..found };
    }
    let cwd = Key::Cwd.parse(&setup.place.cwd.to_string_lossy()).map_err(Error::invalid)?;
    setup.update(|layers| layers.session.set(Key::Cwd, cwd));
    Ok(())
}

/// Removes the workspace that was made for a session which could not be stored after all.
pub async fn abandon(owner: Owner<'_>, setup: &Setup) {
    let removed = async {
        retire(owner, setup, Unmerged::Discard).await?;
        owner.hub.servers.execfs(&setup.config().exec).discard(owner.key).await
    };
    if setup.workspace.is_some()
        && let Err(error) = removed.await
    {
        owner.hub.notes.note("session", error.about("cannot remove an unused workspace"));
    }
}

/// What becomes of a workspace's unmerged work when that is removed.
#[derive(Clone, Copy, PartialEq)]
pub enum Unmerged {
    Refuse,
    Discard,
}

/// Removes the workspace of `setup`, if it has one. Returns what the person should be told.
pub async fn retire(owner: Owner<'_>, setup: &Setup, unmerged: Unmerged) -> Result<Vec<String>> {
    let Owner { hub, key, .. } = owner;
    let Some(Workspace { copy, .. }) = &setup.workspace else { return Ok(Vec::new()) };
    let mut users = Vec::new();
    hub.registry.each_dir(|user, dir| {
        users.extend((user != key && dir.starts_with(&copy.cwd)).then(|| user.to_owned()))
    });
    if let Some(user) = users.iter().find_map(|user| hub.registry.by_key(user)) {
        return Err(Error::busy(format!("session {} works there", user.short_name())));
    }
    let execfs = hub.servers.execfs(&setup.config().exec);
    let Some(holder) = holder(hub, setup).await else { return Ok(Vec::new()) };
    let notes = match unmerged {
        Unmerged::Discard => execfs.remove(&copy.cwd).await.map(|()| Vec::new())?,
        Unmerged::Refuse => owner.tree(setup, copy, Some(holder.into())).order(Order::Retire).await?.notes,
    };
    execfs.forget([], holder.file_name().and_then(|id| id.to_str())).await.map(|()| notes)
}

/// Names the work that would be lost with the workspace of `setup`, if there is any.
pub async fn unmerged(owner: Owner<'_>, setup: &Setup) -> Result<Option<String>> {
    if setup.away.is_some() {
        return Ok(Some("its work was done on another machine".into()));
    }
    let Some((own, holder)) = setup.workspace.as_ref().zip(holder(owner.hub, setup).await) else {
        return Ok(None);
    };
    let report = owner.tree(setup, &own.copy, Some(holder.into())).order(Order::Unmerged).await?;
    Ok(Some(report.text).filter(|text| !text.is_empty()))
}

/// Returns the directory around the workspace of `setup`, unless there is no workspace or it is known to be gone.
async fn holder<'a>(hub: &Hub, setup: &'a Setup) -> Option<&'a Path> {
    let copy = &setup.workspace.as_ref()?.copy.cwd;
    if is_gone(hub, setup, copy).await { None } else { copy.parent() }
}

/// Tells whether `dir` is known to be gone from the machine on which `setup` works, or that machine itself is.
pub async fn is_gone(hub: &Hub, setup: &Setup, dir: &Path) -> bool {
    let exec = &setup.config().exec;
    if exec.is_launched() && !hub.servers.is_posted(exec).await {
        return true;
    }
    let execfs = hub.servers.execfs(exec);
    let found = execfs.resolve(&Resolve { cwd: dir.display().to_string(), ..Resolve::default() }).await;
    found.is_err_and(|error| error.errno == libc::ENOENT)
}
