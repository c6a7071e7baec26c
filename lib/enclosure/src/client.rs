//! An enclosure, as execfs holds it.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use job::handover;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixStream};

use crate::plan::{JOB, Kind, Plan, SOCKET_V4, SOCKET_V6};
use crate::probe;
use crate::registry::{Port, Registry};

/// Dropping it ends its holder.
pub struct Enclosure {
    pub kind: Kind,
    requests: UnixStream,
    registry: Registry,
}

/// What a command is given.
pub struct Streams {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    pub script: OwnedFd,
}

impl Enclosure {
    pub fn start(kind: Kind) -> io::Result<Self> {
        let (requests, theirs) = handover::pair()?;
        let registry = Registry::new()?;
        let mut command = tokio::process::Command::from(probe::holder());
        let mut holder = command.arg(kind.name()).stdin(theirs).stdout(registry.share()?).spawn()?;
        tokio::spawn(async move { holder.wait().await });
        Ok(Self { kind, requests: awaitable(requests)?, registry })
    }

    pub fn is_alive(&self) -> bool {
        handover::receive(&self.requests).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Gives the command's control socket, on which its [`crate::Report`]s come. Shutting that kills it.
    pub async fn run(
        &self,
        plan: &Plan,
        Streams { stdin, stdout, stderr, script }: Streams,
    ) -> io::Result<UnixStream> {
        let (mut control, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std()?;
        theirs.set_nonblocking(false)?;
        self.ask(JOB, &[theirs.as_fd(), stdin.as_fd(), stdout.as_fd(), stderr.as_fd(), script.as_fd()])
            .await?;
        drop(theirs);
        control.write_all((serde_json::to_string(plan)? + "\n").as_bytes()).await?;
        Ok(control)
    }

    /// The ports that its commands listen on, in order.
    pub fn ports(&self) -> io::Result<Vec<Port>> {
        let mut ports = self.registry.ports()?;
        ports.retain(|port| port.is_listening && !port.is_gate);
        ports.sort();
        ports.dedup_by_key(|port| port.number);
        Ok(ports)
    }

    /// Connects to one of them.
    pub async fn dial(&self, port: Port) -> io::Result<TcpStream> {
        self.socket(if port.takes_v4 { SOCKET_V4 } else { SOCKET_V6 }).await?.connect(port.address()).await
    }

    /// Listens where its commands connect to `number` on their loopback.
    pub async fn listen(&self, number: u16) -> io::Result<TcpListener> {
        let socket = self.socket(SOCKET_V4).await?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, if self.kind == Kind::Offline { number } else { 0 }).into())?;
        let listener = socket.listen(1024)?;
        let real = listener.local_addr()?.port();
        let port = Port {
            number,
            real,
            takes_v4: true,
            takes_v6: false,
            is_wildcard: false,
            is_listening: true,
            is_gate: true,
        };
        self.registry.add_port(&listener, port).map(|()| listener)
    }

    /// Whether a connection to such a listener came from one of its commands.
    pub fn is_own(&self, peer: SocketAddr) -> bool {
        self.kind == Kind::Offline
            || self.registry.ports().is_ok_and(|ports| ports.iter().any(|port| port.address() == peer))
    }

    /// A socket of its network.
    async fn socket(&self, family: u8) -> io::Result<TcpSocket> {
        let (reply, theirs) = handover::pair()?;
        self.ask(family, &[theirs.as_fd()]).await?;
        drop(theirs);
        let reply = awaitable(reply)?;
        let (_, mut sent) = reply.async_io(Interest::READABLE, || handover::receive(&reply)).await?;
        Ok(TcpSocket::from_std_stream(sent.pop().ok_or(ErrorKind::ConnectionAborted)?.into()))
    }

    async fn ask(&self, word: u8, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.requests.async_io(Interest::WRITABLE, || handover::send(&self.requests, word, descriptors)).await
    }
}

/// The type serves only to wait on: its messages go through [`handover`].
fn awaitable(pair: OwnedFd) -> io::Result<UnixStream> {
    let pair = std::os::unix::net::UnixStream::from(pair);
    pair.set_nonblocking(true)?;
    UnixStream::from_std(pair)
}
