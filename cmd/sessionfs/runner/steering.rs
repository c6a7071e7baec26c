//! Naming what a turn has changed among the files that decide what the user's git runs.

use job::Site;
use ninep::Result;
use session::Event;

use super::command::Commands;

const MAX_NAMED: usize = 12;

/// Before a call that may change files.
pub async fn note(commands: &Commands) {
    let look = || async {
        let setup = commands.session.setup();
        let site = Site { place: setup.bound.clone(), ..Site::default() };
        let before = commands.hub.servers.execfs(&setup.config().exec).steering(&site).await.ok()?;
        Some((site, before))
    };
    commands.steering.get_or_init(look).await;
}

/// At the end of the turn.
pub async fn report(commands: &Commands) -> Result<()> {
    let Some(Some((site, before))) = commands.steering.get() else { return Ok(()) };
    let execfs = commands.hub.servers.execfs(&commands.session.setup().config().exec);
    let after = match tokio::time::timeout(crate::views::PATIENCE, execfs.steering(site)).await {
        Ok(Ok(after)) => after,
        _ => {
            return commands
                .session
                .record(&Event::notice("git's hooks and config could not be checked after this turn"));
        }
    };
    let changed = after.iter().filter(|(path, digest)| before.get(*path) != Some(digest));
    let mut names: Vec<_> = changed
        .map(|(path, _)| {
            text::escaped(&path.strip_prefix(site.place.root()).unwrap_or(path).to_string_lossy())
        })
        .collect();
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
