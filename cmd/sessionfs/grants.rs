//! Changing a session's grants. Only a person widens them.

use std::sync::Arc;

use futures_util::future::join_all;
use job::{Ruling, Site};
use ninep::{Error, Result};
use rights::Grant;
use session::{Event, Grants, Setup};

use crate::caller::Caller;
use crate::hub::Hub;
use crate::live::Session;
use crate::relation::Relation;
use crate::{brought, configure, site};

const MAX_GRANTS: usize = 256;

/// `grant` as it should be kept for `session`, or why it cannot be had.
pub async fn vet(hub: &Hub, session: &Session, grant: &Grant) -> Result<Grant> {
    let site = Site { grants: Vec::new(), ..site::site(hub, session)? };
    hub.servers.execfs(&session.setup().config().exec).vet(&site, grant).await
}

/// Obeys all the lines of a write to `grants`, or none.
pub async fn write(caller: &Caller, session: &Arc<Session>, lines: &str) -> Result<()> {
    let hub = &caller.hub;
    configure::may_configure(caller, session)?;
    if lines.lines().count() > MAX_GRANTS {
        return Err(too_many());
    }
    let mut steps = Vec::new();
    for line in lines.lines() {
        let dropped = Some(text::first_word(line)).filter(|(verb, _)| verb.eq_ignore_ascii_case("drop"));
        let grant: Grant =
            dropped.map_or(line, |(_, rest)| text::unquote(rest)).parse().map_err(Error::invalid)?;
        // What is dropped may be gone from the disk by now.
        let vetted = match vet(hub, session, &grant).await {
            _ if dropped.is_some() && hub.grants(session)?.contains(&grant) => grant,
            vetted if dropped.is_some() => vetted.unwrap_or(grant),
            vetted => vetted?,
        };
        steps.push((dropped.is_some(), vetted));
    }
    if steps.iter().any(|(is_dropped, _)| *is_dropped) {
        // Its project may give the same.
        brought::current(hub, session).await;
    }
    let mut setup = Setup::clone(&session.setup());
    for (is_dropped, grant) in steps {
        if is_dropped && !hub.grants_with(session, &setup)?.contains(&grant) {
            return Err(Error::not_found(format!("it has no grant {grant}")));
        }
        obey(caller, session, &mut setup.grants, is_dropped, grant)?;
    }
    keep(hub, session, setup).await
}

fn obey(
    caller: &Caller,
    session: &Arc<Session>,
    grants: &mut Grants,
    is_dropped: bool,
    grant: Grant,
) -> Result<()> {
    let is_child = caller.relation(session) == Some(Relation::Child);
    match &caller.agent {
        _ if is_dropped && (caller.is_person() || grant.widens()) => {
            grants.take_back(&grant, &caller.hub.inherited(session, &session.setup())?)
        }
        None => grants.give(grant),
        Some(_) if is_child && !is_dropped && !grant.widens() => grants.give(grant),
        Some(agent) if is_child && !is_dropped && grant.is_covered(&caller.hub.grants(agent)?) => {
            grants.narrowed.push(grant)
        }
        Some(_) => {
            return Err(Error::denied(
                "only a person grants; an agent may drop a right, or give a child part of its own",
            ));
        }
    }
    Ok(())
}

fn too_many() -> Error {
    Error::too_large(format!("a session may have {MAX_GRANTS} grants"))
}

/// Gives what a person has approved for `session`. It goes to the session that the person made, so that all of
/// a family has it and no child becomes wider than its parent.
pub async fn approve(hub: &Hub, session: &Arc<Session>, grant: &Grant, is_always: bool) -> Result<()> {
    let lineage: Vec<_> = hub.registry.lineage(session).collect();
    for (member, is_first) in lineage.iter().rev().zip([true].into_iter().chain(std::iter::repeat(false))) {
        if is_first && is_always {
            let project = member.setup().project().to_owned();
            hub.projects.remember(&project, grant)?;
            member.record(&Event::notice(format!(
                "{grant} is kept in {}",
                hub.projects.file(&project).display()
            )))?;
        }
        let mut setup = Setup::clone(&member.setup());
        setup.grants.dropped.retain(|it| it != grant);
        if is_first && !is_always || !grant.is_covered(&hub.grants_with(member, &setup)?) {
            setup.grants.give(grant.clone());
        }
        keep(hub, member, setup).await?;
    }
    Ok(())
}

/// Records `setup`, and tells the commands that run in the session and below it.
async fn keep(hub: &Hub, session: &Arc<Session>, setup: Setup) -> Result<()> {
    let Grants { given, narrowed, .. } = &setup.grants;
    if given.len() + narrowed.len() > MAX_GRANTS {
        return Err(too_many());
    }
    session.summary(|it| it.doubt()).map_or(Ok(()), |doubt| Err(Error::denied(doubt)))?;
    if setup != *session.setup() {
        session.record(&Event::Configured(setup.into()))?;
    }
    let mut family = hub.registry.family(session);
    family.retain(|member| member.look(|state| state.is_working() || state.running().len() > 0));
    join_all(family.iter().map(|member| announce(hub, member, None)))
        .await
        .into_iter()
        .collect::<Result<()>>()?;
    // A power cut must not bring back rights that were taken away.
    session.sync().await
}

/// Tells execfs what the session's commands may reach now, and of a host that they may not.
pub async fn announce(hub: &Hub, session: &Session, refused: Option<(Grant, String)>) -> Result<()> {
    let ruling = Ruling { owner: session.key.clone(), rules: site::rules(hub, session)?, refused };
    hub.servers.execfs(&session.setup().config().exec).rule(&ruling).await
}
