//! The connection: tags, flushes, fids, listings and frames.

use std::collections::BTreeSet;
use std::sync::Arc;

use ollie_ninep::wire::{Entry, Field, Message::*};

use crate::peer::*;
use crate::sample::{Server, held_by};

#[tokio::test]
async fn hundreds_of_blocked_reads_hold_up_neither_a_walk_nor_each_other() {
    let (server, sample) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    for tag in 0..300 {
        let feed = peer.open("feed", READ).await;
        peer.send(tag, read(feed)).await;
    }
    let mut answered = BTreeSet::new();
    for _ in 0..300 {
        sample.feed("x");
        let (tag, reply) = peer.receive().await.unwrap();
        assert_eq!(reply, data("x"));
        answered.insert(tag);
    }
    assert_eq!(answered, (0..300).collect());
}

#[tokio::test]
async fn a_flushed_read_is_never_answered_and_consumes_nothing() {
    let (server, sample) = Server::sample();
    for server in [&server.relay(), &server] {
        let mut peer = Peer::attach(server).await;
        let feed = peer.open("feed", READ).await;
        peer.send(1, read(feed)).await;
        assert_eq!(peer.call(Tflush { oldtag: 1 }).await, Rflush {});
        sample.feed("kept");
        assert_eq!(peer.call(read(feed)).await, data("kept"));
        assert_eq!(peer.call(Tflush { oldtag: 1 }).await, Rflush {});
    }
}

#[tokio::test]
async fn a_tag_in_use_is_refused_and_its_request_goes_on() {
    let (server, sample) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let feed = peer.open("feed", READ).await;
    peer.send(1, read(feed)).await;
    peer.send(1, Tstat { fid: ROOT }).await;
    assert_eq!(peer.receive().await, Some((1, error("invalid: tag in use"))));
    sample.feed("x");
    assert_eq!(peer.receive().await, Some((1, data("x"))));
}

#[tokio::test]
async fn a_connection_that_dies_leaves_nothing_behind_and_its_message_is_dropped() {
    let (server, sample) = Server::sample();
    let relay = server.relay();
    for server in [&server, &relay] {
        let idle = Arc::strong_count(&sample);
        let mut peer = Peer::attach(server).await;
        let inbox = peer.open("inbox", WRITE).await;
        let feed = peer.open("feed", READ).await;
        peer.send(1, read(feed)).await;
        peer.put(inbox, "half a").await;
        assert!(Arc::strong_count(&sample) > idle);
        drop(peer);
        held_by(&sample, idle).await;
        assert!(sample.taken.lock().is_empty());
    }
}

#[tokio::test]
async fn a_new_version_ends_every_fid() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let reply = peer.call(Tversion { msize: 8192, version: "10P".into() }).await;
    assert_eq!(reply, Rversion { msize: 8192, version: "unknown".into() });
    assert_eq!(peer.call(Tstat { fid: ROOT }).await, error("Bad file descriptor"));
}

#[tokio::test]
async fn a_listing_is_a_snapshot_in_whole_entries() {
    let (server, sample) = Server::sample();
    let extras: Vec<_> = (0..2000).map(|n| format!("extra{n}")).collect();
    *sample.extras.lock() = extras.clone();
    let mut peer = Peer::attach(&server).await;
    let fid = peer.open(".", READ).await;
    let mut names = Vec::new();
    let mut offset = 0;
    while let Rread { mut data } = peer.call(Tread { fid, offset, count: 333 }).await
        && !data.is_empty()
    {
        sample.extras.lock().clear();
        offset += data.len() as u64;
        while !data.is_empty() {
            names.push(Entry::take(&mut data).expect("a whole entry").name);
        }
    }
    assert_eq!(names[..7], ["taken", "ctl", "inbox", "shout", "two", "log", "feed"]);
    assert_eq!(names[7..], extras);
    assert_eq!(peer.call(Tread { fid, offset: 1, count: 333 }).await, error("invalid: seek in a directory"));
    let small = peer.call(Tread { fid, offset: 0, count: 10 }).await;
    assert_eq!(small, error("invalid: the read is too small for a directory entry"));
}

#[tokio::test]
async fn a_walk_stays_in_the_tree_and_a_partial_one_makes_no_fid() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let walk =
        |names: &[&str]| Twalk { fid: ROOT, newfid: 9, names: names.iter().map(|&n| n.into()).collect() };
    assert_eq!(peer.call(walk(&["nope"])).await, error("not found: nope"));
    assert_eq!(peer.call(walk(&["../x"])).await, error("invalid: \"../x\" is not a file name"));
    assert!(matches!(peer.call(walk(&["taken", "x"])).await, Rwalk { qids } if qids.len() == 1));
    assert_eq!(peer.call(Tstat { fid: 9 }).await, error("bad fid: unknown"));
    assert!(matches!(peer.call(walk(&["..", "..", ".unlisted"])).await, Rwalk { qids } if qids.len() == 3));
    assert_eq!(peer.call(walk(&[])).await, error("bad fid: in use"));
}

#[tokio::test]
async fn a_malformed_message_is_refused_and_the_connection_goes_on() {
    let (server, _) = Server::sample();
    let mut peer = Peer::attach(&server).await;
    let unknown_type = &b"\x07\0\0\0\xff\x05\0"[..];
    let cut_short = b"\x09\0\0\0\x74\x05\0\0\0";
    let counts_too_much = b"\x17\0\0\0\x76\x05\0\0\0\0\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff";
    for frame in [unknown_type, cut_short, counts_too_much] {
        peer.send_bytes(frame).await;
        let expected = error(&format!("invalid: malformed 9P message of type {}", frame[4]));
        assert_eq!(peer.receive().await, Some((5, expected)));
    }
    assert_eq!(peer.call(Rflush {}).await, error("invalid: that message is not a request"));
    assert!(matches!(peer.call(Tstat { fid: ROOT }).await, Rstat { .. }));
}

#[tokio::test]
async fn a_frame_of_impossible_size_ends_only_its_own_connection() {
    let (server, _) = Server::sample();
    let mut bystander = Peer::attach(&server).await;
    for frame in [&b"\0\0\0\0"[..], b"\x05\0\0\0\x64", b"\xff\xff\xff\xff"] {
        let mut peer = Peer::attach(&server).await;
        peer.send_bytes(frame).await;
        assert_eq!(peer.receive().await, None);
    }
    assert!(matches!(bystander.call(Tstat { fid: ROOT }).await, Rstat { .. }));
}
