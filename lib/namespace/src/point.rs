//! The tree of mount points. Below its leaves, walks go straight to a server.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures_util::future::join_all;
use ninep::{Access, Change, Error, Node, NodeRef, Opened, Qid, Result, Stat};

use crate::Binding;
use crate::command::Order;
use crate::member::Member;
use crate::tagged::Changes;
use crate::union::Union;

/// The root that `bindings` make. Nothing is asked of any server until it is used.
pub fn build(own: &NodeRef, bindings: &[Binding], changes: &Changes) -> NodeRef {
    let mut root = Plan::default();
    bindings.iter().for_each(|binding| root.add(binding));
    root.before.insert(0, Member::new(own.clone(), false));
    root.finish("", "/", None, changes)
}

/// What is bound at one path, around what was there already.
#[derive(Default)]
struct Plan {
    before: Vec<Member>,
    after: Vec<Member>,
    /// The serial number of the binding that replaced what was there.
    replaced_by: Option<u64>,
    below: BTreeMap<String, Plan>,
}

impl Plan {
    fn add(&mut self, binding: &Binding) {
        let plan = binding.old.iter().fold(self, |plan, name| plan.below.entry(name.clone()).or_default());
        let member = binding.member.clone();
        match binding.order {
            Order::Replace => {
                *plan = Self { after: vec![member], replaced_by: Some(binding.serial), ..Self::default() }
            }
            Order::Before => plan.before.insert(0, member),
            Order::After => plan.after.push(member),
        }
    }

    fn finish(self, path: &str, name: &str, parent: Option<&Arc<Union>>, changes: &Changes) -> NodeRef {
        if let Some(file) = self.after.first().filter(|member| !member.node.qid().is(Qid::DIR)) {
            let qid = Qid::new(file.node.qid().kind, (path, file.node.qid()));
            return Arc::new(BoundFile { name: name.to_owned(), qid, member: file.clone() });
        }
        // A directory that only leads to mount points stays as writable as it was.
        let only_leads = self.before.is_empty() && self.after.is_empty();
        let covered = parent.filter(|_| self.replaced_by.is_none()).map(|parent| {
            Member::new(Arc::new(Covered { parent: parent.clone(), name: name.to_owned() }), only_leads)
        });
        let members = self.before.into_iter().chain(covered).chain(self.after).collect();
        let union = Arc::new(Union::new(members, changes));
        let below = self.below.into_iter().map(|(name, plan)| {
            let node = plan.finish(&format!("{path}/{name}"), &name, Some(&union), changes);
            (name, node)
        });
        let stat = Stat::new(name, Qid::new(Qid::DIR, ("mount point", path, self.replaced_by)), 0o755);
        Arc::new(Point { below: below.collect(), stat, union })
    }
}

fn in_use<T>(name: &str) -> Result<T> {
    Err(Error::busy(format!("{name} is a mount point")))
}

/// A directory that is a mount point, or leads to one.
struct Point {
    stat: Stat,
    union: Arc<Union>,
    below: BTreeMap<String, NodeRef>,
}

impl Point {
    async fn creator(&self, name: &str) -> Result<NodeRef> {
        if self.below.contains_key(name) { Err(Error::exists(name)) } else { self.union.creator(name).await }
    }
}

#[async_trait]
impl Node for Point {
    fn qid(&self) -> Qid {
        self.stat.qid
    }

    async fn stat(&self) -> Result<Stat> {
        Ok(self.stat.clone())
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        if let Some(point) = self.below.get(name) {
            return Ok(point.clone());
        }
        let (rank, node) = self.union.walk(name).await?;
        Ok(Arc::new(Entry { node, rank, union: self.union.clone(), dir: Arc::downgrade(&self) }))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        let mut entries = match self.union.list().await {
            Err(_) if !self.below.is_empty() => Vec::new(),
            listed => listed?,
        };
        entries.retain(|entry| !self.below.contains_key(&entry.name));
        entries.extend(join_all(self.below.values().map(|point| point.stat())).await.into_iter().flatten());
        Ok(entries)
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.creator(name).await?.create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.creator(name).await?.mkdir(name, mode).await
    }

    async fn remove(&self) -> Result<()> {
        in_use(&self.stat.name)
    }
}

/// A server's file directly in a mount point. It must not be renamed to a name that would hide it.
struct Entry {
    node: NodeRef,
    rank: usize,
    union: Arc<Union>,
    /// Weak, or each bind would keep alive the whole table in which its NEW was found.
    dir: Weak<Point>,
}

#[async_trait]
impl Node for Entry {
    fn qid(&self) -> Qid {
        self.node.qid()
    }

    async fn stat(&self) -> Result<Stat> {
        self.node.stat().await
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.node.clone().walk(name).await
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.node.clone().list().await
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        self.node.clone().open(access).await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.node.clone().create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.node.clone().mkdir(name, mode).await
    }

    async fn remove(&self) -> Result<()> {
        self.node.remove().await
    }

    async fn change(&self, change: Change) -> Result<()> {
        if let Some(name) = &change.name {
            if self.dir.upgrade().is_some_and(|dir| dir.below.contains_key(name)) {
                return in_use(name);
            }
            if self.union.walk(name).await.is_ok_and(|(rank, _)| rank < self.rank) {
                return Err(Error::denied(format!("it would be hidden by {name}, earlier in this union")));
            }
        }
        self.node.change(change).await
    }
}

/// The directory that a mount point covers. It is found at each use, as it may come and go.
struct Covered {
    parent: Arc<Union>,
    name: String,
}

impl Covered {
    async fn find(&self) -> Result<NodeRef> {
        let (_, node) = self.parent.walk(&self.name).await?;
        if node.qid().is(Qid::DIR) { Ok(node) } else { Err(Error::not_found(&self.name)) }
    }
}

#[async_trait]
impl Node for Covered {
    fn qid(&self) -> Qid {
        Qid::new(Qid::DIR, &self.name)
    }

    async fn stat(&self) -> Result<Stat> {
        self.find().await?.stat().await
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.find().await?.walk(name).await
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.find().await?.list().await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.find().await?.create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.find().await?.mkdir(name, mode).await
    }
}

/// A single file under the name at which it is bound.
struct BoundFile {
    name: String,
    qid: Qid,
    member: Member,
}

#[async_trait]
impl Node for BoundFile {
    fn qid(&self) -> Qid {
        self.qid
    }

    async fn stat(&self) -> Result<Stat> {
        let stat = self.member.ask(self.member.node.stat()).await?;
        Ok(Stat { name: self.name.clone(), qid: self.qid, ..stat })
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        self.member.node.clone().open(access).await
    }

    async fn remove(&self) -> Result<()> {
        in_use(&self.name)
    }

    async fn change(&self, change: Change) -> Result<()> {
        if change.name.is_some() { in_use(&self.name) } else { self.member.node.change(change).await }
    }
}
