//! The user's agents and the shipped ones, in `a/`.

use std::collections::BTreeSet;
use std::path::Path;

use authored::AgentFile;
use config::Key;
use futures_util::future::join_all;
use ninep::{Error, Result};
use project::Project;

use crate::cache::Snapshot;

/// The endings of an agent's file, in any letter case. The earlier one wins if two files have one name.
const FORMS: [&str; 3] = ["json", "jsonc", "md"];

/// Returns the name of the agent that `file` holds, and the place of its ending among the forms.
fn name_of(file: &str) -> Option<(&str, usize)> {
    let (name, ending) = file.rsplit_once('.')?;
    Some((name, FORMS.iter().position(|form| ending.eq_ignore_ascii_case(form))?))
}

/// The path of its file, and the text. Fails with ENOENT if there is none.
async fn text(files: &Snapshot, name: &str) -> Result<(String, String)> {
    let own = files.names().iter().filter(|file| name_of(file).is_some_and(|(found, _)| found == name));
    let file = own.min_by_key(|file| name_of(file)).ok_or_else(|| Error::not_found(name))?;
    let path = format!("a/{file}");
    let text = files.read(file, text::MAX_TYPED).await.map_err(|error| error.about(&path))?;
    Ok((path, text))
}

/// Fails with ENOENT if there is none, since a project may have it.
pub async fn load(files: &Snapshot, name: &str) -> Result<AgentFile> {
    let parse = async {
        let (path, text) = text(files, name).await?;
        AgentFile::parse_own(&path, &text)
            .map_err(|(line, cause)| Error::invalid(format!("{path}:{line}: {cause}")))
    };
    files.agents().get(name, parse).await
}

/// Words the error of [`load`] for an agent that the project does not have either.
pub fn or_unknown(error: Error, name: &str, project: &Project) -> Error {
    if error.errno != libc::ENOENT {
        return error;
    }
    let is_its_file = |file: &Path| {
        file.iter().any(|part| part == "agents") && file.file_stem().is_some_and(|stem| stem == name)
    };
    Error::invalid(
        project
            .failure(is_its_file)
            .unwrap_or(format!("there is no agent {name:?}; {} them", text::advice::lists("agents"))),
    )
}

pub fn names(files: &Snapshot) -> BTreeSet<String> {
    let names = files.names().iter().filter_map(|file| Some(name_of(file)?.0));
    names.filter(|name| !name.starts_with('.') && *name != "README").map(String::from).collect()
}

/// Returns each agent's name, and the agent if it loads.
pub async fn survey(files: Option<&Snapshot>) -> Vec<(String, Result<AgentFile>)> {
    let Some(files) = files else { return Vec::new() };
    let load = |name: String| async move {
        let loaded = async { load(files, &Key::Agent.parse(&name).map_err(Error::invalid)?).await }.await;
        (name, loaded)
    };
    join_all(names(files).into_iter().map(load)).await
}
