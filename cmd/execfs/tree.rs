//! The root of execfs.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};
use std::time::UNIX_EPOCH;

use async_trait::async_trait;
use futures_util::StreamExt;
use job::{Place, json};
use memo::Memo;
use ninep::{Directory, Error, Flow, NodeRef, Result, Row, Stat, once};
use parking_lot::Mutex;
use sandbox::Route;

use crate::common::Commons;
use crate::handle::Handle;
use crate::machine::{Machine, remove_tree};
use crate::{place, user};

pub struct Root {
    machine: Arc<Machine>,
    handles: Mutex<BTreeMap<u64, Weak<Handle>>>,
    /// Numbers start at the time, so that a client from before a restart never walks into another's sandbox.
    next_number: AtomicU64,
    /// The text of `user`.
    user: Memo<(), String>,
    common: Arc<Commons>,
}

static ROWS: LazyLock<Vec<Row<Root>>> = LazyLock::new(|| {
    let row = Row::<Root>::new;
    vec![
        row("clone", "write the spec of a sandbox as JSON, read its number; it lasts until this is closed")
            .request(Root::clone_handle),
        row("resolve", "write a path as JSON, read the place that it names").query(|root, query| {
            service::blocking(move || json::line(&place::resolve(&root.machine, service::parse_json(&query)?)?))
        }),
        row("user", "the user's own instructions, and their files for other agents")
            .status(|root| service::blocking(move || root.user()))
            .unmeasured(),
        row("ctl", "forget, discard, prune or unmake OWNER: remove its TMPDIR, checkpoints, empty directory or whole directory; remove WORKSPACE")
            .control(|root, commands| service::blocking(move || ctl(&root.machine, &commands))),
        row("help", "").also(&[".help"]).text(|_| ninep::help::<Root>("") + &ninep::help::<Handle>("N/")),
    ]
});

impl Root {
    pub fn node(machine: Machine) -> NodeRef {
        let next_number = AtomicU64::new(UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64));
        let (handles, user, common) = Default::default();
        Arc::new(Self { machine: machine.into(), handles, next_number, user, common }).into_node()
    }

    /// This blocks.
    fn user(&self) -> Result<String> {
        Ok(self.user.try_get((), |()| json::line(&user::read(&self.machine)))?.to_string())
    }

    async fn clone_handle(self: Arc<Self>, spec: String) -> Result<Flow> {
        let number = self.next_number.fetch_add(1, Relaxed);
        let handle = Arc::new(Handle::new(
            number,
            self.machine.clone(),
            self.common.clone(),
            service::parse_json(&spec)?,
        ));
        self.handles.lock().insert(number, Arc::downgrade(&handle));
        let held = Held { root: self, handle };
        // The flow never ends, and holds the handle until the file is closed.
        let rest = once(async move {
            let _held = held;
            std::future::pending::<Result<String>>().await
        });
        Ok(once(async move { Ok(format!("{number}\n")) }).chain(rest).boxed())
    }
}

/// Keeps a handle in the root.
struct Held {
    root: Arc<Root>,
    handle: Arc<Handle>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.root.handles.lock().remove(&self.handle.number);
    }
}

#[async_trait]
impl Directory for Root {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(self.handles.lock().values().filter_map(Weak::upgrade).map(|handle| handle.entry()).collect())
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let number = name.parse().map_err(|_| Error::not_found(name))?;
        let handle = self.handles.lock().get(&number).and_then(Weak::upgrade);
        handle.map(Directory::into_node).ok_or_else(|| Error::new(libc::EBADF, "that sandbox is closed"))
    }
}

/// Checks every command, and only then removes anything.
fn ctl(machine: &Machine, commands: &str) -> Result<()> {
    type Removal = fn(&Path) -> io::Result<()>;
    let parse = |line| -> Result<(Removal, Vec<PathBuf>)> {
        let (verb, owner) = text::first_word(line);
        match verb.to_lowercase().as_str() {
            "forget" => {
                let dirs = [machine.tmp_dir(owner)?, machine.private_dir(owner)?];
                machine.enclosures.forget(owner);
                machine.projects.forget(owner);
                Ok((remove_tree, dirs.into_iter().chain(machine.short_tmp_dir(owner)).collect()))
            }
            "discard" => Ok((discard, vec![machine.old_store_dir(owner)?])),
            "release" => Ok((release, vec![machine.old_store_dir(owner)?])),
            "collect" if owner.is_empty() => Ok((collect, vec![machine.stores_dir()])),
            "converted" => Ok((remove_tree, vec![machine.old_store_dir(owner)?])),
            verb @ ("prune" | "unmake") => {
                machine.projects.retire_within(&Route::of(&machine.own_dir(owner)?).target);
                crate::overlaid::clear(machine, &machine.own_dir(owner)?)?;
                Ok((if verb == "prune" { prune } else { unmake }, vec![machine.own_dir(owner)?]))
            }
            "remove" => Ok((remove_workspace, vec![workspace(machine, service::parse_json(owner)?)?])),
            _ => {
                let line = text::abridged(line, 80);
                Err(Error::invalid(format!(
                    "unknown command {line:?}; use forget, discard or prune, and an owner"
                )))
            }
        }
    };
    let removals = commands.lines().map(parse).collect::<Result<Vec<_>>>()?;
    Ok(removals.iter().try_for_each(|(remove, dirs)| dirs.iter().try_for_each(|dir| remove(dir)))?)
}

/// Checks that `dir` is a workspace, and forgets its last scan.
fn workspace(machine: &Machine, dir: PathBuf) -> Result<PathBuf> {
    place::open(&Place { cwd: dir.clone(), ..Place::default() })?;
    if dir.ancestors().nth(2) != Some(&Route::of(&machine.work_dir()).target) {
        return Err(Error::denied(format!("{} is no workspace of this ollie", dir.display())));
    }
    store::forget_scan(&machine.stores_dir(), &dir);
    Ok(dir)
}

/// Removes `dir` if it holds nothing but work that waited for a workspace there.
fn prune(dir: &Path) -> io::Result<()> {
    let names = store::names_in(dir);
    if names.iter().all(|name| store::order::is_waiting_work(name)) {
        names.iter().try_for_each(|name| fs::remove_file(dir.join(name)))?;
    }
    // One that is not empty stays.
    fs::remove_dir(dir).or(Ok(()))
}

/// It is renamed first, so that a copy which is still being made there has nowhere to arrive.
fn unmake(dir: &Path) -> io::Result<()> {
    let doomed = dir.with_extension("unmade");
    match fs::rename(dir, &doomed) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        renamed => renamed.and_then(|()| remove_tree(&doomed)),
    }
}

/// It is renamed first, so that what a crash leaves cannot pass for a workspace in which files were deleted.
fn remove_workspace(dir: &Path) -> io::Result<()> {
    let unfinished = dir.with_file_name(store::order::COPYING);
    fs::rename(dir, &unfinished)?;
    remove_tree(&unfinished)
}

/// `old` is the owner's store in format 1, which is named for it and lies among the projects' stores.
fn release(old: &Path) -> io::Result<()> {
    let owner = old.file_name().unwrap_or_default().to_string_lossy();
    store::release(old.parent().unwrap_or(old), &owner).map_err(io::Error::other)?;
    remove_tree(old)
}

fn collect(stores: &Path) -> io::Result<()> {
    store::collect_released(stores).map_err(io::Error::other)
}

fn discard(old: &Path) -> io::Result<()> {
    release(old).and_then(|()| collect(old.parent().unwrap_or(old)))
}
