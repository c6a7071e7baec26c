//! All that confines one command: its policy, its layout, its seals and its system calls.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use enclosure::Mount;
use job::{Closed, Grant, Site};
use ninep::Result;
use sandbox::{Calls, Policy, Route, Sockets, Traps};

use crate::hide::{self, Found, Hidden};
use crate::layout::{Layout, Own};
use crate::machine::Machine;
use crate::programs::Programs;
use crate::redact::Redacted;
use crate::seals::Seals;

/// How far a command is set apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// By Landlock and seccomp alone. This is for ollie's own programs, which need no more.
    Plain,
    Fallback,
    Full,
}

pub struct Bounds {
    pub mode: Mode,
    pub policy: Policy,
    pub layout: Layout,
    /// Its hosts and ports, and what it hides.
    pub extras: Vec<Grant>,
    pub hidden: Option<Hidden>,
    pub controls: repo::Controls,
    pub substitutes: BTreeMap<PathBuf, String>,
}

impl Bounds {
    pub fn new(machine: &Machine, site: &Site, mut policy: Policy, own: &Own, mode: Mode) -> Self {
        let settings = &machine.settings;
        let Redacted { substitutes, hook_dirs } = Redacted::of(&mut policy, settings);
        let top = site.place.top.as_ref().unwrap_or(&site.place.cwd);
        let controls = repo::controls(top, &site.place.git, settings);
        if policy.allowed.programs && mode != Mode::Plain {
            let path = site.env.get("PATH").map(String::as_str).or(settings.get("PATH")).unwrap_or_default();
            let mut programs = Programs::new(&mut policy, &machine.leads, &settings.home());
            let dirs = path.split(':').map(Path::new).chain(hook_dirs.iter().map(PathBuf::as_path));
            dirs.filter(|dir| dir.is_absolute()).for_each(|dir| programs.add_dir(dir));
            for dir in site.place.top.iter().chain([&site.place.cwd]) {
                [".venv/bin/python", "venv/bin/python"]
                    .iter()
                    .for_each(|link| programs.add_python(&dir.join(link)));
            }
        }
        let layout = match mode {
            Mode::Plain => Layout::bare(&policy, own),
            Mode::Fallback => Layout::fallback(&policy, own, &substitutes),
            Mode::Full => {
                let Route { target: home, links } = Route::of(&settings.home());
                policy.links.extend(links);
                Layout::full(&policy, own, &substitutes, &home)
            }
        };
        Self { mode, policy, layout, substitutes, controls, extras: Vec::new(), hidden: None }
    }

    /// Whether its commands get out through the proxy and granted ports.
    pub fn has_gates(&self, machine: &Machine) -> bool {
        !self.policy.allowed.network
            && (self.mode == Mode::Full || self.mode == Mode::Fallback && machine.abilities().has_broker())
    }

    pub fn find_hidden(&self, machine: &Machine, site: &Site) -> Result<Found> {
        self.hidden.as_ref().map_or(Ok(Found::default()), |it| it.find(machine, site, &self.policy))
    }

    /// Those of the files, without git's copies of the hidden ones.
    pub fn seals(&self, site: &Site, hidden: &Found) -> Seals<'_> {
        let mut seals = Seals::new(&self.policy);
        self.controls.paths.iter().for_each(|path| seals.freeze_with_links(path));
        // A repository may have been made in the cwd since it was resolved.
        ["config", "hooks"]
            .iter()
            .for_each(|name| seals.freeze_with_links(&site.place.cwd.join(".git").join(name)));
        self.controls.worktrees.iter().for_each(|path| seals.stand_in(path));
        hidden.paths.iter().for_each(|path| seals.put(path, Mount::Mask));
        seals
    }

    pub fn all_seals(&self, site: &Site, hidden: &Found) -> Result<BTreeMap<PathBuf, Mount>> {
        let mut seals = self.seals(site, hidden);
        let covers = hidden.copies.covers(&|path| self.policy.reads(path)).map_err(hide::failure)?;
        covers.masked.iter().for_each(|path| seals.put(path, Mount::Mask));
        covers.covered.into_iter().for_each(|(path, cover)| seals.put(&path, Mount::Cover(cover)));
        Ok(seals.mounts)
    }

    /// What its seals come to, for a program that is not under them.
    pub fn closed(&self, site: &Site, hidden: &Found) -> Closed {
        let mut seals = self.seals(site, hidden).mounts;
        seals.retain(|path, _| path.starts_with(site.place.root()) && path.to_str().is_some());
        let with = |wanted: Mount| {
            seals.iter().filter(|(_, seal)| **seal == wanted).map(|(path, _)| path.clone()).collect()
        };
        let patterns = self.hidden.iter().flat_map(|it| it.patterns.clone()).collect();
        Closed {
            hidden: with(Mount::Mask),
            patterns,
            blobs: hidden.copies.ids(),
            frozen: with(Mount::Pin { is_writable: false }),
        }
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
                renames: false,
                modes: is_fallback,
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
