//! Where a server takes its connections.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use ninep::{Attach, NodeRef};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::geteuid;
use settings::Settings;
use tokio::sync::Semaphore;

const MAX_CONNECTIONS: usize = 4096;

pub enum Endpoint {
    Socket(UnixListener),
    Stdio,
}

impl Endpoint {
    /// From the flags `--listen` and `--stdio`. With neither, posts `name` in the runtime directory.
    pub fn new(settings: &Settings, name: &str, listen: Option<&Path>, stdio: bool) -> anyhow::Result<Self> {
        let path = match (listen, stdio) {
            (Some(_), true) => bail!("give --listen or --stdio, not both"),
            (None, true) => return Ok(Self::Stdio),
            (Some(path), false) => path.to_owned(),
            (None, false) => settings.make_runtime_dir()?.join(name),
        };
        self::listen(&path).map(Self::Socket)
    }

    /// Serves one tree to everyone.
    pub async fn serve(self, root: NodeRef) -> anyhow::Result<()> {
        self.serve_each(Arc::new(move |_| Ok(root.clone()))).await
    }

    /// Serves each user a tree of their own: on a socket for ever, on stdio until it closes.
    pub async fn serve_each(self, attach: Attach) -> anyhow::Result<()> {
        raise_file_limit()?;
        let Self::Socket(listener) = self else {
            return Ok(ninep::serve(attach, tokio::io::stdin(), tokio::io::stdout()).await?);
        };
        listener.set_nonblocking(true)?;
        let converse = |socket: tokio::net::UnixStream| {
            let attach = attach.clone();
            async move {
                let (input, output) = ninep::transport(socket.into_std()?)?;
                ninep::serve(attach, input, output).await
            }
        };
        accept_each(listener.try_into()?, MAX_CONNECTIONS, converse).await;
        Ok(())
    }
}

/// Connections and live sessions all hold descriptors.
fn raise_file_limit() -> nix::Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
}

/// Gives each connection from our own user a task, up to `most` at a time, for ever.
pub async fn accept_each<F: Future<Output: Send> + Send + 'static>(
    listener: tokio::net::UnixListener,
    most: usize,
    converse: impl Fn(tokio::net::UnixStream) -> F,
) {
    let places = Arc::new(Semaphore::new(most));
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of descriptors, most likely; some will be back when a client leaves.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let is_ours = socket.peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw());
        if let (true, Ok(place)) = (is_ours, places.clone().try_acquire_owned()) {
            let connection = converse(socket);
            tokio::spawn(async move { (connection.await, place) });
        }
    }
}

/// A socket at `path` for our own user.
pub fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    bind(path).with_context(|| format!("cannot listen on {}", path.display()))
}

/// Takes the place of a dead socket, but never of a live one or of another kind of file.
fn bind(path: &Path) -> anyhow::Result<UnixListener> {
    if let Ok(found) = fs::symlink_metadata(path) {
        ensure!(found.file_type().is_socket(), "it exists and is not a socket");
        ensure!(UnixStream::connect(path).is_err(), "another server is listening there");
    }
    // Renamed into place, so that during a restart clients find a socket that refuses, and try again,
    // rather than none.
    let draft = path.with_file_name(format!(".{}", std::process::id()));
    fs::remove_file(&draft).ok();
    let listener = UnixListener::bind(&draft)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
    fs::rename(&draft, path)?;
    Ok(listener)
}
