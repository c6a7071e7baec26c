//! `t/idx`, `sk/idx` and `tools` speak for the whole union, whichever servers make it. The first server's
//! own file comes first, then mcpfs's part, then an entry for each file that those leave out.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use authored::skill::{self, Skill};
use futures_util::{StreamExt, stream};
use ninep::{Access, Change, Directory, Files, Node, NodeRef, Opened, Qid, Result, Row, Stat};
use tokio::time::timeout;
use tool::Header;

use crate::mux::PATIENCE;

const SIDE_BY_SIDE: usize = 16;

pub fn over(root: &NodeRef) -> NodeRef {
    Arc::new(Above { dir: root.clone(), place: Place::Root })
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Place {
    Root,
    Tools,
    Skills,
}

struct Above {
    dir: NodeRef,
    place: Place,
}

impl Above {
    fn joined(&self) -> &'static str {
        if self.place == Place::Root { "tools" } else { "idx" }
    }
}

#[async_trait]
impl Node for Above {
    fn qid(&self) -> Qid {
        self.dir.qid()
    }

    async fn stat(&self) -> Result<Stat> {
        self.dir.stat().await
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let found = self.dir.clone().walk(name).await;
        let is = |kind| found.as_ref().is_ok_and(|it| it.qid().is(kind));
        let is_absent = found.as_ref().is_err_and(|it| it.errno == libc::ENOENT);
        let row = match (self.place, name) {
            (Place::Root, "t") if is(Qid::DIR) => {
                return Ok(Arc::new(Self { dir: found?, place: Place::Tools }));
            }
            (Place::Root, "sk") if is(Qid::DIR) => {
                return Ok(Arc::new(Self { dir: found?, place: Place::Skills }));
            }
            (Place::Root, "tools") if is(Qid::STREAM) => &Joined::rows()[0],
            (Place::Tools | Place::Skills, "idx")
                if is_absent || found.is_ok() && !is(Qid::DIR | Qid::MESSAGE | Qid::STREAM) =>
            {
                &Joined::rows()[1]
            }
            _ => return found,
        };
        Ok(row.node(Arc::new(Joined { dir: self.dir.clone(), file: found.ok(), place: self.place }), name))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        let mut entries = self.dir.clone().list().await?;
        let joined = self.joined();
        let at = entries.iter().position(|entry| entry.name == joined);
        if (at.is_some() || self.place != Place::Root)
            && let Ok(Ok(stat)) = timeout(PATIENCE, async { self.walk(joined).await?.stat().await }).await
        {
            entries.splice(at.map_or(0..0, |at| at..at + 1), [stat]);
        }
        Ok(entries)
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        self.dir.clone().open(access).await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.dir.clone().create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.dir.clone().mkdir(name, mode).await
    }

    async fn remove(&self) -> Result<()> {
        self.dir.remove().await
    }

    async fn change(&self, change: Change) -> Result<()> {
        self.dir.change(change).await
    }
}

/// The first server's file, and the directory in which it was found.
struct Joined {
    dir: NodeRef,
    file: Option<NodeRef>,
    place: Place,
}

impl Directory for Joined {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Joined>>> = LazyLock::new(|| {
            vec![Row::new("tools", "").query(documentation).limit(4096), Row::new("idx", "").status(index)]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "t".into()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, ("joined", self.place, self.dir.qid()))
    }
}

impl Joined {
    /// skillfs ends here if a skill has been linked in, and the next one has it.
    async fn first(&self) -> Result<String> {
        let Some(file) = &self.file else { return Ok(String::new()) };
        let mut read = file.read("").await;
        for _ in 0..if self.place == Place::Skills { 20 } else { 0 } {
            if read.as_ref().is_err_and(|it| it.errno == libc::ENOTCONN) {
                tokio::time::sleep(Duration::from_millis(25)).await;
                read = file.read("").await;
            }
        }
        read
    }

    /// The name under which the index would have `file`.
    fn subject<'a>(&self, file: &'a Stat) -> Option<&'a str> {
        let name = if self.place == Place::Skills {
            skill::name_of(&file.name)
        } else {
            tool::name_of(&file.name, file.mode)
        };
        name.filter(|name| {
            !file.is_dir() && !["idx", "README"].contains(name) && text::escaped(name) == *name
        })
    }

    async fn entry(&self, file: String, name: String) -> Option<String> {
        let head = head(&self.dir, &file).await?;
        match self.place {
            Place::Skills => Skill::parse(&name, &head).ok().map(|it| it.to_string()),
            _ => Header::parse(&head).ok().map(|it| it.index_entry(&name)),
        }
    }
}

async fn head(dir: &NodeRef, path: &str) -> Option<String> {
    let head = async { dir.open_at(path, Access::READ).await?.read(0, tool::HEAD).await };
    Some(text::typed(&timeout(PATIENCE, head).await.ok()?.ok()?))
}

async fn index(joined: Arc<Joined>) -> Result<String> {
    let first = joined.first().await?;
    let (more, files) =
        tokio::join!(timeout(PATIENCE, joined.dir.read("mcp.idx")), joined.dir.clone().list());
    let more = more.ok().and_then(Result::ok).unwrap_or_default();
    // As in the union, the first to have a name wins.
    let mut named: HashSet<_> = first.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    let more: String = more
        .split_inclusive("\n\n")
        .filter(|it| it.lines().next().and_then(|it| it.get(3..)).is_some_and(|it| named.insert(it)))
        .collect();
    let unlisted = |file: Stat| {
        joined
            .subject(&file)
            .filter(|name| !named.contains(name))
            .map(|name| joined.entry(file.name.clone(), name.into()))
    };
    let entries: Vec<_> = files.into_iter().flatten().filter_map(unlisted).collect();
    let entries: Vec<_> = stream::iter(entries).buffered(SIDE_BY_SIDE).collect().await;
    Ok(format!("{first}{more}{}", entries.into_iter().flatten().collect::<String>()))
}

async fn documentation(joined: Arc<Joined>, query: String) -> Result<String> {
    let Some(file) = &joined.file else { return Ok(String::new()) };
    let error = match file.ask("", query.clone()).await {
        Err(error) if error.errno == libc::ENOENT => error,
        answer => return answer,
    };
    if let Ok(Ok(answer)) = timeout(PATIENCE, joined.dir.ask("t/mcp.tools", query.clone())).await {
        return Ok(answer);
    }
    let name = text::unquote(&query);
    let script = head(&joined.dir, &format!("t/{name}"))
        .await
        .filter(|it| !name.contains('/') && it.starts_with("#!"));
    script.map(|script| tool::documentation(name, &script)).ok_or(error)
}
