//! What a project asks to be allowed, and the record of what a person has allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::{fs, io};

use ninep::{Error, Result};
use store::Id;

use crate::projects::Projects;

/// The digest of each claim that is allowed, with the variables that were given for it.
pub type Record = BTreeMap<String, BTreeMap<String, String>>;

/// One file, or one MCP server, that would run code or widen rights.
#[derive(Clone, Default)]
pub struct Claim {
    pub name: String,
    /// The name of its MCP server, if it is one.
    pub server: Option<String>,
    /// All that it would be allowed, for a person to read.
    pub lines: Vec<String>,
    /// The variables that it wants from the person's environment.
    pub variables: BTreeSet<String>,
    /// Those of them whose values are stored with its trust.
    pub stored: BTreeSet<String>,
    /// Of its name and lines, and of the content of each file that it runs.
    pub digest: String,
    pub is_trusted: bool,
}

pub fn digest(value: impl serde::Serialize) -> String {
    Id::of(&serde_json::to_vec(&value).unwrap_or_default()).to_string()
}

/// Stands for all of `claims` as they are now, so that a person allows what they saw.
fn seal(claims: &[Claim]) -> String {
    digest(Vec::from_iter(claims.iter().map(|it| &it.digest)))[..16].into()
}

/// The text of `trust`.
pub fn listing(claims: &[Claim]) -> String {
    let mut text = String::new();
    for Claim { name, lines, variables, stored, is_trusted, .. } in claims {
        text += &format!("{} {}\n", if *is_trusted { "trusted" } else { "waiting" }, text::escaped(name));
        text.extend(
            lines
                .iter()
                .flat_map(|line| line.lines())
                .map(|line| format!("    {}\n", text::escaped(&line.replace('\t', "    ")))),
        );
        let mark = |name| if stored.contains(name) { " stored" } else { "" };
        text.extend(variables.iter().map(|name| format!("variable {name}{}\n", mark(name))));
    }
    text.extend((!claims.is_empty()).then(|| format!("digest {}\n", seal(claims))));
    text
}

/// A record that cannot be read allows nothing.
pub fn record(projects: &Projects, project: &Path) -> Record {
    fs::read(projects.trust_file(project))
        .ok()
        .and_then(|it| serde_json::from_slice(&it).ok())
        .unwrap_or_default()
}

/// Obeys a write to `trust`: `revoke`, or `allow [DIGEST]` and then `NAME=VALUE` lines, each value in JSON.
pub fn write(projects: &Projects, project: &Path, claims: &[Claim], text: &str) -> Result<()> {
    let file = projects.trust_file(project);
    let mut lines = text.lines();
    let (verb, seen) = text::first_word(lines.next().unwrap_or_default());
    match (&*verb.to_lowercase(), seen) {
        ("revoke", "") => {
            return fs::remove_file(file)
                .or_else(|it| if it.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(it.into()) });
        }
        ("allow", seen) if seen.is_empty() || seen == seal(claims) => {}
        ("allow", _) => {
            return Err(Error::invalid("the project has changed since that was shown; read trust again"));
        }
        _ => return Err(Error::invalid("expected allow [DIGEST], or revoke")),
    }
    let pair = |line: &str| {
        line.split_once('=')
            .and_then(|(name, value)| Some((name.to_owned(), serde_json::from_str(value).ok()?)))
    };
    let given: BTreeMap<String, String> = lines
        .map(pair)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::invalid("a variable is NAME=\"VALUE\""))?;
    let old = record(projects, project);
    let values = |claim: &Claim| {
        let value = |name: &String| {
            Some((
                name.clone(),
                given.get(name).or(old.get(&claim.digest).and_then(|it| it.get(name)))?.clone(),
            ))
        };
        (claim.digest.clone(), claim.variables.iter().filter_map(value).collect())
    };
    let new: Record = old.clone().into_iter().chain(claims.iter().map(values)).collect();
    let draft = projects.trusted.join(".draft");
    let mut written = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    written.write_all(&serde_json::to_vec_pretty(&new).map_err(Error::failed)?)?;
    Ok(fs::rename(draft, file)?)
}
