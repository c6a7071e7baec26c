//! Both codecs, on generated messages and on noise. The seed is fixed.

use bytes::{Bytes, BytesMut};
use ollie_ninep::Qid;
use ollie_ninep::wire::{Dirent, Entry, FCall, Field, Message};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rs9p::{Flock, GetAttrMask, Getlock, LockFlag, LockStatus, LockType, SetAttr, SetAttrMask, StatFs, Time};

/// Values to fill any message with.
#[derive(Clone, Debug)]
struct Parts {
    small: u16,
    words: [u32; 4],
    long: u64,
    texts: [String; 2],
    qid: Qid,
    data: Bytes,
}

fn parts() -> impl Strategy<Value = Parts> {
    let numbers = any::<(u16, [u32; 4], u64, u8, u64)>();
    (numbers, [".{0,40}", ".{0,40}"], vec(any::<u8>(), 0..64)).prop_map(
        |((small, words, long, kind, path), texts, data)| Parts {
            small,
            words,
            long,
            texts,
            qid: Qid { kind, path },
            data: data.into(),
        },
    )
}

#[rustfmt::skip]
fn classic(Parts { small, words: [fid, a, b, c], long, texts, qid, data }: Parts) -> Vec<Message> {
    use Message::*;
    let s = || texts[0].clone();
    let t = || texts[1].clone();
    let entry = Entry { qid, version: b, mode: a, mtime: b, length: long, name: s(), owner: t() };
    vec![
        Tversion { msize: a, version: s() }, Rversion { msize: a, version: s() },
        Tauth { afid: a, uname: s(), aname: t() }, Rauth { qid },
        Tattach { fid, afid: a, uname: s(), aname: t() }, Rattach { qid }, Rerror { text: s() },
        Tflush { oldtag: small }, Rflush {},
        Twalk { fid, newfid: a, names: texts.to_vec() }, Rwalk { qids: vec![qid; c as usize % 17] },
        Topen { fid, mode: small as u8 }, Ropen { qid, iounit: a },
        Tcreate { fid, name: s(), perm: a, mode: small as u8 }, Rcreate { qid, iounit: a },
        Tread { fid, offset: long, count: a }, Rread { data: data.clone() },
        Twrite { fid, offset: long, data: data.clone() }, Rwrite { count: a },
        Tclunk { fid }, Rclunk {}, Tremove { fid }, Rremove {},
        Tstat { fid }, Rstat { size: entry.size(), entry: entry.clone() },
        Twstat { fid, size: entry.size(), entry }, Rwstat {}, Rreaddir { data },
    ]
}

#[rustfmt::skip]
fn linux(Parts { small, words: [fid, a, b, c], long, texts, qid, .. }: Parts) -> Vec<Message> {
    use FCall::*;
    let s = || texts[0].clone();
    let t = || texts[1].clone();
    let mut qid = rs9p::QId::from(qid);
    qid.typ &= rs9p::QIdType::all();
    let time = Time { sec: long, nsec: a.into() };
    let mask = GetAttrMask::from_bits_truncate(long);
    let stat = rs9p::Stat {
        mode: a, uid: b, gid: c, nlink: 1, rdev: 2, size: long, blksize: 3, blocks: 4,
        atime: time, mtime: time, ctime: time,
    };
    let set = SetAttr { mode: a, uid: b, gid: c, size: long, atime: time, mtime: time };
    let statfs = StatFs { typ: a, bsize: b, blocks: long, bfree: 1, bavail: 2, files: 3, ffree: 4, fsid: 5, namelen: c };
    let typ = LockType::from_bits_truncate(small as u8);
    let flags = LockFlag::from_bits_truncate(a);
    let held = Getlock { typ, start: long, length: 1, proc_id: b, client_id: s() };
    let calls = [
        RlError { ecode: a }, TStatFs { fid }, RStatFs { statfs },
        TlOpen { fid, flags: a }, RlOpen { qid, iounit: a },
        TlCreate { fid, name: s(), flags: a, mode: b, gid: c }, RlCreate { qid, iounit: a },
        TSymlink { fid, name: s(), symtgt: t(), gid: a }, RSymlink { qid },
        TMkNod { dfid: fid, name: s(), mode: a, major: b, minor: c, gid: a }, RMkNod { qid },
        TRename { fid, dfid: a, name: s() }, RRename, TReadLink { fid }, RReadLink { target: s() },
        TGetAttr { fid, req_mask: mask }, RGetAttr { valid: mask, qid, stat },
        TSetAttr { fid, valid: SetAttrMask::from_bits_truncate(a), stat: set }, RSetAttr,
        TxAttrWalk { fid, newfid: a, name: s() }, RxAttrWalk { size: long },
        TxAttrCreate { fid, name: s(), attr_size: long, flags: a }, RxAttrCreate,
        TReadDir { fid, offset: long, count: a }, TFSync { fid }, RFSync,
        TLock { fid, flock: Flock { typ, flags, start: long, length: 1, proc_id: b, client_id: s() } },
        RLock { status: LockStatus::from_bits_truncate(small as u8) },
        TGetLock { fid, flock: held.clone() }, RGetLock { flock: held },
        TLink { dfid: a, fid, name: s() }, RLink,
        TMkDir { dfid: fid, name: s(), mode: a, gid: b }, RMkDir { qid },
        TRenameAt { olddirfid: fid, oldname: s(), newdirfid: a, newname: t() }, RRenameAt,
        TUnlinkAt { dirfd: fid, name: s(), flags: a }, RUnlinkAt,
    ];
    calls.map(Message::from).into()
}

fn messages(parts: Parts) -> impl Iterator<Item = Message> {
    classic(parts.clone()).into_iter().chain(linux(parts))
}

/// The message without its size, which must be true.
fn frame(message: &Message, tag: u16) -> Bytes {
    let mut out = BytesMut::new();
    message.encode(tag, &mut out);
    assert_eq!(out[..4], (out.len() as u32).to_le_bytes());
    out.freeze().slice(4..)
}

#[test]
fn an_entry_too_long_for_its_size_is_cut_and_spares_the_next() {
    let qid = Qid::new(Qid::FILE, 0);
    let entry = |name, owner| Entry { qid, version: 0, mode: 0, mtime: 0, length: 0, name, owner };
    let long = "内".repeat(30_000);
    let next = entry("next".into(), "me".into());
    for first in [entry(long.clone(), "me".into()), entry("a".into(), long)] {
        let mut out = BytesMut::new();
        first.put(&mut out);
        assert_eq!(out.len(), usize::from(first.size()));
        next.put(&mut out);
        let mut listing = out.freeze();
        assert!(first.name.starts_with(&Entry::take(&mut listing).unwrap().name));
        assert_eq!(Entry::take(&mut listing).as_ref(), Some(&next));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_message_comes_back_as_it_went(parts in parts(), tag: u16) {
        for message in messages(parts) {
            prop_assert_eq!(Message::decode(frame(&message, tag)).unwrap(), (tag, Ok(message)));
        }
    }

    #[test]
    fn a_message_cut_short_is_refused(parts in parts(), cut: prop::sample::Index) {
        for whole in messages(parts).map(|message| frame(&message, 1)) {
            let decoded = Message::decode(whole.slice(..cut.index(whole.len())));
            prop_assert!(!matches!(decoded, Ok((_, Ok(_)))), "{decoded:?}");
        }
    }

    #[test]
    fn a_damaged_message_never_panics(parts in parts(), at: prop::sample::Index, byte: u8) {
        for mut bytes in messages(parts).map(|message| frame(&message, 1).to_vec()) {
            *at.get_mut(&mut bytes) = byte;
            prop_assert!(Message::decode(bytes.into()).is_ok());
        }
    }

    #[test]
    fn noise_of_any_type_keeps_its_tag_and_never_panics(
        noise in vec(prop_oneof![Just(0), Just(255), any::<u8>()], 0..200),
    ) {
        for number in 0..=u8::MAX {
            let (tag, decoded) = Message::decode([&[number, 5, 0], &noise[..]].concat().into()).unwrap();
            prop_assert_eq!(tag, 5);
            prop_assert!(decoded.is_err() || frame(&decoded.unwrap(), 5)[0] == number);
        }
        Dirent::take(&mut noise.into());
    }

    #[test]
    fn a_listing_that_rs9p_wrote_is_read_by_its_count_of_bytes(parts in parts(), count in 0..9_usize) {
        let qid = parts.qid;
        let offset = parts.long;
        let name = parts.texts[0].clone();
        let entry = rs9p::DirEntry { qid: qid.into(), offset, typ: 0, name: name.clone() };
        let reply = FCall::RReadDir { data: rs9p::DirEntryData::with(vec![entry; count]) };
        let (_, Ok(Message::Rreaddir { mut data })) = Message::decode(frame(&reply.into(), 1)).unwrap() else {
            panic!("not a listing");
        };
        let entries: Vec<_> = std::iter::from_fn(|| Dirent::take(&mut data)).collect();
        prop_assert_eq!(entries, vec![Dirent { qid, next: offset, name }; count]);
    }
}
