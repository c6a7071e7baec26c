//! Views' bind scripts: where they are kept, and whether one works.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use namespace::{Namespace, Resolver};
use ninep::{Directory, Error, NodeRef, Result};
use settings::shipped;

use super::files::Local;
use crate::dialer::Dialer;
use crate::mux::Mux;

/// Gives the directory `aname` of a server, as the view's user is to have it.
pub type Attach<'a> = &'a (dyn Fn(&str, &str) -> Result<NodeRef> + Sync);

/// What the script `name` makes around `local`. It starts empty, so the main mount table has no say.
pub async fn run(local: &Arc<Local>, name: &str, attach: Attach<'_>) -> Result<Namespace> {
    if name.is_empty() || name.starts_with('.') || name.contains('/') {
        return Err(Error::invalid("a view has a name, not a path"));
    }
    let dialer = &local.mux.dialer;
    let resolver = Scripts { dialer, dir: dialer.settings.config_dir().join("views"), attach };
    let file = resolver.dir.join(name);
    let script = resolver.read(&file).await.map_err(|error| error.about(file.display()))?;
    let mut namespace = local.mux.namespace(local.clone().into_node());
    namespace.run(&resolver, &file, &script).await?;
    Ok(namespace)
}

/// The answer of `view.try`: the names in the root of the view `name`, which is served to nobody.
pub async fn rehearse(mux: Arc<Mux>, name: String) -> Result<String> {
    let attach = |server: &str, aname: &str| mux.dialer.attach(server, aname);
    let namespace = run(&Arc::new(Local::new(mux.clone())), name.trim(), &attach).await?;
    Ok(namespace.root().list().await?.iter().map(|entry| text::escaped(&entry.name) + "\n").collect())
}

struct Scripts<'a> {
    dialer: &'a Dialer,
    dir: PathBuf,
    attach: Attach<'a>,
}

#[async_trait]
impl Resolver for Scripts<'_> {
    fn attach(&self, server: &str, aname: &str) -> Result<NodeRef> {
        (self.attach)(server, aname)
    }

    fn check_mount(&self, lead: &str, server: &str, old: &str) -> Result<()> {
        self.dialer.check_mount(lead, server, old)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.dialer.variable(name)
    }

    /// A shipped script stands in for a missing one, and is always to be had as `shipped/NAME`.
    async fn read(&self, script: &Path) -> Result<String> {
        let built_in = || {
            let name = script.strip_prefix(&self.dir).ok()?.to_str()?;
            shipped::rc(&format!("views/{}", name.strip_prefix("shipped/").unwrap_or(name)))
        };
        self.dialer.read(script).await.or_else(|error| {
            built_in().filter(|_| error.errno == libc::ENOENT).map(str::to_owned).ok_or(error)
        })
    }
}
