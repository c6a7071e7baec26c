//! From a resolved sandbox and a job to the plan that a warden follows.

use std::collections::BTreeMap;
use std::path::PathBuf;

use enclosure::{Confinement, Loopback, Mount, Plan};
use job::projectfs::Masks;
use job::{Job, SandboxSpec};
use ninep::Result;
use sandbox::{Cage, Right};

use crate::bounds::{Bounds, Mode};
use crate::layout::Layout;
use crate::machine::Machine;
use crate::resolved::Resolved;
use crate::script::Invocation;

/// What a command needs besides its sandbox, and that only other servers can tell.
pub struct Gathered {
    /// The spec's view, unless the mount does not answer.
    pub view: Option<PathBuf>,
    pub masks: Masks,
}

/// This blocks.
pub fn plan(
    machine: &Machine,
    spec: &SandboxSpec,
    resolved: &Resolved,
    job: &Job,
    Invocation { program, args }: Invocation,
    gathered: Gathered,
) -> Result<Plan> {
    settings::make_private_dir(&resolved.own.tmp)?;
    let mut private = BTreeMap::new();
    let mut confinement = None;
    if let Some(mut bounds) = resolved.bounds.clone() {
        let hooks = job.hooks.then(|| service::with_links(machine.settings.config_dir().join("hooks")));
        hooks.iter().flatten().for_each(|path| bounds.policy.grant(Right::Read, path));
        gathered.view.iter().for_each(|view| bounds.policy.grant(Right::Write, view));
        let layout = bounds.layout(&resolved.own);
        private.clone_from(&layout.env);
        confinement = Some(confine(machine, spec, bounds, layout, gathered.masks)?);
    }
    let mut env = resolved.environment(machine, spec, &job.env, &private);
    if job.is_guard {
        let written = machine.written.lock();
        env.iter_mut()
            .filter(|(name, _)| name.ends_with("PATH"))
            .for_each(|(_, list)| *list = written.trusted(list));
        // An empty one would mean the cwd.
        env.retain(|name, list| !name.ends_with("PATH") || !list.is_empty());
    }
    Ok(Plan { program, args, env, cwd: spec.place.cwd.clone(), file_limit: machine.file_limit, confinement })
}

fn confine(
    machine: &Machine,
    spec: &SandboxSpec,
    bounds: Bounds,
    mut layout: Layout,
    masks: Masks,
) -> Result<Confinement> {
    let kernel = machine.kernel.clone()?;
    let mut writable = bounds.policy.grants.iter().filter(|(right, _)| *right == Right::Write);
    writable.try_for_each(|(_, path)| machine.written.lock().note(path))?;
    let mut git_configs = Vec::new();
    if bounds.mode == Mode::Full {
        let mut seals = bounds.seals(&bounds.controls(machine, spec));
        masks.masked.iter().for_each(|path| seals.put(path, Mount::Mask));
        // projectfs reads what agents write, so it is not trusted to put just any file in sight.
        let covers = masks.covered.into_iter().filter(|(_, cover)| machine.is_cover(cover));
        covers.for_each(|(path, cover)| seals.put(&path, Mount::Cover(cover)));
        let is_config = |path: &PathBuf| path.ends_with("config") && path.with_file_name("HEAD").exists();
        let unmasked =
            seals.mounts.iter().filter(|(_, seal)| **seal != Mount::Mask).map(|(path, _)| path.clone());
        git_configs.extend(unmasked.filter(is_config));
        layout.mounts.retain(|path, _| !masks.masked.iter().any(|dir| path.starts_with(dir)));
        layout.finish_root(&spec.place.cwd, &seals.mounts);
    }
    layout.prepare()?;
    let mut calls = bounds.calls(machine, Cage::calls(&bounds.policy, kernel));
    calls.traps.renames = calls.traps.sockets && !git_configs.is_empty();
    let Bounds { mode, policy, substitutes, .. } = bounds;
    Ok(Confinement {
        kernel,
        loopback: if calls.traps.addresses { Loopback::Mapped } else { Loopback::Direct },
        calls,
        may_dial_any: policy.allowed.sockets && !kernel.governs_sockets(),
        limits: policy.limits,
        temporary: if mode == Mode::Plain { Vec::new() } else { layout.temporary() },
        grants: layout.grants,
        mounts: layout.mounts,
        mirrors: layout.mirrors,
        substitutes: if mode == Mode::Fallback { substitutes } else { BTreeMap::new() },
        git_configs,
    })
}
