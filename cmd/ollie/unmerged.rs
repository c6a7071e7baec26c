//! `ollie merge` and `ollie discard`, which end a session's unmerged work whether it is alive or was killed.

use anyhow::{Result, anyhow, bail};
use client::{Session, Wanted, listings};

use ninep::NodeRef;
use session::{Event, Listing, Status};
use settings::Settings;

use crate::advice;
use crate::leftovers::{self, Leftover};
use crate::output::{explained, note};
use crate::start::{self, Which};

/// Says where the work of the session `id` is, and how to take it.
pub fn advice(id: &str) -> Result<String> {
    let id = shlex::try_quote(id)?;
    Ok(format!("its work is in a workspace. To see it: ollie attach {id}. To merge it: ollie merge {id}"))
}

/// `words` follow `merge` in the session's `ctl`. A session that was killed is left so.
pub async fn merge(settings: &Settings, id: &str, words: &[&str]) -> Result<()> {
    let root = start::reach(settings)?;
    if let Some(leftover) = leftover(settings, &root, id).await? {
        bail!("{} is {}, and then run ollie discard {id}", leftover.path.display(), leftover.advice());
    }
    let command = shlex::try_join(["merge"].iter().chain(words).copied())?;
    anyhow::ensure!(!command.contains(['\n', '\r']), "a path with a line break cannot be merged alone");
    let (session, was_alive) = Which::Named(id).open(&root, &Wanted::default()).await?;
    let Status { workspace, listing, .. } = session.status().await?;
    let merged = if workspace || listing.home.is_some() {
        let place = format!(" in its chat (ollie attach {})", shlex::try_quote(id)?);
        let merged = merge_in(&root, &session, &command).await;
        merged.map_err(|error| anyhow!(advice::for_chat(&explained(&error), &place)))
    } else {
        Err(anyhow!(
            "{} has no workspace of its own, so there is nothing to merge: its changes are already in {}. \
             Start a session with -w to give it one",
            listing.name,
            settings.abbreviate(&listing.project)
        ))
    };
    if !was_alive {
        session.ctl("kill").await?;
    }
    merged?.iter().for_each(|words| note(words));
    Ok(())
}

/// Writes `command` to the session's `ctl`, and returns the sentences that say what was merged where.
pub async fn merge_in(root: &NodeRef, session: &Session, command: &str) -> Result<Vec<String>> {
    let mut said = Vec::new();
    let seen = session.status().await?.events;
    session.ctl(command).await?;
    for event in session.events_since(seen).await? {
        match event {
            Event::Notice { text, .. } => said.push(text),
            Event::Merged { paths: 0, .. } => said.push("there was nothing new to merge".into()),
            Event::Merged { checkpoint, .. } => {
                let target = checkpoint.place.cwd;
                let owner =
                    listings::all(root).await?.into_iter().find(|other| other.copy.as_ref() == Some(&target));
                match owner {
                    Some(owner) => said.push(format!(
                        "merged into the workspace of {}. To take that: ollie merge {}",
                        owner.name,
                        shlex::try_quote(listings::handle(&owner))?
                    )),
                    None => said.push(format!("merged into {}", target.display())),
                }
            }
            _ => {}
        }
    }
    Ok(said)
}

pub async fn discard(settings: &Settings, id: &str) -> Result<()> {
    let root = start::reach(settings)?;
    if let Some(leftover) = leftover(settings, &root, id).await? {
        return leftover.discard(settings).await;
    }
    // Work that cannot be brought back from another machine must not stand in the way.
    let session = Session::find(root.clone(), &listings::meant(&root, id).await?).await?;
    let Listing { id: whole_id, name, key, .. } = session.status().await?.listing;
    session.ctl("discard").await?;
    if ![&*whole_id, &name, &key].contains(&id) {
        note(&format!("discarded {name}"));
    }
    Ok(())
}

async fn leftover(settings: &Settings, root: &NodeRef, id: &str) -> Result<Option<Leftover>> {
    // Listing every session is slow, and needless unless something on the disk has this name.
    if leftovers::all(settings, &[])?.iter().all(|leftover| leftover.id != id) {
        return Ok(None);
    }
    let sessions = listings::all(root).await?;
    let is_session = sessions.iter().any(|session| session.id == id);
    Ok(leftovers::all(settings, &sessions)?.into_iter().find(|leftover| !is_session && leftover.id == id))
}
