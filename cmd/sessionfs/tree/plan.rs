//! `plan`, a stored file among a session's made ones, and the drafts that editors make beside it.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use layers::Layers;
use ninep::{Access, Change, Directory, Error, Node, NodeRef, Opened, Qid, ReadOnly, Result, Stat, Use};

use super::session::Seat;
use crate::rights::Tie;

const PLAN: &str = "plan";

/// The directory that holds these files. It is opened for each use, so that an idle session holds nothing.
fn desk(seat: &Seat) -> Result<NodeRef> {
    seat.allow(PLAN, Use::See)?;
    let desk =
        Layers::new("desk", &[seat.session.path("desk")], vec![(PLAN, Cow::Borrowed(&[][..]))])?.into_node();
    let may_write = matches!(seat.who.tie(&seat.session), Tie::Property | Tie::Own);
    Ok(if may_write { desk } else { ReadOnly::wrap(desk) })
}

/// Any other new name is a slip, such as `promt`, and must fail.
fn is_draft(name: &str) -> bool {
    let of_vim = name.len() == 4 && name.parse::<u16>().is_ok();
    let of_sed = name.len() == 9 && name.starts_with("sed");
    of_vim || of_sed || name != PLAN && name.contains(PLAN)
}

pub async fn drafts(seat: &Seat) -> Result<Vec<Stat>> {
    Ok(desk(seat)?.list().await?.into_iter().filter(|entry| is_draft(&entry.name)).collect())
}

pub async fn draft(seat: &Seat, name: &str) -> Result<NodeRef> {
    if is_draft(name) {
        Ok(Arc::new(Draft(desk(seat)?.walk(name).await?)))
    } else {
        Err(Error::not_found(name))
    }
}

pub async fn create_draft(seat: &Seat, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
    if !is_draft(name) {
        return Err(Error::denied(format!("a session has no file {name}")));
    }
    let (draft, file) = desk(seat)?.create(name, mode, access).await?;
    Ok((Arc::new(Draft(draft)), file))
}

/// It may become the plan or another draft. Under any other name it would never be seen again.
struct Draft(NodeRef);

#[async_trait]
impl Node for Draft {
    fn qid(&self) -> Qid {
        self.0.qid()
    }

    async fn stat(&self) -> Result<Stat> {
        self.0.stat().await
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        self.0.clone().open(access).await
    }

    async fn remove(&self) -> Result<()> {
        self.0.remove().await
    }

    async fn change(&self, change: Change) -> Result<()> {
        match &change.name {
            Some(name) if name != PLAN && !is_draft(name) => {
                Err(Error::denied(format!("only plan can be replaced, not {name}")))
            }
            _ => self.0.change(change).await,
        }
    }
}

pub fn node(seat: Arc<Seat>) -> NodeRef {
    Arc::new(Plan(seat))
}

/// Like the other fixed files it survives being removed, so that `rm -r` leaves it for `restore`.
struct Plan(Arc<Seat>);

impl Plan {
    async fn file(&self) -> Result<NodeRef> {
        desk(&self.0)?.walk(PLAN).await
    }
}

#[async_trait]
impl Node for Plan {
    fn qid(&self) -> Qid {
        Qid::new(Qid::FILE, (&self.0.session.key, PLAN))
    }

    async fn stat(&self) -> Result<Stat> {
        Ok(Stat { qid: self.qid(), ..self.file().await?.stat().await? })
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        self.file().await?.open(access).await
    }

    async fn change(&self, change: Change) -> Result<()> {
        match change.name {
            Some(_) => Err(Error::denied("plan cannot be renamed")),
            None => self.file().await?.change(change).await,
        }
    }
}
