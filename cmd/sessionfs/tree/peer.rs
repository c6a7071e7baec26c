//! `peer/`: a file for each linked session.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Access, Directory, Draft, Error, Gate, NodeRef, Opened, Qid, Result, Row, Stat, Use};
use session::{Lane, Prompt};

use super::dir::SessionDir;
use crate::live::{PromptDraft, Session};
use crate::registry::link;
use crate::relation::Relation;

pub fn node(dir: SessionDir) -> NodeRef {
    Arc::new(Peers(dir)).into_node()
}

struct Peers(SessionDir);

impl Peers {
    fn links(&self) -> impl Iterator<Item = Arc<Link>> {
        let keys = self.0.session.summary(|summary| summary.peers.clone());
        let peers = keys.into_iter().filter_map(|key| self.0.hub().registry.by_key(&key));
        peers.map(|to| Arc::new(Link { from: self.0.clone(), to }))
    }
}

#[async_trait]
impl Directory for Peers {
    fn rows() -> &'static [Row<Self>] {
        &[]
    }

    fn name(&self) -> String {
        "peer".into()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, (&self.0.session.key, "peer"))
    }

    fn allow(&self, _how: Use) -> Result<()> {
        self.0.require_visible()
    }

    fn modified(&self, _file: &str) -> Option<u32> {
        Some(self.0.modified())
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        let mut entries = Vec::new();
        for link in self.links().collect::<Vec<_>>() {
            entries.push(FILE.entry(link.clone(), &link.to.name()).await?);
        }
        Ok(entries)
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let link = self.links().find(|link| link.to.name() == name || link.to.short_name() == name);
        Ok(FILE.node(link.ok_or_else(|| Error::not_found(name))?, name))
    }

    async fn create(self: Arc<Self>, name: &str, _mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        let SessionDir { session, caller } = &self.0;
        self.0.require(&[Relation::Own], "link")?;
        let peer = caller.hub.registry.by_name(name).filter(|peer| caller.sees(peer));
        let peer = peer.ok_or_else(|| Error::unknown(format!("there is no session {name}")))?;
        if peer.key == session.key {
            return Err(Error::invalid("a session cannot be its own peer"));
        }
        link(session, &peer, true)?;
        let file = self.other(&peer.name()).await?;
        Ok((file.clone(), file.open(access).await?))
    }
}

/// What stands behind one file of `peer/`.
struct Link {
    from: SessionDir,
    to: Arc<Session>,
}

static FILE: LazyLock<Row<Link>> = LazyLock::new(|| Row::new("", "").message(send).removable(unlink));

impl Directory for Link {
    fn rows() -> &'static [Row<Self>] {
        &[]
    }

    fn name(&self) -> String {
        format!("{}>{}", self.from.session.key, self.to.key)
    }

    fn allow(&self, how: Use) -> Result<()> {
        let SessionDir { session, caller } = &self.from;
        if !session.summary(|summary| summary.peers.contains(&self.to.key)) {
            return Err(Error::not_found(format!("{} is not linked", self.to.name())));
        }
        if how == Use::Write { caller.require(session, &[Relation::Own], "speak for") } else { Ok(()) }
    }

    fn gate(&self) -> Option<&Gate> {
        Some(&self.to.gate)
    }
}

fn send(link: Arc<Link>) -> Result<Box<dyn Draft>> {
    let SessionDir { session, caller } = &link.from;
    // A person who writes in a session's name reads the answer where it is.
    let asker = caller.agent.as_ref().map(|agent| agent.key.clone());
    let prompt = Prompt { from: Some(session.name()), asker, ..caller.prompt()? };
    if !caller.is_person() {
        session.askers.lock().remove(&link.to.key);
    }
    PromptDraft::begin(&link.to, prompt, Lane::Peer)
}

async fn unlink(file: Arc<Link>) -> Result<()> {
    file.from.require_control("unlink")?;
    link(&file.from.session, &file.to, false)
}
