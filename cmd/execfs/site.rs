//! What a site comes to on this machine, now: an environment, and how its commands are confined.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use enclosure::{Confinement, Kind, Loopback};
use job::Site;
use job::elevation::ELEVATE;
use ninep::{Error, Result};
use sandbox::{Cage, Calls, Conditions, Policy, Profile, Right, Route, Scene, Sockets, Traps};

use crate::layout::{Layout, Own};
use crate::machine::Machine;
use crate::programs::Programs;
use crate::redact::Redacted;
use crate::{git, place};

/// How far a command is set apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// By Landlock and seccomp alone. This is for ollie's own programs, which need no more.
    Plain,
    Fallback,
    Full,
}

pub struct Setting<'a> {
    pub machine: &'a Machine,
    pub site: &'a Site,
    /// Of its profile.
    pub name: &'a str,
    pub env: BTreeMap<String, String>,
    /// None under the profile `none`.
    pub bounds: Option<Bounds>,
}

pub struct Bounds {
    pub mode: Mode,
    pub policy: Policy,
    pub layout: Layout,
    pub pins: BTreeMap<PathBuf, bool>,
    pub substitutes: BTreeMap<PathBuf, String>,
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
        let conditions = Conditions { is_full: mode != Mode::Fallback, is_online: false };
        let profile = Profile::load(if is_confined { name } else { "default" }, settings, conditions)
            .map_err(Error::invalid)?;
        machine.revive(&site.place.cwd);
        place::open(&site.place)?;
        let own = own_dirs(machine, &site.owner, mode)?;

        let mut paths = BTreeMap::from([
            ("PWD".into(), site.place.cwd.clone()),
            ("OLLIE_TOOL".into(), machine.tool.clone()),
        ]);
        let store = site.checkpoints.then(|| machine.checkpoint_dir(&site.owner)).transpose()?;
        store.iter().chain([&own.tmp]).try_for_each(|dir| settings::make_private_dir(dir))?;
        paths.extend(store.clone().map(|store| ("OLLIE_CHECKPOINTS".into(), store)));
        let mut bounds = None;
        if is_confined {
            let mut policy = policy(machine, site, &profile, &own, mode)?;
            if elevates {
                policy.grant(Right::Connect, &settings.elevate_socket());
                paths.insert("OLLIE_ELEVATE_SOCKET".into(), settings.elevate_socket());
            }
            store.inspect(|store| policy.grant(Right::Write, store));
            paths.extend(bounds.insert(Bounds::new(machine, site, policy, &own, mode)).layout.env.clone());
        }
        paths.entry("TMPDIR".into()).or_insert(own.tmp);
        let mut given = site.env.clone();
        given.extend(
            paths.into_iter().map(|(name, path): (String, PathBuf)| (name, path.to_string_lossy().into())),
        );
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

    /// Makes the directories that a command needs.
    pub fn into_confinement(self) -> Result<Option<Confinement>> {
        let Some(bounds) = self.bounds else { return Ok(None) };
        let kernel = self.machine.kernel.clone()?;
        let calls = bounds.calls(self.machine, Cage::calls(&bounds.policy, kernel));
        let Bounds { mode, policy, layout, pins, substitutes } = bounds;
        layout.prepare()?;
        Ok(Some(Confinement {
            kernel,
            loopback: if calls.traps.addresses { Loopback::Mapped } else { Loopback::Direct },
            calls,
            may_dial_any: policy.allowed.sockets && !kernel.governs_sockets(),
            grants: layout.grants,
            mounts: layout.mounts,
            mirrors: layout.mirrors,
            substitutes: if mode == Mode::Fallback { substitutes } else { BTreeMap::new() },
            git_configs: pins.into_keys().filter(|path| path.ends_with("config")).collect(),
        }))
    }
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
        protected: machine.protected.clone(),
        exempt: vec![own.tmp.clone()],
    };
    if mode == Mode::Fallback {
        scene.protected.add(&machine.short_tmp_root());
    }
    let mut policy = Policy::new(profile, &scene, &machine.settings);
    policy.protected().check(&place.cwd)?;
    site.grants.iter().for_each(|path| policy.grant_mounted(Right::Write, path));
    policy.grant(Right::Read, &machine.tool);
    policy.grant(Right::Read, &machine.tool.with_file_name(program::EXECUTABLE));
    Ok(policy)
}

impl Bounds {
    fn new(machine: &Machine, site: &Site, mut policy: Policy, own: &Own, mode: Mode) -> Self {
        let settings = &machine.settings;
        let Redacted { substitutes, program_dirs } = Redacted::of(&mut policy, settings);
        if policy.allowed.programs && mode != Mode::Plain {
            let path = site.env.get("PATH").map(String::as_str).or(settings.get("PATH")).unwrap_or_default();
            let mut programs = Programs::new(&mut policy, &machine.leads, &settings.home());
            let dirs = path.split(':').map(Path::new).filter(|dir| dir.is_absolute());
            dirs.chain(program_dirs.iter().map(PathBuf::as_path)).for_each(|dir| programs.add_dir(dir));
            for dir in site.place.top.iter().chain([&site.place.cwd]) {
                [".venv/bin/python", "venv/bin/python"]
                    .iter()
                    .for_each(|link| programs.add_python(&dir.join(link)));
            }
        }
        let mut pins = BTreeMap::new();
        let layout = match mode {
            Mode::Plain => Layout::bare(&policy, own),
            Mode::Fallback => Layout::fallback(&policy, own, &substitutes),
            Mode::Full => {
                let Route { target: home, links } = Route::of(&settings.home());
                policy.links.extend(links);
                pins = git::pins(&site.place, &policy);
                let mut layout = Layout::full(&policy, own, &substitutes, &home);
                layout.finish_root(&site.place.cwd, &pins);
                layout
            }
        };
        Self { mode, policy, layout, pins, substitutes }
    }

    /// What an enclosure adds to the calls that are safe without one.
    pub fn calls(&self, machine: &Machine, plain: Calls) -> Calls {
        let has_broker = self.mode != Mode::Plain && machine.abilities().has_broker();
        let is_online = self.policy.allowed.network;
        let mut calls = Calls { has_own_processes: self.mode == Mode::Full, ..plain };
        if has_broker {
            let is_fallback = self.mode == Mode::Fallback;
            calls.traps = Traps {
                sockets: true,
                addresses: is_fallback && !is_online,
                terminals: is_fallback,
                opens: is_fallback && !self.substitutes.is_empty(),
                renames: !self.pins.is_empty(),
            };
            for sockets in [&mut calls.ip, &mut calls.unix].into_iter().filter(|it| **it == Sockets::None) {
                *sockets = Sockets::Streams;
            }
        }
        if self.mode == Mode::Full && !is_online {
            calls.ip = Sockets::All;
            calls.unix = Sockets::All;
        }
        calls
    }
}
