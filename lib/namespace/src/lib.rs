//! A Plan 9 namespace: the bind language, and the tree that a script in it describes.
//! Knows nothing of agents, FUSE, or where servers and scripts are kept: a [`Host`] finds those.

mod command;
mod member;
mod point;
mod tagged;
mod union;

use std::path::Path;
use std::time::Duration;

use ninep::{Error, Files, NodeRef, Qid, ReadOnly, Result};

use command::{Command, Flags, Order, Source};
use member::Member;
pub use tagged::Changes;
use tagged::Tagged;

const MAX_BINDINGS: usize = 1024;
/// Of one run, with the files that it includes.
const MAX_COMMANDS: usize = 4096;
const MAX_NESTING: usize = 16;
/// How long a line may wait for the servers that it looks at.
const LINE_WAIT: Duration = Duration::from_secs(10);

/// What the words of a script refer to. The same script under another host, one that attaches in
/// another user's name, gives that user's namespace.
pub trait Host: Sync {
    /// The directory `aname` of a server, which need not be running yet.
    fn attach(&self, server: &str, aname: &str) -> NodeRef;

    fn variable(&self, name: &str) -> Option<String>;

    fn read(&self, script: &Path) -> Result<String>;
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
    accepted: String,
    changes: Changes,
    root: NodeRef,
}

impl Namespace {
    /// The entries of the directory `own` come first in the root, whatever is mounted there.
    /// Namespaces over the same servers share their `changes`.
    pub fn new(own: NodeRef, changes: Changes) -> Self {
        let root = point::build(&own, &[], &changes);
        Self { own, bindings: Vec::new(), accepted: String::new(), changes, root }
    }

    /// The tree as it stands. Later commands do not alter it.
    pub fn root(&self) -> NodeRef {
        self.root.clone()
    }

    /// The commands accepted so far, as a script that needs no variable or other file.
    pub fn script(&self) -> &str {
        &self.accepted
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

    /// Runs all of `script` or none. Errors cite `file`, and includes are relative to it.
    pub async fn run(&mut self, host: &dyn Host, file: &Path, script: &str) -> Result<()> {
        let mut commands = Vec::new();
        command::gather(host, file, script, 0, &mut commands)?;
        let mut draft = self.clone();
        for (place, command) in commands {
            let applied = tokio::time::timeout(LINE_WAIT, draft.apply(host, &command)).await;
            let applied = applied.unwrap_or_else(|_| Err(Error::failed("a server does not answer")));
            applied.map_err(|error| error.about(place))?;
            draft.accepted += &format!("{command}\n");
            draft.root = point::build(&draft.own, &draft.bindings, &draft.changes);
        }
        *self = draft;
        Ok(())
    }

    async fn apply(&mut self, host: &dyn Host, command: &Command) -> Result<()> {
        match command {
            Command::Bind { flags, source, old } => self.bind(host, *flags, source, old).await,
            Command::Unmount { new, old } => self.unmount(new.as_deref(), old),
        }
    }

    async fn bind(&mut self, host: &dyn Host, flags: Flags, source: &Source, old: &[String]) -> Result<()> {
        if self.bindings.len() == MAX_BINDINGS {
            return Err(Error::too_large(format!("a namespace holds {MAX_BINDINGS} mounts and binds")));
        }
        let node = match source {
            Source::Server { name, aname } => Tagged::wrap(host.attach(name, aname), name, &self.changes),
            Source::Path(new) => {
                let new = command::shown(new);
                self.root.at(&new).await.map_err(|error| error.about(&new))?
            }
        };
        let is_dir = node.qid().is(Qid::DIR);
        if !is_dir && flags.order != Order::Replace {
            return Err(Error::invalid("-a and -b join directories, not files"));
        }
        self.check_fit(old, is_dir).await?;
        if flags.order == Order::Replace {
            self.bindings.retain(|binding| binding.old != old);
        }
        let member = Member::new(if flags.read_only { ReadOnly::wrap(node) } else { node }, flags.creates);
        self.bindings.push(Binding { source: source.clone(), old: old.to_vec(), order: flags.order, member });
        Ok(())
    }

    /// A directory goes on a directory and a file on a file. Either goes where there is nothing.
    async fn check_fit(&self, old: &[String], is_dir: bool) -> Result<()> {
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

    fn unmount(&mut self, new: Option<&str>, old: &[String]) -> Result<()> {
        let before = self.bindings.len();
        self.bindings.retain(|bound| bound.old != old || new.is_some_and(|new| !bound.source.is_called(new)));
        if self.bindings.len() < before {
            return Ok(());
        }
        let what = new.map_or("nothing is".into(), |new| format!("{new} is not"));
        Err(Error::not_found(format!("{what} mounted on {}", command::shown(old))))
    }
}
