//! The client's side: a [`Link`] dials and redials, a connection carries many calls at once, and a
//! remote node makes a file far away look like any other [`crate::Node`].

mod connection;
mod fid;
mod linux;
mod open;
mod outbox;
mod remote;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::net::UnixStream;
use tokio::time::Instant;

use crate::{Error, NodeRef, Result, Transport};
use connection::Connection;

/// How long a socket that nobody listens on is taken to belong to a server being restarted.
const RESTART: Duration = Duration::from_secs(2);

/// The way to one server. It dials when first used, and again after the connection dies.
pub struct Link {
    name: String,
    dial: Box<dyn Fn() -> BoxFuture<'static, io::Result<Transport>> + Send + Sync>,
    current: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

impl Link {
    /// `name` is what errors call the server.
    pub fn new<F>(name: impl Into<String>, dial: impl Fn() -> F + Send + Sync + 'static) -> Arc<Self>
    where
        F: Future<Output = io::Result<Transport>> + Send + 'static,
    {
        Arc::new(Self {
            name: name.into(),
            dial: Box::new(move || dial().boxed()),
            current: Default::default(),
        })
    }

    /// A link over a connection that is already made. Once that dies, the link stays dead.
    pub fn over(name: impl Into<String>, transport: Transport) -> Arc<Self> {
        let transport = parking_lot::Mutex::new(Some(transport));
        let dial = move || transport.lock().take().ok_or_else(|| io::Error::other("it is gone"));
        Self::new(name, move || std::future::ready(dial()))
    }

    pub fn unix(socket: impl AsRef<Path>) -> Arc<Self> {
        let socket = socket.as_ref().to_owned();
        let refused_since = Arc::default();
        Self::new(socket.display().to_string(), move || dial_unix(socket.clone(), Arc::clone(&refused_since)))
    }

    /// The directory `aname` of the server, as `uname` sees it. Nothing is sent until it is used.
    pub fn attach(self: &Arc<Self>, uname: &str, aname: &str) -> NodeRef {
        remote::Remote::root(self.clone(), uname, aname)
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let mut current = self.current.lock().await;
        if let Some(connection) = current.as_ref().filter(|connection| connection.is_alive()) {
            return Ok(connection.clone());
        }
        let unreachable = |error| Error::new(libc::ENOTCONN, format!("cannot reach {}: {error}", self.name));
        let transport = (self.dial)().await.map_err(unreachable)?;
        Ok(current.insert(Connection::start(&self.name, transport).await?).clone())
    }
}

/// Waits for a restart once in an outage, and not at every call while the server stays dead.
async fn dial_unix(
    socket: PathBuf,
    refused_since: Arc<parking_lot::Mutex<Option<Instant>>>,
) -> io::Result<Transport> {
    let may_be_restarting = || refused_since.lock().get_or_insert_with(Instant::now).elapsed() < RESTART;
    loop {
        match UnixStream::connect(&socket).await {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused && may_be_restarting() => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            dialled => {
                let socket = dialled?.into_std()?;
                *refused_since.lock() = None;
                return crate::transport(socket);
            }
        }
    }
}
