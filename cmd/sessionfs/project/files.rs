//! Reading a project's files, with no more rights than the session's commands have.

use std::path::{Path, PathBuf};

use job::{Content, Execfs, Found, Gather, Place, Rules, Site};
use ninep::Result;
use rights::Grant;
use session::Setup;

use crate::hub::Hub;
use crate::site;

pub struct Files {
    pub execfs: Execfs,
    pub site: Site,
    pub root: PathBuf,
}

impl Files {
    /// For the session `key`, which may not exist yet.
    pub fn new(hub: &Hub, key: &str, setup: &Setup) -> Result<Self> {
        let site = Site {
            owner: key.into(),
            place: setup.bound.clone(),
            profile: setup.config().sandbox.clone(),
            rules: Rules { grants: hub.grants_of(key, setup)?, edition: 0 },
            workspace: site::workspace(setup),
            given: vec![setup.bound.cwd.clone()],
            ..Site::default()
        };
        let root = setup.bound.top.as_ref().unwrap_or(&setup.bound.cwd).clone();
        Ok(Self { execfs: hub.servers.execfs(&setup.config().exec), site, root })
    }

    pub async fn gather(
        &self,
        wanted: impl IntoIterator<Item = (PathBuf, &str)>,
        limit: usize,
    ) -> Result<Vec<Found>> {
        let wanted: Vec<_> = wanted.into_iter().map(|(path, pattern)| (path, pattern.to_owned())).collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        self.execfs.gather(&Gather { site: self.site.clone(), wanted, limit: limit as u64 }).await
    }

    /// The directories from the top of the project down to the cwd of `place`.
    pub fn chain(&self, place: &Place) -> Vec<PathBuf> {
        let mut dirs: Vec<_> =
            place.cwd.ancestors().take_while(|dir| dir.starts_with(&self.root)).map(Path::to_owned).collect();
        dirs.reverse();
        dirs
    }

    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into()
    }
}

/// A file as a person typed it, or why it cannot be had.
pub fn text(found: &Found) -> Result<String, String> {
    match &found.content {
        Content::Text(text) => Ok(text::typed(text.as_bytes())),
        Content::Bytes(_) => Err("it is not UTF-8".into()),
        Content::TooLong => Err(format!("at {} bytes it is too long", found.size)),
        Content::Dir => Err("it is a directory".into()),
        Content::Refused(_) if found.real != found.path => {
            // A skill needs the files beside it too.
            let target =
                found.real.parent().filter(|_| found.real.ends_with("SKILL.md")).unwrap_or(&found.real);
            let grant = Grant::Read(target.display().to_string());
            Err(format!(
                "it leads to {}, which the sandbox cannot read without the grant: {grant}",
                found.real.display()
            ))
        }
        Content::Refused(cause) => Err(format!("the sandbox cannot read it: {cause}")),
    }
}
