//! `ollie setup`: the manual, shell completion and the systemd unit, which `cargo install` leaves out.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};
use settings::Settings;

use crate::complete;
use crate::output::print;

const UNIT: &str = include_str!("../../rc/ollie.service");
const BASH: &str = include_str!("../../rc/completion/ollie.bash");
const FISH: &str = include_str!("../../rc/completion/ollie.fish");
const ZSH: &str = include_str!("../../rc/completion/ollie.zsh");

const UNIT_PATH: &str = "systemd/user/ollie.service";
const ZSH_DIR: &str = "zsh/site-functions";

pub struct Places {
    share: PathBuf,
    man: PathBuf,
    /// Where olliesrv will be when the unit runs.
    olliesrv: PathBuf,
}

impl Places {
    /// `root` is a directory that stands for `/`, in which a package is being put together.
    pub fn new(settings: &Settings, prefix: Option<&str>, root: Option<&Path>) -> Result<Self> {
        let mut olliesrv = program::beside("olliesrv")?;
        let Some(prefix) = prefix else {
            ensure!(root.is_none(), "--root needs a prefix, such as /usr");
            let share = settings.data_dir().with_file_name("");
            let man = own_prefix(&olliesrv).map_or(share.join("man"), |prefix| prefix.join("share/man"));
            return Ok(Self { share, man, olliesrv });
        };
        let mut share = std::path::absolute(settings.expand(prefix)).context("the prefix")?.join("share");
        if let Some(root) = root {
            let root = root.canonicalize().with_context(|| root.display().to_string())?;
            share = root.join(share.strip_prefix("/")?);
            olliesrv = Path::new("/").join(olliesrv.strip_prefix(&root).unwrap_or(&olliesrv));
        }
        Ok(Self { man: share.join("man"), share, olliesrv })
    }

    fn files(&self) -> Result<Vec<(PathBuf, String)>> {
        let mut shared =
            vec![(UNIT_PATH.into(), unit(&self.olliesrv)?), (format!("{ZSH_DIR}/_ollie"), ZSH.into())];
        // bash and fish load a program's completion by its name.
        for name in complete::programs() {
            shared.push((format!("bash-completion/completions/{name}"), BASH.into()));
            shared.push((format!("fish/vendor_completions.d/{name}.fish"), FISH.replace("@PROGRAM@", name)));
        }
        let pages = manual::pages().map(|page| (self.man.join(page.path()), page.roff()));
        Ok(shared.into_iter().map(|(path, content)| (self.share.join(path), content)).chain(pages).collect())
    }

    pub fn install(&self) -> Result<()> {
        for (path, content) in self.files()? {
            let written =
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let [man, unit, zsh] = [self.man.clone(), self.share.join(UNIT_PATH), self.share.join(ZSH_DIR)]
            .map(|path| text::escaped(&path.to_string_lossy()));
        Ok(print(&format!(
            "manual      {man}; try man ollie, and if that fails, add it to MANPATH\n\
             completion  for new shells; zsh needs {zsh} in its fpath\n\
             unit        {unit}; start it with systemctl --user enable --now ollie\n"
        ))?)
    }

    pub fn remove(&self) -> Result<()> {
        for (path, _) in self.files()? {
            match fs::remove_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed.with_context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        Ok(())
    }
}

/// The directory above the `bin` that holds `program`, if it is the user's to write. man searches
/// beside each `bin` on PATH, so it finds pages in ~/.cargo where it may not in ~/.local.
fn own_prefix(program: &Path) -> Option<&Path> {
    let prefix = program.parent().filter(|dir| dir.ends_with("bin"))?.parent()?;
    access(prefix, AccessFlags::W_OK).is_ok().then_some(prefix)
}

fn unit(olliesrv: &Path) -> Result<String> {
    let is_refused = |c: char| c.is_control() || "\"'\\".contains(c);
    let path = olliesrv.to_str().filter(|path| !path.contains(is_refused)).with_context(|| {
        format!("systemd cannot run {olliesrv:?}; install ollie at a path with no quote or backslash")
    })?;
    Ok(UNIT.replace("@OLLIESRV@", &format!("\"{}\"", path.replace('%', "%%"))))
}
