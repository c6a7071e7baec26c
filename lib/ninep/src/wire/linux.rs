//! The messages that 9P2000.L adds, in rs9p's types and codec.
//!
//! rs9p allocates from counts that it has not checked, so it sees only frames whose every count has been.

use bytes::{BufMut, Bytes, BytesMut};
pub use rs9p::FCall;
use rs9p::{Msg, QId, QIdType};

use super::{Field, Message, split};
use crate::Qid;

/// The lengths of a message's runs of fixed fields. A string lies between each run and the next.
fn shape(number: u8) -> Option<&'static [usize]> {
    Some(match number {
        21 | 27 | 33 | 51 | 71 | 75 | 77 => &[0], // replies that say only yes
        7 | 8 | 22 | 50 => &[4],                  // Rlerror, Tstatfs, Treadlink, Tfsync
        9 => &[60],                               // Rstatfs
        12 | 31 => &[8],                          // Tlopen, Rxattrwalk
        13 | 15 => &[17],                         // Rlopen, Rlcreate
        14 | 32 => &[4, 12],                      // Tlcreate, Txattrcreate
        16 => &[4, 0, 4],                         // Tsymlink
        17 | 19 | 73 => &[13],                    // Rsymlink, Rmknod, Rmkdir
        18 => &[4, 16],                           // Tmknod
        20 | 30 | 70 => &[8, 0],                  // Trename, Txattrwalk, Tlink
        23 => &[0, 0],                            // Rreadlink
        24 => &[12],                              // Tgetattr
        25 => &[153],                             // Rgetattr
        26 => &[60],                              // Tsetattr
        40 => &[16],                              // Treaddir
        52 => &[29, 0],                           // Tlock
        53 => &[1],                               // Rlock
        54 => &[25, 0],                           // Tgetlock
        55 => &[21, 0],                           // Rgetlock
        72 => &[4, 8],                            // Tmkdir
        74 => &[4, 4, 0],                         // Trenameat
        76 => &[4, 4],                            // Tunlinkat
        _ => return None,
    })
}

pub(super) fn take(number: u8, fields: &Bytes) -> Option<Message> {
    let mut rest = fields.clone();
    for (index, &run) in shape(number)?.iter().enumerate() {
        let string = if index == 0 { 0 } else { u16::take(&mut rest)? };
        split(&mut rest, usize::from(string) + run)?;
    }
    let head = [number, 0, 0];
    let message = rs9p::serialize::read_msg(&mut std::io::Read::chain(&head[..], &fields[..]));
    Some(message.ok()?.body.into())
}

pub(super) fn put(call: &FCall, tag: u16, out: &mut BytesMut) {
    let message = Msg { tag, body: call.clone() };
    rs9p::serialize::write_msg(&mut out.writer(), &message).expect("memory takes every write");
}

impl From<FCall> for Message {
    fn from(call: FCall) -> Self {
        Self::Linux(Box::new(call))
    }
}

impl From<Qid> for QId {
    fn from(qid: Qid) -> Self {
        Self { typ: QIdType::from_bits_retain(qid.kind), version: 0, path: qid.path }
    }
}

impl From<QId> for Qid {
    fn from(qid: QId) -> Self {
        Self { kind: qid.typ.bits(), path: qid.path }
    }
}

/// An entry in an Rreaddir. That message is ours, as rs9p takes its count of bytes for one of entries.
#[derive(Clone, Debug, PartialEq)]
pub struct Dirent {
    pub qid: Qid,
    /// The offset at which a listing goes on after this entry.
    pub next: u64,
    pub name: String,
}

impl Dirent {
    /// Its length on the wire.
    pub fn size(&self) -> usize {
        24 + self.name.len()
    }
}

impl Field for Dirent {
    fn put(&self, out: &mut BytesMut) {
        self.qid.put(out);
        self.next.put(out);
        if self.qid.is(Qid::DIR) { libc::DT_DIR } else { libc::DT_REG }.put(out);
        self.name.put(out);
    }

    fn take(bytes: &mut Bytes) -> Option<Self> {
        let qid = Qid::take(bytes)?;
        let next = u64::take(bytes)?;
        let _type = u8::take(bytes)?;
        Some(Self { qid, next, name: String::take(bytes)? })
    }
}
