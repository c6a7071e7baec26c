//! The files of execfs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use job::Place;
use ninep::{Directory, Error, Result, Row};
use sandbox::Route;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::machine::{self, Machine};
use crate::place;
use crate::read::{gather, instructions, read};
use crate::run::Run;
use crate::site::closed;
use crate::steering::steering;
use crate::survey::survey;
use crate::vet::vet;

static ROWS: LazyLock<Vec<Row<Machine>>> = LazyLock::new(|| {
    vec![
        Row::new("resolve", "write a path as JSON, read the place that it names")
            .query(|machine, query| answer(machine, query, place::resolve)),
        Row::new("survey", "write a site as JSON, read what its commands may do")
            .query(|machine, query| answer(machine, query, survey)),
        Row::new("branch", "write a place as JSON, read the git branch there").query(|machine, query| {
            answer(machine, query, |machine, place: Place| {
                Ok(repo::branch(place.top.as_ref().unwrap_or(&place.cwd), &machine.git()))
            })
        }),
        Row::new("vet", "write a site and a grant as JSON, read the grant as it should be kept")
            .query(|machine, query| answer(machine, query, vet)),
        Row::<Machine>::new("rule", "write an owner's grants as JSON, for the commands that run now").query(
            |machine, query| async move {
                machine.enclosures.rule(service::parse_json(&query)?).await;
                Ok("null\n".into())
            },
        ),
        Row::new(
            "closed",
            "write a site as JSON, read what its commands cannot see or change in the project",
        )
        .query(|machine, query| answer(machine, query, closed)),
        Row::new("steering", "write a site as JSON, read the files there that decide what git runs")
            .query(|machine, query| answer(machine, query, steering)),
        Row::new("read", "write a site and a name as JSON, read the start of that file")
            .query(|machine, query| answer(machine, query, read)),
        Row::new("gather", "write a site and patterns as JSON, read the files that match")
            .query(|machine, query| answer(machine, query, gather)),
        Row::new("instructions", "write null, read the user's own AGENTS.md")
            .query(|machine, query| answer(machine, query, instructions)),
        Row::<Machine>::new(
            "ports",
            "write an owner, read each port that its commands listen on, and its URL",
        )
        .query(|machine, owner| async move { Ok(machine.enclosures.ports(owner.trim())?) }),
        Row::new("remove", "write a workspace's place as JSON to delete it, and read null")
            .query(|machine, query| answer(machine, query, remove)),
        Row::new("run", "write a job as JSON, read its output; closing kills it").dialogue(Run::open),
        Row::new(
            "ctl",
            "forget, discard or prune OWNER: remove its TMPDIR, its checkpoints, or its empty directory",
        )
        .control(ctl),
        Row::new(".help", "these files, a line each").text(|_| ninep::help::<Machine>("")),
    ]
});

impl Directory for Machine {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

async fn ctl(machine: Arc<Machine>, commands: String) -> Result<()> {
    type Removal = fn(&Path) -> io::Result<()>;
    let parse = |line| -> Result<(Removal, Vec<PathBuf>)> {
        let (verb, owner) = text::first_word(line);
        match verb.to_lowercase().as_str() {
            "forget" => {
                let dirs = [machine.tmp_dir(owner)?, machine.private_dir(owner)?];
                machine.enclosures.forget(owner);
                Ok((machine::remove_tree, dirs.into_iter().chain(machine.short_tmp_dir(owner)).collect()))
            }
            "discard" => Ok((discard, vec![machine.old_store_dir(owner)?])),
            "converted" => Ok((machine::remove_tree, vec![machine.old_store_dir(owner)?])),
            "prune" => Ok((|dir| fs::remove_dir(dir).or(Ok(())), vec![machine.own_dir(owner)?])),
            _ => {
                let line = text::abridged(line, 80);
                Err(Error::invalid(format!(
                    "unknown command {line:?}; use forget, discard or prune, and an owner"
                )))
            }
        }
    };
    let removals = commands.lines().map(parse).collect::<Result<Vec<_>>>()?;
    service::blocking(move || {
        Ok(removals.iter().try_for_each(|(remove, dirs)| dirs.iter().try_for_each(|dir| remove(dir)))?)
    })
    .await
}

fn remove(machine: &Machine, workspace: Place) -> Result<()> {
    place::open(&workspace)?;
    if workspace.cwd.ancestors().nth(2) != Some(&Route::of(&machine.work_dir()).target) {
        return Err(Error::denied(format!("{} is no workspace of this ollie", workspace.cwd.display())));
    }
    store::forget_scan(&machine.stores_dir(), &workspace.cwd);
    Ok(machine::remove_tree(&workspace.cwd)?)
}

/// `old` is the owner's store in format 1, which is named for it and lies among the projects' stores.
fn discard(old: &Path) -> io::Result<()> {
    let owner = old.file_name().unwrap_or_default().to_string_lossy();
    store::discard(old.parent().unwrap_or(old), &owner).map_err(io::Error::other)?;
    machine::remove_tree(old)
}

/// On the pool: any path may lead into the mount, whose answer may depend on a command that execfs relays.
async fn answer<Query: DeserializeOwned + Send + 'static, Answer: Serialize + Send + 'static>(
    machine: Arc<Machine>,
    query: String,
    work: fn(&Machine, Query) -> Result<Answer>,
) -> Result<String> {
    let query = service::parse_json(&query)?;
    let answer = service::blocking(move || work(&machine, query)).await?;
    Ok(serde_json::to_string(&answer).map_err(Error::failed)? + "\n")
}
