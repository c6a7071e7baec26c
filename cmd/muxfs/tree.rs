//! The files that muxfs adds to the root. Each joins its own part to an unlisted file of every server.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use namespace::{Changes, Live, Mounted, Namespace};
use ninep::{Directory, Error, Files, NodeRef, Notes, Result, Row};

use crate::host::Machine;
use crate::view::{Gallery, Views, rehearse};

/// How long a server has to give its part.
pub const PATIENCE: Duration = Duration::from_secs(1);

pub struct Own {
    pub machine: Machine,
    pub notes: Arc<Notes>,
    pub views: Views,
    changes: Changes,
    live: OnceLock<Arc<Live>>,
}

impl Directory for Own {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Own>>> = LazyLock::new(|| {
            vec![
                Row::new("help", "this tree, a line a file").status(Own::help).costly(),
                Row::<Own>::new("ns", "the mount table as a bind script; write mount, bind or unmount lines")
                    .status(|own| async move { Ok(own.live().current().script()) })
                    .control(|own, lines| async move {
                        own.live().run(&own.machine, "ns".as_ref(), &lines).await
                    }),
                Row::new("errors", "the latest refusals: time, path, message").status(Own::errors).costly(),
                Row::new(".try", "").query(rehearse).limit(4096),
                Row::new(".view", "").mount(|own| Arc::new(Gallery(own)).into_node()),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

impl Own {
    pub fn new(machine: Machine) -> Result<Arc<Self>> {
        let (notes, changes, live) = Default::default();
        Ok(Arc::new(Self { views: Views::new(&machine)?, machine, notes, changes, live }))
    }

    /// The main namespace, which is empty until a script runs in it.
    pub fn live(self: &Arc<Self>) -> &Arc<Live> {
        self.live.get_or_init(|| Live::new(self.namespace(self.clone().into_node())))
    }

    /// An empty namespace around the files `own`. What is made through one shows at once in all.
    pub fn namespace(&self, own: NodeRef) -> Namespace {
        Namespace::new(own, self.changes.clone())
    }

    /// Each server's `file`, with the first place where that server is mounted.
    async fn parts(self: &Arc<Self>, file: &str) -> Vec<(Mounted, Result<String>)> {
        let (mut servers, mut seen) = (self.live().current().servers(), HashSet::new());
        servers.retain(|mounted| seen.insert(mounted.server.clone()));
        let reads = servers.into_iter().map(|mounted| async move {
            let part = tokio::time::timeout(PATIENCE, mounted.root.read(file)).await;
            let silent = format!("{} does not answer", mounted.server);
            (mounted, part.unwrap_or_else(|_| Err(Error::new(libc::ENOTCONN, silent))))
        });
        join_all(reads).await
    }

    pub async fn help(self: Arc<Self>) -> Result<String> {
        let mut help = ninep::help::<Self>("");
        for (Mounted { prefix, .. }, part) in self.parts(".help").await {
            help.extend(
                text::plain(&part.unwrap_or_default()).lines().map(|line| format!("{prefix}{line}\n")),
            );
        }
        Ok(help)
    }

    /// A union passes over a server that is down, so this is where that shows.
    async fn errors(self: Arc<Self>) -> Result<String> {
        let (mut all, outages) = (String::new(), Notes::default());
        for (Mounted { prefix, .. }, part) in self.parts(".errors").await {
            match part {
                Ok(part) => all.extend(
                    text::plain(&part)
                        .lines()
                        .map(|line| line.replacen('\t', &format!("\t{prefix}"), 1) + "\n"),
                ),
                Err(error) if error.errno == libc::ENOTCONN => outages.note(&format!("/{prefix}"), error),
                Err(_) => {}
            }
        }
        all += &self.notes.text();
        let mut lines: Vec<_> = all.split_inclusive('\n').collect();
        lines.sort_by_key(|line| line.split('\t').next());
        // Outages go first, so that the last line is always the latest refusal.
        Ok(outages.text() + &lines.concat())
    }
}
