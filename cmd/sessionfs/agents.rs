//! The user's agents and the shipped ones, in `a/`.

use std::collections::BTreeSet;
use std::path::Path;

use authored::AgentFile;
use config::Key;
use futures_util::future::join_all;
use ninep::{Error, Result};
use project::Project;

use crate::cache::Snapshot;

const FORMS: [&str; 2] = [".json", ".md"];

/// The path of its file, and the text. Fails with ENOENT if there is none.
async fn text(files: &Snapshot, name: &str) -> Result<(String, String)> {
    for file in FORMS.map(|form| format!("{name}{form}")) {
        let path = format!("a/{file}");
        match files.read(&file, text::MAX_TYPED).await {
            Err(error) if error.errno == libc::ENOENT => {}
            text => return text.map(|text| (path.clone(), text)).map_err(|error| error.about(&path)),
        }
    }
    Err(Error::not_found(name))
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
    let names = files.names().iter().filter_map(|file| FORMS.iter().find_map(|form| file.strip_suffix(form)));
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
