//! Holds a call to the session's `deny` and `ask` rules, and to the patterns in its agent's `tools`.

use std::path::{Path, PathBuf};

use config::Exec;
use llm::Call;
use ninep::{Error, Result};
use rights::Decision;

use crate::hub::Hub;
use crate::live::Session;
use crate::runner::exchange;
use crate::sandbox;

/// Fails if a rule refuses `call`. If a person must approve it first, this returns why.
pub async fn check(hub: &Hub, session: &Session, call: &Call) -> Result<Option<String>> {
    let setup = session.setup();
    if !setup.rights.examines_calls() {
        return Ok(None);
    }
    let places = sandbox::places(hub, &setup);
    let (name, mut arguments) = (call.name.clone(), call.arguments.clone());
    if name == exchange::TOOL
        && let typed @ [_, ..] = &exchange::typed(session, &arguments)[..]
    {
        arguments["text"] = typed.join("\n").into();
    }
    let decide = move || {
        let mut call = pattern::Call::new(&name, &arguments, places);
        if setup.config().exec == Exec::Local {
            call.follow_links(resolved);
        }
        Ok(setup.rights.decide(&call))
    };
    match service::blocking(decide).await? {
        Decision::Run => Ok(None),
        Decision::Ask(reason) => Ok(Some(reason)),
        Decision::Refuse(reason) => {
            Err(Error::failed(format!("not run: {reason}. The user has set this, so do not work around it")))
        }
    }
}

/// Returns where `path` leads. Its last parts need not exist.
fn resolved(path: &Path) -> PathBuf {
    let through = |dir: &Path| {
        let real = dir.canonicalize().ok().or_else(|| Some(dir.parent()?.join(dir.read_link().ok()?)))?;
        Some(real.iter().chain(path.strip_prefix(dir).ok()?).collect())
    };
    path.ancestors().find_map(through).unwrap_or_else(|| path.into())
}
