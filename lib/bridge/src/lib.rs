//! Serves any [`ninep::Node`] to the kernel through FUSE. Knows nothing of mount tables, servers or agents.

mod cache;
mod files;
mod handles;
mod inodes;
mod listing;
mod removals;
mod replies;
mod requests;
mod sweep;
mod tasks;
mod tree;

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use fuser::{Config, MountOption, Session, SessionUnmounter};
use ninep::NodeRef;
use tokio::runtime::Handle;

pub use cache::Cache;
use requests::Bridge;

/// A mounted tree. Programs that use it wait until [`Mount::serve`] runs. Dropping it unmounts.
pub struct Mount {
    session: Session<Bridge>,
    cache: Arc<Cache>,
}

/// Mounts `root` on `dir`, which is made if it is missing. Call this outside async code. It starts
/// no thread, so the caller can still confine the whole process afterwards.
pub fn mount(root: NodeRef, dir: &Path, runtime: Handle) -> io::Result<Mount> {
    let cache = Arc::new(Cache::new(root));
    let bridge = Bridge::new(cache.clone(), runtime);
    let mut config = Config::default();
    config.mount_options = vec![MountOption::FSName("ollie".into()), MountOption::Subtype("ollie".into())];
    let session = prepare(dir).and_then(|()| Session::new(bridge, dir, &config).map_err(with_remedy));
    let session = session
        .map_err(|error| io::Error::new(error.kind(), format!("cannot mount {}: {error}", dir.display())))?;
    cache.connect(session.notifier());
    Ok(Mount { session, cache })
}

impl Mount {
    /// For telling the kernel of changes that did not come through the mount.
    pub fn cache(&self) -> Arc<Cache> {
        self.cache.clone()
    }

    /// For unmounting while [`Mount::serve`] runs. A confined process cannot.
    pub fn unmounter(&mut self) -> SessionUnmounter {
        self.session.unmount_callable()
    }

    /// Answers the kernel until the tree is unmounted.
    pub async fn serve(self) -> io::Result<()> {
        let (sender, ended) = tokio::sync::oneshot::channel();
        // The runtime would wait for one of its own threads at exit, and this one may never end.
        std::thread::Builder::new().name("fuse".into()).spawn(move || sender.send(self.session.run()))?;
        ended.await.map_err(io::Error::other)?
    }
}

fn prepare(dir: &Path) -> io::Result<()> {
    if fs::metadata(dir).is_err_and(|error| error.kind() == io::ErrorKind::NotConnected) {
        let remedy = format!("a dead mount is in the way; run fusermount3 -uz {}", dir.display());
        return Err(io::Error::other(remedy));
    }
    fs::create_dir_all(dir)
}

fn with_remedy(error: io::Error) -> io::Error {
    let remedy = match fs::File::options().read(true).write(true).open("/dev/fuse") {
        Err(device) if device.kind() == io::ErrorKind::NotFound => {
            "/dev/fuse is missing; run sudo modprobe fuse, or start the container with --device /dev/fuse"
        }
        Err(_) => "you may not open /dev/fuse; run sudo chmod 666 /dev/fuse",
        Ok(_) if error.kind() == io::ErrorKind::NotFound => {
            "fusermount3 is missing; install the fuse3 package (sudo apt install fuse3)"
        }
        Ok(_) => return error,
    };
    io::Error::new(error.kind(), format!("{remedy}, or do without the mount (olliesrv --no-mount)"))
}
