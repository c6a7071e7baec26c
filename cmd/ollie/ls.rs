//! `ollie ls`.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use client::listings;
use ninep::Files;
use session::Listing;
use settings::Settings;

use crate::output::print;
use crate::start;

pub async fn run(settings: &Settings, is_all: bool) -> Result<()> {
    let root = start::reach(settings)?;
    let has_terminal = io::stdout().is_terminal();
    if !has_terminal && !is_all {
        return Ok(print(&text::plain(&root.read("session/idx").await?))?);
    }
    let mut all = listings::living(&root).await?;
    if is_all {
        all.extend(listings::ended(&root).await?);
    }
    // A name that several have had leads to one of them only.
    let mut counts = HashMap::<_, u32>::new();
    all.iter().for_each(|it| *counts.entry(it.id.clone()).or_default() += 1);
    all.iter_mut().filter(|it| it.has_ended() && counts[&it.id] > 1).for_each(|it| it.id.clone_from(&it.key));
    if !has_terminal {
        let line =
            |it: &Listing| [&*it.id, &it.state, &it.cwd, &it.backend, &it.model, &it.title].join("\t") + "\n";
        return Ok(print(&text::plain(&all.iter().map(line).collect::<String>()))?);
    }
    let mut table = tabwriter::TabWriter::new(io::stdout());
    writeln!(table, "ID\tSTATE\tAGE\tCOST\tDIRECTORY\tTITLE")?;
    for (depth, it) in families(all) {
        let dir = settings.abbreviate(&it.dir);
        let line = [&*it.id, &it.state, &age(&it), &it.cost, &dir, &it.title].map(text::escaped);
        writeln!(table, "{}{}", "  ".repeat(depth), line.join("\t"))?;
    }
    Ok(table.flush()?)
}

/// Newest first, with children under their parent, and each with its depth.
fn families(mut all: Vec<Listing>) -> Vec<(usize, Listing)> {
    all.sort_by_key(|it| Reverse(it.time));
    let keys: HashSet<_> = all.iter().map(|it| it.key.clone()).collect();
    let mut children = HashMap::<_, Vec<_>>::new();
    for it in all.into_iter().rev() {
        children.entry(it.parent.clone().filter(|key| keys.contains(key))).or_default().push(it);
    }
    let mut below = |parent, depth| children.remove(&parent).into_iter().flatten().map(move |it| (depth, it));
    let mut waiting: Vec<(usize, Listing)> = below(None, 0).collect();
    let mut ordered = Vec::new();
    while let Some((depth, it)) = waiting.pop() {
        waiting.extend(below(Some(it.key.clone()), depth + 1));
        ordered.push((depth, it));
    }
    ordered
}

/// The time since its last event.
pub fn age(listing: &Listing) -> String {
    let then = SystemTime::UNIX_EPOCH + Duration::from_micros(listing.time);
    let seconds = then.elapsed().unwrap_or_default().as_secs();
    let (length, unit) =
        [(86400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|it| seconds >= it.0).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}
