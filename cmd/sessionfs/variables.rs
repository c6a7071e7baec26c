//! The file `variables`. A session's variables come from the program that starts it. Their values stay in memory,
//! and the journal holds only their names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use config::{Exec, Key};
use job::Survey;
use ninep::{Error, Result};
use session::Setup;

use crate::hub::Hub;
use crate::live::Session;
use crate::resolver;
use crate::sandbox::{self, Owner};

/// Linux starts no program that has a longer variable.
const MAX_VARIABLE: usize = 128 << 10;

/// Replaces the session's variables with those of a JSON object. Its `PATH` becomes the key `path`.
pub async fn write(hub: &Hub, session: &Arc<Session>, text: &str) -> Result<()> {
    let values = parse(text)?;
    let _alone = session.configuring.lock().await;
    let mut setup = Setup::clone(&session.setup());
    setup.variables = values.keys().cloned().collect();
    if let Some(path) = values.get("PATH").filter(|_| setup.config().exec == Exec::Local) {
        setup.update(|layers| layers.session.set(Key::Path, path));
    }
    // Settings that are in doubt must stay so until a person has looked at them.
    if setup != *session.setup() && session.require_trustworthy().is_ok() {
        resolver::record(hub, session, setup).await?;
    }
    *session.variables.lock() = Some(values);
    Ok(())
}

/// Leaves out the keys of models, under their own names and under any other.
pub fn parse(text: &str) -> Result<BTreeMap<String, String>> {
    // The parser's own message could repeat a value.
    let mut values: BTreeMap<String, String> = serde_json::from_str(text).map_err(|_| {
        Error::invalid("expected one line with a JSON object of strings, as from: jq -nc env")
    })?;
    for (name, value) in &values {
        let is_name = !name.is_empty() && !name.contains(['=', '\0']);
        if !is_name || value.contains('\0') || name.len() + value.len() + 2 > MAX_VARIABLE {
            return Err(Error::invalid(format!(
                "{:?} cannot be a variable: it needs a name without =, no NUL, and at most 128 KB",
                text::abridged(name.split('=').next().unwrap_or(name), 80)
            )));
        }
    }
    let keys = settings::model_keys(values.iter().map(|(name, value)| (&**name, &**value)));
    values.retain(|name, value| {
        !value.is_empty() && !settings::is_model_key(name) && !keys.iter().any(|key| value.contains(key))
    });
    Ok(values)
}

/// Returns the names that commands do not get, and that a grant could give them.
fn withheld(hub: &Hub, session: &Session, survey: &Survey) -> BTreeSet<String> {
    let setup = session.setup();
    let mut names: BTreeSet<String> = match Owner::of(hub, session).values() {
        Some(values) => values.into_keys().collect(),
        None if setup.variables.is_empty() && setup.config().exec == Exec::Local => {
            hub.servers.settings.iter().map(|(name, _)| name.into()).collect()
        }
        None => BTreeSet::new(),
    };
    names.retain(|name| !survey.env.contains_key(name) && !name.starts_with("OLLIE"));
    names
}

/// Returns a line for each variable, with its name and whether it is `passed`, `withheld` or `missing`.
pub async fn listing(hub: &Hub, session: &Session) -> Result<String> {
    let survey = sandbox::of_commands(hub, session).survey().await?;
    let withheld = withheld(hub, session, &survey);
    let mut states = BTreeMap::from_iter(withheld.iter().map(|name| (name, "withheld")));
    states.extend(survey.outline.missing.iter().map(|name| (name, "missing")));
    states.extend(survey.env.keys().map(|name| (name, "passed")));
    Ok(states.iter().map(|(name, state)| format!("{}\t{state}\n", text::escaped(name))).collect())
}

/// Returns a sentence that tells the model which variables it can ask for.
pub async fn offer(hub: &Hub, session: &Session) -> Result<String> {
    Ok(in_words(&withheld(hub, session, &sandbox::of_commands(hub, session).survey().await?)))
}

/// Returns a note for the model if a command, or the output of one that failed, names a variable that is withheld.
pub async fn hint(hub: &Hub, session: &Session, command: &str, failure: &str) -> Option<String> {
    let values = Owner::of(hub, session).values()?;
    let words = [command, failure]
        .into_iter()
        .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    // A short name, or one in lower case, is more likely a word or the script's own.
    let is_meant = |name: &&str| {
        name.len() > 2
            && values.contains_key(*name)
            && !name.contains(char::is_lowercase)
            && !command.contains(&format!("{name}="))
    };
    let mut named = BTreeSet::from_iter(words.filter(is_meant).map(String::from));
    if named.is_empty() {
        return None;
    }
    // If execfs does not answer, the next call says why.
    let survey = sandbox::of_commands(hub, session).survey().await.ok()?;
    named = &named & &withheld(hub, session, &survey);
    let first = named.first()?;
    Some(format!("{} If you need one, call ask with a grant such as: env {first}", in_words(&named)))
}

/// Refuses a question from the model about a variable, if no answer could give it a value.
pub async fn require_askable(hub: &Hub, session: &Session, name: &str, has_value: bool) -> Result<()> {
    if has_value {
        return Err(Error::invalid(format!(
            "set {name} in your command; ask for env {name} to get the user's value"
        )));
    }
    let survey = sandbox::of_commands(hub, session).survey().await?;
    let withheld = withheld(hub, session, &survey);
    if withheld.contains(name) || survey.env.contains_key(name) {
        return Ok(());
    }
    Err(Error::not_found(format!("this session has no variable {name}. {}", in_words(&withheld))))
}

fn in_words(withheld: &BTreeSet<String>) -> String {
    if withheld.is_empty() {
        return "No variable is withheld.".into();
    }
    let names = Vec::from_iter(withheld.iter().map(|name| text::escaped(name)));
    format!("These variables are withheld: {}.", names.join(" "))
}
