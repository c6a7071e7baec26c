//! Where the sandbox cannot enforce `hide` and a person has accepted that, the file tools refuse by themselves.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use job::Closed;

type Hides = Box<dyn Fn(&Path) -> bool + Send + Sync>;

/// None if the sandbox leaves nothing to the tools.
static HIDES: LazyLock<Option<Result<Hides>>> =
    LazyLock::new(|| std::env::var(job::HIDDEN).ok().map(|rules| parse(&rules)));

fn parse(rules: &str) -> Result<Hides> {
    let (root, closed): (PathBuf, Closed) = serde_json::from_str(rules)?;
    let in_project = closed.hides(&root)?;
    // Outside the project, a pattern that is only a name does not count.
    let anchored = closed.patterns.into_iter().filter(|pattern| pattern.starts_with('/')).collect();
    let elsewhere = Closed { patterns: anchored, ..Closed::default() }.hides("/".as_ref())?;
    Ok(Box::new(move |path| path.strip_prefix(&root).map_or_else(|_| elsewhere(path), &in_project)))
}

/// Fails if `path`, or what it leads to, is hidden. It need not exist.
pub fn refuse(path: &Path) -> Result<()> {
    let Some(hides) = &*HIDES else { return Ok(()) };
    let hides = hides.as_ref().map_err(|error| anyhow!("${}: {error}", job::HIDDEN))?;
    let path = std::path::absolute(path)?;
    let resolved = |dir: &Path| {
        Some(dir.canonicalize().ok()?.iter().chain(path.strip_prefix(dir).ok()?).collect::<PathBuf>())
    };
    // Each name on the way counts as well as where it leads.
    if path.ancestors().filter_map(resolved).any(|path| hides(&path)) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the user has hidden it").into());
    }
    Ok(())
}
