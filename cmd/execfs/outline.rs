//! What each turn must know of a sandbox. No owner's directory shows in it, so sessions with the same rights share it.

use std::path::Path;

use job::{Extent, Outline};
use sandbox::Right;

use crate::bounds::{Bounds, Mode};
use crate::handle::Handle;
use crate::machine::Machine;
use crate::resolved::Resolved;
use crate::{stand_ins, variables};

/// This blocks, but never on the mount.
pub fn of<'a>(handle: &Handle, resolved: &'a Resolved) -> &'a Outline {
    resolved.outline.get_or_init(|| draw(handle, resolved))
}

fn draw(Handle { machine, spec, .. }: &Handle, resolved: &Resolved) -> Outline {
    let missing = variables::missing(&resolved.settings, spec, &resolved.profile);
    let is_at_project = resolved.alias.is_some();
    let Some(bounds @ Bounds { policy, .. }) = &resolved.bounds else {
        let notices = vec!["sandbox=none: commands can do whatever you can".into()];
        return Outline { notices, missing, writable: true, is_narrow: false, is_at_project, extent: None };
    };
    let place = &spec.place;
    let writable = policy.may_change(&place.cwd);
    let is_narrow =
        place.top.as_ref().is_some_and(|top| if writable { !policy.writes(top) } else { !policy.reads(top) });
    let mut notices = Vec::new();
    if policy.protected().is_frozen(&place.cwd) {
        notices.push("ollie's own files lead here by a link, so commands can only read the cwd".into());
    }
    let is_in_project = |dir: &&Path| dir.starts_with(place.root()) || place.root().starts_with(dir);
    notices.extend(policy.split().filter(is_in_project).map(split_notice));
    if bounds.may_sign && !bounds.has_gates(machine) {
        notices.push(stand_ins::CANNOT_SIGN.into());
    }
    notices.extend(machine.kernel.as_ref().err().map(|missing| missing.detail.clone()));
    let extent = Some(extent(machine, resolved, bounds));
    Outline { notices, missing, writable, is_narrow, is_at_project, extent }
}

fn extent(machine: &Machine, resolved: &Resolved, bounds: &Bounds) -> Extent {
    let layout = bounds.layout(&resolved.own);
    let shared =
        layout.grants.iter().filter(|(right, path)| *right == Right::Write && !layout.private.contains(path));
    Extent {
        has_network: bounds.policy.allowed.network,
        has_loopback: bounds.mode == Mode::Full || machine.abilities().has_broker(),
        has_own_tmp: layout.env.get("TMPDIR").is_some_and(|dir| dir == Path::new("/tmp")),
        writable: shared.map(|(_, path)| path.clone()).collect(),
    }
}

fn split_notice(dir: &Path) -> String {
    format!(
        "{} holds protected files, so commands can use only its other entries, without the dotfiles of a home, and cannot \
         create files directly in it. A project's directory makes a better cwd",
        text::escaped(&dir.to_string_lossy())
    )
}
