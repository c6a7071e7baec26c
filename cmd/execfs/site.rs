//! What a site comes to on this machine, now: an environment, and how its commands are confined.

use std::collections::BTreeMap;
use std::path::PathBuf;

use enclosure::{Confinement, Kind, Loopback, Mount};
use job::elevation::ELEVATE;
use job::{Closed, Grant, Site};
use ninep::{Error, Result};
use sandbox::{Cage, Conditions, Policy, Profile, Right, Scene};

use crate::bounds::{Bounds, Mode};
use crate::hide::Hidden;
use crate::layout::Own;
use crate::machine::Machine;
use crate::{place, proxy};

pub struct Setting<'a> {
    pub machine: &'a Machine,
    pub site: &'a Site,
    /// Of its profile.
    pub name: &'a str,
    pub env: BTreeMap<String, String>,
    /// None under the profile `none`.
    pub bounds: Option<Bounds>,
}

impl<'a> Setting<'a> {
    /// This blocks, perhaps on the mount.
    pub fn new(machine: &'a Machine, site: &'a Site) -> Result<Self> {
        let settings = &machine.settings;
        let name = match site.profile.trim() {
            "" => settings.get("OLLIE_SANDBOX").map_or("default", str::trim),
            name => name,
        };
        let is_confined = !name.eq_ignore_ascii_case("none");
        if !is_confined && !machine.serves_elevated && !settings.flag("OLLIE_ALLOW_UNSANDBOXED") {
            return Err(Error::denied("sandbox=none needs ollie started with OLLIE_ALLOW_UNSANDBOXED=1"));
        }
        let elevates = name.eq_ignore_ascii_case(ELEVATE);
        if elevates && site.owner != ELEVATE {
            return Err(Error::denied("the profile elevate is for x/elevate alone"));
        }
        let mode = if elevates || site.checkpoints || !is_confined {
            Mode::Plain
        } else if machine.abilities().is_full() {
            Mode::Full
        } else {
            Mode::Fallback
        };
        // An unconfined command still gets the cleared environment of the default profile.
        let conditions = Conditions {
            is_full: mode != Mode::Fallback,
            is_online: site.rules.grants.iter().any(|it| matches!(it, Grant::Host(_) | Grant::Port(_))),
        };
        let mut profile = Profile::load(if is_confined { name } else { "default" }, settings, conditions)
            .map_err(Error::invalid)?;
        site.rules.grants.iter().try_for_each(|grant| profile.add(grant)).map_err(Error::invalid)?;
        if mode == Mode::Plain {
            // Its layout has no use for them, and they are slow to resolve.
            profile.drop_private_and_caches();
        }
        let hidden = Hidden::new(&profile.extras, site, settings)?;
        if hidden.is_some() && !machine.serves_elevated && (!is_confined || mode == Mode::Fallback) {
            let lack = if is_confined {
                "without user namespaces; ollie doctor says how to get them"
            } else {
                "under sandbox=none"
            };
            return Err(Error::new(libc::EOPNOTSUPP, format!("hide cannot be enforced {lack}")));
        }
        machine.revive(&site.place.cwd);
        place::open(&site.place)?;
        let own = own_dirs(machine, &site.owner, mode)?;

        let mut paths = BTreeMap::from([
            ("PWD".into(), site.place.cwd.clone()),
            ("OLLIE_TOOL".into(), machine.tool.clone()),
        ]);
        let store =
            site.checkpoints.then(|| machine.store_dir(site.project.as_deref().unwrap_or(site.place.root())));
        store.iter().chain([&own.tmp]).try_for_each(|dir| settings::make_private_dir(dir))?;
        paths.extend(store.clone().map(|store| ("OLLIE_CHECKPOINTS".into(), store)));
        let mut bounds = None;
        if is_confined {
            let mut policy = policy(machine, site, &profile, &own, mode)?;
            if elevates {
                policy.grant(Right::Connect, &settings.elevate_socket());
                paths.insert("OLLIE_ELEVATE_SOCKET".into(), settings.elevate_socket());
            }
            if let Some(store) = &store {
                policy.grant(Right::Write, store);
                policy.grant(Right::Read, &machine.old_store_dir(&site.owner)?);
            }
            let made = Bounds {
                extras: profile.extras.clone(),
                hidden,
                ..Bounds::new(machine, site, policy, &own, mode)
            };
            paths.extend(bounds.insert(made).layout.env.clone());
        }
        // Only its PATH tells of the environment that a caller has activated.
        let prefixes = site
            .env
            .get("PATH")
            .into_iter()
            .flat_map(|list| list.split(':'))
            .filter_map(|dir| dir.strip_suffix("/bin"));
        for (name, mark) in [("VIRTUAL_ENV", "pyvenv.cfg"), ("CONDA_PREFIX", "conda-meta")] {
            paths.extend(
                prefixes
                    .clone()
                    .map(PathBuf::from)
                    .find(|dir| dir.join(mark).exists())
                    .map(|dir| (name.into(), dir)),
            );
        }
        paths.entry("TMPDIR".into()).or_insert(own.tmp);
        let mut given = site.env.clone();
        given.extend(
            paths.into_iter().map(|(name, path): (String, PathBuf)| (name, path.to_string_lossy().into())),
        );
        if bounds.as_ref().is_some_and(|it| it.has_gates(machine)) {
            given.extend(proxy::variables());
        }
        Ok(Self { machine, site, name, env: profile.environment(settings, given), bounds })
    }

    /// Whose enclosure its commands run in, and of which kind. Those that need none share one.
    pub fn enclosure(&self) -> (String, Kind) {
        match &self.bounds {
            None | Some(Bounds { mode: Mode::Plain, .. }) => (String::new(), Kind::Bare),
            Some(Bounds { mode: Mode::Fallback, .. }) => (self.site.owner.clone(), Kind::Bare),
            Some(Bounds { policy, .. }) if policy.allowed.network => (self.site.owner.clone(), Kind::Online),
            Some(_) => (self.site.owner.clone(), Kind::Offline),
        }
    }

    /// Does what only a command that is about to run needs, and finishes its `env`.
    pub fn into_confinement(self, env: &mut BTreeMap<String, String>) -> Result<Option<Confinement>> {
        let Self { machine, site, bounds, .. } = self;
        let mut written = machine.written.lock();
        let rules = bounds.iter().flat_map(|it| &it.policy.grants);
        rules.filter(|(right, _)| *right == Right::Write).try_for_each(|(_, path)| written.note(path))?;
        if site.is_guard {
            let searched = env.iter_mut().filter(|(name, _)| name.ends_with("PATH"));
            searched.for_each(|(_, list)| *list = written.trusted(list));
            // An empty one would mean the cwd.
            env.retain(|name, list| !name.ends_with("PATH") || !list.is_empty());
        }
        drop(written);
        let Some(bounds) = bounds else { return Ok(None) };
        let kernel = machine.kernel.clone()?;
        let hidden = bounds.find_hidden(machine, site)?;
        let seals =
            if bounds.mode == Mode::Full { bounds.all_seals(site, &hidden)? } else { BTreeMap::new() };
        // It goes in a variable, which has no room for the blobs.
        let closed = site.checkpoints.then(|| Closed { blobs: [].into(), ..bounds.closed(site, &hidden) });
        let is_config = |(path, seal): (&PathBuf, &Mount)| {
            (*seal != Mount::Mask && path.ends_with("config") && path.with_file_name("HEAD").exists())
                .then(|| path.clone())
        };
        let git_configs: Vec<_> = seals.iter().filter_map(is_config).collect();
        let mut calls = bounds.calls(machine, Cage::calls(&bounds.policy, kernel));
        calls.traps.renames = calls.traps.sockets && !git_configs.is_empty();
        let Bounds { mode, policy, mut layout, substitutes, .. } = bounds;
        if mode == Mode::Full {
            layout.mounts.retain(|path, _| !hidden.paths.iter().any(|dir| path.starts_with(dir)));
            layout.finish_root(&site.place.cwd, &seals);
        } else {
            env.extend(closed.map(|closed| ("OLLIE_CLOSED".into(), serde_json::json!(closed).to_string())));
        }
        layout.prepare()?;
        Ok(Some(Confinement {
            kernel,
            loopback: if calls.traps.addresses { Loopback::Mapped } else { Loopback::Direct },
            calls,
            may_dial_any: policy.allowed.sockets && !kernel.governs_sockets(),
            limits: policy.limits,
            // A checkpoint's draft may be as large as the project.
            temporary: if mode == Mode::Plain { Vec::new() } else { layout.temporary() },
            grants: layout.grants,
            mounts: layout.mounts,
            mirrors: layout.mirrors,
            substitutes: if mode == Mode::Fallback { substitutes } else { BTreeMap::new() },
            git_configs,
        }))
    }
}

pub fn closed(machine: &Machine, site: Site) -> Result<Closed> {
    let Some(bounds) = Setting::new(machine, &site)?.bounds else { return Ok(Closed::default()) };
    Ok(bounds.closed(&site, &bounds.find_hidden(machine, &site)?))
}

fn own_dirs(machine: &Machine, owner: &str, mode: Mode) -> Result<Own> {
    let mut own = Own { tmp: machine.tmp_dir(owner)?, private: machine.private_dir(owner)? };
    if mode == Mode::Fallback {
        settings::make_private_dir(&machine.short_tmp_root()).ok();
        own.tmp = machine.short_tmp_dir(owner).unwrap_or(own.tmp);
    }
    Ok(own)
}

fn policy(machine: &Machine, site: &Site, profile: &Profile, own: &Own, mode: Mode) -> Result<Policy> {
    let place = &site.place;
    let variables = [
        ("CWD", vec![place.cwd.clone()]),
        ("PROJECT", vec![place.top.clone().unwrap_or_else(|| place.cwd.clone())]),
        ("GIT", place.git.clone()),
        ("REPOSITORY", place.repository.clone()),
        ("TMPDIR", vec![own.tmp.clone()]),
    ];
    let mut scene = Scene {
        variables: variables.into(),
        protected: machine.protected.as_of_now(&machine.settings),
        given: site.given.clone(),
        // A checkpoint is told what to leave out.
        can_mount: mode == Mode::Full || site.checkpoints,
        exempt: vec![own.tmp.clone()],
    };
    if mode == Mode::Fallback {
        scene.protected.add(&machine.short_tmp_root());
    }
    let mut policy = Policy::new(profile, &scene, &machine.settings);
    policy.protected().check(&place.cwd)?;
    site.grants.iter().for_each(|path| policy.grant_mounted(Right::Write, path));
    if site.hooks {
        let dir = machine.settings.config_dir().join("hooks");
        service::with_links(dir).iter().for_each(|path| policy.grant(Right::Read, path));
    }
    policy.grant(Right::Read, &machine.tool);
    policy.grant(Right::Read, &machine.tool.with_file_name(program::EXECUTABLE));
    policy.grant(Right::Read, &machine.tool.with_file_name(program::LIBRARIES));
    Ok(policy)
}
