//! Keeps `hide` true while a command runs. A mask covers only the file that was there at the start, and the kernel
//! takes it away when an editor replaces that file.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use enclosure::{Enclosure, Identity, Masker};
use job::projectfs::{MASKED, Masks};
use job::{Copied, json};
use ninep::Result;

use crate::bounds::Mode;
use crate::handle::Handle;
use crate::resolved::Resolved;

/// How often the hidden files are looked at. The pause after a slow look is `PAUSES` times as long as that.
const PERIOD: Duration = Duration::from_millis(100);
const PAUSES: u32 = 20;

pub struct LateMasks {
    handle: Arc<Handle>,
    alias: Option<Copied>,
    /// Each path that is masked, with the identity of the file that was there then.
    masked: BTreeMap<PathBuf, Option<Identity>>,
}

fn identified(paths: impl IntoIterator<Item = PathBuf>) -> BTreeMap<PathBuf, Option<Identity>> {
    paths.into_iter().map(|path| (path.clone(), Identity::at(&path))).collect()
}

impl LateMasks {
    /// Returns them for a command that is about to start with `masks`, if it has files hidden by mounts. This blocks.
    pub fn new(handle: &Arc<Handle>, resolved: &Resolved, masks: &Masks) -> Option<Self> {
        let hides = !resolved.hidden.is_empty() && !handle.machine.serves_elevated;
        let bounds = resolved.bounds.as_ref().filter(|bounds| hides && bounds.mode == Mode::Full)?;
        Some(Self {
            handle: handle.clone(),
            alias: bounds.alias.clone(),
            masked: identified(masks.masked.clone()),
        })
    }

    /// Masks each hidden file that is made or replaced. It calls `tell` with each new cause of failure.
    pub async fn keep_up(
        mut self,
        enclosure: &Enclosure,
        masker: Masker,
        tell: impl Fn(String),
    ) -> Infallible {
        let (mut pause, mut told) = (PERIOD, None);
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            if let Err(error) = self.update(enclosure, &masker).await
                && told.replace(error.clone()).as_ref() != Some(&error)
            {
                tell(format!("a running command may be able to read a new hidden file: {}", error.cause()));
            }
            pause = PERIOD.max(began.elapsed() * PAUSES).min(PERIOD * PAUSES);
        }
    }

    async fn update(&mut self, enclosure: &Enclosure, masker: &Masker) -> Result<()> {
        let listed: Vec<PathBuf> =
            json::parse(&self.handle.projectfs(MASKED).await?.files.read(MASKED).await?)?;
        // A directory is listed while it is closed too, but the command may have closed it and must be able to open it.
        let is_closed = |path: &PathBuf| path.is_dir() && path.join(".").read_dir().is_err();
        let now =
            service::blocking(move || Ok(identified(listed.into_iter().filter(|path| !is_closed(path)))))
                .await?;
        let new = now.iter().filter(|(path, identity)| self.masked.get(*path) != Some(identity));
        let places = Vec::from_iter(new.flat_map(|(path, _)| self.places(path)));
        if !places.is_empty() {
            enclosure.mask(masker, &places).await?;
        }
        self.masked = now;
        Ok(())
    }

    /// Returns each place at which the command sees the machine's `path`.
    fn places(&self, path: &Path) -> Vec<PathBuf> {
        match &self.alias {
            Some(alias) if path.starts_with(&alias.copy) => vec![path.into(), alias.in_project(path)],
            Some(alias) if path.starts_with(&alias.original) => Vec::new(),
            _ => vec![path.into()],
        }
    }
}
