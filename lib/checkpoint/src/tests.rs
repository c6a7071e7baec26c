//! Random trees, ignore rules, commands, saves, undos, merges and kills. The seeds are fixed.

mod repository;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use store::order::{Crossing, Flow, Order};
use store::{Entry, Objects, Records, Side};

use crate::{Scope, obey};

const PATHS: [&str; 9] = ["a", "b.log", ".env", "d", "d/a", "d/e/c.log", "out", "out/x", "out/y/z"];
const RULES: [&str; 6] = ["", "*.log\n", "out/\n", "*\n", ".env\nd/\n", "out\n!a\n"];

/// Each file's content, by its path.
fn files(root: &Path) -> BTreeMap<PathBuf, String> {
    let below = |entry: fs::DirEntry| match fs::read_to_string(entry.path()) {
        Ok(content) => BTreeMap::from([(entry.path(), content)]),
        Err(_) => files(&entry.path()),
    };
    fs::read_dir(root).into_iter().flatten().flatten().flat_map(below).collect()
}

fn flow(is_update: bool) -> Flow {
    if is_update { Flow::Update } else { Flow::Merge("s".into()) }
}

struct World {
    rng: Rng,
    /// The project and its workspace.
    scopes: [Scope; 2],
    /// Every line that is written is new, so none can stand in for another.
    count: u64,
}

impl World {
    fn number(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    /// What a person or a command might do. Most of it may fail.
    fn act(&mut self, scope: &Scope) {
        let [path, other] = [0; 2].map(|_| scope.root.join(PATHS[self.rng.usize(..PATHS.len())]));
        let line = format!("line {}\n", self.number());
        path.parent().map(fs::create_dir_all);
        let outcome = match self.rng.u8(..8) {
            0 => fs::write(scope.root.join(".gitignore"), RULES[self.rng.usize(..RULES.len())]),
            1 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(path)),
            2 | 3 => fs::rename(other, path),
            4 => fs::read_to_string(&path).and_then(|old| fs::write(path, old + &line)),
            5 => fs::read_to_string(&path).and_then(|old| fs::write(path, line + &old)),
            _ => fs::write(path, line),
        };
        outcome.ok();
    }

    fn acts(&mut self, scope: &Scope, most: usize) {
        (0..self.rng.usize(..=most)).for_each(|_| self.act(scope));
    }

    /// A person saves between its steps. A kill leaves the last to be closed later.
    fn turn(&mut self, scope: &Scope) -> u64 {
        let number = self.number();
        for step in 0..self.rng.u8(1..3) {
            obey(
                scope,
                Order::Begin {
                    number,
                    is_first: step == 0,
                    cwd: PathBuf::new(),
                    path: None,
                    doing: Default::default(),
                },
            )
            .unwrap();
            self.acts(scope, 3);
            let until = (self.rng.u8(..5) == 0).then(crate::disk::now);
            until.inspect(|_| self.acts(scope, 1));
            obey(scope, Order::End { number, until }).unwrap();
            self.acts(scope, 1);
        }
        number
    }

    fn on_disk(&self) -> BTreeMap<PathBuf, String> {
        self.scopes.iter().flat_map(|scope| files(&scope.root)).collect()
    }

    /// Gives whether it was carried out. Whatever leaves the disk must be on a side of that record.
    fn restore(&mut self, scope: &Scope, number: u64, to: Side) -> bool {
        let before = self.on_disk();
        if let Err(refusal) = obey(scope, Order::Restore { number, to }) {
            assert!(
                refusal.to_string().contains("`undo force`") || refusal.to_string().contains("changed since"),
                "{refusal:#}"
            );
            assert_eq!(self.on_disk(), before);
            return false;
        }
        let objects = Objects::open(&scope.store).unwrap();
        let record = Records::of(&scope.store, &scope.owner).load(number).unwrap();
        let mut readable: BTreeSet<_> = self.on_disk().into_values().collect();
        for entry in objects.changes(record.before, record.after).unwrap().into_values().flatten().flatten() {
            if let Entry::File { id, .. } = entry {
                readable.insert(String::from_utf8(objects.read(&id).unwrap()).unwrap());
            }
        }
        before.iter().for_each(|(path, content)| assert!(readable.contains(content), "{path:?} is lost"));
        true
    }

    fn merge(&mut self, is_update: bool) -> Option<u64> {
        let [to, from] = [is_update, !is_update].map(|it| self.scopes[usize::from(it)].clone());
        obey(&from, Order::Offer(flow(is_update))).unwrap();
        let before = self.on_disk();
        let number = self.number();
        let planned = obey(&to, Order::Merge { number, flow: flow(is_update) });
        assert_eq!(self.on_disk(), before);
        planned.ok().inspect(|_| assert!(self.restore(&to, number, Side::After))).map(|_| number)
    }
}

fn world(seed: u64, dir: &Path) -> World {
    let scope = |name| Scope {
        store: dir.join("store"),
        owner: "s".into(),
        root: dir.join(name),
        ..Scope::default()
    };
    let mut world = World { rng: Rng::with_seed(seed), scopes: ["project", "copy"].map(scope), count: 0 };
    let [project, copy] = world.scopes.clone();
    [&project.store, &project.root].iter().for_each(|dir| fs::create_dir(dir).unwrap());
    (0..10).for_each(|_| world.act(&project));
    obey(&project, Order::Copy { to: copy.root.clone(), like: None }).unwrap();
    assert!(files(&project.root).into_values().eq(files(&copy.root).into_values()));
    world
}

#[test]
fn no_content_is_ever_lost() {
    let mut restores = 0;
    for seed in 0..60 {
        eprintln!("seed {seed}");
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let mut world = world(seed, dir.path());
        let mut done = Vec::new();
        let mut undone = Vec::new();
        for _ in 0..25 {
            let place = world.rng.usize(..2);
            let scope = world.scopes[place].clone();
            match world.rng.u8(..8) {
                0..3 => done.push((place, world.turn(&scope))),
                3 => done.extend(world.merge(place == 1).map(|number| (place, number))),
                4 => world.acts(&scope, 2),
                choice => {
                    let (from, to, side) = if choice < 7 {
                        (&mut done, &mut undone, Side::Before)
                    } else {
                        (&mut undone, &mut done, Side::After)
                    };
                    let crossed = from
                        .pop()
                        .filter(|&(place, number)| world.restore(&world.scopes[place].clone(), number, side));
                    restores += crossed.iter().count();
                    to.extend(crossed);
                }
            }
        }
    }
    assert!(restores > 200, "only {restores} were tried");
}

#[test]
fn with_nothing_ignored_undo_and_redo_are_exact() {
    for seed in 0..60 {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let mut world = world(seed, dir.path());
        let project = world.scopes[0].clone();
        fs::write(project.root.join(".ignore"), "!*\n").unwrap();
        let mut states = vec![files(&project.root)];
        for number in 1..=20 {
            obey(
                &project,
                Order::Begin {
                    number,
                    is_first: true,
                    cwd: PathBuf::new(),
                    path: None,
                    doing: Default::default(),
                },
            )
            .unwrap();
            world.acts(&project, 4);
            obey(&project, Order::End { number, until: None }).unwrap();
            states.push(files(&project.root));
        }
        let steps = (1..=20)
            .rev()
            .map(|it| (it, Side::Before, it - 1))
            .chain((1..=20).map(|it| (it, Side::After, it)));
        for (number, to, state) in steps {
            obey(&project, Order::Restore { number, to }).unwrap();
            assert_eq!(files(&project.root), states[state as usize], "seed {seed}, turn {number}");
        }
    }
}

#[test]
fn a_merged_workspace_is_kept_for_ignored_files_that_are_nowhere_else() {
    // What is written in it, and whether that keeps it when it is left, and when its session is deleted.
    for (path, keeps) in [
        ("plain", [false, false]),
        ("new.log", [false, false]),
        ("both.log", [true, true]),
        ("out/old", [true, true]),
        ("out/deep/new", [true, true]),
        ("out/__pycache__/a.pyc", [false, false]),
        ("out/target/program", [false, false]),
    ] {
        for (is_deleted, is_kept) in [false, true].into_iter().zip(keeps) {
            let dir = tempfile::tempdir_in("/dev/shm").unwrap();
            let [project, copy] = ["project", "copy"].map(|name| Scope {
                store: dir.path().join("store"),
                owner: "s".into(),
                root: dir.path().join(name),
                ..Scope::default()
            });
            let write = |scope: &Scope, path: &str, content: &str| {
                let path = scope.root.join(path);
                fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
            };
            fs::create_dir(&project.store).unwrap();
            for path in [".gitignore", "out/old", "out/target/CACHEDIR.TAG"] {
                write(&project, path, "out/\n*.log\n");
            }
            obey(&project, Order::Copy { to: copy.root.clone(), like: None }).unwrap();
            write(&project, "both.log", "ours\n");
            // No command starts within a tick of the file system's clock, but a test can.
            let changed = |path: &Path| path.metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap();
            let copied = changed(&copy.root);
            write(&copy, path, "theirs\n");
            while changed(&copy.root.join(path)) <= copied {
                write(&copy, path, "theirs\n");
            }
            obey(&copy, Order::Offer(flow(false))).unwrap();
            obey(&project, Order::Merge { number: 1, flow: flow(false) }).unwrap();
            obey(&project, Order::Restore { number: 1, to: Side::After }).unwrap();
            let refusal = if is_deleted {
                Some(obey(&copy, Order::Unmerged).unwrap().text).filter(|text| !text.is_empty())
            } else {
                obey(&copy, Order::Retire).err().map(|error| error.to_string())
            };
            assert_eq!(refusal.is_some(), is_kept, "{path}: {refusal:?}");
            assert_eq!(copy.root.exists(), is_kept || is_deleted, "{path}");
            assert!(refusal.is_none_or(|it| it.ends_with(path)), "{path}");
        }
    }
}

#[test]
fn an_update_does_not_pass_a_merge_that_was_cut_short_for_done() {
    let dir = tempfile::tempdir_in("/dev/shm").unwrap();
    let [project, copy] = ["project", "copy"].map(|name| Scope {
        store: dir.path().join("store"),
        owner: "s".into(),
        root: dir.path().join(name),
        ..Scope::default()
    });
    [&project.store, &project.root].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
    obey(&project, Order::Copy { to: copy.root.clone(), like: None }).unwrap();
    fs::write(copy.root.join("work"), "theirs").unwrap();
    let plan = |from, to, number, is_update| {
        obey(from, Order::Offer(flow(is_update))).unwrap();
        obey(to, Order::Merge { number, flow: flow(is_update) }).unwrap().number
    };
    let finish = |to, number| obey(to, Order::Restore { number, to: Side::After }).unwrap();
    plan(&copy, &project, 1, false);
    let records = Records::of(&project.store, "s");
    let begun = store::Record { is_unfinished: true, ..records.load(1).unwrap() };
    crate::project::Project::open(&project).unwrap().save(1, &begun).unwrap();

    assert_eq!(plan(&copy, &project, 2, false), 1);
    finish(&copy, plan(&project, &copy, 2, true));
    assert_eq!(plan(&copy, &project, 3, false), 3);
    finish(&project, 3);
    assert_eq!(fs::read_to_string(project.root.join("work")).unwrap(), "theirs");
}

#[test]
fn undo_names_a_ref_that_was_packed_while_the_model_thought() {
    let [root, store] = [0; 2].map(|_| tempfile::tempdir().unwrap());
    let scope =
        Scope { root: root.path().into(), store: store.path().into(), owner: "a".into(), ..Scope::default() };
    let (git, id) = (scope.root.join(".git"), "1".repeat(40));
    fs::create_dir_all(git.join("refs/tags")).unwrap();
    let begin = |is_first| {
        obey(
            &scope,
            Order::Begin { number: 1, is_first, cwd: PathBuf::new(), path: None, doing: Default::default() },
        )
    };
    let end = || obey(&scope, Order::End { number: 1, until: None }).unwrap();
    begin(true).unwrap();
    fs::write(git.join("refs/tags/new"), format!("{id}\n")).unwrap();
    end();
    fs::write(git.join("packed-refs"), format!("{id} refs/tags/new\n")).unwrap();
    fs::remove_file(git.join("refs/tags/new")).unwrap();
    begin(false).unwrap();
    assert!(end().has_more);
    let notes = obey(&scope, Order::Restore { number: 1, to: Side::Before }).unwrap().notes;
    assert_eq!(notes, ["left as they are, since somebody else may have moved them: .git/refs/tags/new"]);
}

#[test]
fn a_prepared_plan_never_overwrites_a_later_save() {
    for (between, refusal) in
        [(None, "it changed meanwhile"), (Some(Order::Diff { number: 1 }), "has changed since")]
    {
        let [root, store] = [0; 2].map(|_| tempfile::tempdir().unwrap());
        let scope = Scope {
            root: root.path().into(),
            store: store.path().into(),
            owner: "a".into(),
            ..Scope::default()
        };
        let mut prepared = None;
        let mut obey = |order| crate::carry_out(&mut crate::Project::open(&scope)?, order, &mut prepared);
        let file = scope.root.join("file");
        fs::write(&file, "before").unwrap();
        obey(Order::Begin {
            number: 1,
            is_first: true,
            cwd: PathBuf::new(),
            path: None,
            doing: Default::default(),
        })
        .unwrap();
        fs::write(&file, "the turn's").unwrap();
        obey(Order::End { number: 1, until: None }).unwrap();
        let crossing = Crossing::whole(1, Side::Before);
        assert!(obey(Order::Prepare(crossing.clone())).unwrap().has_more);
        fs::write(&file, "the user's own").unwrap();
        between.map(&mut obey).transpose().unwrap();
        let error = format!("{:#}", obey(Order::Cross(crossing)).unwrap_err());
        assert!(error.contains(refusal), "{error}");
        assert_eq!(fs::read_to_string(&file).unwrap(), "the user's own");
    }
}
