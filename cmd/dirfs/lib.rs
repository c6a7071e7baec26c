//! dirfs serves plain directories as stored files. It knows nothing of what they hold.

mod shelves;

use std::process::ExitCode;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Directory, Error, NodeRef, Result, Row, Stat};
use service::Principal;
use settings::Settings;
use shelves::Shelf;

service::flags! {
    /// Serve each DIR as NAME/. With none, serve ollie's own: a, p, m, pl, s, tmp, u and x.
    struct Flags {
        #[argh(positional, arg_name = "NAME=DIR")]
        pairs: Vec<String>,
    }
}

pub fn main() -> ExitCode {
    service::main(|flags: Flags| {
        let settings = Settings::load()?;
        let shelves = match &flags.pairs[..] {
            [] => shelves::own(&settings)?,
            pairs => shelves::named(&settings, pairs)?,
        };
        let dirs: Vec<_> = shelves.iter().map(|shelf| shelf.dir.clone()).collect();
        let endpoint = service::confine(&settings, &[("DIRS", &dirs)], || flags.listen(&settings))?;
        let root = move |who: Principal| {
            let seen: Result<_> = shelves.iter().map(|shelf| shelf.seen_by(&who)).collect();
            Ok(Arc::new(Root(seen?)).into_node())
        };
        service::block_on(endpoint.serve_each(root))
    })
}

struct Root(Vec<Shelf>);

#[async_trait]
impl Directory for Root {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Root>>> = LazyLock::new(|| {
            vec![
                Row::<Root>::new("help", "")
                    .also(&[".help"])
                    .text(|root| root.0.iter().map(Shelf::help).collect()),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }

    /// One whose directory has become unreadable does not hide the rest.
    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        let mut entries = Vec::new();
        for shelf in &self.0 {
            entries.extend(shelf.files.stat().await);
        }
        Ok(entries)
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let shelf = self.0.iter().find(|shelf| shelf.name == name);
        shelf.map(|shelf| shelf.files.clone()).ok_or_else(|| Error::not_found(name))
    }
}
