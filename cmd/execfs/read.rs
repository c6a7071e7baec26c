//! The start of a file, as a command would find it: a link to what the profile hides leads nowhere.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use job::{Excerpt, MAX_EXCERPT};
use ninep::{Error, Result};
use nix::fcntl::{AtFlags, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::fstatat;
use sandbox::Cage;

use crate::machine::Machine;
use crate::place;
use crate::site::Setting;

pub fn read(machine: &Machine, Excerpt { site, name }: Excerpt) -> Result<String> {
    let cwd = place::open(&site.place)?;
    // This is far quicker to learn than what the profile grants.
    if fstatat(&cwd, &*name, AtFlags::empty()) == Err(nix::Error::ENOENT) {
        return Ok(String::new());
    }
    let bounds = Setting::new(machine, &site)?.bounds;
    let unseen: Vec<_> = bounds
        .iter()
        .flat_map(|it| it.find_hidden(&site).into_iter().chain(it.policy.masked.clone()))
        .collect();
    let cage =
        bounds.map(|it| Ok::<_, Error>(Cage::new(&it.policy, machine.kernel.clone()?)?)).transpose()?;
    // A cage holds only the thread that enters it.
    let caged = || {
        cage.map(Cage::enter).transpose()?;
        excerpt(&cwd, &name, &unseen)
    };
    let read = std::thread::scope(|scope| scope.spawn(caged).join());
    read.map_err(|_| Error::failed("the reader died"))?.map_err(|error| error.about(text::escaped(&name)))
}

/// Here `/proc/self` is execfs. Its descriptors are magic links and its files have no size, so neither is read.
fn excerpt(cwd: &OwnedFd, name: &str, unseen: &[PathBuf]) -> Result<String> {
    let how = OpenHow::new().flags(OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC);
    let opened = openat2(cwd, name, how.resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS));
    let file = File::from(opened.map_err(std::io::Error::from)?);
    let real = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    if unseen.iter().any(|path| real.starts_with(path)) {
        return Err(Error::denied("it is hidden"));
    }
    let size = file.metadata()?.len().min(MAX_EXCERPT as u64);
    let mut bytes = Vec::new();
    file.take(size).read_to_end(&mut bytes)?;
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    text.truncate(text.floor_char_boundary(MAX_EXCERPT));
    Ok(text)
}
