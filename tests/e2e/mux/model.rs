//! Seeded random scripts, against a model of the mount table that copies whole trees.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use ninep::{Files, NodeRef};

use super::post;
use crate::harness::Ollie;

/// Each file holds its own path under the home directory.
const FILES: [&str; 7] = ["one/f", "one/a/f", "one/a/b/g", "two/f", "two/g", "two/a/g", "two/b/f"];
/// One more than the longest path in a script.
const DEPTH: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
struct Tree {
    files: BTreeMap<String, String>,
    dirs: BTreeMap<String, Rc<Tree>>,
}

struct Bound {
    new: String,
    flag: &'static str,
    old: Vec<&'static str>,
    tree: Tree,
}

impl Tree {
    fn on_disk(dir: &str) -> Self {
        let mut tree = Self::default();
        for rest in FILES.iter().filter_map(|file| file.strip_prefix(dir)?.strip_prefix('/')) {
            match rest.split_once('/') {
                Some((name, _)) => {
                    drop(tree.dirs.insert(name.into(), Self::on_disk(&format!("{dir}/{name}")).into()))
                }
                None => drop(tree.files.insert(rest.into(), format!("{dir}/{rest}"))),
            }
        }
        tree
    }

    fn over(self, mut under: Self) -> Self {
        under.files.extend(self.files);
        under.dirs.extend(self.dirs);
        under
    }

    /// What `table` makes of this tree, which lies `depth` names down the path of every binding in it.
    fn with(mut self, table: &[&Bound], depth: usize) -> Self {
        let replaced = table.iter().rposition(|it| it.old.len() == depth && it.flag.is_empty());
        let table = &table[replaced.unwrap_or(0)..];
        for Bound { flag, tree, .. } in table.iter().filter(|it| it.old.len() == depth) {
            self = match *flag {
                "-a" => self.over(tree.clone()),
                "-b" => tree.clone().over(self),
                _ => tree.clone(),
            };
        }
        for name in ["a", "b"] {
            let below: Vec<_> = table.iter().copied().filter(|it| it.old.get(depth) == Some(&name)).collect();
            if !below.is_empty() {
                let dir = self.dirs.entry(name.into()).or_default();
                *dir = Tree::clone(dir).with(&below, depth + 1).into();
            }
        }
        self
    }

    fn cut(&self, depth: usize) -> Self {
        let dirs = self.dirs.iter().filter(|_| depth > 0);
        let dirs = dirs.map(|(name, dir)| (name.clone(), dir.cut(depth - 1).into())).collect();
        Self { files: self.files.clone(), dirs }
    }

    async fn served(dir: &NodeRef, depth: usize) -> Self {
        let mut tree = Self::default();
        for entry in dir.clone().list().await.unwrap() {
            let name = entry.name.clone();
            let is_new = if entry.is_dir() && depth > 0 {
                let below = Box::pin(Self::served(&dir.at(&name).await.unwrap(), depth - 1)).await;
                tree.dirs.insert(name, below.into()).is_none()
            } else if ["f", "g"].contains(&&*name) {
                tree.files.insert(name.clone(), dir.read(&name).await.unwrap()).is_none()
            } else {
                true
            };
            assert!(is_new, "{} is listed twice", entry.name);
        }
        tree
    }
}

fn root_of(table: &[Bound]) -> Tree {
    Tree::default().with(&table.iter().collect::<Vec<_>>(), 0)
}

/// Writes one random line to `ns`, and does the same to `table`.
async fn step(rng: &mut Rng, root: &NodeRef, table: &mut Vec<Bound>) -> String {
    let path =
        |rng: &mut Rng| (0..rng.usize(..DEPTH)).map(|_| ["a", "b"][rng.usize(..2)]).collect::<Vec<_>>();
    let shown = |path: &[&str]| format!("/{}", path.join("/"));
    let source = path(rng);
    let old = path(rng);
    let flag = ["", "-a", "-b"][rng.usize(..3)];
    let server = ["one", "two"][rng.usize(..2)];
    let at = shown(&old);
    let (line, new, tree) = match rng.usize(..5) {
        0 | 1 => {
            let new = ["", server, &shown(&source)][rng.usize(..3)].to_owned();
            let line = format!("unmount {new} {at}");
            let before = table.len();
            table.retain(|it| it.old != old || !new.is_empty() && it.new != new);
            assert_eq!(root.write("ns", line.clone()).await.is_ok(), table.len() < before, "{line}");
            return line;
        }
        2 => (format!("mount {flag} {server} {at} d"), server.into(), Some(Tree::on_disk(server))),
        _ => {
            let tree =
                source.iter().try_fold(root_of(table), |tree, name| Some(Tree::clone(tree.dirs.get(*name)?)));
            (format!("bind {flag} {} {at}", shown(&source)), shown(&source), tree)
        }
    };
    match (root.write("ns", line.clone()).await, tree) {
        (Ok(()), Some(tree)) => {
            table.retain(|it| it.old != old || !flag.is_empty());
            table.push(Bound { new, flag, old, tree });
        }
        (Err(error), None) if error.errno == libc::ENOENT => {}
        (Err(error), Some(_)) if error.detail.contains("binds of binds") => {}
        (outcome, tree) => panic!("{line}: {outcome:?}, where the model has {tree:?}"),
    }
    line
}

#[test]
fn random_scripts_do_what_the_model_does_and_ns_rebuilds_the_outcome() {
    let ollie = FILES.iter().fold(Ollie::new(), |ollie, file| ollie.file(file, file));
    post(&ollie, "one");
    post(&ollie, "two");
    let serve = |name: String, script: &str| {
        std::fs::write(ollie.project.join("script"), script).unwrap();
        let socket = ollie.settings().socket(&name);
        ollie.server("muxfs", &["--ns", "script", "--listen", socket.to_str().unwrap()]);
        service::connect(&ollie.settings(), &name)
    };
    let trial = async {
        for seed in 0..12 {
            let mut rng = Rng::with_seed(seed);
            let root = serve(seed.to_string(), "");
            let mut table = Vec::new();
            let mut lines = Vec::new();
            for turn in 1..=30 {
                lines.push(step(&mut rng, &root, &mut table).await);
                let expected = root_of(&table).cut(DEPTH);
                assert_eq!(Tree::served(&root, DEPTH).await, expected, "seed {seed}: {lines:#?}");
                if turn % 10 == 0 {
                    let script = root.read("ns").await?;
                    let copy = serve(format!("{seed}.{turn}"), &script);
                    assert_eq!(Tree::served(&copy, DEPTH).await, expected, "seed {seed}:\n{script}");
                    assert_eq!(copy.read("ns").await?, script);
                }
            }
        }
        Ok(())
    };
    service::block_on(trial).unwrap();
}
