//! An enclosure, as execfs holds it.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use job::handover;
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixStream};
use tokio::task::spawn_blocking;

use crate::executable;
use crate::identity::{self, Identity};
use crate::key::Key;
use crate::masker::Masker;
use crate::plan::{JOB, Kind, Plan, SOCKET_V4, SOCKET_V6, WARDEN, in_memory};
use crate::registry::{Port, Registry};

/// How many wardens stay for later commands. Hooks and tools differ in confinement, and commands overlap.
const MAX_WARDENS: usize = 4;

/// Dropping it ends its holder.
pub struct Enclosure {
    pub kind: Kind,
    requests: UnixStream,
    registry: Registry,
    /// The one that took a command last comes first.
    wardens: Mutex<Vec<Warden>>,
}

/// A warden that may take another command. Dropping this ends it, once its command has ended.
struct Warden {
    jobs: UnixStream,
    /// Its confinement, as it was sent.
    confinement: String,
    /// The files that the confinement's paths named just before it was built.
    sources: Vec<Option<Identity>>,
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
        let mut command = tokio::process::Command::from(executable::holder());
        let mut holder = command.arg(kind.name()).stdin(theirs).stdout(registry.share()?).spawn()?;
        tokio::spawn(async move { holder.wait().await });
        Ok(Self { kind, requests: awaitable(requests)?, registry, wardens: Mutex::default() })
    }

    pub fn is_alive(&self) -> bool {
        handover::receive(&self.requests).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Gives the command's control socket, on which its [`crate::Report`]s come. Shutting that kills it. The
    /// masker is for [`Self::mask`].
    pub async fn run(
        &self,
        plan: &Plan,
        Streams { stdin, stdout, stderr, script }: Streams,
    ) -> io::Result<(UnixStream, Masker)> {
        let confinement = serde_json::to_string(&plan.confinement.as_deref())?;
        let paths = plan.confinement.as_deref().map(identity::sources).unwrap_or_default();
        let sources =
            spawn_blocking(move || paths.iter().map(|path| Identity::at(path)).collect::<Vec<_>>()).await?;
        let (control, theirs) = std::os::unix::net::UnixStream::pair()?;
        let job = [theirs.into(), in_memory(&serde_json::to_string(plan)?)?, stdin, stdout, stderr, script];
        let job = job.each_ref().map(AsFd::as_fd);
        let (warden, mut taken) = match self.free_warden(&confinement, &sources) {
            // One that does not answer has ended without running the job.
            Some(warden)
                if handover::send(&warden.jobs, JOB, &job).is_ok()
                    && let Ok(taken) = receive(&warden.jobs).await =>
            {
                (warden, taken)
            }
            _ => {
                let (jobs, taken) = self.start_warden(&confinement, &job).await?;
                (Warden { jobs, confinement, sources }, taken)
            }
        };
        let mut wardens = self.wardens.lock();
        wardens.insert(0, warden);
        wardens.truncate(MAX_WARDENS);
        Ok((awaitable(control.into())?, Masker(taken.pop().ok_or(ErrorKind::ConnectionAborted)?)))
    }

    /// Masks `paths` for a command that is running in a root of its own.
    pub async fn mask(&self, masker: &Masker, paths: &[PathBuf]) -> io::Result<()> {
        // Its warden will no longer be what its confinement says, and so must take no other command.
        self.wardens.lock().clear();
        masker.mask(paths).await
    }

    /// Takes a warden that was built from these very files, and has said that it is free.
    fn free_warden(&self, confinement: &str, sources: &[Option<Identity>]) -> Option<Warden> {
        let mut wardens = self.wardens.lock();
        wardens.retain(|warden| warden.confinement != confinement || warden.sources == sources);
        let is_free =
            |warden: &Warden| warden.confinement == confinement && handover::receive(&warden.jobs).is_ok();
        wardens.iter().position(is_free).map(|index| wardens.remove(index))
    }

    /// Returns the new warden's socket and the descriptors of its answer, once it has taken `job`.
    async fn start_warden(
        &self,
        confinement: &str,
        job: &[BorrowedFd<'_>],
    ) -> io::Result<(UnixStream, Vec<OwnedFd>)> {
        let (jobs, theirs) = handover::pair()?;
        handover::send(&jobs, JOB, job)?;
        self.ask(WARDEN, &[theirs.as_fd(), in_memory(confinement)?.as_fd()]).await?;
        drop(theirs);
        let jobs = awaitable(jobs)?;
        receive(&jobs).await.map(|taken| (jobs, taken))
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
        let socket = self.socket(if port.takes_v4 { SOCKET_V4 } else { SOCKET_V6 }).await?;
        if port.is_mapped {
            Key::own().lock(&socket)?;
        }
        socket.connect(port.address()).await
    }

    /// Listens where its commands connect to `number` on their loopback.
    pub async fn listen(&self, number: u16) -> io::Result<TcpListener> {
        let socket = self.socket(SOCKET_V4).await?;
        socket.set_reuseaddr(true)?;
        let is_mapped = self.kind != Kind::Offline;
        if is_mapped {
            Key::own().lock(&socket)?;
        }
        socket.bind((Ipv4Addr::LOCALHOST, if is_mapped { 0 } else { number }).into())?;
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
            is_mapped,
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
        let mut sent = receive(&awaitable(reply)?).await?;
        Ok(TcpSocket::from_std_stream(sent.pop().ok_or(ErrorKind::ConnectionAborted)?.into()))
    }

    async fn ask(&self, word: u8, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.requests.async_io(Interest::WRITABLE, || handover::send(&self.requests, word, descriptors)).await
    }
}

/// Returns the near end of a command's terminal. The other end of `pair` was given as its standard input.
pub async fn receive_terminal(pair: OwnedFd) -> io::Result<OwnedFd> {
    Ok(receive(&awaitable(pair)?).await?.pop().ok_or(ErrorKind::ConnectionAborted)?)
}

/// Waits for a message, and returns its descriptors.
async fn receive(pair: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    Ok(pair.async_io(Interest::READABLE, || handover::receive(pair)).await?.1)
}

/// The type serves only to wait on: its messages go through [`handover`].
fn awaitable(pair: OwnedFd) -> io::Result<UnixStream> {
    let pair = std::os::unix::net::UnixStream::from(pair);
    pair.set_nonblocking(true)?;
    UnixStream::from_std(pair)
}
