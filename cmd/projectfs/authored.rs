//! Reads the files that people write for an agent, with no more rights than its commands have.

use std::path::Path;

use anyhow::{Result, anyhow};
use job::projectfs::{Gather, Look};
use project::instructions::{self, Instructions};
use project::{Found, Project, Reader};

use crate::hide::Hidden;
use crate::overview;
use crate::server::Server;

fn with_reader<T>(server: &Server, is_hidden: impl Fn(&Path) -> bool, read: impl FnOnce(&Reader) -> T) -> T {
    read(&Reader {
        top: server.top(),
        home: &server.launch.home,
        is_granted: &|path| server.is_granted(path),
        is_hidden: &|path| server.is_protected(path) || is_hidden(path),
    })
}

pub fn load(server: &Server) -> Result<Project> {
    let hidden = Hidden::now(server);
    let original = server.launch.workspace.as_ref().map(|[_, original]| original.as_path());
    let load = |reader: &Reader| project::load(reader, &server.launch.place.cwd, original);
    let (unenforced, readable) = (hidden.unenforced()?, hidden.readable()?);
    let project =
        server.authored.get(hidden.paths.clone(), |_| with_reader(server, |path| hidden.covers(path), load));
    Ok(Project { unenforced, readable, ..Project::clone(&project) })
}

/// Returns the branch, the instructions of the directories, and the overview if it is wanted.
pub fn look(
    server: &Server,
    Look { top, dirs, wants_overview }: Look,
) -> Result<(Option<String>, Vec<Instructions>, String)> {
    // A session asks this as its first turn begins, so the walk is mostly done while the model thinks. One that moves
    // into a workspace never asks it of the project, and many workspaces run no command, so neither needs the walk.
    if server.launch.workspace.is_none() {
        server.start_walk();
    }
    let branch = Option::clone(&server.branches.get(top, |top| repo::branch(top, &server.git)));
    if dirs.is_empty() && !wants_overview {
        return Ok((branch, Vec::new(), String::new()));
    }
    let hidden = Hidden::now(server);
    with_reader(
        server,
        |path| hidden.covers(path),
        |reader| {
            let found = instructions::read(reader, &dirs).map_err(|cause| anyhow!(cause))?;
            let overview =
                if wants_overview { overview::of(reader, &server.launch.place.cwd) } else { String::new() };
            Ok((branch, found, overview))
        },
    )
}

/// The files may be binary, so a link to git's copy of a hidden file must not be followed either.
pub fn gather(server: &Server, Gather { path, pattern, limit }: Gather) -> Result<Vec<Found>> {
    let hidden = Hidden::now(server);
    let copies = hidden.copies(&[].into())?;
    let is_hidden = |path: &Path| hidden.covers(path) || copies.stores().any(|store| path.starts_with(store));
    with_reader(server, is_hidden, |reader| reader.gather([(path, &*pattern)], limit))
        .map_err(|cause| anyhow!(cause))
}
