//! A 9P server inside the test, with a file of every kind and directories that commands rename.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use ninep::{Directory, Error, Gate, NodeRef, Qid, Result, Row, Stat};
use parking_lot::Mutex;
use service::Endpoint;
use tokio::runtime::Runtime;

use crate::harness::Ollie;

#[derive(Default)]
pub struct Sample {
    messages: Mutex<Vec<String>>,
    /// The name of the one subdirectory, while it exists.
    room: Mutex<Option<String>>,
    /// Each read that is blocked in `never` holds a clone.
    blocked: Arc<()>,
    /// Walks to names that are not rows.
    pub asked: AtomicUsize,
    gate: Gate,
}

impl Sample {
    /// Posts it as `sample`, until the runtime is dropped.
    pub fn post(ollie: &Ollie) -> (Arc<Self>, Runtime) {
        let sample = Arc::new(Self { room: Mutex::new(Some("room".into())), ..Self::default() });
        let runtime = Runtime::new().unwrap();
        let endpoint = Endpoint::at(&ollie.settings().make_runtime_dir().unwrap().join("sample")).unwrap();
        runtime.spawn(endpoint.serve(sample.clone().into_node()));
        (sample, runtime)
    }

    pub fn blocked_reads(&self) -> usize {
        Arc::strong_count(&self.blocked) - 1
    }

    async fn command(self: Arc<Self>, line: String) -> Result<()> {
        let name = line.strip_prefix("rn ").ok_or_else(|| Error::invalid("unknown command"))?;
        *self.room.lock() = Some(name.to_owned());
        Ok(())
    }

    fn room(self: &Arc<Self>) -> Option<Arc<Room>> {
        self.room.lock().is_some().then(|| Arc::new(Room(self.clone())))
    }
}

struct Letter(Arc<Sample>);

impl ninep::Draft for Letter {
    fn keep(&mut self, _data: &[u8]) -> Result<()> {
        Ok(())
    }

    fn deliver(self: Box<Self>, text: String) -> Result<()> {
        self.0.messages.lock().push(text);
        Ok(())
    }

    fn abandon(self: Box<Self>, _text: String) {}
}

#[async_trait]
impl Directory for Sample {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Sample>>> = LazyLock::new(|| {
            let row = |name| Row::<Sample>::new(name, "");
            vec![
                row("ctl").control(Sample::command),
                row("inbox").message(|sample| Ok(Box::new(Letter(sample)))),
                row("messages")
                    .text(|sample| sample.messages.lock().iter().map(|text| format!("<{text}>\n")).collect()),
                row("shout").query(|_, query| async move { Ok(query.to_uppercase()) }),
                row("never").stream(|sample| async move {
                    let read = async move {
                        let _blocked = sample.blocked.clone();
                        std::future::pending().await
                    };
                    Ok(stream::once(read).boxed())
                }),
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
        Ok(self.room().iter().map(|room| room.entry()).collect())
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.asked.fetch_add(1, SeqCst);
        let room = self.room().filter(|room| room.name() == name);
        room.map(Room::into_node).ok_or_else(|| Error::not_found(name))
    }
}

struct Room(Arc<Sample>);

#[async_trait]
impl Directory for Room {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Room>>> = LazyLock::new(|| vec![Row::new("name", "").text(Room::name)]);
        &ROWS
    }

    fn name(&self) -> String {
        self.0.room.lock().clone().unwrap_or_default()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, "room")
    }

    async fn remove(self: Arc<Self>) -> Result<()> {
        *self.0.room.lock() = None;
        Ok(())
    }

    async fn rename(self: Arc<Self>, name: &str) -> Result<()> {
        *self.0.room.lock() = Some(name.to_owned());
        Ok(())
    }
}
