//! Answers to the requests of 9P2000.L.

use std::sync::Arc;

use bytes::BytesMut;
use nix::unistd::{getegid, geteuid};
use rs9p::{GetAttrMask, Getlock, LockStatus, LockType, SetAttr, SetAttrMask, StatFs, Time};

use super::classic;
use super::fids::{Fid, Fids, MAX_NAME};
use crate::wire::{Dirent, FCall, Field, Message};
use crate::{Access, Change, Error, NodeRef, Qid, Result, Stat};

const V9FS_MAGIC: u32 = 0x0102_1997;
const BLOCK: u32 = 4096;

pub(super) fn refusal(error: &Error) -> Message {
    FCall::RlError { ecode: error.errno as u32 }.into()
}

pub(super) async fn answer(fids: Arc<Fids>, request: Message) -> Result<Message> {
    use Message::*;
    match request {
        Linux(call) => match *call {
            FCall::TReadDir { fid, offset, count } => {
                read_dir(&*fids.get(fid)?, offset, count.min(fids.iounit)).await
            }
            call => answer_call(&fids, call).await.map(Message::from),
        },
        // diod's clients go on without authentication only after this errno.
        Tauth { .. } => Err(Error::not_found("no authentication is required")),
        Topen { .. } | Tcreate { .. } | Tstat { .. } | Twstat { .. } => Err(unsupported()),
        Tread { fid, .. } if fids.get(fid)?.node().qid().is(Qid::DIR) => Err(Error::new(libc::EISDIR, "")),
        shared => classic::answer(fids, shared).await,
    }
}

fn unsupported() -> Error {
    Error::new(libc::EOPNOTSUPP, "")
}

async fn answer_call(fids: &Fids, call: FCall) -> Result<FCall> {
    use FCall::*;
    let iounit = fids.iounit;
    Ok(match call {
        TlOpen { fid, flags } => RlOpen { qid: open(fids, fid, flags as i32).await?.into(), iounit },
        TlCreate { fid, name, flags, mode, .. } => {
            RlCreate { qid: create(fids, fid, name, flags as i32, mode & 0o777).await?.into(), iounit }
        }
        TMkDir { dfid, name, mode, .. } => {
            RMkDir { qid: fids.get(dfid)?.mkdir(&name, mode & 0o777).await?.into() }
        }
        TGetAttr { fid, .. } => attributes(&fids.get(fid)?.node().stat().await?),
        TSetAttr { fid, valid, stat } => fids.change(fid, change(valid, stat)?).await.map(|()| RSetAttr)?,
        TRename { fid, dfid, name } => {
            let file = fids.get(fid)?;
            rename(file.node(), file.parent(), &*fids.get(dfid)?, name).await.map(|()| RRename)?
        }
        TRenameAt { olddirfid, oldname, newdirfid, newname } => {
            let from = fids.get(olddirfid)?;
            let to = fids.get(newdirfid)?;
            rename(&from.entry(&oldname).await?, from.node(), &to, newname).await.map(|()| RRenameAt)?
        }
        TUnlinkAt { dirfd, name, flags } => {
            unlink(fids.get(dirfd)?.entry(&name).await?, flags as i32).await.map(|()| RUnlinkAt)?
        }
        TStatFs { fid } => fids.get(fid).map(|_| RStatFs { statfs: STATFS })?,
        TFSync { fid } => fids.get(fid).map(|_| RFSync)?,
        // The client's kernel keeps its own processes apart. Nothing keeps clients apart.
        TLock { fid, .. } => fids.get(fid).map(|_| RLock { status: LockStatus::SUCCESS })?,
        TGetLock { fid, flock } => {
            fids.get(fid).map(|_| RGetLock { flock: Getlock { typ: LockType::UNLOCK, ..flock } })?
        }
        TSymlink { .. } | TMkNod { .. } | TLink { .. } => return Err(Error::new(libc::EPERM, "")),
        TxAttrWalk { .. } | TxAttrCreate { .. } => return Err(unsupported()),
        TReadLink { .. } => return Err(Error::invalid("not a symbolic link")),
        _ => return Err(Error::invalid("that message is not a request")),
    })
}

const STATFS: StatFs = StatFs {
    typ: V9FS_MAGIC,
    bsize: BLOCK,
    blocks: 0,
    bfree: 0,
    bavail: 0,
    files: 0,
    ffree: 0,
    fsid: 0,
    namelen: MAX_NAME as u32,
};

async fn open(fids: &Fids, fid: u32, flags: i32) -> Result<Qid> {
    if Access::only_peeks(flags, fids.get(fid)?.node().qid()) {
        return fids.open_empty(fid);
    }
    fids.open(fid, Access::of_flags(flags)).await
}

/// Like open(2), and unlike Tcreate, this opens a file that is already there.
async fn create(fids: &Fids, fid: u32, name: String, flags: i32, mode: u32) -> Result<Qid> {
    match fids.create(fid, &name, mode, Some(Access::of_flags(flags))).await {
        Err(error) if error.errno == libc::EEXIST && flags & libc::O_EXCL == 0 => {
            fids.open_entry(fid, &name, Access::of_flags(flags)).await
        }
        created => created,
    }
}

fn attributes(stat: &Stat) -> FCall {
    let time = Time { sec: stat.mtime.into(), nsec: 0 };
    let attributes = rs9p::Stat {
        mode: stat.mode | if stat.is_dir() { libc::S_IFDIR } else { libc::S_IFREG },
        uid: geteuid().as_raw(),
        gid: getegid().as_raw(),
        // For a directory, 1 tells `find` that subdirectories are not counted.
        nlink: 1,
        rdev: 0,
        size: stat.length,
        blksize: BLOCK.into(),
        blocks: stat.length.div_ceil(512),
        atime: time,
        mtime: time,
        ctime: time,
    };
    FCall::RGetAttr { valid: GetAttrMask::BASIC, qid: stat.qid.into(), stat: attributes }
}

fn change(valid: SetAttrMask, set: SetAttr) -> Result<Change> {
    let has = |field| valid.contains(field);
    if has(SetAttrMask::UID) && set.uid != geteuid().as_raw()
        || has(SetAttrMask::GID) && set.gid != getegid().as_raw()
    {
        return Err(Error::new(libc::EPERM, "the owner cannot be changed"));
    }
    let seconds =
        if has(SetAttrMask::MTIME_SET) { set.mtime.sec as i64 } else { jiff::Timestamp::now().as_second() };
    Ok(Change {
        name: None,
        mode: has(SetAttrMask::MODE).then_some(set.mode & 0o777),
        length: has(SetAttrMask::SIZE).then_some(set.size),
        mtime: has(SetAttrMask::MTIME).then_some(seconds.clamp(0, u32::MAX.into()) as u32),
    })
}

/// A tree renames only within a directory. On EXDEV, mv removes the target, copies and removes the
/// source, which would destroy a file that the namespace shows at both places.
async fn rename(node: &NodeRef, from: &NodeRef, to: &Fid, name: String) -> Result<()> {
    super::fids::check_name(&name)?;
    if from.qid() == to.node().qid() {
        return node.change(Change { name: Some(name), ..Change::default() }).await;
    }
    let is_same = to.entry(&name).await.is_ok_and(|target| target.qid() == node.qid());
    Err(Error::new(if is_same { libc::EINVAL } else { libc::EXDEV }, ""))
}

async fn unlink(node: NodeRef, flags: i32) -> Result<()> {
    match (node.qid().is(Qid::DIR), flags & libc::AT_REMOVEDIR != 0) {
        (true, false) => Err(Error::new(libc::EISDIR, "")),
        (false, true) => Err(Error::new(libc::ENOTDIR, "")),
        _ => node.remove().await,
    }
}

/// An offset counts the entries of the snapshot, `.` and `..` first, so any may be returned to.
async fn read_dir(dir: &Fid, offset: u64, count: u32) -> Result<Message> {
    let listing = dir.listing(offset == 0).await?;
    let listing = listing.ok_or_else(|| Error::new(libc::ENOTDIR, "not an open directory"))?;
    let dots = [(".", dir.node().qid()), ("..", dir.parent().qid())];
    let entries = dots.into_iter().chain(listing.entries.iter().map(|stat| (&*stat.name, stat.qid)));
    let mut out = BytesMut::new();
    for (index, (name, qid)) in entries.enumerate().skip(offset.try_into().unwrap_or(usize::MAX)) {
        let entry = Dirent { qid, next: index as u64 + 1, name: name.to_owned() };
        if out.len() + entry.size() > count as usize {
            if out.is_empty() {
                return Err(Error::invalid("the read is too small for a directory entry"));
            }
            break;
        }
        entry.put(&mut out);
    }
    Ok(Message::Rreaddir { data: out.freeze() })
}
