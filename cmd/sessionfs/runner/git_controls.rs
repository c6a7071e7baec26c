//! Names what a turn has changed among the files that decide what the user's git runs.

use job::projectfs::{CONTROLS, Controls};
use ninep::Result;
use session::{Event, Setup};
use tokio::time::timeout;

use super::command::Commands;
use crate::sandbox::Owner;
use crate::views::PATIENCE;

const MAX_NAMED: usize = 12;

async fn read(Commands { hub, session, .. }: &Commands, setup: &Setup) -> Result<Controls> {
    Owner::of(hub, session).project(setup).read_project(CONTROLS).await
}

/// Notes them as they are before the turn's first call that may change files.
pub async fn note(commands: &Commands) {
    let setup = commands.session.setup();
    commands.git_controls.get_or_init(|| async { (read(commands, &setup).await, setup.clone()) }).await;
}

/// Compares them at the end of the turn.
pub async fn report(commands: &Commands) -> Result<()> {
    let Some((before, setup)) = commands.git_controls.get() else { return Ok(()) };
    let (Ok(before), Ok(Ok(after))) = (before, timeout(PATIENCE, read(commands, setup)).await) else {
        return commands
            .session
            .record(&Event::notice("git's hooks and config could not be checked after this turn"));
    };
    let changed = after.iter().filter(|(path, digest)| before.get(*path) != Some(digest));
    let shown =
        changed.map(|(path, _)| path.strip_prefix(setup.bound.root()).unwrap_or(path).to_string_lossy());
    let mut names = Vec::from_iter(shown.map(|name| text::escaped(&name)));
    if names.is_empty() {
        return Ok(());
    }
    let more = names.drain(MAX_NAMED.min(names.len())..).count();
    names.extend((more > 0).then(|| format!("and {more} more")));
    let names = names.join(", ");
    commands.session.record(&Event::notice(format!(
        "this turn changed what git runs, outside any sandbox. Look before you run git here: {names}"
    )))
}
