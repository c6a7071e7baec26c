//! Makes repositories of every layout with each git of this machine, and holds our answers equal to git's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use ollie_repo::{self as repo, Config, Git, GitDir, Location, Preferences, Sources};
use sandbox::Route;
use settings::Settings;

const LAYOUTS: [&str; 6] = ["plain", "separate", "worktree", "shared", "submodule", "parent"];
const INDEXES: [&str; 5] = ["plain", "v4", "split", "sparse", "unsummed"];
const HOOKS: [&str; 6] = ["none", "local", "included", "conditional", "worktree", "user"];
const NAMES: [&str; 8] = ["a", "a.b", "a-b/c", "b c/d", "ü/ñ", "in/b", "in/deep/er/c", "out/b"];

/// A scratch home, with one git on its `PATH`.
struct Home {
    _dir: tempfile::TempDir,
    path: PathBuf,
    env: Vec<(String, String)>,
}

impl Home {
    fn new(search_path: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().canonicalize().unwrap();
        let env =
            [("HOME", path.to_str().unwrap()), ("PATH", search_path), ("GIT_CONFIG_SYSTEM", "/dev/null")];
        Self { env: env.map(|(name, value)| (name.into(), value.into())).into(), _dir: dir, path }
    }

    fn try_run(&self, dir: &Path, script: &str) -> Result<String, String> {
        let mut bash = Command::new("bash");
        let output =
            bash.args(["-ec", script]).current_dir(dir).env_clear().envs(self.env.clone()).output().unwrap();
        let [printed, said] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        if output.status.success() { Ok(printed.trim_end().into()) } else { Err(said) }
    }

    fn run(&self, dir: &Path, script: &str) -> String {
        self.try_run(dir, script).unwrap_or_else(|said| panic!("{script}: {said}"))
    }

    fn settings(&self) -> Settings {
        self.env.iter().cloned().collect()
    }

    fn git(&self) -> Git {
        Git::new(&self.env[1].1, &self.path.join("scratch"))
    }
}

/// Returns a `PATH` for each git that is installed.
fn search_paths() -> Vec<String> {
    let path = std::env::var("PATH").unwrap();
    let gits = BTreeSet::from_iter(path.split(':').flat_map(|dir| Path::new(dir).join("git").canonicalize()));
    gits.iter().map(|git| format!("{}:/usr/bin:/bin", git.parent().unwrap().display())).collect()
}

fn compare_layout(layout: &str) {
    for search_path in search_paths() {
        let probe = Home::new(&search_path);
        let mut formats = vec!["", "--object-format=sha256"];
        if probe.try_run(&probe.path, "git init --ref-format=reftable").is_ok() {
            formats = vec![
                "--ref-format=reftable",
                "--object-format=sha256",
                "--ref-format=reftable --object-format=sha256",
                "",
            ];
        }
        // Two rounds for each layout go through all the formats, indexes and places of hooks.
        let place = LAYOUTS.iter().position(|known| *known == layout).unwrap();
        for round in [place, place + LAYOUTS.len() + 3] {
            let mut rng = Rng::with_seed((round * formats.len()) as u64);
            let files = Vec::from_iter(NAMES.into_iter().filter(|_| rng.bool()).chain(["z"])).join("\n");
            let case = [
                ("LAYOUT", layout),
                ("INDEX", INDEXES[round % INDEXES.len()]),
                ("FORMAT", formats[round % formats.len()]),
                ("HOOKS", HOOKS[round % HOOKS.len()]),
                ("HEAD", rng.choice(["branch", "detached", "packed"]).unwrap()),
                ("FILES", &files),
            ];
            println!("{search_path} {case:?}");
            let mut home = Home::new(&search_path);
            home.env.extend(case.map(|(name, value)| (name.into(), value.into())));
            home.run(&home.path, include_str!("make.bash"));
            let top = home.path.join("top").canonicalize().unwrap();
            let location = compare_answers(&home, &top);
            compare_controls(&home, &location);
            compare_copies(&home, &location);
        }
    }
}

fn compare_answers(home: &Home, top: &Path) -> Location {
    let ask = |script: &str| home.run(top, script);
    let location = repo::locate(&top.join("in"), |dir| dir != home.path).unwrap().with_vouched(|_, _| true);
    assert_eq!(location.top, Path::new(&ask("git rev-parse --show-toplevel")));
    let dirs = ask("git rev-parse --path-format=absolute --git-common-dir --git-dir | uniq");
    assert_eq!(location.git, Vec::from_iter(dirs.lines().map(Path::new).filter(|dir| !dir.starts_with(top))));
    let lenders = ask(
        "git count-objects -v | sed -n 's/^alternate: //p' | xargs -rd'\\n' -n1 bash -c 'eval echo \"$0\"'",
    );
    assert_eq!(location.lenders, Vec::from_iter(lenders.lines().map(Path::new)));

    assert_eq!(
        repo::branch(top, &home.git()).unwrap_or_default(),
        ask("git branch --show-current | grep . || echo none, as HEAD is detached")
    );
    let index = repo::tracked(top).unwrap();
    let ours = Vec::from_iter(index.objects().map(|(path, id)| format!("{id} {}", path.display())));
    let listed = ask(r"git -c core.quotePath=off ls-files --sparse --stage | sed -E 's/^\S+ (\S+) 0\t/\1 /'");
    assert_eq!(ours.join("\n"), listed);
    assert!(index.tracks("kept.log".as_ref()) && index.tracks("in".as_ref()) && !index.tracks("i".as_ref()));
    assert_eq!(GitDir::of(top).hash().blob_id(b"new\n").unwrap(), ask("git hash-object in/new"));

    ask("touch kept.log; git status");
    assert_eq!(repo::tracked(top).unwrap(), index);
    ask("git add -f .gitignore");
    assert!(repo::tracked(top).unwrap().tracks(".gitignore".as_ref()));
    location
}

fn compare_controls(home: &Home, Location { top, git, .. }: &Location) {
    let controls = repo::controls(top, git, &home.settings());
    let sealed = BTreeSet::from_iter(controls.paths.iter().map(|path| Route::of(path).target));
    let origins = home.run(top, r"git config -z --show-origin --list | tr '\0' '\n' | sed -n 's/^file://p'");
    let hooks = Route::of(&top.join(home.run(top, "git rev-parse --git-path hooks"))).target;
    let configs = origins.lines().map(|file| Route::of(&top.join(file)).target);
    for path in configs.filter(|file| file.parent() != Some(&home.path)).chain([hooks.clone()]) {
        assert!(sealed.contains(&path), "{path:?} is not in {sealed:#?}");
    }
    let fingerprints = || {
        let mut found = BTreeMap::new();
        repo::fingerprints(top, &controls.hook_dirs, &mut found);
        found
    };
    let before = fingerprints();
    fs::create_dir_all(&hooks).unwrap();
    fs::write(hooks.join("pre-commit"), "").unwrap();
    let changed = fingerprints().into_iter().filter(|(path, digest)| before.get(path) != Some(digest));
    assert_eq!(Vec::from_iter(changed.map(|(path, _)| path)), [hooks.join("pre-commit")]);
}

/// Copies the repository in each of our ways, while its config names programs that must not run.
fn compare_copies(home: &Home, location: &Location) {
    const STATE: &str =
        "git status --porcelain -uno --ignore-submodules; git branch --show-current; git log --format=%H";
    let top = &location.top;
    let state = home.run(top, STATE);
    let tree = home.run(top, "git rev-parse HEAD; git ls-tree -r HEAD");
    home.run(top, r#"cp -a . ~/sent; cp -a . ~/copy; rm -rf ~/sent/.git ~/copy/.git; mkdir ~/sent/.git
        dir=$(git rev-parse --path-format=absolute --git-common-dir); cp -a "$dir" ~/copy/.git; rm -rf ~/copy/.git/worktrees
        mkdir -p "$dir/info"; echo '* filter=trap' >"$dir/info/attributes"
        for key in filter.trap.{clean,smudge,process} uploadpack.packObjectsHook core.fsmonitor; do git config $key 'touch ~/ran; false'; done
        git config filter.trap.required true"#);
    let git = home.git();
    let preferences = Preferences::of(&home.settings(), top).unwrap();
    let export = repo::export(&git, top, &|path| location.holds(path), &BTreeSet::new(), &preferences);
    fs::rename(export.unwrap(), home.path.join("sent/.git")).unwrap();
    repo::detach(&git, top, &home.path.join("copy/.git")).unwrap();
    Sources::new(home.settings())
        .check_out(&git, top.to_str().unwrap(), "HEAD", &home.path.join("staged"))
        .unwrap();
    assert!(!home.path.join("ran").exists());

    home.run(&home.path, "rm -rf top store main between *lender* outer inner middle");
    assert_eq!(home.run(&home.path.join("sent"), &format!("rm -rf in/sub/.git; {STATE}")), state);
    assert_eq!(home.run(&home.path.join("sent"), "git config --local user.name"), "Someone");
    assert_eq!(home.run(&home.path.join("copy"), STATE), state);
    let staged = home.path.join("staged");
    assert_eq!(
        home.run(
            &staged,
            "git fsck --no-dangling; git status --porcelain; git rev-parse HEAD; git ls-tree -r HEAD"
        ),
        tree
    );
    assert_eq!(staged.join("in/sub/deep/z").exists(), tree.contains("in/sub"));
}

#[test]
fn repositories_with_one_git_directory_are_read_as_git_reads_them() {
    LAYOUTS[..2].iter().for_each(|layout| compare_layout(layout));
}

#[test]
fn repositories_that_share_are_read_as_git_reads_them() {
    LAYOUTS[2..4].iter().for_each(|layout| compare_layout(layout));
}

#[test]
fn submodules_and_their_parents_are_read_as_git_reads_them() {
    LAYOUTS[4..].iter().for_each(|layout| compare_layout(layout));
}

#[test]
fn a_config_that_git_accepts_says_the_same_to_us() {
    let headers = [
        "[core]",
        "[CORE]",
        "[a.B]",
        "[a \"B c\"]",
        "[a \"x\\\"]\\y\"]",
        " [a] ",
        "[a-1 \"\"]",
        "[a.b \"c\"]",
    ];
    let keys = ["\tkey", "Key-2 ", "k"];
    let values = [
        "x",
        " ",
        "\t",
        "\"a ;#b\"",
        "\\\n",
        "\\n",
        "\\t",
        "\\\\",
        "\\\"",
        "\"\"",
        " ; no",
        "#[no]",
        "[x]",
        "=",
        "é",
    ];
    let home = Home::new(&search_paths().pop().unwrap());
    let mut rng = Rng::with_seed(1);
    let with_value = |line: &str| if line.contains('=') { line.to_owned() } else { format!("{line}=true") };
    let mut compared = 0;
    for _ in 0..150 {
        let end = rng.choice(["\n", "\r\n"]).unwrap();
        let mut text = String::from(rng.choice(["", "\u{feff}", "; top\n"]).unwrap());
        for _ in 0..rng.usize(1..3) {
            text.extend([rng.choice(headers).unwrap(), rng.choice(["", end]).unwrap()]);
            for _ in 0..rng.usize(1..3) {
                text.extend([rng.choice(keys).unwrap(), "=", "v"]);
                text.extend((0..rng.usize(..4)).map(|_| rng.choice(values).unwrap()).chain(["w", end]));
            }
        }
        let list = |content: &[u8]| {
            fs::write(home.path.join("config"), content).unwrap();
            // Versions of git differ on whether a tab in a value becomes a space.
            home.try_run(&home.path, "git config -f config --list").map(|listed| {
                Vec::from_iter(listed.lines().map(with_value).map(|line| line.replace('\t', " ")))
            })
        };
        let Ok(wanted) = list(text.as_bytes()) else { continue };
        let written = Config::parse(text.as_bytes()).and_then(|config| config.to_bytes());
        assert_eq!(
            list(&written.unwrap_or_else(|error| panic!("{text:?}: {error}"))),
            Ok(wanted),
            "{text:?}"
        );
        compared += 1;
    }
    assert!(compared > 100);
}

#[test]
fn a_link_that_nobody_vouches_for_or_that_names_another_project_grants_nothing() {
    let home = Home::new(&search_paths()[0]);
    home.run(&home.path, "git init -q other; touch other/a; git init -q --bare bare; git init -q --separate-git-dir=store separate
        git clone -q --shared other shared; mkdir led to-bare
        echo 'gitdir: ../other/.git' >led/.git; echo 'gitdir: ../bare' >to-bare/.git");
    for (name, is_vouched) in [("separate", false), ("shared", false), ("led", true), ("to-bare", true)] {
        let top = home.path.join(name);
        let location = repo::locate(&top, |_| true).unwrap().with_vouched(|_, _| is_vouched);
        assert_eq!(location, Location { top, ..Location::default() });
    }
}
