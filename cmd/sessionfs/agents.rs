//! The user's agents and the shipped ones, in `a/`.

use std::collections::BTreeSet;

use authored::AgentFile;
use config::Key;
use futures_util::future::join_all;
use ninep::{Error, Files, Result};

use crate::servers::Servers;

const FORMS: [&str; 2] = [".json", ".md"];

/// The path of its file, and the text. Fails with ENOENT if there is none.
async fn text(servers: &Servers, name: &str) -> Result<(String, String)> {
    for path in FORMS.map(|form| format!("a/{name}{form}")) {
        match servers.get("dirfs").read_typed(&path, text::MAX_TYPED).await {
            Err(error) if error.errno == libc::ENOENT => {}
            text => return text.map(|text| (path.clone(), text)).map_err(|error| error.about(&path)),
        }
    }
    Err(Error::not_found(name))
}

/// Fails with ENOENT if there is none, since a project may have it.
pub async fn load(servers: &Servers, name: &str) -> Result<AgentFile> {
    let (path, text) = text(servers, name).await?;
    AgentFile::parse_own(&path, &text)
        .map_err(|(line, cause)| Error::invalid(format!("{path}:{line}: {cause}")))
}

/// Words the error of [`load`] for an agent that the project does not have either.
pub fn or_unknown(error: Error, name: &str) -> Error {
    match error.errno {
        libc::ENOENT => Error::invalid(format!("there is no agent {name:?}; the file agents lists them")),
        _ => error,
    }
}

pub async fn names(servers: &Servers) -> Result<BTreeSet<String>> {
    let entries = servers.get("dirfs").at("a").await?.list().await?;
    let names =
        entries.iter().filter_map(|entry| FORMS.iter().find_map(|form| entry.name.strip_suffix(form)));
    Ok(names.filter(|name| !name.starts_with('.') && *name != "README").map(String::from).collect())
}

/// Returns each agent's name, and the agent if it loads.
pub async fn survey(servers: &Servers) -> Result<Vec<(String, Result<AgentFile>)>> {
    let load = |name: String| async move {
        let loaded = async { load(servers, &Key::Agent.parse(&name).map_err(Error::invalid)?).await }.await;
        (name, loaded)
    };
    Ok(join_all(names(servers).await?.into_iter().map(load)).await)
}
