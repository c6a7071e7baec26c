//! 9P2000.L: the server against bare messages, and the client against the server.

use futures_util::FutureExt;
use ollie_ninep::wire::{Dirent, FCall::*, Field, Message, Message::*};
use ollie_ninep::{Access, Error, Files, Qid};

use crate::peer::{Peer, ROOT, data, read};
use crate::sample::{Server, held_by};

fn errno(errno: i32) -> Message {
    RlError { ecode: errno as u32 }.into()
}

async fn open(peer: &mut Peer, fid: u32, path: &[&str], flags: i32) {
    let names = path.iter().map(|name| name.to_string()).collect();
    assert!(matches!(peer.call(Twalk { fid: ROOT, newfid: fid, names }).await, Rwalk { .. }));
    let opened = peer.call(TlOpen { fid, flags: flags as u32 }.into()).await;
    assert!(matches!(opened, Linux(reply) if matches!(*reply, RlOpen { .. })));
}

#[tokio::test]
async fn every_kind_of_file_works_and_no_fid_is_left() {
    let (server, sample) = Server::sample();
    let root = server.linux_client();
    let idle = std::sync::Arc::strong_count(&sample);
    std::fs::write(&sample.log, "0123").unwrap();
    root.write("ctl", "go").await.unwrap();
    let inbox = root.open_at("inbox", Access::WRITE).await.unwrap();
    inbox.write(0, "one ".into()).await.unwrap();
    inbox.write(4, "two".into()).await.unwrap();
    inbox.close().await.unwrap();
    let abandoned = root.open_at("inbox", Access::WRITE).await.unwrap();
    abandoned.write(0, "half".into()).await.unwrap();
    drop(abandoned);
    assert_eq!(root.read("taken").await.unwrap(), "go|one two");
    assert_eq!(root.read("log").await.unwrap(), "0123");
    assert!(root.ask("shout", "a内".repeat(400_000)).await.unwrap() == "A内".repeat(400_000));
    let feed = root.open_at("feed", Access::READ).await.unwrap();
    sample.feed("crossed");
    assert!(feed.read(0, 99).now_or_never().is_none());
    assert_eq!(feed.read(0, 99).await.unwrap(), "crossed");
    assert_eq!(root.write("ctl", "bad").await, Err(Error::invalid("")));
    assert_eq!(root.read("nope").await, Err(Error::not_found("")));
    drop((inbox, feed));
    held_by(&sample, idle).await;
}

#[tokio::test]
async fn a_listing_has_the_kinds_modes_and_sizes_of_a_classic_one() {
    let (server, sample) = Server::sample();
    sample.taken.lock().push("four".into());
    let mut listings = Vec::new();
    for root in [server.client(), server.linux_client()] {
        let entries = root.list().await.unwrap().into_iter();
        listings
            .push(entries.map(|stat| (stat.name, stat.qid.kind, stat.mode, stat.length)).collect::<Vec<_>>());
    }
    assert_eq!(listings[0], listings[1]);
    assert!(listings[1].iter().any(|(name, kind, ..)| name == "feed" && *kind == Qid::STREAM));
}

#[tokio::test]
async fn a_listing_is_a_snapshot_in_whole_entries_that_can_be_walked_from() {
    let (server, sample) = Server::sample();
    *sample.extras.lock() = (0..100).map(|n| format!("extra{n}")).collect();
    let mut peer = Peer::attach_linux(&server).await;
    open(&mut peer, 1, &[], libc::O_RDONLY).await;
    assert_eq!(peer.call(TReadDir { fid: 1, offset: 0, count: 10 }.into()).await, errno(libc::EINVAL));
    let mut names = Vec::new();
    let mut offset = 0;
    while let Rreaddir { mut data } = peer.call(TReadDir { fid: 1, offset, count: 100 }.into()).await
        && !data.is_empty()
    {
        assert!(data.len() <= 100);
        sample.extras.lock().clear();
        while !data.is_empty() {
            let entry = Dirent::take(&mut data).unwrap();
            offset = entry.next;
            names.push(entry.name);
        }
    }
    assert_eq!((names.len(), &*names[1], &*names[2], &*names[108]), (109, "..", "taken", "extra99"));
    let past_the_end = TReadDir { fid: 1, offset: u64::MAX, count: 100 };
    assert_eq!(peer.call(past_the_end.into()).await, Rreaddir { data: "".into() });
    assert_eq!(peer.call(read(1)).await, errno(libc::EISDIR));
    assert!(matches!(peer.call(Twalk { fid: 1, newfid: 2, names: vec!["ctl".into()] }).await, Rwalk { .. }));
}

#[tokio::test]
async fn neither_a_flushed_read_nor_a_nonblocking_one_consumes() {
    let (server, sample) = Server::sample();
    let mut peer = Peer::attach_linux(&server).await;
    open(&mut peer, 1, &["feed"], libc::O_RDONLY).await;
    open(&mut peer, 2, &["feed"], libc::O_RDONLY | libc::O_NONBLOCK).await;
    peer.send(7, read(1)).await;
    assert_eq!(peer.call(Tflush { oldtag: 7 }).await, Rflush {});
    sample.feed("kept");
    assert_eq!(peer.call(read(2)).await, data(""));
    assert_eq!(peer.call(read(1)).await, data("kept"));
}

#[tokio::test]
async fn what_a_tree_cannot_do_has_an_errno() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach_linux(&server).await;
    let fid = ROOT;
    let name = || "ctl".to_owned();
    let exclusive = (libc::O_WRONLY | libc::O_EXCL) as u32;
    let cases = [
        (TSymlink { fid, name: name(), symtgt: name(), gid: 0 }, libc::EPERM),
        (TxAttrWalk { fid, newfid: 1, name: name() }, libc::EOPNOTSUPP),
        (TMkDir { dfid: fid, name: "../x".into(), mode: 0o755, gid: 0 }, libc::EINVAL),
        (TUnlinkAt { dirfd: fid, name: "..".into(), flags: 0 }, libc::EINVAL),
        (TUnlinkAt { dirfd: fid, name: name(), flags: libc::AT_REMOVEDIR as u32 }, libc::ENOTDIR),
        (TRenameAt { olddirfid: fid, oldname: name(), newdirfid: fid, newname: "x".into() }, libc::EACCES),
        (TlCreate { fid, name: name(), flags: exclusive, mode: 0o644, gid: 0 }, libc::EEXIST),
        (TFSync { fid: 99 }, libc::EBADF),
        (RFSync, libc::EINVAL),
    ];
    for (request, expected) in cases {
        assert_eq!(peer.call(request.clone().into()).await, errno(expected), "{request:?}");
    }
    peer.call(TlCreate { fid, name: name(), flags: libc::O_WRONLY as u32, mode: 0, gid: 0 }.into()).await;
    peer.put(fid, "without O_EXCL it opens").await;
}

#[tokio::test]
async fn requests_past_the_limit_are_refused_until_one_ends() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach_linux(&server).await;
    open(&mut peer, 1, &["feed"], libc::O_RDONLY).await;
    open(&mut peer, 2, &["taken"], libc::O_RDONLY).await;
    for tag in 0..32_768 {
        peer.send(tag, read(1)).await;
    }
    assert_eq!(peer.call(read(2)).await, errno(libc::EMFILE));
    assert_eq!(peer.call(Tclunk { fid: ROOT }).await, Rclunk {});
    assert_eq!(peer.call(Tflush { oldtag: 0 }).await, Rflush {});
    assert_eq!(peer.call(read(2)).await, data(""));
}

#[tokio::test]
async fn fids_past_the_limit_are_refused_until_one_is_clunked() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach_linux(&server).await;
    let clone = |newfid| Twalk { fid: ROOT, newfid, names: Vec::new() };
    let fids: Vec<u32> = (1..262_144).collect();
    for batch in fids.chunks(64) {
        for &fid in batch {
            peer.send(fid as u16 % 64, clone(fid)).await;
        }
        for _ in batch {
            assert!(matches!(peer.receive().await, Some((_, Rwalk { .. }))));
        }
    }
    assert_eq!(peer.call(clone(262_144)).await, errno(libc::EMFILE));
    assert_eq!(peer.call(Tclunk { fid: 1 }).await, Rclunk {});
    assert_eq!(peer.call(clone(262_144)).await, Rwalk { qids: Vec::new() });
}
