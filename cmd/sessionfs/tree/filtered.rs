//! Another server's tree, read-only and less the paths that its viewer may not see.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use ninep::{Access, Error, Node, NodeRef, Opened, Qid, ReadOnly, Result, Stat};

pub struct Filtered {
    node: Option<NodeRef>,
    /// That of the top, which stands in for the tree's own.
    stat: Option<Stat>,
    path: PathBuf,
    /// Another filter over the same tree has other qids, so that no cache serves one for the other.
    salt: Qid,
    hides: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
}

impl Filtered {
    pub fn over(tree: NodeRef, stat: Stat, hides: impl Fn(&Path) -> bool + Send + Sync + 'static) -> NodeRef {
        ReadOnly::wrap(Arc::new(Self {
            node: Some(tree),
            salt: stat.qid,
            stat: Some(stat),
            path: PathBuf::new(),
            hides: Arc::new(hides),
        }))
    }

    pub fn empty(stat: Stat) -> NodeRef {
        Arc::new(Self {
            node: None,
            salt: stat.qid,
            stat: Some(stat),
            path: PathBuf::new(),
            hides: Arc::new(|_| false),
        })
    }

    fn salted(&self, qid: Qid) -> Qid {
        Qid::new(qid.kind, (self.salt, qid))
    }

    fn node(&self) -> Result<NodeRef> {
        self.node.clone().ok_or_else(|| Error::not_found("the turn has no such tree"))
    }
}

#[async_trait]
impl Node for Filtered {
    fn qid(&self) -> Qid {
        self.stat
            .as_ref()
            .map(|stat| stat.qid)
            .or(self.node.as_ref().map(|node| self.salted(node.qid())))
            .unwrap_or_default()
    }

    async fn stat(&self) -> Result<Stat> {
        match &self.stat {
            Some(stat) => Ok(stat.clone()),
            None => Ok(Stat { qid: self.qid(), ..self.node()?.stat().await? }),
        }
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let path = self.path.join(name);
        if (self.hides)(&path) {
            return Err(Error::not_found(name));
        }
        Ok(Arc::new(Self {
            node: Some(self.node()?.walk(name).await?),
            stat: None,
            salt: self.salt,
            path,
            hides: self.hides.clone(),
        }))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        let Ok(node) = self.node() else { return Ok(Vec::new()) };
        Ok(node
            .list()
            .await?
            .into_iter()
            .filter(|entry| !(self.hides)(&self.path.join(&entry.name)))
            .map(|entry| Stat { qid: self.salted(entry.qid), ..entry })
            .collect())
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        if (self.hides)(&self.path) {
            Err(Error::not_found("it is hidden"))
        } else {
            self.node()?.open(access).await
        }
    }
}
