//! All that a sandbox's commands may do, for people and for explaining a refusal.

use std::collections::BTreeSet;
use std::path::PathBuf;

use job::{Reach, Survey, json};
use ninep::Result;
use sandbox::{Kernel, Right};

use crate::bounds::{Bounds, Mode};
use crate::handle::Handle;
use crate::layout::Layout;
use crate::machine::Machine;
use crate::outline;
use crate::resolved::Resolved;

/// Returns the survey as JSON. This blocks, but never on the mount.
pub fn survey(handle: &Handle, resolved: &Resolved) -> Result<String> {
    let pinned = resolved.sealed(&handle.machine, &handle.spec).frozen().collect();
    let text = resolved.survey.get(pinned, |pinned| json::line(&describe(handle, resolved, pinned)))?;
    Ok(text.to_string())
}

fn describe(handle: &Handle, resolved: &Resolved, pinned: &[PathBuf]) -> Survey {
    let Handle { machine, spec, .. } = handle;
    let environment = |private| resolved.environment(machine, spec, &[].into(), private);
    let mut description = format!("profile: {}\n", resolved.name);
    description.extend(
        resolved.alias.iter().map(|alias| {
            format!("workspace: seen at {}\n", text::escaped(&alias.original.to_string_lossy()))
        }),
    );
    let outline = outline::of(handle, resolved).clone();
    let Some(bounds) = &resolved.bounds else {
        description += "commands are not confined\n";
        return Survey { outline, description, env: environment(&[].into()), reach: None };
    };
    let layout = bounds.layout(&resolved.own);
    let mut env = environment(&layout.env);
    crate::plan::prepare_for_logins(machine, resolved, &mut env);
    description += &match &machine.kernel {
        Ok(kernel) => {
            machine.abilities().describe()
                + &protections(machine, bounds, *kernel)
                + &bounds.policy.limits.to_string()
                + &paths(handle, resolved, bounds, &layout)
        }
        Err(missing) => format!("{}\n", missing.detail),
    };
    Survey { outline, description, env, reach: Some(reach(resolved, bounds, layout, pinned)) }
}

fn protections(machine: &Machine, bounds: &Bounds, kernel: Kernel) -> String {
    let is_full = bounds.mode == Mode::Full;
    let allowed = bounds.policy.allowed;
    let has_broker = machine.abilities().has_broker();
    let network = match (allowed.network, is_full || has_broker) {
        (true, _) => "allowed",
        (false, true) => "its own loopback, and granted hosts and ports",
        (false, false) => "refused",
    };
    let sockets = match (allowed.sockets && !kernel.governs_sockets(), is_full || has_broker) {
        (true, _) => "all that it sees",
        (false, true) => "its own, and those under connect rules",
        (false, false) => "under connect rules from ABI 9",
    };
    let held = |holds| if is_full || holds { "refused" } else { "open on this kernel" };
    let lines = [
        ("landlock", &*format!("ABI {}", kernel.version())),
        ("network", network),
        ("unix sockets", sockets),
        ("signals to other processes", held(kernel.governs_signals())),
        ("truncating other files", held(kernel.governs_truncation())),
        ("stat of other files", if is_full { "refused" } else { "open" }),
        ("chmod of other files", if is_full || has_broker { "refused" } else { "open" }),
        (
            "git hooks and config",
            if is_full { "read-only" } else { "a program put there is set aside after the command" },
        ),
    ];
    lines.map(|(what, state)| format!("{what}: {state}\n")).concat()
}

/// A line for each path, in the words of a profile.
fn paths(
    handle: &Handle,
    resolved: &Resolved,
    Bounds { policy, substitutes, .. }: &Bounds,
    layout: &Layout,
) -> String {
    let verb = |right: Right, path: &PathBuf| match right {
        _ if policy.caches.iter().any(|cache| cache.0 == *path) => Some("cache"),
        _ if layout.private.contains(path) => Some("private"),
        Right::List | Right::Terminal => None,
        _ => (!substitutes.contains_key(path)).then(|| right.verb()),
    };
    let granted = layout.grants.iter().filter_map(|(right, path)| Some((verb(*right, path)?, path)));
    let all = granted
        .chain(substitutes.keys().map(|path| ("redact", path)))
        .filter(|(_, path)| path.exists() || layout.private.contains(path))
        .chain(handle.spec.view.iter().map(|view| ("write", view)));
    let lines = all.map(|(verb, path)| format!("{verb} {}\n", text::escaped(&path.to_string_lossy())));
    let extras = resolved.profile.extras.iter().map(|grant| format!("{}\n", grant.without_value()));
    BTreeSet::from_iter(lines.chain(extras)).into_iter().collect()
}

fn reach(resolved: &Resolved, bounds: &Bounds, layout: Layout, pinned: &[PathBuf]) -> Reach {
    let readable = layout.grants.into_iter().filter(|(right, _)| *right != Right::List);
    Reach {
        is_full: bounds.mode == Mode::Full,
        readable: readable.map(|(_, path)| path).collect(),
        caches: bounds.policy.caches.iter().map(|(path, _)| path.clone()).collect(),
        pinned: pinned.into(),
        hidden: resolved.hidden.clone(),
        private: layout.private,
    }
}
