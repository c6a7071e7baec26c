//! A Plan 9 namespace: the bind language, and the tree that a script in it describes.
//! Knows nothing of agents, FUSE, or where servers and scripts are kept: a [`Resolver`] finds those.

mod command;
mod history;
mod live;
mod member;
mod point;
mod tagged;
#[cfg(test)]
mod tests;
mod union;

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use ninep::{Error, Files, NodeRef, Qid, ReadOnly, Result};

use command::{Command, Flags, Order, Source};
use history::{History, Step};
pub use live::Live;
use member::Member;
pub use tagged::Changes;
use tagged::Tagged;

/// Counting those that are gone, but that a bind still shows.
const MAX_BINDINGS: usize = 1024;
/// Of binds, each of whose NEW holds the one before.
const MAX_BIND_DEPTH: usize = 8;
/// Of one run, with the files that it includes.
const MAX_COMMANDS: usize = 4096;
const MAX_NESTING: usize = 16;
/// How long a line may wait for the servers that it looks at.
const LINE_WAIT: Duration = Duration::from_secs(10);

/// What the words of a script refer to. The same script under another resolver, one that attaches in
/// another user's name, gives that user's namespace.
#[async_trait]
pub trait Resolver: Sync {
    /// The directory `aname` of a server, which need not be running yet.
    fn attach(&self, server: &str, aname: &str) -> Result<NodeRef>;

    /// Refuses a `mount` of what is no server. `lead` is the line up to the server, and `old` its mount point,
    /// so that the refusal can give the line to write instead.
    fn check_mount(&self, _lead: &str, _server: &str, _old: &str) -> Result<()> {
        Ok(())
    }

    fn variable(&self, name: &str) -> Option<String>;

    async fn read(&self, script: &Path) -> Result<String>;
}

/// A server's root, and the path at which it is mounted.
#[derive(Clone)]
pub struct Mounted {
    pub server: String,
    /// Empty for the root, and otherwise ending in a slash.
    pub prefix: String,
    pub root: NodeRef,
}

/// One accepted `mount` or `bind`.
#[derive(Clone)]
struct Binding {
    serial: u64,
    /// How many binds lie between it and a server, itself included.
    depth: usize,
    source: Source,
    old: Vec<String>,
    order: Order,
    member: Member,
}

/// A mount table.
#[derive(Clone)]
pub struct Namespace {
    own: NodeRef,
    bindings: Vec<Binding>,
    history: History,
    /// How many commands it has accepted.
    edition: u64,
    changes: Changes,
    /// It is built on first use, since most lines of a script do not look at it.
    root: OnceLock<NodeRef>,
}

impl Namespace {
    /// The entries of the directory `own` come first in the root, whatever is mounted there.
    /// Namespaces over the same servers share their `changes`.
    pub fn new(own: NodeRef, changes: Changes) -> Self {
        let root = OnceLock::new();
        Self { own, bindings: Vec::new(), history: History::default(), edition: 0, changes, root }
    }

    /// The tree as it stands. Later commands do not alter it.
    pub fn root(&self) -> NodeRef {
        self.root.get_or_init(|| point::build(&self.own, &self.bindings, &self.changes)).clone()
    }

    /// A script that rebuilds it, and needs no variable or other file.
    pub fn script(&self) -> String {
        self.history.script()
    }

    /// Whether `path` is a mount point, or leads to one.
    fn is_point(&self, path: &[String]) -> bool {
        path.is_empty() || self.bindings.iter().any(|binding| binding.old.starts_with(path))
    }

    /// The servers that are mounted whole.
    pub fn servers(&self) -> Vec<Mounted> {
        let whole = self.bindings.iter().filter_map(|Binding { source, old, member, .. }| match source {
            Source::Server { name, aname } if aname.is_empty() => Some(Mounted {
                server: name.clone(),
                prefix: old.iter().map(|name| format!("{name}/")).collect(),
                root: member.node.clone(),
            }),
            _ => None,
        });
        whole.collect()
    }

    /// Returns a number that stays the same while the table does, and with it the root's names and the files
    /// directly in each of `dirs`. Returns None if a server cannot promise that. A mount is left out if
    /// `is_exempt` accepts its server and its attach name.
    pub async fn generation(&self, dirs: &[&str], is_exempt: impl Fn(&str, &str) -> bool) -> Option<u64> {
        let counts = |binding: &&Binding| {
            binding.old.first().is_none_or(|top| dirs.contains(&top.as_str()))
                && !matches!(&binding.source, Source::Server { name, aname } if is_exempt(name, aname))
        };
        let asked = self.bindings.iter().filter(counts).map(|Binding { member, old, .. }| async move {
            // The version of what is mounted on the root does not reach into its directories.
            let stat = member.ask(member.node.stat()).await.ok().filter(|_| !old.is_empty())?;
            (stat.version != 0).then_some(stat.version)
        });
        let versions: Option<Vec<_>> = join_all(Vec::from_iter(asked)).await.into_iter().collect();
        Some(Qid::new(Qid::DIR, (self.script(), versions?)).path)
    }

    /// Runs all of `script` or none. Errors cite `file`, and includes are relative to it.
    pub async fn run(&mut self, resolver: &dyn Resolver, file: &Path, script: &str) -> Result<()> {
        let mut commands = Vec::new();
        command::gather(resolver, file, script, 0, &mut commands).await?;
        let mut draft = self.clone();
        for (place, command) in commands {
            let applied = tokio::time::timeout(LINE_WAIT, draft.apply(resolver, command)).await;
            let applied = applied.unwrap_or_else(|_| Err(Error::failed("a server does not answer")));
            applied.map_err(|error| error.about(place))?;
        }
        // Its copies must share one tree.
        draft.root();
        *self = draft;
        Ok(())
    }

    async fn apply(&mut self, resolver: &dyn Resolver, command: Command) -> Result<()> {
        self.edition += 1;
        let (made, needs, ended) = match &command {
            Command::Bind { flags, source, old } => {
                let needs = self.behind(source).map(|binding| binding.serial).collect();
                let binding = self.binding(resolver, *flags, source, old).await?;
                let ended = if flags.order == Order::Replace { self.take(None, old) } else { Vec::new() };
                self.bindings.push(binding);
                (Some(self.edition), needs, ended)
            }
            Command::Unmount { new, old } => (None, Vec::new(), self.unmount(new.as_deref(), old)?),
        };
        self.history.add(Step { command, made, needs, ended }, &self.bindings);
        if self.history.bindings() > MAX_BINDINGS {
            return Err(Error::too_large(format!("a namespace holds {MAX_BINDINGS} mounts and binds")));
        }
        self.root.take();
        Ok(())
    }

    /// The bindings that decide what `source` holds: those at it, above it and below it.
    fn behind(&self, source: &Source) -> impl Iterator<Item = &Binding> {
        self.bindings.iter().filter(move |Binding { old, .. }| {
            matches!(source, Source::Path(new) if new.starts_with(old) || old.starts_with(new))
        })
    }

    async fn binding(
        &self,
        resolver: &dyn Resolver,
        flags: Flags,
        source: &Source,
        old: &[String],
    ) -> Result<Binding> {
        if let Some(name) = old.first()
            && self.own.clone().walk(name).await.is_ok()
        {
            return Err(Error::denied(format!("/{name} is the namespace's own, and cannot be covered")));
        }
        let (node, depth) = match source {
            Source::Server { name, aname } => {
                resolver.check_mount(&format!("mount{flags}"), name, &command::shown(old))?;
                (Tagged::wrap(resolver.attach(name, aname)?, name, &self.changes), 0)
            }
            Source::Path(new) => {
                let new = command::shown(new);
                let depth = 1 + self.behind(source).map(|binding| binding.depth).max().unwrap_or(0);
                (self.root().at(&new).await.map_err(|error| error.about(&new))?, depth)
            }
        };
        if depth > MAX_BIND_DEPTH {
            return Err(Error::new(libc::ELOOP, format!("binds of binds go {MAX_BIND_DEPTH} deep")));
        }
        let is_dir = node.qid().is(Qid::DIR);
        if !is_dir && flags.order != Order::Replace {
            return Err(Error::invalid("-a and -b join directories, not files"));
        }
        self.check_fit(old, is_dir).await?;
        let member = Member::new(if flags.read_only { ReadOnly::wrap(node) } else { node }, flags.creates);
        let source = source.clone();
        let old = old.to_vec();
        Ok(Binding { serial: self.edition, depth, source, old, order: flags.order, member })
    }

    /// A directory goes on a directory and a file on a file. Either goes where there is nothing.
    async fn check_fit(&self, old: &[String], is_dir: bool) -> Result<()> {
        let is_in_the_way =
            |binding: &Binding| binding.old.first().is_none_or(|top| old.first() == Some(top));
        if !old.is_empty() && !self.bindings.iter().any(is_in_the_way) {
            return Ok(());
        }
        let mut node = self.root();
        for name in old {
            if !node.qid().is(Qid::DIR) {
                return Err(Error::new(libc::ENOTDIR, format!("{} is below a file", command::shown(old))));
            }
            let Ok(next) = node.walk(name).await else { return Ok(()) };
            node = next;
        }
        let misfit = match (is_dir, node.qid().is(Qid::DIR)) {
            (true, false) => "a directory on the file",
            (false, true) => "a file on the directory",
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("cannot put {misfit} {}", command::shown(old))))
    }

    /// Removes `new`, or everything, from `old`, and gives the serial numbers.
    fn take(&mut self, new: Option<&str>, old: &[String]) -> Vec<u64> {
        let is_meant = |it: &mut Binding| it.old == old && new.is_none_or(|new| it.source.is_called(new));
        self.bindings.extract_if(.., is_meant).map(|binding| binding.serial).collect()
    }

    fn unmount(&mut self, new: Option<&str>, old: &[String]) -> Result<Vec<u64>> {
        let ended = self.take(new, old);
        if !ended.is_empty() {
            return Ok(ended);
        }
        let what = new.map_or("nothing is".into(), |new| format!("{new} is not"));
        Err(Error::not_found(format!("{what} mounted on {}", command::shown(old))))
    }
}
