//! A client that sends exactly the messages it is told to.

use bytes::BytesMut;
use futures_util::StreamExt;
use ollie_ninep::wire::{self, Message, Message::*, NOFID};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use crate::sample::{PATIENCE, Server};

pub const ROOT: u32 = 0;
pub const READ: u8 = 0;
pub const WRITE: u8 = 1;
pub const BOTH: u8 = 2;
/// The tag of every [`Peer::call`].
const CALL: u16 = 60_000;

pub struct Peer {
    socket: FramedRead<UnixStream, LengthDelimitedCodec>,
    last_fid: u32,
}

pub fn read(fid: u32) -> Message {
    Tread { fid, offset: 0, count: 4096 }
}

pub fn write(fid: u32, text: &'static str) -> Message {
    Twrite { fid, offset: 0, data: text.into() }
}

pub fn data(text: &'static str) -> Message {
    Rread { data: text.into() }
}

pub fn error(text: &str) -> Message {
    Rerror { text: text.into() }
}

impl Peer {
    pub async fn attach(server: &Server) -> Self {
        Self::speak(server, "9P2000.ollie").await
    }

    pub async fn attach_plain(server: &Server) -> Self {
        Self::speak(server, "9P2000").await
    }

    pub async fn attach_linux(server: &Server) -> Self {
        Self::speak(server, "9P2000.L").await
    }

    async fn speak(server: &Server, dialect: &str) -> Self {
        let socket = UnixStream::connect(&server.socket).await.unwrap();
        let mut peer = Self { socket: FramedRead::new(socket, wire::frames()), last_fid: ROOT };
        let version = peer.call(Tversion { msize: 8192, version: dialect.into() }).await;
        assert_eq!(version, Rversion { msize: 8192, version: dialect.into() });
        let attach = Tattach { fid: ROOT, afid: NOFID, uname: "tester".into(), aname: String::new() };
        assert!(matches!(peer.call(attach).await, Rattach { .. }));
        peer
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).await.unwrap();
    }

    pub async fn send(&mut self, tag: u16, request: Message) {
        let mut bytes = BytesMut::new();
        request.encode(tag, &mut bytes);
        self.send_bytes(&bytes).await;
    }

    /// The next reply, or nothing if the server has hung up.
    pub async fn receive(&mut self) -> Option<(u16, Message)> {
        let frame = tokio::time::timeout(PATIENCE, self.socket.next()).await.expect("no reply came")?.ok()?;
        let (tag, reply) = Message::decode(frame.freeze()).unwrap();
        Some((tag, reply.unwrap()))
    }

    /// Sends a request, whose reply must be the very next.
    pub async fn call(&mut self, request: Message) -> Message {
        self.send(CALL, request).await;
        let (tag, reply) = self.receive().await.unwrap();
        assert_eq!(tag, CALL, "{reply:?} answers something else");
        reply
    }

    pub async fn open(&mut self, name: &str, mode: u8) -> u32 {
        self.last_fid += 1;
        let fid = self.last_fid;
        assert!(matches!(
            self.call(Twalk { fid: ROOT, newfid: fid, names: vec![name.into()] }).await,
            Rwalk { .. }
        ));
        assert!(matches!(self.call(Topen { fid, mode }).await, Ropen { .. }));
        fid
    }

    pub async fn put(&mut self, fid: u32, text: &'static str) {
        assert_eq!(self.call(write(fid, text)).await, Rwrite { count: text.len() as u32 });
    }
}
