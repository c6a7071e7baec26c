//! Chooses the instance of a server that answers a session.
//!
//! A server's sandbox is fixed when it starts. So a session that cannot change its project, or that hides files
//! there, gets an instance whose sandbox says the same, unless the server cannot reach the project anyway.

use std::path::PathBuf;
use std::sync::Arc;

use job::mcp::Limits;
use ninep::{Error, Files, Result};

use crate::server::Server;
use crate::spec::{Address, Program, Spec, is_local};
use crate::transport;

/// The most instances that one server has besides its first.
const MAX_OTHERS: usize = 8;

pub const UNCONFINED: &str =
    "its server has no sandbox, so it cannot be held to what this session may do in the project";

/// Returns the instance of `server` that may answer a call of `tool` by the session `key`. The limits are asked
/// for at each call, since a person can change them in the middle of a turn. sessionfs refuses a denied tool.
pub async fn instance(server: &Arc<Server>, key: &str, tool: &str) -> Result<Arc<Server>> {
    let vitals = &server.vitals;
    let limits: Limits =
        job::json::parse(&vitals.context.sessionfs.ask("mcp.limits", format!("{key} {tool}")).await?)?;
    let program = match &vitals.spec.address {
        Address::Program(program) => program,
        Address::Web { url, .. } if limits.is_readonly && is_local(url) => {
            return if_it_only_reads(server, tool).await;
        }
        Address::Web { .. } => return Ok(server.clone()),
    };
    let mut wanted = Program { limits: Limits::default(), ..program.clone() };
    let is_limited = limits.is_readonly || limits.original.is_some() || !limits.hides.is_empty();
    if is_limited && could_exceed(server, &wanted, &limits).await? {
        wanted.limits = limits;
    }
    if wanted == *program {
        return Ok(server.clone());
    }
    let is_outdated = |other: &mut Arc<Server>| {
        let Address::Program(Program { limits: old, .. }) = &other.vitals.spec.address else { return false };
        *old != wanted.limits
            && Limits { hidden_files: wanted.limits.hidden_files, ..old.clone() } == wanted.limits
    };
    let mut others = server.others.lock();
    others.extract_if(.., is_outdated).for_each(|other| other.retired.cancel());
    let spec = Spec { address: Address::Program(wanted), ..vitals.spec.clone() };
    let instance = match others.iter().position(|other| other.vitals.spec == spec) {
        Some(at) => others.remove(at),
        None => Server::start_until(&server.retired, &vitals.name, spec, &vitals.context),
    };
    others.push(instance.clone());
    if others.len() > MAX_OTHERS {
        others.remove(0).retired.cancel();
    }
    Ok(instance)
}

/// Tells whether the sandbox of `program` allows something that `limits` forbid.
async fn could_exceed(server: &Server, program: &Program, limits: &Limits) -> Result<bool> {
    let context = &server.vitals.context;
    let sandbox = transport::sandbox(context, &server.vitals.name, program).await?;
    let overlaps = |path: &PathBuf, dirs: &[PathBuf]| {
        dirs.iter().any(|dir| path.starts_with(dir) || dir.starts_with(path))
    };
    let frozen = if limits.is_readonly { &limits.dirs } else { limits.original.as_slice() };
    let hiding = if limits.hides.is_empty() { &[] } else { limits.dirs.as_slice() };
    let survey = sandbox.survey().await?;
    let Some((extent, reach)) = survey.outline.extent.zip(survey.reach) else {
        let is_refused =
            limits.is_readonly || [frozen, hiding].iter().any(|dirs| overlaps(&sandbox.spec.place.cwd, dirs));
        return if is_refused { Err(Error::denied(UNCONFINED)) } else { Ok(false) };
    };
    let mut readable = reach.readable.iter().filter(|path| !reach.private.contains(path));
    Ok(extent.writable.iter().any(|path| overlaps(path, frozen))
        || readable.any(|path| overlaps(path, hiding)))
}

/// A server that someone else runs on this machine is in no sandbox of ours, so its word is all that there is.
async fn if_it_only_reads(server: &Arc<Server>, name: &str) -> Result<Arc<Server>> {
    let tools = server.offer().await.map_err(Error::failed)?;
    if tools.iter().any(|tool| tool.name == name && !tool.readonly) {
        return Err(Error::denied(
            "this session only reads, and the tool may write: its server runs on this machine, outside any sandbox",
        ));
    }
    Ok(server.clone())
}
