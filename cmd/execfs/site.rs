//! What a site comes to on this machine, now: a directory, an environment and a confinement.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;

use job::elevation::ELEVATE;
use job::{MAX_EXCERPT, Site, Survey};
use ninep::{Error, Result};
use nix::fcntl::{AtFlags, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::fstatat;
use sandbox::{Cage, Pin, Policy, Profile, Right, Scene};

use crate::machine::Machine;
use crate::place;

pub struct Confinement<'a> {
    machine: &'a Machine,
    site: &'a Site,
    name: &'a str,
    pub cwd: OwnedFd,
    pub env: BTreeMap<String, String>,
    /// None under the profile `none`.
    policy: Option<Policy>,
}

impl<'a> Confinement<'a> {
    pub fn new(machine: &'a Machine, site: &'a Site) -> Result<Self> {
        let settings = &machine.settings;
        let name = match site.profile.trim() {
            "" => settings.get("OLLIE_SANDBOX").map_or("default", str::trim),
            name => name,
        };
        let confined = !name.eq_ignore_ascii_case("none");
        if !confined && !machine.serves_elevated && !settings.flag("OLLIE_ALLOW_UNSANDBOXED") {
            return Err(Error::denied("sandbox=none needs ollie started with OLLIE_ALLOW_UNSANDBOXED=1"));
        }
        let elevates = name.eq_ignore_ascii_case(ELEVATE);
        if elevates && site.owner != ELEVATE {
            return Err(Error::denied("the profile elevate is for x/elevate alone"));
        }
        // An unconfined command still gets the cleared environment of the default profile.
        let profile =
            Profile::load(if confined { name } else { "default" }, settings).map_err(Error::invalid)?;
        let place = &site.place;
        let tmp = machine.tmp_dir(&site.owner)?;
        machine.revive(&place.cwd);
        let cwd = open_cwd(site).map_err(|error| error.about(place::naming(&place.cwd)))?;
        settings::make_private_dir(&tmp)?;

        let mut given = site.env.clone();
        let paths = [("PWD", &place.cwd), ("TMPDIR", &tmp), ("OLLIE_TOOL", &machine.tool)];
        given.extend(paths.map(|(name, path)| (name.into(), path.to_string_lossy().into())));
        let socket = elevates.then(|| settings.elevate_socket());
        given
            .extend(socket.iter().map(|path| ("OLLIE_ELEVATE_SOCKET".into(), path.to_string_lossy().into())));
        let store = site.checkpoints.then(|| machine.checkpoint_dir(&site.owner)).transpose()?;
        if let Some(store) = &store {
            settings::make_private_dir(store)?;
            given.insert("OLLIE_CHECKPOINTS".into(), store.to_string_lossy().into());
        }
        let env = profile.environment(settings, given);
        if !confined {
            return Ok(Self { machine, site, name, cwd, env, policy: None });
        }

        let variables = [
            ("CWD", vec![place.cwd.clone()]),
            ("GIT", place.git.clone()),
            ("REPOSITORY", place.repository.clone()),
            ("TMPDIR", vec![tmp.clone()]),
        ];
        let scene =
            Scene { variables: variables.into(), protected: machine.protected.clone(), exempt: vec![tmp] };
        let mut policy = Policy::new(&profile, &scene, settings);
        policy.protected().check(&place.cwd)?;
        site.grants.iter().for_each(|path| policy.grant_mounted(Right::Write, path));
        store.iter().for_each(|path| policy.grant(Right::Write, path));
        policy.grant(Right::Read, &machine.tool);
        policy.grant(Right::Read, &machine.tool.with_file_name(program::EXECUTABLE));
        socket.iter().for_each(|path| policy.grant(Right::Connect, path));
        Ok(Self { machine, site, name, cwd, env, policy: Some(policy) })
    }

    pub fn cage(&self) -> Result<Option<Cage>> {
        self.policy.as_ref().map(|policy| Ok(Cage::new(policy, self.machine.kernel.clone()?)?)).transpose()
    }

    pub fn pins(&self) -> Vec<Pin> {
        let Some(policy) = &self.policy else { return Vec::new() };
        let mut pins = place::git_pins(&self.site.place);
        pins.retain(|pin| policy.may_change(&pin.path) && Pin::is_possible());
        pins
    }

    pub fn survey(self) -> Survey {
        let mut description = format!("profile: {}\n", self.name);
        let Some(policy) = &self.policy else {
            description += "commands are not confined\n";
            let notices = vec!["sandbox=none: commands can do whatever you can".into()];
            return Survey { description, notices, env: self.env, writable: true };
        };
        let mut notices: Vec<_> = policy.split().map(split_notice).collect();
        match &self.machine.kernel {
            Ok(kernel) => {
                let git = if Pin::is_possible() { "read-only" } else { "open without user namespaces" };
                description += &format!("{}git hooks and config: {git}\n", kernel.describe(policy));
                description += &policy.describe();
            }
            Err(missing) => {
                description += &format!("{}\n", missing.detail);
                notices.push(missing.detail.clone());
            }
        }
        Survey { description, notices, writable: policy.may_change(&self.site.place.cwd), env: self.env }
    }

    /// The start of a file, as a command would find it: a link to what the profile hides leads nowhere.
    pub fn read(&self, name: &str) -> Result<String> {
        let cage = self.cage()?;
        // A cage holds only the thread that enters it.
        let caged = || {
            cage.map(Cage::enter).transpose()?;
            excerpt(&self.cwd, name)
        };
        let read = std::thread::scope(|scope| scope.spawn(caged).join());
        read.map_err(|_| Error::failed("the reader died"))?.map_err(|error| error.about(text::escaped(name)))
    }
}

/// Whether the cwd surely has no such file, which is far quicker to learn than its [`Confinement`].
pub fn lacks(site: &Site, name: &str) -> bool {
    open_cwd(site).is_ok_and(|cwd| fstatat(&cwd, name, AtFlags::empty()) == Err(nix::Error::ENOENT))
}

fn open_cwd(site: &Site) -> Result<OwnedFd> {
    let cwd = &site.place.cwd;
    if !cwd.is_absolute() || cwd.iter().any(|part| part == "..") {
        return Err(Error::invalid("must come from resolve"));
    }
    sandbox::reopen(cwd).map_err(|error| match error.raw_os_error() {
        Some(libc::ELOOP) => Error::denied("a symlink has taken its place; set it again"),
        _ => error.into(),
    })
}

fn split_notice(dir: &std::path::Path) -> String {
    format!(
        "{} holds protected files, so commands can use only its visible entries that hold none, and cannot \
         list it or create files directly in it. A project's directory makes a better cwd",
        text::escaped(&dir.to_string_lossy())
    )
}

/// Here `/proc/self` is execfs. Its descriptors are magic links and its files have no size, so neither is read.
fn excerpt(cwd: &OwnedFd, name: &str) -> Result<String> {
    let how = OpenHow::new().flags(OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC);
    let opened = openat2(cwd, name, how.resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS));
    let file = File::from(opened.map_err(std::io::Error::from)?);
    let size = file.metadata()?.len().min(MAX_EXCERPT as u64);
    let mut bytes = Vec::new();
    file.take(size).read_to_end(&mut bytes)?;
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    text.truncate(text.floor_char_boundary(MAX_EXCERPT));
    Ok(text)
}
