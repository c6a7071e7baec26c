//! The way to a snapshot: `PROJECT/SESSION/NUMBER/`.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Directory, Error, NodeRef, Qid, Result, Row, Stat, Use};
use store::{Records, Side};

use crate::snapshot;

const SIDES: [(&str, Side); 2] = [("before", Side::Before), ("after", Side::After)];

pub fn root(stores: PathBuf) -> NodeRef {
    Arc::new(Level { stores, path: Vec::new() }).into_node()
}

struct Level {
    stores: PathBuf,
    path: Vec<String>,
}

impl Level {
    fn names(&self) -> Result<Vec<String>> {
        let store = |name| self.stores.join(name);
        let mut names = match &self.path[..] {
            [] => store::list(&self.stores)?.into_iter().filter(|name| name.contains('.')).collect(),
            [project] => Records::owners(&store(project))?,
            [project, owner] => {
                Records::of(&store(project), owner).numbers()?.iter().map(u64::to_string).collect()
            }
            _ => SIDES.map(|(name, _)| name.to_owned()).into(),
        };
        names.retain(|name| !name.starts_with('.'));
        Ok(names)
    }

    fn below(&self, name: &str) -> Self {
        Self {
            stores: self.stores.clone(),
            path: self.path.iter().cloned().chain([name.to_owned()]).collect(),
        }
    }
}

#[async_trait]
impl Directory for Level {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Level>>> = LazyLock::new(|| {
            let help = |_: &Level| {
                format!(
                    "{:<27} the project as a turn found it, and as it left it\n",
                    "PROJECT/SESSION/NUMBER/"
                )
            };
            let is_root =
                |level: &Level| if level.path.is_empty() { Ok(()) } else { Err(Error::not_found("help")) };
            vec![Row::<Level>::new("help", "").also(&[".help"]).text(help).allow(Use::See, is_root)]
        });
        &ROWS
    }

    fn name(&self) -> String {
        self.path.last().map_or("/".into(), Clone::clone)
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, &self.path)
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(self.names()?.iter().map(|name| self.below(name).entry()).collect())
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        match (&self.path[..], SIDES.iter().find(|side| side.0 == name)) {
            ([project, owner, number], Some(&(name, side))) => {
                let store = self.stores.join(project);
                let record = Records::of(&store, owner).load(number).map_err(snapshot::fault)?;
                snapshot::top(store, record.side(side), name, self.below(name).identity()).await
            }
            _ if self.names()?.iter().any(|it| it == name) => Ok(Arc::new(self.below(name)).into_node()),
            _ => Err(Error::not_found(name)),
        }
    }
}
