//! The part of a resolved sandbox that does not depend on its owner. Sessions with the same place and rights share it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use job::elevation::ELEVATE;
use job::{Copied, Grant, Outline, SandboxSpec};
use memo::{Memo, Tracked};
use ninep::{Error, Result};
use sandbox::{Conditions, Policy, Profile, Protected, Right, Scene};
use settings::Settings;

use crate::bounds::{Bounds, Mode};
use crate::layout::Own;
use crate::machine::Machine;
use crate::seals::Sealed;
use crate::{alias, place, variables};

/// After this long a profile is resolved again, even if nothing that it is known to depend on has changed.
const LONGEST_LIFE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Commons(Memo<SandboxSpec, Common>);

pub struct Common {
    /// The name of the profile.
    pub name: String,
    pub mode: Mode,
    pub profile: Profile,
    /// The user's variables, as this sandbox has them. They may hold secrets, which commands get only by a grant.
    pub settings: Settings,
    /// The workspace, if commands see it at the project's path.
    pub alias: Option<Copied>,
    pub outline: OnceLock<Outline>,
    /// The `TMPDIR` of the owner for whom this was first made. The next two name it.
    tmp: PathBuf,
    scene: Scene,
    bounds: Option<Bounds>,
    sealed: Memo<(), Sealed>,
}

impl Commons {
    /// This blocks, but never on the mount.
    pub fn get(&self, machine: &Machine, spec: &SandboxSpec) -> Result<Arc<Tracked<Common>>> {
        let mut key = SandboxSpec { view: None, ..spec.clone() };
        key.env.retain(|name, _| name == "PATH");
        if key.owner != ELEVATE {
            key.owner.clear();
        }
        let make = |key: &SandboxSpec| Common::new(machine, key, &spec.owner);
        let shared = self.0.try_get(key.clone(), make)?;
        // A rule such as `protect $TMPDIR/x` means something else for each owner.
        if shared.profile.does_more_in("TMPDIR") {
            return Ok(Tracked::new(|| make(&key))?.into());
        }
        Ok(shared)
    }
}

impl Common {
    fn new(machine: &Machine, spec: &SandboxSpec, owner: &str) -> Result<Self> {
        let born = Instant::now();
        memo::rests_on(move || born.elapsed() < LONGEST_LIFE);
        let (name, mode, profile, settings) = load_profile(machine, spec)?;
        let place = &spec.place;
        machine.revive(&place.cwd);
        memo::entry(&place.cwd);
        place::open(place)?;
        let Own { tmp, .. } = own_dirs(machine, owner, mode)?;
        let variables = [
            ("CWD", vec![place.cwd.clone()]),
            ("PROJECT", vec![place.top.clone().unwrap_or_else(|| place.cwd.clone())]),
            ("GIT", place.git.clone()),
            ("REPOSITORY", place.repository.clone()),
            ("TMPDIR", vec![tmp.clone()]),
        ];
        let scene = Scene {
            variables: variables.into(),
            protected: protected(machine, spec, mode),
            given: spec.given.clone(),
            workspace: alias::apart(spec).map(|copied| [copied.copy, copied.original]),
            can_mount: mode == Mode::Full,
            exempt: vec![tmp.clone()],
        };
        let mut bounds = None;
        let is_confined = !name.eq_ignore_ascii_case("none");
        let alias =
            alias::of(spec).filter(|_| mode == Mode::Full || !is_confined && machine.abilities().is_full());
        if is_confined {
            let mut policy = Policy::new(&profile, &scene, &settings);
            policy.protected().check(&place.cwd)?;
            policy.check_concealed(&profile, &scene, &settings)?;
            if spec.owner == ELEVATE {
                policy.grant(Right::Connect, &machine.settings.elevate_socket());
            }
            policy.grant(Right::Read, &machine.trusts.dir);
            for name in ["ollie-tool", program::EXECUTABLE, program::LIBRARIES] {
                policy.grant(Right::Read, &machine.tool.with_file_name(name));
            }
            bounds = Some(Bounds::new(machine, &settings, spec, policy, mode, alias.clone()));
        }
        let (outline, sealed) = Default::default();
        Ok(Self { name, mode, profile, settings, alias, outline, tmp, scene, bounds, sealed })
    }

    /// Returns the bounds for the owner of these directories, or None under the profile `none`.
    pub fn bounds_for(&self, own: &Own) -> Option<Bounds> {
        let mut bounds = self.bounds.clone()?;
        bounds.policy.move_grants(&self.tmp, &own.tmp);
        Some(bounds)
    }

    /// Returns the seals that the policy and the repository call for now. This blocks.
    pub fn sealed(&self, machine: &Machine, spec: &SandboxSpec) -> Arc<Tracked<Sealed>> {
        let make =
            |_: &()| self.bounds.as_ref().map(|bounds| bounds.seals(machine, spec)).unwrap_or_default();
        self.sealed.get((), make)
    }

    /// Returns the policy as it would be with mounts, if a grant is split for lack of them. This blocks.
    pub fn unsplit_policy(&self, own: &Own) -> Option<Policy> {
        self.bounds.as_ref().filter(|_| !self.scene.can_mount)?.policy.split().next()?;
        let scene = Scene { can_mount: true, ..self.scene.clone() };
        let mut policy = Policy::new(&self.profile, &scene, &self.settings);
        policy.move_grants(&self.tmp, &own.tmp);
        Some(policy)
    }
}

/// Returns the profile's name, the mode that it runs in, its rules with the spec's grants added, and the variables
/// that they refer to.
fn load_profile(machine: &Machine, spec: &SandboxSpec) -> Result<(String, Mode, Profile, Settings)> {
    let settings = variables::settings(&machine.settings, spec);
    let name = match spec.profile.trim() {
        "" => settings.get("OLLIE_SANDBOX").map_or("default", str::trim),
        name => name,
    };
    let is_confined = !name.eq_ignore_ascii_case("none");
    if !is_confined && !machine.serves_elevated && !settings.flag("OLLIE_ALLOW_UNSANDBOXED") {
        return Err(Error::denied("sandbox=none needs ollie started with OLLIE_ALLOW_UNSANDBOXED=1"));
    }
    let elevates = name.eq_ignore_ascii_case(ELEVATE);
    if elevates != (spec.owner == ELEVATE) {
        return Err(Error::denied("the profile elevate is for x/elevate alone"));
    }
    let mode = match elevates || !is_confined {
        true => Mode::Plain,
        false if machine.abilities().is_full() => Mode::Full,
        false => Mode::Fallback,
    };
    let is_online = spec.grants.iter().any(Grant::reaches_out);
    let conditions = Conditions { is_full: mode != Mode::Fallback, is_online };
    // An unconfined command still gets the cleared environment of the default profile.
    let mut profile = Profile::load(if is_confined { name } else { "default" }, &settings, conditions)
        .map_err(Error::invalid)?;
    spec.grants.iter().try_for_each(|grant| profile.add(grant)).map_err(Error::invalid)?;
    let name = name.to_owned();
    let settings = variables::without_lost(settings, spec, &profile);
    Ok((name, mode, profile, settings))
}

fn protected(machine: &Machine, spec: &SandboxSpec, mode: Mode) -> Protected {
    let mut protected = Protected::clone(&machine.protected_now());
    spec.frozen.iter().chain(&alias::originals(spec)).for_each(|dir| protected.freeze(dir));
    if mode == Mode::Fallback {
        protected.add(&machine.short_tmp_root());
    }
    protected
}

pub fn own_dirs(machine: &Machine, owner: &str, mode: Mode) -> Result<Own> {
    let mut own = Own { tmp: machine.tmp_dir(owner)?, private: machine.private_dir(owner)? };
    if mode == Mode::Fallback {
        // If another user has taken that name, the longer path serves.
        settings::make_private_dir(&machine.short_tmp_root()).ok();
        own.tmp = machine.short_tmp_dir(owner).unwrap_or(own.tmp);
    }
    Ok(own)
}
