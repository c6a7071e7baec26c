//! A small tree with a file of every kind, and a server for it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use ollie_ninep::{
    Directory, Draft, Error, Gate, Handle, Link, NodeRef, Qid, Result, Row, Stat, Transport, Whole,
};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sample {
    /// The commands and messages that have been taken. `taken` shows them.
    pub taken: Mutex<Vec<String>>,
    /// The messages whose close never came.
    pub abandoned: Mutex<Vec<String>>,
    fed: watch::Sender<VecDeque<&'static str>>,
    /// Entries besides the rows.
    pub extras: Mutex<Vec<String>>,
    pub log: PathBuf,
    gate: Gate,
}

impl Sample {
    /// `piece` will come out of `feed` or `two`, once.
    pub fn feed(&self, piece: &'static str) {
        self.fed.send_modify(|pieces| pieces.push_back(piece));
    }

    fn take(&self, text: String) -> Result<()> {
        if text.contains("bad") {
            return Err(Error::invalid("that is bad"));
        }
        self.taken.lock().push(text);
        Ok(())
    }

    async fn next(self: Arc<Self>) -> Option<(Result<Bytes>, Arc<Self>)> {
        self.fed.subscribe().wait_for(|pieces| !pieces.is_empty()).await.ok()?;
        let mut piece = None;
        self.fed.send_modify(|pieces| piece = pieces.pop_front());
        Some((Ok(piece?.into()), self))
    }
}

/// Answers only the first query of an open, a byte at a time, as a foreign server might.
#[derive(Default)]
struct Single(OnceLock<Bytes>);

#[async_trait]
impl Handle for Single {
    async fn read(&self, offset: u64, _count: usize) -> Result<Bytes> {
        Whole(self.0.get().cloned().unwrap_or_default()).read(offset, 1).await
    }

    async fn write(&self, _offset: u64, data: Bytes) -> Result<()> {
        self.0.get_or_init(|| data);
        Ok(())
    }
}

struct Letter(Arc<Sample>);

impl Draft for Letter {
    fn keep(&mut self, _data: &[u8]) -> Result<()> {
        Ok(())
    }

    fn deliver(self: Box<Self>, text: String) -> Result<()> {
        self.0.take(text)
    }

    fn abandon(self: Box<Self>, text: String) {
        self.0.abandoned.lock().push(text);
    }
}

#[async_trait]
impl Directory for Sample {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Sample>>> = LazyLock::new(|| {
            let row = |name| Row::<Sample>::new(name, "");
            vec![
                row("taken").text(|sample| sample.taken.lock().join("|")),
                row("ctl").control(|sample, text| std::future::ready(sample.take(text))),
                row("inbox").message(|sample| Ok(Box::new(Letter(sample)))).limit(16),
                row("shout").query(|_, query| async move { Ok(query.to_uppercase()) }),
                row("two")
                    .request(|sample, _| async { Ok(stream::unfold(sample, Sample::next).take(2).boxed()) }),
                row("log").log(|sample| sample.log.clone()),
                row("feed").stream(|sample| async { Ok(stream::unfold(sample, Sample::next).boxed()) }),
                row(".self").mount(|sample| sample.into_node()),
                row(".single").dialogue(|_| Box::new(Single::default())),
                row(".unlisted").text(|_| "here".into()),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }

    fn gate(&self) -> Option<&Gate> {
        Some(&self.gate)
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(self.extras.lock().iter().map(|name| Stat::new(name, Qid::new(Qid::FILE, name), 0o444)).collect())
    }
}

pub struct Server {
    pub socket: PathBuf,
    root: NodeRef,
    task: JoinHandle<()>,
    scratch: TempDir,
}

impl Server {
    pub fn sample() -> (Self, Arc<Sample>) {
        let scratch = tempfile::tempdir().unwrap();
        let sample = Arc::new(Sample {
            taken: Mutex::default(),
            abandoned: Mutex::default(),
            fed: watch::Sender::default(),
            extras: Mutex::default(),
            log: scratch.path().join("log"),
            gate: Gate::default(),
        });
        (Self::start(sample.clone().into_node(), scratch), sample)
    }

    /// A server whose tree is a client of this one, as muxfs's is.
    pub fn relay(&self) -> Self {
        Self::start(self.client(), tempfile::tempdir().unwrap())
    }

    fn start(root: NodeRef, scratch: TempDir) -> Self {
        let socket = scratch.path().join("socket");
        let listener = UnixListener::bind(&socket).unwrap();
        let served = root.clone();
        let attach: ollie_ninep::Attach = Arc::new(move |_| Ok(served.clone()));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (input, output) =
                    ollie_ninep::transport(listener.accept().await.unwrap().0.into_std().unwrap()).unwrap();
                connections.spawn(ollie_ninep::serve(attach.clone(), input, output));
            }
        });
        Self { socket, root, task, scratch }
    }

    /// Cuts every connection, and listens again.
    pub async fn restart(self) -> Self {
        self.task.abort();
        self.task.await.unwrap_err();
        std::fs::remove_file(&self.socket).unwrap();
        Self::start(self.root, self.scratch)
    }

    /// A client whose offers of 9P2000 are spoilt on the way, so that it falls back on 9P2000.L.
    pub fn linux_client(&self) -> NodeRef {
        let socket = self.socket.clone();
        let dial = move || {
            let (near, mut far) = tokio::io::duplex(1 << 16);
            let socket = socket.clone();
            tokio::spawn(async move {
                let mut server = UnixStream::connect(socket).await?;
                for length in ["9P2000.ollie".len(), "9P2000".len()] {
                    let mut offer = vec![0; 13 + length];
                    far.read_exact(&mut offer).await?;
                    offer[13..].fill(b'x');
                    server.write_all(&offer).await?;
                    let mut unknown = [0; 20];
                    server.read_exact(&mut unknown).await?;
                    far.write_all(&unknown).await?;
                }
                tokio::io::copy_bidirectional(&mut far, &mut server).await
            });
            let (input, output) = tokio::io::split(near);
            let transport: Transport = (Box::new(input), Box::new(output));
            std::future::ready(Ok(transport))
        };
        Link::new("linux", dial).attach("tester", "")
    }

    pub fn client(&self) -> NodeRef {
        Link::unix(&self.socket).attach("tester", "")
    }
}

/// Waits until the number of holders of `sample`, which counts its fids and open files, is `count`.
pub async fn held_by(sample: &Arc<Sample>, count: usize) {
    let settled = async {
        while Arc::strong_count(sample) != count {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(PATIENCE, settled).await.expect("the server kept something of the connection");
}
