//! One of git's object stores. Git reads it for us from an empty repository of our own, so no config that a
//! command has written counts.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Result, ensure};
use store::names_in;
use tempfile::TempDir;

use crate::{Git, files, layout};

/// As in git.
const MAX_ALTERNATES: usize = 5;
/// The length of an object's id in a repository that uses SHA-1, and SHA-256.
const SHORT_ID: usize = 40;
pub const LONG_ID: usize = 64;

fn common(dir: &Path) -> PathBuf {
    layout::read(&dir.join("commondir"))
        .and_then(|it| dir.join(it.trim_end()).canonicalize().ok())
        .unwrap_or(dir.into())
}

/// The git directory `dir`, and the others that share its objects.
pub fn worktrees(dir: &Path) -> BTreeSet<PathBuf> {
    let common = common(dir);
    layout::subdirectories(&common.join("worktrees")).chain([dir.into(), common]).collect()
}

/// The stores of the git directory `dir`: its own, the one that it shares, and those that they borrow from.
pub fn stores(dir: &Path) -> Vec<PathBuf> {
    let mut level = vec![common(dir).join("objects"), dir.join("objects")];
    let mut all = Vec::new();
    for _ in 0..=MAX_ALTERNATES {
        for store in std::mem::take(&mut level).iter().flat_map(|it| it.canonicalize()) {
            if !all.contains(&store) {
                let lenders = layout::read(&store.join("info/alternates")).unwrap_or_default();
                level.extend(lenders.lines().map(|it| store.join(it)));
                all.push(store);
            }
        }
    }
    all
}

pub struct Store {
    pub dir: PathBuf,
    /// The ids of the objects that have a file each.
    pub loose: Vec<String>,
    /// The names of its packs, less their endings.
    pub packs: Vec<String>,
}

fn is_id(text: &str) -> bool {
    [SHORT_ID, LONG_ID].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit())
}

impl Store {
    pub fn list(dir: &Path) -> Self {
        let below =
            |start: String| names_in(&dir.join(&start)).into_iter().map(move |rest| start.clone() + &rest);
        let loose = names_in(dir)
            .into_iter()
            .filter(|it| it.len() == 2)
            .flat_map(below)
            .filter(|id| is_id(id))
            .collect();
        let packs = names_in(&dir.join("pack"))
            .into_iter()
            .filter_map(|it| Some(it.strip_suffix(".idx")?.to_owned()));
        let packs = packs.filter(|name| dir.join(format!("pack/{name}.pack")).exists()).collect();
        Self { dir: dir.to_owned(), loose, packs }
    }

    pub fn loose_file(&self, id: &str) -> PathBuf {
        self.dir.join(&id[..2]).join(&id[2..])
    }

    pub fn pack_file(&self, pack: &str, ending: &str) -> PathBuf {
        self.dir.join(format!("pack/{pack}.{ending}"))
    }

    /// A pack is named by the same hash as an object.
    fn has_long_ids(&self) -> bool {
        self.loose.iter().chain(&self.packs).any(|name| name.len() >= LONG_ID)
    }
}

/// Git, in a repository that lasts as long as this.
pub struct Reader<'a> {
    store: &'a Store,
    dir: TempDir,
    git: &'a Git,
}

/// New commits and blobs, each blob with its size.
#[derive(Default)]
pub struct Sorted {
    pub commits: Vec<String>,
    pub blobs: HashMap<String, u64>,
}

fn split_at(line: &[u8], byte: u8) -> (&[u8], &[u8]) {
    memchr::memchr(byte, line).map_or((line, &[]), |at| (&line[..at], &line[at + 1..]))
}

fn word(line: &[u8], index: usize) -> String {
    String::from_utf8_lossy(line.split(|&byte| byte == b' ').nth(index).unwrap_or_default()).into()
}

impl<'a> Reader<'a> {
    /// It has none of the store's objects yet.
    pub fn new(git: &'a Git, store: &'a Store) -> Result<Self> {
        settings::make_private_dir(&git.scratch)?;
        let dir = tempfile::tempdir_in(&git.scratch)?;
        for name in ["objects/info", "objects/pack", "refs"] {
            fs::create_dir_all(dir.path().join(name))?;
        }
        let hash = if store.has_long_ids() { "sha256" } else { "sha1" };
        let config = format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {hash}\n");
        fs::write(dir.path().join("config"), config)?;
        fs::write(dir.path().join("HEAD"), "ref: refs/heads/main\n")?;
        Ok(Self { store, dir, git })
    }

    pub fn with_objects(self) -> Result<Self> {
        symlink(&self.store.dir, self.dir.path().join("lender"))?;
        fs::write(self.dir.path().join("objects/info/alternates"), "../lender\n")?;
        Ok(self)
    }

    fn run(&self, args: &[&str], input: impl Into<Stdio>) -> Result<BufReader<File>> {
        self.git.run(self.dir.path(), args, input)
    }

    fn copy(&self, path: &Path, name: &str) -> Result<u64> {
        Ok(io::copy(&mut files::reopen(path)?, &mut File::create(self.dir.path().join(name))?)?)
    }

    fn file_of(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<File> {
        let mut file = BufWriter::new(tempfile::tempfile_in(&self.dir)?);
        lines.into_iter().try_for_each(|line| writeln!(file, "{}", line.as_ref()))?;
        file.rewind()?;
        Ok(file.into_inner()?)
    }

    pub fn ids_in(&self, pack: &str) -> Result<impl Iterator<Item = String> + use<>> {
        let listed =
            self.run(&["show-index"], files::reopen(&self.store.pack_file(pack, "idx").canonicalize()?)?)?;
        Ok(listed.split(b'\n').map_while(Result::ok).map(|line| word(&line, 1)))
    }

    pub fn sort(&self, loose: &[String], packs: &[String]) -> Result<Sorted> {
        let mut sorted = Sorted::default();
        let mut take = |ids: File| {
            for line in self.run(&["cat-file", "--batch-check", "--buffer"], ids)?.split(b'\n') {
                let line = line?;
                match &*word(&line, 1) {
                    "commit" => sorted.commits.push(word(&line, 0)),
                    "blob" => drop(sorted.blobs.insert(word(&line, 0), word(&line, 2).parse()?)),
                    _ => {}
                }
            }
            anyhow::Ok(())
        };
        take(self.file_of(loose)?)?;
        packs.iter().try_for_each(|pack| take(self.file_of(self.ids_in(pack)?)?))?;
        Ok(sorted)
    }

    /// Tells the id of each object in these commits, with one of its paths.
    pub fn each_committed(&self, commits: &[String], mut take: impl FnMut(String, &Path)) -> Result<()> {
        let list = ["rev-list", "--objects", "--no-walk", "--missing=allow-any", "--stdin"];
        for line in self.run(&list, self.file_of(commits)?)?.split(b'\n') {
            let line = line?;
            take(word(&line, 0), OsStr::from_bytes(split_at(&line, b' ').1).as_ref());
        }
        Ok(())
    }

    /// The same for the index of the git directory `dir`, which may be in several files.
    pub fn each_staged(&self, dir: &Path, mut take: impl FnMut(String, &Path)) -> Result<()> {
        for name in
            names_in(dir).into_iter().filter(|name| name == "index" || name.starts_with("sharedindex."))
        {
            self.copy(&dir.join(&name).canonicalize()?, &name)?;
        }
        for line in self.run(&["ls-files", "-z", "--stage"], Stdio::null())?.split(0) {
            let line = line?;
            take(word(&line, 1), OsStr::from_bytes(split_at(&line, b'\t').1).as_ref());
        }
        Ok(())
    }

    /// Makes the directory `to`, with a `pack` and an `idx` that hold only what `keeps`. It must have no other
    /// objects, or a forged index could have it fetch from another store. `may_read` is asked of the files.
    pub fn repack(
        self,
        pack: &str,
        keeps: impl Fn(&String) -> bool,
        may_read: impl Fn(&Path) -> bool,
        to: &Path,
    ) -> Result<()> {
        for ending in ["pack", "idx"] {
            let path = self.store.pack_file(pack, ending).canonicalize()?;
            ensure!(may_read(&path), "{} is out of the sandbox", path.display());
            self.copy(&path, &format!("objects/pack/old.{ending}"))?;
        }
        let kept = self.file_of(self.ids_in(pack)?.filter(keeps))?;
        let write = ["pack-objects", "--quiet", "--window=0", "--delta-base-offset", "new"];
        let hash = io::read_to_string(self.run(&write, kept)?)?;
        let made = self.dir.path().join("made");
        fs::create_dir(&made)?;
        for ending in ["pack", "idx"] {
            fs::rename(self.dir.path().join(format!("new-{}.{ending}", hash.trim())), made.join(ending))?;
            File::open(made.join(ending))?.sync_all()?;
        }
        // Another command's start may have made it meanwhile.
        Ok(fs::rename(made, to).or_else(|error| if to.exists() { Ok(()) } else { Err(error) })?)
    }
}
