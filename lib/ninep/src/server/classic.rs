//! Answers to the requests of 9P2000.

use std::sync::{Arc, LazyLock};

use bytes::{Bytes, BytesMut};

use super::fids::Fids;
use crate::wire::{DMDIR, Entry, Field, Message, ORCLOSE};
use crate::{Access, Error, Result};

static OWNER: LazyLock<String> = LazyLock::new(|| std::env::var("USER").unwrap_or_else(|_| "none".into()));

pub(super) fn refusal(error: &Error, room: u32) -> Message {
    let mut text = error.to_string();
    text.truncate(text.floor_char_boundary(room.min(4096) as usize));
    Message::Rerror { text }
}

pub(super) async fn answer(fids: Arc<Fids>, request: Message) -> Result<Message> {
    use Message::*;
    let iounit = fids.iounit;
    Ok(match request {
        Tauth { .. } => return Err(Error::invalid("no authentication is required")),
        Tattach { fid, uname, aname, .. } => Rattach { qid: fids.attach(fid, &uname, &aname).await? },
        Twalk { fid, newfid, names } => Rwalk { qids: fids.walk(fid, newfid, &names).await? },
        Topen { mode, .. } | Tcreate { mode, .. } if mode & ORCLOSE != 0 => {
            return Err(Error::new(libc::EOPNOTSUPP, "remove on close"));
        }
        Topen { fid, mode } => Ropen { qid: fids.open(fid, Access::of_mode(mode)).await?, iounit },
        Tcreate { fid, name, perm, mode } => {
            let access = (perm & DMDIR == 0).then(|| Access::of_mode(mode));
            Rcreate { qid: fids.create(fid, &name, perm & 0o777, access).await?, iounit }
        }
        Tread { fid, offset, count } => Rread { data: read(&fids, fid, offset, count.min(iounit)).await? },
        Twrite { fid, offset, data } => {
            let count = data.len() as u32;
            fids.get(fid)?.file(|access| access.write)?.write(offset, data).await?;
            Rwrite { count }
        }
        Tclunk { fid } => fids.take(fid)?.close().await.map(|()| Rclunk {})?,
        Tremove { fid } => fids.take(fid)?.node().remove().await.map(|()| Rremove {})?,
        Tstat { fid } => {
            let entry = Entry::of_stat(fids.get(fid)?.node().stat().await?, &OWNER);
            Rstat { size: entry.size(), entry }
        }
        Twstat { fid, entry, .. } => fids.change(fid, entry.into_change()).await.map(|()| Rwstat {})?,
        _ => return Err(Error::invalid("that message is not a request")),
    })
}

/// A directory is read in whole entries, from the start or from where the last read ended.
async fn read(fids: &Fids, fid: u32, offset: u64, count: u32) -> Result<Bytes> {
    let fid = fids.get(fid)?;
    let Some(mut listing) = fid.listing(offset == 0).await? else {
        let _room = fids.room_to_read(&fid, count).await;
        return fid.file(|access| access.read)?.read(offset, count as usize).await;
    };
    if offset != listing.offset {
        return Err(Error::invalid("seek in a directory"));
    }
    let mut out = BytesMut::new();
    while let Some(stat) = listing.entries.get(listing.next) {
        let entry = Entry::of_stat(stat.clone(), &OWNER);
        if out.len() + usize::from(entry.size()) > count as usize {
            if out.is_empty() {
                return Err(Error::invalid("the read is too small for a directory entry"));
            }
            break;
        }
        entry.put(&mut out);
        listing.next += 1;
    }
    listing.offset += out.len() as u64;
    Ok(out.freeze())
}
