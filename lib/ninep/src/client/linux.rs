//! What a remote file asks of a server that speaks only 9P2000.L.
//!
//! Such a server has links, devices and pipes, which a [`crate::Node`] cannot be. They show as empty files with
//! no permissions, to be renamed or removed but never opened: a link may lead out of the export, and a
//! pipe would hold one of the server's threads.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use nix::unistd::{getegid, geteuid};
use rs9p::{GetAttrMask, SetAttr, SetAttrMask, Time};

use super::fid::{Fid, linux_identity, unexpected};
use super::open::Open;
use crate::wire::{Dirent, FCall, Field, Message, NOFID};
use crate::{Access, Change, Error, NodeRef, Qid, Result, Stat};

/// The protocol's value, whatever this machine's is.
const O_NOFOLLOW: i32 = 0o400_000;
/// How many entries of a listing are asked about at once.
const AT_ONCE: usize = 32;

/// rs9p would let a long string overflow its count.
fn bounded(text: &str) -> Result<String> {
    let fits = text.len() < libc::PATH_MAX as usize;
    fits.then(|| text.to_owned()).ok_or_else(|| Error::new(libc::ENAMETOOLONG, ""))
}

fn flags(access: Access, others: i32) -> u32 {
    let mode = match access {
        Access { write: false, .. } => libc::O_RDONLY,
        Access { read: false, .. } => libc::O_WRONLY,
        _ => libc::O_RDWR,
    };
    (mode | others | if access.truncate { libc::O_TRUNC } else { 0 }) as u32
}

async fn call(fid: &Fid, request: FCall) -> Result<FCall> {
    match fid.connection.call(request.into()).await? {
        Message::Linux(reply) => Ok(*reply),
        reply => unexpected(reply),
    }
}

pub(super) fn attach(uname: &str, aname: &str) -> Result<impl FnOnce(u32) -> Message + use<>> {
    let uname = bounded(uname)?;
    let aname = bounded(aname)?;
    let n_uname = geteuid().as_raw();
    Ok(move |fid| FCall::TAttach { fid, afid: NOFID, uname, aname, n_uname }.into())
}

async fn attributes(fid: &Fid) -> Result<rs9p::Stat> {
    match call(fid, FCall::TGetAttr { fid: fid.number, req_mask: GetAttrMask::BASIC }).await? {
        FCall::RGetAttr { stat, .. } => Ok(stat),
        reply => unexpected(reply.into()),
    }
}

/// What a file of this mode is, unless it is a plain file or a directory.
fn special(mode: u32) -> Option<&'static str> {
    match mode & libc::S_IFMT {
        libc::S_IFREG | libc::S_IFDIR => None,
        libc::S_IFLNK => Some("a symbolic link"),
        _ => Some("a device, pipe or socket"),
    }
}

async fn refuse_special(fid: &Fid) -> Result<()> {
    let what = special(attributes(fid).await?.mode);
    what.map_or(Ok(()), |what| Err(Error::new(libc::EOPNOTSUPP, format!("this is {what}"))))
}

pub(super) async fn stat(fid: &Fid, name: String, qid: Qid) -> Result<Stat> {
    let found = attributes(fid).await?;
    let (mode, length) =
        if special(found.mode).is_some() { (0, 0) } else { (found.mode & 0o777, found.size) };
    let mtime = (found.mtime.sec as i64).clamp(0, u32::MAX.into()) as u32;
    Ok(Stat { name, qid, mode, length, mtime, version: 0 })
}

pub(super) async fn open(fid: Arc<Fid>, access: Access) -> Result<Open> {
    refuse_special(&fid).await?;
    Open::start(fid, |fid| FCall::TlOpen { fid, flags: flags(access, O_NOFOLLOW) }.into()).await
}

pub(super) async fn create(dir: Arc<Fid>, name: &str, mode: u32, access: Access) -> Result<Open> {
    let name = bounded(name)?;
    let gid = getegid().as_raw();
    let flags = flags(access, libc::O_CREAT | libc::O_EXCL);
    Open::start(dir, |fid| FCall::TlCreate { fid, name, flags, mode, gid }.into()).await
}

pub(super) async fn mkdir(dir: &Fid, name: &str, mode: u32) -> Result<Qid> {
    let request = FCall::TMkDir { dfid: dir.number, name: bounded(name)?, mode, gid: getegid().as_raw() };
    match call(dir, request).await? {
        FCall::RMkDir { qid } => Ok(qid.into()),
        reply => unexpected(reply.into()),
    }
}

/// Rreaddir has no attributes, so each entry is asked for its own. One that has gone is left out.
pub(super) async fn list(dir: NodeRef, fid: Arc<Fid>) -> Result<Vec<Stat>> {
    let describe = |entry: Dirent| {
        let dir = dir.clone();
        async move {
            let qid = linux_identity(dir.qid(), &entry.name, entry.qid);
            match async { dir.walk(&entry.name).await?.stat().await }.await {
                Err(error) if error.errno == libc::ENOENT => None,
                Err(error) if error.errno == libc::EACCES => Some(Ok(Stat::new(&entry.name, qid, 0))),
                found => Some(found),
            }
        }
    };
    let found: Vec<_> = stream::iter(read_dir(fid).await?).map(describe).buffered(AT_ONCE).collect().await;
    found.into_iter().flatten().collect()
}

async fn read_dir(fid: Arc<Fid>) -> Result<Vec<Dirent>> {
    let open = Open::start(fid.clone(), |fid| FCall::TlOpen { fid, flags: 0 }.into()).await?;
    let mut entries = Vec::new();
    let mut offset = 0;
    loop {
        let request = FCall::TReadDir { fid: fid.number, offset, count: open.iounit };
        let mut data = match fid.connection.call(request.into()).await? {
            Message::Rreaddir { data } if data.is_empty() => return Ok(entries),
            Message::Rreaddir { data } => data,
            reply => return unexpected(reply),
        };
        let start = offset;
        while !data.is_empty() {
            let entry = Dirent::take(&mut data).ok_or_else(|| Error::failed("malformed directory entry"))?;
            offset = entry.next;
            if !matches!(&*entry.name, "" | "." | "..") && !entry.name.contains('/') {
                entries.push(entry);
            }
        }
        if offset == start {
            return Err(Error::failed("the server's listing does not advance"));
        }
    }
}

/// Makes all of `change` but the rename.
pub(super) async fn set_attributes(fid: &Fid, change: &Change) -> Result<()> {
    let mut valid = SetAttrMask::empty();
    valid.set(SetAttrMask::MODE, change.mode.is_some());
    valid.set(SetAttrMask::SIZE, change.length.is_some());
    valid.set(SetAttrMask::MTIME | SetAttrMask::MTIME_SET, change.mtime.is_some());
    if valid.is_empty() {
        return Ok(());
    }
    refuse_special(fid).await?;
    let mtime = Time { sec: change.mtime.unwrap_or(0).into(), nsec: 0 };
    let mode = change.mode.unwrap_or(0);
    let size = change.length.unwrap_or(0);
    let stat = SetAttr { mode, uid: 0, gid: 0, size, atime: mtime, mtime };
    call(fid, FCall::TSetAttr { fid: fid.number, valid, stat }).await.map(drop)
}

/// Servers have one of the two renames, or both.
pub(super) async fn rename(fid: &Fid, dir: &Fid, old: &str, new: &str) -> Result<()> {
    let oldname = bounded(old)?;
    let newname = bounded(new)?;
    let dfid = dir.number;
    match call(fid, FCall::TRename { fid: fid.number, dfid, name: newname.clone() }).await {
        Err(error) if matches!(error.errno, libc::EOPNOTSUPP | libc::ENOSYS) => {
            call(fid, FCall::TRenameAt { olddirfid: dfid, oldname, newdirfid: dfid, newname }).await.map(drop)
        }
        renamed => renamed.map(drop),
    }
}
