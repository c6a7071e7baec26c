//! The messages of 9P2000 and their bytes. 9P2000.L shares many of them, and adds [`Message::Linux`].

mod linux;

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec::LengthDelimitedCodec;

use crate::{Access, Change, Error, Qid, Result, Stat};
pub use linux::{Dirent, FCall};

pub const NOTAG: u16 = !0;
pub const NOFID: u32 = !0;
/// The most names in one walk.
pub const MAXWELEM: usize = 16;
/// The room that a read or write needs besides its data.
pub const IOHDRSZ: u32 = 24;
/// The largest message that either end accepts.
pub const MSIZE: u32 = (1 << 20) + IOHDRSZ;
pub const DMDIR: u32 = 0x8000_0000;
pub const ORCLOSE: u8 = 0x40;
const OTRUNC: u8 = 0x10;
/// The size of an [`Entry`] whose strings are empty.
const ENTRY_FIELDS: usize = 49;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Classic,
    /// Classic, with the cause in each error. Linux knows an error only by its exact text, so a client
    /// has to ask for this.
    Detailed,
    Linux,
}

impl Dialect {
    pub fn version(self) -> &'static str {
        match self {
            Self::Classic => "9P2000",
            Self::Detailed => "9P2000.ollie",
            Self::Linux => "9P2000.L",
        }
    }

    /// The dialect in which to answer a Tversion. An unknown extension gets what it extends.
    pub fn offered(version: &str) -> Option<Self> {
        [Self::Linux, Self::Detailed, Self::Classic]
            .into_iter()
            .find(|dialect| version.starts_with(dialect.version()))
    }
}

/// Whether data of this length may have been cut to fit. Every buffer, from stdio's to a 9P message, is a
/// multiple of 512 bytes, with or without the message's header.
pub(crate) fn fills_buffer(length: usize) -> bool {
    [length, length + IOHDRSZ as usize].iter().any(|size| size.is_multiple_of(512))
}

/// Splits a byte stream into messages, without their size field.
pub fn frames() -> LengthDelimitedCodec {
    let mut builder = LengthDelimitedCodec::builder();
    builder.little_endian().length_adjustment(-4).max_frame_length(MSIZE as usize).new_codec()
}

/// Declares each message once: its number, and its fields in wire order.
macro_rules! messages {
    ($($number:literal $name:ident { $($field:ident: $type:ty),* })*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Message { $($name { $($field: $type),* },)* Linux(Box<FCall>) }

        impl Message {
            fn put(&self, tag: u16, out: &mut BytesMut) {
                match self {
                    $(Self::$name { $($field),* } => {
                        out.put_u8($number);
                        out.put_u16_le(tag);
                        $($field.put(out);)*
                    })*
                    Self::Linux(call) => linux::put(call, tag, out),
                }
            }

            fn take_fields(number: u8, bytes: &mut Bytes) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name { $($field: Field::take(bytes)?),* }),)*
                    _ => linux::take(number, bytes),
                }
            }
        }
    };
}

messages! {
    41 Rreaddir { data: Bytes }
    100 Tversion { msize: u32, version: String }
    101 Rversion { msize: u32, version: String }
    102 Tauth { afid: u32, uname: String, aname: String }
    103 Rauth { qid: Qid }
    104 Tattach { fid: u32, afid: u32, uname: String, aname: String }
    105 Rattach { qid: Qid }
    107 Rerror { text: String }
    108 Tflush { oldtag: u16 }
    109 Rflush {}
    110 Twalk { fid: u32, newfid: u32, names: Vec<String> }
    111 Rwalk { qids: Vec<Qid> }
    112 Topen { fid: u32, mode: u8 }
    113 Ropen { qid: Qid, iounit: u32 }
    114 Tcreate { fid: u32, name: String, perm: u32, mode: u8 }
    115 Rcreate { qid: Qid, iounit: u32 }
    116 Tread { fid: u32, offset: u64, count: u32 }
    117 Rread { data: Bytes }
    118 Twrite { fid: u32, offset: u64, data: Bytes }
    119 Rwrite { count: u32 }
    120 Tclunk { fid: u32 }
    121 Rclunk {}
    122 Tremove { fid: u32 }
    123 Rremove {}
    124 Tstat { fid: u32 }
    125 Rstat { size: u16, entry: Entry }
    126 Twstat { fid: u32, size: u16, entry: Entry }
    127 Rwstat {}
}

impl Message {
    /// Appends the whole message, size and all.
    pub fn encode(&self, tag: u16, out: &mut BytesMut) {
        let start = out.len();
        out.put_u32_le(0);
        self.put(tag, out);
        let size = (out.len() - start) as u32;
        out[start..start + 4].copy_from_slice(&size.to_le_bytes());
    }

    /// Reads one of [`frames`]. A message that makes no sense still has a tag to refuse it by.
    /// Bytes after the last field are ignored, such as the numeric user in a 9P2000.L attach.
    pub fn decode(mut frame: Bytes) -> io::Result<(u16, Result<Self>)> {
        let number = frame.try_get_u8()?;
        let tag = frame.try_get_u16_le()?;
        let message = Self::take_fields(number, &mut frame);
        Ok((tag, message.ok_or_else(|| Error::invalid(format!("malformed 9P message of type {number}")))))
    }
}

/// A directory entry as it travels. In a wstat, all ones or an empty name mean "don't touch".
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub qid: Qid,
    /// The version field of the qid. Everywhere else that is 0, which tells clients not to cache.
    pub version: u32,
    pub mode: u32,
    pub mtime: u32,
    pub length: u64,
    pub name: String,
    pub owner: String,
}

impl Entry {
    pub fn of_stat(stat: Stat, owner: &str) -> Self {
        let Stat { name, qid, mode, length, mtime, version } = stat;
        Self {
            qid,
            version,
            mode: u32::from(qid.kind) << 24 | mode,
            mtime,
            length,
            name,
            owner: owner.to_owned(),
        }
    }

    pub fn of_change(change: Change, qid: Qid) -> Self {
        Self {
            qid: Qid { kind: !0, path: !0 },
            version: !0,
            mode: change.mode.map_or(!0, |mode| u32::from(qid.kind) << 24 | mode),
            mtime: change.mtime.unwrap_or(!0),
            length: change.length.unwrap_or(!0),
            name: change.name.unwrap_or_default(),
            owner: String::new(),
        }
    }

    pub fn into_stat(self) -> Stat {
        Stat {
            name: self.name,
            qid: self.qid,
            mode: self.mode & 0o777,
            length: self.length,
            mtime: self.mtime,
            version: self.version,
        }
    }

    pub fn into_change(self) -> Change {
        Change {
            name: Some(self.name).filter(|name| !name.is_empty()),
            mode: (self.mode != !0).then_some(self.mode & 0o777),
            length: (self.length != !0).then_some(self.length),
            mtime: (self.mtime != !0).then_some(self.mtime),
        }
    }

    /// Its length on the wire.
    pub fn size(&self) -> u16 {
        let (name, owner) = self.texts();
        (ENTRY_FIELDS + name.len() + 3 * owner.len()) as u16
    }

    /// Its name and owner, cut so that the whole fits its 16-bit size. The owner travels three times.
    fn texts(&self) -> (&str, &str) {
        let room = usize::from(u16::MAX) - ENTRY_FIELDS;
        let name = &self.name[..self.name.floor_char_boundary(room)];
        (name, &self.owner[..self.owner.floor_char_boundary((room - name.len()) / 3)])
    }
}

impl Access {
    pub(crate) fn of_mode(mode: u8) -> Self {
        Self { read: mode & 3 != 1, write: matches!(mode & 3, 1 | 2), truncate: mode & OTRUNC != 0 }
    }

    pub(crate) fn mode(self) -> u8 {
        let mode = if self.write { 1 + u8::from(self.read) } else { 0 };
        if self.truncate { mode | OTRUNC } else { mode }
    }
}

/// Something that a message is made of. `take` never trusts a count further than the bytes at hand.
pub trait Field: Sized {
    fn put(&self, out: &mut BytesMut);
    fn take(bytes: &mut Bytes) -> Option<Self>;
}

fn split(bytes: &mut Bytes, count: usize) -> Option<Bytes> {
    (count <= bytes.len()).then(|| bytes.split_to(count))
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut BytesMut) {
                out.put_slice(&self.to_le_bytes());
            }

            fn take(bytes: &mut Bytes) -> Option<Self> {
                bytes.try_get_uint_le(size_of::<Self>()).ok().map(|value| value as Self)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64);

fn put_text(text: &str, out: &mut BytesMut) {
    let fitting = &text[..text.floor_char_boundary(u16::MAX.into())];
    (fitting.len() as u16).put(out);
    out.put_slice(fitting.as_bytes());
}

impl Field for String {
    fn put(&self, out: &mut BytesMut) {
        put_text(self, out);
    }

    fn take(bytes: &mut Bytes) -> Option<Self> {
        let length = u16::take(bytes)?;
        Some(String::from_utf8_lossy(&split(bytes, length.into())?).into_owned())
    }
}

impl Field for Bytes {
    fn put(&self, out: &mut BytesMut) {
        (self.len() as u32).put(out);
        out.put_slice(self);
    }

    fn take(bytes: &mut Bytes) -> Option<Self> {
        let length = u32::take(bytes)?;
        split(bytes, length as usize)
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, out: &mut BytesMut) {
        (self.len() as u16).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(bytes: &mut Bytes) -> Option<Self> {
        (0..u16::take(bytes)?).map(|_| T::take(bytes)).collect()
    }
}

impl Field for (Qid, u32) {
    fn put(&self, out: &mut BytesMut) {
        let (qid, version) = self;
        qid.kind.put(out);
        version.put(out);
        qid.path.put(out);
    }

    fn take(bytes: &mut Bytes) -> Option<Self> {
        let (kind, version) = (u8::take(bytes)?, u32::take(bytes)?);
        Some((Qid { kind, path: u64::take(bytes)? }, version))
    }
}

impl Field for Qid {
    fn put(&self, out: &mut BytesMut) {
        (*self, 0).put(out);
    }

    fn take(bytes: &mut Bytes) -> Option<Self> {
        Field::take(bytes).map(|(qid, _version): (Self, u32)| qid)
    }
}

impl Field for Entry {
    fn put(&self, out: &mut BytesMut) {
        let in_wstat = self.qid.kind == !0;
        (self.size() - 2).put(out);
        out.put_bytes(if in_wstat { !0 } else { 0 }, 6);
        (self.qid, self.version).put(out);
        self.mode.put(out);
        if in_wstat { !0 } else { self.mtime }.put(out);
        self.mtime.put(out);
        self.length.put(out);
        let (name, owner) = self.texts();
        [name, owner, owner, owner].into_iter().for_each(|text| put_text(text, out));
    }

    fn take(bytes: &mut Bytes) -> Option<Self> {
        let size = u16::take(bytes)?;
        let bytes = &mut split(bytes, size.into())?;
        let _type_and_device = split(bytes, 6)?;
        let (qid, version) = Field::take(bytes)?;
        let mode = u32::take(bytes)?;
        let _atime = u32::take(bytes)?;
        let mtime = u32::take(bytes)?;
        let length = u64::take(bytes)?;
        Some(Self {
            qid,
            version,
            mode,
            mtime,
            length,
            name: String::take(bytes)?,
            owner: String::take(bytes)?,
        })
    }
}
