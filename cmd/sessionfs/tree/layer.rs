//! `.project/`: the layer that a session's project adds to its view, as `t/`, `sk/`, `a/` and `p/`.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use job::projectfs::{GATHER, Gather};
use ninep::{Access, Error, Node, NodeRef, Opened, Qid, ReadOnly, Result, Stat, Whole};
use project::{Content, Found, Project};

use crate::caller::Caller;
use crate::resolver;
use crate::sandbox::Owner;

const DIRS: [&str; 4] = ["t", "sk", "a", "p"];
/// The most bytes in a file of a skill's directory.
const MAX_FILE: usize = 8 << 20;

/// A person is in no project, and finds it empty.
pub fn node(caller: Caller) -> NodeRef {
    let stat = Stat::new(
        ".project",
        Qid::new(Qid::DIR, (".project", caller.agent.as_ref().map(|agent| &agent.key))),
        0o555,
    );
    ReadOnly::wrap(Arc::new(Layer { caller, stat, part: Part::Root }))
}

#[derive(Clone)]
enum Part {
    Root,
    Dir(&'static str),
    /// As it was read, which for a tool is as it was trusted.
    Text(String),
    /// In a skill's directory. It is read when it is wanted.
    OnDisk(PathBuf),
}

struct Layer {
    caller: Caller,
    stat: Stat,
    part: Part,
}

impl Layer {
    fn child(&self, name: &str, part: Part, mode: u32, length: Option<u64>) -> Self {
        let qid = Qid::new(if length.is_some() { Qid::FILE } else { Qid::DIR }, (self.stat.qid, name));
        let stat = Stat { length: length.unwrap_or(0), mtime: self.stat.mtime, ..Stat::new(name, qid, mode) };
        Self { caller: self.caller.clone(), stat, part }
    }

    async fn gather(&self, path: PathBuf, pattern: &str, limit: usize) -> Result<Vec<Found>> {
        let Some(session) = &self.caller.agent else { return Ok(Vec::new()) };
        let sandbox = Owner::of(&self.caller.hub, session).project(&session.setup());
        sandbox.ask_project(GATHER, &Gather { path, pattern: pattern.into(), limit }).await
    }

    async fn children(&self) -> Result<Vec<Self>> {
        match &self.part {
            Part::Root => Ok(DIRS.map(|dir| self.child(dir, Part::Dir(dir), 0o555, None)).into()),
            Part::Dir(dir) => {
                let project: Arc<Project> = match &self.caller.agent {
                    Some(session) => resolver::cached_project(&self.caller.hub, session).await,
                    None => Arc::default(),
                };
                let mode = if *dir == "t" { 0o555 } else { 0o444 };
                let files = project
                    .layer
                    .iter()
                    .filter_map(|(path, text)| Some((path.strip_prefix(dir)?.strip_prefix('/')?, text)));
                let files = files.map(|(name, text)| {
                    self.child(name, Part::Text(text.clone()), mode, Some(text.len() as u64))
                });
                let skills = project.skills.iter().filter(|_| *dir == "sk");
                Ok(files
                    .chain(
                        skills.map(|(name, path)| self.child(name, Part::OnDisk(path.clone()), 0o555, None)),
                    )
                    .collect())
            }
            Part::OnDisk(path) if self.stat.is_dir() => {
                let child = |found: Found| {
                    let is_dir = found.content == Content::Dir;
                    let mode = if is_dir || found.is_executable { 0o555 } else { 0o444 };
                    Some(self.child(
                        found.path.file_name()?.to_str()?,
                        Part::OnDisk(found.path.clone()),
                        mode,
                        (!is_dir).then_some(found.size),
                    ))
                };
                Ok(self.gather(path.clone(), "*", 0).await?.into_iter().filter_map(child).collect())
            }
            _ => Err(Error::new(libc::ENOTDIR, "")),
        }
    }
}

#[async_trait]
impl Node for Layer {
    fn qid(&self) -> Qid {
        self.stat.qid
    }

    async fn stat(&self) -> Result<Stat> {
        Ok(self.stat.clone())
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let child = self.children().await?.into_iter().find(|child| child.stat.name == name);
        Ok(Arc::new(child.ok_or_else(|| Error::not_found(name))?))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(self.children().await?.into_iter().map(|child| child.stat).collect())
    }

    async fn open(self: Arc<Self>, _access: Access) -> Result<Opened> {
        let content = match &self.part {
            Part::Text(text) => Content::Text(text.clone()),
            Part::OnDisk(path) => {
                self.gather(path.clone(), "", MAX_FILE)
                    .await?
                    .pop()
                    .ok_or_else(|| Error::not_found(&self.stat.name))?
                    .content
            }
            _ => Content::Dir,
        };
        match content {
            Content::Text(text) => Ok(Box::new(Whole(text.into()))),
            Content::Bytes(bytes) => Ok(Box::new(Whole(bytes.into()))),
            Content::Dir => Err(Error::new(libc::EISDIR, "")),
            Content::TooLong => {
                Err(Error::too_large(format!("it is over {} MB; read it in the project", MAX_FILE >> 20)))
            }
            Content::Refused(cause) => Err(Error::denied(cause)),
        }
    }
}
