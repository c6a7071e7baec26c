//! What passes between execfs, a holder and a warden.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{MemfdFlags, fstat, memfd_create};
use sandbox::{Calls, Kernel, Limits, Rule, Size};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The name under which the executable is a holder.
pub const HOLDER: &str = "ollie-holder";
/// Where a command finds its script.
pub const SCRIPT: RawFd = 3;

/// Asks a holder for a warden. It comes with the warden's socket and a file that holds its confinement.
pub(crate) const WARDEN: u8 = b'w';
/// These come with a socket, on which the holder sends back one of the enclosure's network.
pub(crate) const SOCKET_V4: u8 = b'4';
pub(crate) const SOCKET_V6: u8 = b'6';

/// Offers a warden a [`Job`].
pub(crate) const JOB: u8 = b'j';
/// A warden's answers: it has taken the job, and later, it is free for another. The first comes with its pidfd.
pub(crate) const TAKEN: u8 = b't';
pub(crate) const READY: u8 = b'r';

/// A command's control socket, a file that holds its [`Plan`], its three streams and its script.
pub(crate) type Job = [OwnedFd; 6];

/// Returns a nameless file that holds `text`.
pub fn in_memory(text: &str) -> io::Result<OwnedFd> {
    let mut file = File::from(memfd_create("job", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file.into())
}

/// Reads such a file without moving its offset, which other processes share.
pub(crate) fn read_json<T: DeserializeOwned>(file: &OwnedFd) -> io::Result<T> {
    let mut text = vec![0; fstat(file)?.st_size as usize];
    rustix::io::pread(file, &mut text, 0)?;
    Ok(serde_json::from_slice(&text)?)
}

/// Waits for a message on one end of a pair, and returns its descriptors.
pub(crate) fn await_message(pair: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    poll(&mut [PollFd::new(pair.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
    Ok(job::handover::receive(pair)?.1)
}

/// Which namespaces an enclosure has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// None.
    Bare,
    /// All but that of the network.
    Online,
    Offline,
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Bare, Self::Online, Self::Offline];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bare => "bare",
            Self::Online => "online",
            Self::Offline => "offline",
        }
    }
}

/// One command.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub program: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    /// For a command that is not confined: the overlays and the alias of its workspace, as in [`crate::Entrance`].
    pub mounts: BTreeMap<PathBuf, Mount>,
    /// The soft and the hard limit on open files.
    pub file_limit: (u64, u64),
    /// The size of its terminal, if it is to have one. See [`crate::receive_terminal`].
    pub terminal: Option<job::Window>,
    /// It is sent apart, once for each warden.
    #[serde(skip)]
    pub confinement: Option<Arc<Confinement>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub kernel: Kernel,
    /// With the paths that the command sees.
    pub grants: Vec<Rule>,
    pub calls: Calls,
    pub loopback: Loopback,
    /// It may connect to every unix socket that it sees.
    pub may_dial_any: bool,
    /// Its whole root. With none, it has the machine's.
    pub mounts: BTreeMap<PathBuf, Mount>,
    pub mirrors: Vec<Mirror>,
    /// Files that it may not read, each with what it gets when it tries.
    pub substitutes: BTreeMap<PathBuf, String>,
    /// Read-only configurations of git, whose harmless keys it may still change.
    pub git_configs: Vec<PathBuf>,
    pub limits: Limits,
    /// The directories that the limit `tmp` is for. They are on one disk.
    pub temporary: Vec<PathBuf>,
}

/// Whose ports a command binds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Loopback {
    /// Those of its network, whether that is the machine's or the enclosure's.
    Direct,
    /// Numbers of the enclosure's own, each of which stands for a free port of the machine's. Only sockets with
    /// the key can connect there.
    Mapped(crate::Key),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mount {
    /// A read-only directory that holds only the way to the mounts below it.
    Veil,
    Bind {
        source: PathBuf,
        is_writable: bool,
    },
    /// The machine's directory, with changes kept in `layers`. Where that cannot be had, it is either
    /// read-only or empty.
    Overlay {
        layers: PathBuf,
        suits_read_only: bool,
    },
    /// An overlay of a workspace. The mounter whose directory this is knows it by its device.
    Lent {
        mounter: PathBuf,
        device: u64,
        is_writable: bool,
    },
    /// A read-only file with this text.
    Text(String),
    Link(PathBuf),
    /// What is there, so that it cannot be renamed or removed. It may be a symlink.
    Pin {
        is_writable: bool,
    },
    /// In place of what is there, an empty directory or a file that cannot be read.
    Mask,
    /// In place of the file that is there, this one, read-only.
    Cover(PathBuf),
    /// All that the root has at this other path, with the mounts below it.
    Alias(PathBuf),
    Processes,
    Terminals,
}

/// A directory of links that stands in for one which is only readable. It is made once.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mirror {
    pub from: PathBuf,
    pub to: PathBuf,
    /// How many levels of directories lie above the links.
    pub depth: usize,
}

/// A limit that a command was over, as it came to on this machine.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Breach {
    Processes(u64),
    Memory(Size),
    Tmp(Size),
}

/// What a warden says, a line each.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The command has begun to listen on this TCP port.
    Listening(u16),
    /// It was over a limit, and has been killed unless it had ended.
    Over(Breach),
    /// It and all that it started are gone.
    Exit(i32),
    /// It could not be started.
    Failed { errno: Option<i32>, cause: String },
}

impl Report {
    pub(crate) fn failed(error: &io::Error) -> Self {
        Self::Failed { errno: error.raw_os_error(), cause: error.to_string() }
    }

    /// This fails only if execfs has let go of the command, and then nobody is listening.
    pub(crate) fn send(&self, control: &OwnedFd) {
        let line = serde_json::to_string(self).unwrap_or_default() + "\n";
        rustix::net::send(control, line.as_bytes(), rustix::net::SendFlags::NOSIGNAL).ok();
    }
}
