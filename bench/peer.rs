//! The least of 9P2000.L clients, one blocking call at a time, so that sessionfs and diod get the very
//! same messages.

use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use bytes::{Bytes, BytesMut};
use ninep::wire::{FCall, IOHDRSZ, MSIZE, Message, NOFID, NOTAG};

const DIR: u32 = 0;
const FILE: u32 = 1;

pub struct Peer {
    socket: BufReader<UnixStream>,
    /// The most that one read can give.
    pub iounit: u32,
}

impl Peer {
    pub fn attach(socket: &Path, dir: &str) -> Self {
        let mut peer = Self { socket: BufReader::new(UnixStream::connect(socket).unwrap()), iounit: 0 };
        let offer = Message::Tversion { msize: MSIZE, version: "9P2000.L".into() };
        let Message::Rversion { msize, .. } = peer.call(offer) else { panic!("no version") };
        peer.iounit = msize - IOHDRSZ;
        let uname = String::new();
        let aname = dir.to_owned();
        let n_uname = nix::unistd::geteuid().as_raw();
        peer.call(FCall::TAttach { fid: DIR, afid: NOFID, uname, aname, n_uname }.into());
        peer
    }

    fn call(&mut self, request: Message) -> Message {
        let mut out = BytesMut::new();
        let mut size = [0; 4];
        request.encode(if matches!(request, Message::Tversion { .. }) { NOTAG } else { 1 }, &mut out);
        self.socket.get_mut().write_all(&out).unwrap();
        self.socket.read_exact(&mut size).unwrap();
        let size = u32::from_le_bytes(size) - 4;
        let mut frame = Vec::with_capacity(size as usize);
        (&mut self.socket).take(size.into()).read_to_end(&mut frame).unwrap();
        let reply = Message::decode(frame.into()).unwrap().1.unwrap();
        let is_error = matches!(&reply, Message::Linux(reply) if matches!(**reply, FCall::RlError { .. }));
        assert!(!is_error, "{request:?} got {reply:?}");
        reply
    }

    /// Walks to a file and opens it.
    pub fn open(&mut self, name: &str) {
        self.call(Message::Twalk { fid: DIR, newfid: FILE, names: vec![name.to_owned()] });
        self.call(FCall::TlOpen { fid: FILE, flags: 0 }.into());
    }

    pub fn read(&mut self, offset: u64, count: u32) -> Bytes {
        match self.call(Message::Tread { fid: FILE, offset, count }) {
            Message::Rread { data } => data,
            reply => panic!("a read got {reply:?}"),
        }
    }

    pub fn clunk(&mut self) {
        self.call(Message::Tclunk { fid: FILE });
    }
}
