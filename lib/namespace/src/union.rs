//! Several directories seen as one: each name once, and the first member that has it wins.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ninep::{Error, NodeRef, Result, Stat};
use parking_lot::Mutex;

use crate::member::Member;
use crate::tagged::Changes;

/// How long a name's owner is asked without first asking the members ahead of it.
const TRUSTED: Duration = Duration::from_secs(1);
const MAX_OWNERS: usize = 4096;

pub struct Union {
    members: Vec<Member>,
    owners: Mutex<HashMap<String, Owner>>,
    changes: Changes,
}

/// The member in which a name was last found.
#[derive(Clone, Copy)]
struct Owner {
    index: usize,
    found: Instant,
    changes: u64,
}

impl Union {
    pub fn new(members: Vec<Member>, changes: &Changes) -> Self {
        Self { members, owners: Mutex::default(), changes: changes.clone() }
    }

    /// The file, and the rank of the member that has it.
    pub async fn walk(&self, name: &str) -> Result<(usize, NodeRef)> {
        if let [only] = &self.members[..] {
            return Ok((0, only.node.clone().walk(name).await?));
        }
        let owner = self.owners.lock().get(name).copied();
        let trusted =
            |owner: &Owner| owner.found.elapsed() < TRUSTED && owner.changes == self.changes.count();
        if let Some(Owner { index, .. }) = owner.filter(trusted) {
            match self.members[index].node.clone().walk(name).await {
                Err(error) if error.errno == libc::ENOENT => {}
                outcome => return Ok((index, outcome?)),
            }
        }
        self.search(name, owner.map(|owner| owner.index)).await
    }

    /// A member that is down is passed over, unless it is the name's `owner`: what lies behind that
    /// one is a different file.
    async fn search(&self, name: &str, owner: Option<usize>) -> Result<(usize, NodeRef)> {
        let found = Instant::now();
        let changes = self.changes.count();
        for (index, member) in self.members.iter().enumerate() {
            let walk = member.node.clone().walk(name);
            let owns = owner == Some(index);
            match if owns { walk.await } else { member.ask(walk).await } {
                Ok(node) => {
                    self.remember(name, Owner { index, found, changes });
                    return Ok((index, node));
                }
                Err(error) if error.errno == libc::ENOENT || error.errno == libc::ENOTCONN && !owns => {}
                Err(error) => return Err(error),
            }
        }
        self.owners.lock().remove(name);
        Err(Error::not_found(name))
    }

    fn remember(&self, name: &str, owner: Owner) {
        let mut owners = self.owners.lock();
        if owners.len() == MAX_OWNERS {
            owners.clear();
        }
        owners.insert(name.to_owned(), owner);
    }

    /// Fails only if every member does.
    pub async fn list(&self) -> Result<Vec<Stat>> {
        let lists = join_all(self.members.iter().map(|member| member.ask(member.node.clone().list()))).await;
        if let Some(Err(error)) = lists.first().filter(|_| lists.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        let mut seen = HashSet::new();
        Ok(lists.into_iter().flatten().flatten().filter(|entry| seen.insert(entry.name.clone())).collect())
    }

    /// The member that takes the new file `name`.
    pub async fn creator(&self, name: &str) -> Result<NodeRef> {
        let member = self.members.iter().find(|member| member.creates);
        let member =
            member.ok_or_else(|| Error::denied("nothing is mounted here with -c, to take new files"))?;
        if self.members.len() > 1 && self.walk(name).await.is_ok() {
            return Err(Error::exists(name));
        }
        Ok(member.node.clone())
    }
}
