//! Each owner's enclosure, and the doors through which a person reaches its ports.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use enclosure::{Enclosure, Kind, Port};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

/// How long an enclosure outlasts its last command.
const IDLE: Duration = Duration::from_secs(5);

/// A profile with the network and one without cannot share namespaces, so an owner may have two for a while.
#[derive(Default)]
pub struct Enclosures(Mutex<HashMap<(String, Kind), Weak<Occupied>>>);

/// An enclosure, for as long as anything holds this.
pub struct Occupied {
    pub enclosure: Enclosure,
    /// The outer address of each port that has been asked for. It stays while a server is restarted.
    doors: Mutex<HashMap<u16, (SocketAddr, DropGuard)>>,
}

impl Enclosures {
    pub fn enter(&self, owner: &str, kind: Kind) -> io::Result<Arc<Occupied>> {
        let mut all = self.0.lock();
        let key = (owner.to_owned(), kind);
        if let Some(found) = all.get(&key).and_then(Weak::upgrade).filter(|it| it.enclosure.is_alive()) {
            return Ok(found);
        }
        let made = Arc::new(Occupied { enclosure: Enclosure::start(kind)?, doors: Mutex::default() });
        all.retain(|_, occupied| occupied.strong_count() > 0);
        all.insert(key, Arc::downgrade(&made));
        Ok(made)
    }

    /// The owner's next command gets a new one.
    pub fn forget(&self, owner: &str) {
        self.0.lock().retain(|(of, _), _| of != owner);
    }

    /// `PORT\tURL` for each port that the owner's commands listen on.
    pub fn ports(&self, owner: &str) -> io::Result<String> {
        let owned: Vec<_> =
            self.0.lock().iter().filter(|it| it.0.0 == owner).filter_map(|it| it.1.upgrade()).collect();
        let mut lines = String::new();
        for occupied in owned {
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
        let closed = CancellationToken::new();
        let serve = admit(TcpListener::from_std(listener)?, Arc::downgrade(self), number);
        tokio::spawn(closed.clone().run_until_cancelled_owned(serve));
        doors.insert(number, (address, closed.drop_guard()));
        Ok(address)
    }
}

async fn admit(listener: TcpListener, occupied: Weak<Occupied>, number: u16) {
    loop {
        match listener.accept().await {
            Ok((visitor, _)) => drop(tokio::spawn(relay(visitor, occupied.clone(), number))),
            // Out of descriptors, most likely.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn relay(mut visitor: TcpStream, occupied: Weak<Occupied>, number: u16) -> Option<()> {
    let occupied = occupied.upgrade()?;
    let mut inner = occupied.enclosure.dial(occupied.port(number)?).await.ok()?;
    drop(occupied);
    [&visitor, &inner].iter().try_for_each(|stream| stream.set_nodelay(true)).ok()?;
    tokio::io::copy_bidirectional(&mut visitor, &mut inner).await.ok().map(drop)
}
