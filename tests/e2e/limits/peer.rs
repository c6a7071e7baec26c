//! A 9P2000 client that sends what it is told to, and reads only when it is told to.

use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ninep::wire::{MSIZE, Message, NOFID};

use crate::harness::Ollie;

pub struct Peer(BufReader<UnixStream>);

impl Peer {
    pub fn connect(ollie: &Ollie, server: &str) -> Self {
        let socket = UnixStream::connect(ollie.settings().socket(server)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(BufReader::new(socket))
    }

    /// Fid 0 is the root.
    pub fn attach(ollie: &Ollie, server: &str) -> Self {
        let mut peer = Self::connect(ollie, server);
        assert!(matches!(peer.offer(MSIZE, "9P2000.ollie"), Message::Rversion { .. }));
        let attach = Message::Tattach { fid: 0, afid: NOFID, uname: "tester".into(), aname: String::new() };
        assert!(matches!(peer.call(attach), Message::Rattach { .. }));
        peer
    }

    pub fn offer(&mut self, msize: u32, version: &str) -> Message {
        self.call(Message::Tversion { msize, version: version.into() })
    }

    pub fn open(&mut self, fid: u32, path: &str) {
        self.call(Message::Twalk { fid: 0, newfid: fid, names: path.split('/').map(String::from).collect() });
        assert!(matches!(self.call(Message::Topen { fid, mode: 0 }), Message::Ropen { .. }));
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    /// Their tags count from 0.
    pub fn send(&mut self, requests: impl IntoIterator<Item = Message>) {
        let mut bytes = bytes::BytesMut::new();
        requests.into_iter().zip(0..).for_each(|(request, tag)| request.encode(tag, &mut bytes));
        self.send_bytes(&bytes);
    }

    /// The next reply, or nothing if the server has hung up.
    pub fn receive(&mut self) -> Option<Message> {
        let mut size = [0; 4];
        match self.0.read_exact(&mut size) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return None,
            outcome => outcome.unwrap(),
        }
        let mut frame = vec![0; u32::from_le_bytes(size) as usize - 4];
        self.0.read_exact(&mut frame).unwrap();
        Some(Message::decode(frame.into()).unwrap().1.unwrap())
    }

    pub fn call(&mut self, request: Message) -> Message {
        self.send([request]);
        self.receive().unwrap()
    }
}
