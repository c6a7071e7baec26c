//! What a site's commands may do, for people and for sessionfs.

use std::path::{Path, PathBuf};

use enclosure::Mount;
use job::{Reach, Site, Survey};
use ninep::Result;
use sandbox::{Kernel, Right};

use crate::bounds::{Bounds, Mode};
use crate::machine::Machine;
use crate::site::Setting;

pub fn survey(machine: &Machine, site: Site) -> Result<Survey> {
    let Setting { name, env, bounds, .. } = Setting::new(machine, &site)?;
    let place = &site.place;
    let mut survey = Survey { description: format!("profile: {name}\n"), env, ..Survey::default() };
    let Some(bounds) = bounds else {
        survey.description += "commands are not confined\n";
        survey.notices.push("sandbox=none: commands can do whatever you can".into());
        return Ok(Survey { writable: true, ..survey });
    };
    let policy = &bounds.policy;
    survey.writable = policy.may_change(&place.cwd);
    survey.is_narrow = place
        .top
        .as_ref()
        .is_some_and(|top| if survey.writable { !policy.writes(top) } else { !policy.reads(top) });
    if policy.protected().is_frozen(&place.cwd) {
        survey
            .notices
            .push("ollie's own files lead here by a link, so commands can only read the cwd".into());
    }
    survey.notices.extend(
        policy
            .split()
            .filter(|dir| dir.starts_with(place.root()) || place.root().starts_with(dir))
            .map(split_notice),
    );
    match &machine.kernel {
        Ok(kernel) => {
            survey.description += &(machine.abilities().describe()
                + &protections(machine, &bounds, *kernel)
                + &policy.limits.to_string()
                + &paths(&bounds))
        }
        Err(missing) => {
            survey.description += &format!("{}\n", missing.detail);
            survey.notices.push(missing.detail.clone());
        }
    }
    Ok(Survey { reach: Some(reach(machine, &site, bounds)), ..survey })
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
        ("git hooks and config", if is_full { "read-only" } else { "open without user namespaces" }),
    ];
    lines.map(|(what, state)| format!("{what}: {state}\n")).concat()
}

/// A line for each path, in the words of a profile.
fn paths(Bounds { policy, layout, substitutes, extras, .. }: &Bounds) -> String {
    let verb = |right: Right, path: &PathBuf| match right {
        _ if policy.caches.iter().any(|cache| cache.0 == *path) => Some("cache"),
        _ if layout.private.contains(path) => Some("private"),
        Right::List | Right::Terminal => None,
        _ => (!substitutes.contains_key(path)).then(|| right.verb()),
    };
    let granted = layout.grants.iter().filter_map(|(right, path)| Some((verb(*right, path)?, path)));
    let all = granted
        .chain(substitutes.keys().map(|path| ("redact", path)))
        .filter(|(_, path)| path.exists() || layout.private.contains(path));
    let lines = all.map(|(verb, path)| format!("{verb} {}\n", text::escaped(&path.to_string_lossy())));
    lines
        .chain(extras.iter().map(|grant| format!("{grant}\n")))
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn reach(machine: &Machine, site: &Site, bounds: Bounds) -> Reach {
    let seals = bounds.seals(site, &Default::default()).mounts;
    let Bounds { mode, policy, mut layout, extras, hidden, .. } = bounds;
    let with = |is_meant: fn(Right) -> bool| {
        layout.grants.iter().filter(move |it| is_meant(it.0)).map(|it| it.1.clone())
    };
    Reach {
        is_full: mode == Mode::Full,
        has_network: policy.allowed.network,
        has_loopback: mode == Mode::Full || machine.abilities().has_broker(),
        readable: with(|right| right != Right::List).collect(),
        writable: with(|right| right == Right::Write).filter(|path| !layout.private.contains(path)).collect(),
        pinned: seals
            .into_iter()
            .filter(|(_, seal)| *seal == Mount::Pin { is_writable: false })
            .map(|(path, _)| path)
            .collect(),
        extras,
        hidden: hidden.map(|it| it.patterns).unwrap_or_default(),
        tmpdir: layout.env.remove("TMPDIR").unwrap_or_default(),
        private: layout.private,
    }
}

fn split_notice(dir: &Path) -> String {
    format!(
        "{} holds protected files, so commands can use only its other entries, without the dotfiles of a home, and cannot \
         create files directly in it. A project's directory makes a better cwd",
        text::escaped(&dir.to_string_lossy())
    )
}
