//! Each owner's enclosure, with the doors by which a person reaches its ports and the gates by which its
//! commands get out.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use enclosure::{Enclosure, Kind, Port};
use job::{Grant, Rules};
use parking_lot::Mutex;
use settings::Settings;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::gates::Gates;
use crate::proxy;

/// How long an enclosure outlasts its last command.
const IDLE: Duration = Duration::from_secs(5);

/// A profile with the network and one without cannot share namespaces, so an owner may have two for a while.
pub struct Enclosures {
    settings: Settings,
    all: Mutex<HashMap<(String, Kind), Weak<Occupied>>>,
}

/// An enclosure, for as long as anything holds this.
pub struct Occupied {
    pub enclosure: Enclosure,
    pub gates: Arc<Gates>,
    /// What listens inside, for the proxy and for each port that is granted.
    listeners: tokio::sync::Mutex<HashMap<u16, DropGuard>>,
    /// The outer address of each port that has been asked for. It stays while a server is restarted.
    doors: Mutex<HashMap<u16, (SocketAddr, DropGuard)>>,
}

impl Enclosures {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), all: Mutex::default() }
    }

    pub fn enter(&self, owner: &str, kind: Kind) -> io::Result<Arc<Occupied>> {
        let mut all = self.all.lock();
        let key = (owner.to_owned(), kind);
        if let Some(found) =
            all.get(&key).and_then(Weak::upgrade).filter(|occupied| occupied.enclosure.is_alive())
        {
            return Ok(found);
        }
        let made = Arc::new(Occupied {
            enclosure: Enclosure::start(kind)?,
            gates: Arc::new(Gates::new(self.settings.clone())),
            listeners: Default::default(),
            doors: Mutex::default(),
        });
        all.retain(|_, occupied| occupied.strong_count() > 0);
        all.insert(key, Arc::downgrade(&made));
        Ok(made)
    }

    /// The owner's next command gets a new one.
    pub fn forget(&self, owner: &str) {
        self.all.lock().retain(|(of, _), _| of != owner);
    }

    fn of(&self, owner: &str) -> Vec<Arc<Occupied>> {
        self.all
            .lock()
            .iter()
            .filter(|((of, _), _)| of == owner)
            .filter_map(|(_, occupied)| occupied.upgrade())
            .collect()
    }

    /// Has the owner's running commands follow `rules`. Connections that wait for the `refused` host are told why.
    pub async fn rule(&self, owner: &str, rules: Rules, refused: Option<(Grant, String)>) {
        for occupied in self.of(owner) {
            occupied.gates.set_rules(&rules);
            if !occupied.listeners.lock().await.is_empty() {
                occupied.open_gates().await;
            }
            if let Some((Grant::Host(host), cause)) = &refused {
                occupied.gates.proxy.refuse(host, cause).await;
            }
        }
    }

    /// `PORT\tURL` for each port that the owner's commands listen on.
    pub fn ports(&self, owner: &str) -> io::Result<String> {
        let mut lines = String::new();
        for occupied in self.of(owner) {
            for port in occupied.enclosure.ports()? {
                lines += &format!("{}\t{}\n", port.number, occupied.url(port)?);
            }
        }
        Ok(lines)
    }
}

impl Occupied {
    /// Lets go of it a little later, as the next command may be near.
    pub async fn leave(self: Arc<Self>) {
        tokio::time::sleep(IDLE).await;
    }

    /// Listens for the proxy and for the ports that are granted now, and for no others. It gives what
    /// went wrong.
    pub async fn open_gates(self: &Arc<Self>) -> Vec<String> {
        let mut listeners = self.listeners.lock().await;
        let (hosts, mut wanted) = self.gates.granted();
        self.gates.proxy.allow(hosts).await;
        wanted.insert(proxy::PORT);
        listeners.retain(|number, _| wanted.remove(number));
        let mut faults = Vec::new();
        for number in wanted {
            let occupied = Arc::downgrade(self);
            match self.enclosure.listen(number).await {
                Ok(listener) => drop(listeners.insert(
                    number,
                    admit(listener, move |client| let_out(client, occupied.clone(), number)),
                )),
                Err(error) => faults.push(format!("port {number} cannot lead out of the sandbox: {error}")),
            }
        }
        faults
    }

    pub fn port(&self, number: u16) -> Option<Port> {
        self.enclosure.ports().ok()?.into_iter().find(|port| port.number == number)
    }

    /// Where a person can open `port`.
    pub fn url(self: &Arc<Self>, port: Port) -> io::Result<String> {
        let address =
            if self.enclosure.kind == Kind::Offline { self.door(port.number)? } else { port.address() };
        Ok(format!("http://{address}/"))
    }

    fn door(self: &Arc<Self>, number: u16) -> io::Result<SocketAddr> {
        let mut doors = self.doors.lock();
        if let Some((address, _)) = doors.get(&number) {
            return Ok(*address);
        }
        let bind = || std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let first = bind()?;
        let listener = if first.local_addr()?.port() == number { bind()? } else { first };
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let occupied = Arc::downgrade(self);
        let open =
            admit(TcpListener::from_std(listener)?, move |visitor| let_in(visitor, occupied.clone(), number));
        doors.insert(number, (address, open));
        Ok(address)
    }
}

/// Serves each connection, until the result is dropped. That ends them all.
fn admit<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F + Send + 'static) -> DropGuard
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let closed = CancellationToken::new();
    let guard = closed.clone().drop_guard();
    tokio::spawn(async move {
        while let Some(accepted) = closed.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _)) => {
                    drop(tokio::spawn(closed.clone().run_until_cancelled_owned(serve(stream))))
                }
                // Out of descriptors, most likely.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    guard
}

async fn let_in(visitor: TcpStream, occupied: Weak<Occupied>, number: u16) -> Option<()> {
    let occupied = occupied.upgrade()?;
    let inner = occupied.enclosure.dial(occupied.port(number)?).await.ok()?;
    drop(occupied);
    relay(visitor, inner).await
}

async fn let_out(client: TcpStream, occupied: Weak<Occupied>, number: u16) -> Option<()> {
    if number != proxy::PORT {
        let addresses =
            [SocketAddr::from((Ipv4Addr::LOCALHOST, number)), (Ipv6Addr::LOCALHOST, number).into()];
        return relay(client, TcpStream::connect(&addresses[..]).await.ok()?).await;
    }
    let peer = client.peer_addr().ok()?;
    let gates = occupied.upgrade().filter(|occupied| occupied.enclosure.is_own(peer))?.gates.clone();
    gates.proxy.serve(client).await.ok()
}

async fn relay(mut one: TcpStream, mut other: TcpStream) -> Option<()> {
    [&one, &other].iter().try_for_each(|stream| stream.set_nodelay(true)).ok()?;
    tokio::io::copy_bidirectional(&mut one, &mut other).await.ok().map(drop)
}
