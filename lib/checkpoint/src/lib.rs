//! Records what changes in a directory, shows that as a diff, takes it back, and merges it into another.
//! Knows nothing of 9P, sessions or sandboxes: it uses ordinary files, with its caller's rights.
//!
//! Whatever a restore overwrites or removes is in the store first. What the store has no copy of is left
//! alone, and named.

mod branches;
mod by_products;
mod changed;
mod convert;
mod copy;
mod databases;
mod diff;
mod disk;
mod failpoint;
mod follow;
mod force;
mod found;
mod git;
mod hints;
mod ignored;
mod links;
mod losses;
mod merge;
mod names;
mod overlaid;
mod overlap;
mod plan;
mod project;
mod receive;
mod refs;
mod resident;
mod rest;
mod restore;
mod retire;
mod revert;
mod rules;
mod scan;
mod send;
mod spread;
mod strays;
mod switched;
#[cfg(test)]
mod tests;
mod turn;
mod uncovered;
mod work;
mod workspace;
mod worktrees;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rights::Closed;
use store::order::{Crossing, Order, Report};

pub use changed::write_changed;
use plan::Prepared;
use project::Project;
pub use resident::Resident;
pub use rules::{IGNORE_FILES, Rules};
pub use send::{Sending, send};

/// Where an order is carried out.
#[derive(Clone, Default)]
pub struct Scope {
    pub store: PathBuf,
    /// The owner's store in format 1, if it has one.
    pub old_store: Option<PathBuf>,
    pub owner: String,
    pub root: PathBuf,
    /// The git directories of a linked worktree or a submodule, the outermost first.
    pub git: Vec<PathBuf>,
    pub closed: Closed,
    pub copying: store::overlays::Copying,
}

/// The path of `Begin` must be absolute by now.
pub fn obey(scope: &Scope, order: Order) -> Result<Report> {
    carry_out(&mut Project::open(scope)?, order, &mut None)
}

fn carry_out(project: &mut Project, order: Order, prepared: &mut Option<Prepared>) -> Result<Report> {
    let just_prepared = prepared.take();
    let scope = project.scope;
    let damage = project
        .store
        .was_damaged
        .then(|| "the store was damaged, so earlier turns may be beyond undo".into());
    let mut report = match order {
        Order::Begin { number, is_first, path, doing, .. } => {
            project.begin(number, is_first, path.and_then(|path| within(&scope.root, &path)), doing)
        }
        Order::End { number, until } => project.end(number, until),
        Order::Linger { number, command } => project.linger(number, &command),
        Order::Diff { number } => project.diff_of(number),
        Order::Changes { is_workspace: false } => project.session_changes(),
        Order::Changes { is_workspace: true } => project.workspace_changes(),
        Order::Mark => project.mark(),
        Order::Work => project.collect_work().map(|(work, _)| Report { work, ..Report::default() }),
        Order::Prepare(crossing) => project.prepare(&crossing, prepared),
        Order::Cross(crossing) => project.restore(&crossing, just_prepared),
        Order::Restore { number, to } => project.restore(&Crossing::whole(number, to), None),
        Order::Copy { to, like } => project.copy(&to, like),
        Order::Offer(flow) => project.offer(&flow),
        Order::Merge { number, flow } => project.merge(number, &flow),
        Order::Revert { number, shown, paths } => project.revert(number, shown, paths),
        Order::Unmerged => project.unmerged(),
        Order::Receive => project.receive(),
        Order::Retire => project.retire(),
        Order::Convert { numbers } => project.convert(&numbers),
    }?;
    report.notes.extend(damage);
    Ok(report)
}

/// Writes the archive of the owner's work. The store is not held meanwhile, as the reader may be slow.
pub fn write_rest(scope: &Scope, out: impl Write) -> Result<()> {
    let mut project = Project::open(scope)?;
    let (_, rest) = project.collect_work()?;
    drop(project.store);
    rest.write(scope, &project.disk, out)
}

/// Where below `root` a write to `path` would land.
fn within(root: &Path, path: &Path) -> Option<PathBuf> {
    let (real, rest) =
        path.ancestors().find_map(|dir| Some((dir.canonicalize().ok()?, path.strip_prefix(dir).ok()?)))?;
    Some(real.strip_prefix(root).ok()?.iter().chain(rest).collect())
}
