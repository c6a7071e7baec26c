//! The one place where a session's rights are worked out: from what is recorded for its project, from the project's
//! files, from its agent file and from its parent.

use std::sync::Arc;

use authored::AgentFile;
use futures_util::future::try_join_all;
use job::projectfs::AUTHORED;
use job::{Outline, Ruling, Sandbox};
use ninep::{Error, Result};
use project::{Item, Project, Source, Status};
use rights::hide::Anchors;
use rights::{Grant, Restrictions};
use session::{Event, Setup};

use crate::cache::Snapshot;
use crate::hub::Hub;
use crate::live::Session;
use crate::records::{Records, Trust};
use crate::sandbox::{self, Owner};
use crate::seen_rules::{SeenRule, SeenRules};
use crate::{agents, project_servers, views};

/// The project is read with the rights that it gives, so a change of them has it read again, this many times at most.
const MAX_READS: usize = 4;

/// What was read while a session's rights were resolved.
pub struct Resolution {
    pub project: Arc<Project>,
    pub trust: Trust,
    pub seen: SeenRules,
    /// Its agent file, or why that cannot be had.
    pub agent: Result<AgentFile>,
    /// The agent files of the user, or why they cannot be had.
    pub agent_files: Result<Arc<Snapshot>>,
    /// What commands may do in the directory that it was given.
    pub outline: Outline,
}

impl Resolution {
    /// Fails if some of the project's rules could not be read, and so may not be in the rights.
    pub fn require_rules(&self) -> Result<()> {
        self.project.fault.as_ref().map_or(Ok(()), |cause| Err(unreadable(Error::invalid(cause))))
    }

    /// Fails if commands could read what is hidden, and no person has accepted that.
    pub fn require_enforced(&self, setup: &Setup) -> Result<()> {
        let is_accepted = setup.rights.granted().contains(&Grant::WeakHide);
        let Some(cause) = self.project.unenforced.as_ref().filter(|_| !is_accepted) else { return Ok(()) };
        let accept = Grant::WeakHide;
        Err(Error::denied(format!(
            "{cause}. If you accept that only the file tools refuse it, and that commands can read it, give --grant \
             '{accept}', or for the whole project write to grants: always {accept}"
        )))
    }

    pub fn hidden(&self, hub: &Hub, setup: &Setup) -> Vec<SeenRule> {
        let project = Some(&*self.project).filter(|project| project.fault.is_none());
        self.seen.hidden(&setup.config().agent, &hub.servers.home, project)
    }

    /// Returns what the person should be told of the rules that have left the project's files, or hold only in part.
    pub fn notices(&self, hub: &Hub, setup: &Setup) -> Vec<String> {
        let granted = setup.rights.granted();
        let left = self
            .hidden(hub, setup)
            .into_iter()
            .filter(|rule| !rule.is_in_file && granted.contains(&rule.grant));
        let hidden = left.map(|SeenRule { grant, file, .. }| {
            let file = text::escaped(&file);
            format!(
                "{grant} is no longer in {file}, and still holds. To lift it, write `drop {grant}` to grants, or to \
                 /grant in the chat"
            )
        });
        let lost =
            self.seen.lost(&self.project, Some(&setup.config().agent)).into_iter().map(|(file, lines)| {
                let lines = text::escaped(&text::abridged(&lines.join("; "), 300));
                format!(
                    "this is no longer in {}, and still binds the session until you run ollie trust: {lines}",
                    text::escaped(&file)
                )
            });
        let readable = self.project.readable.iter().map(|what| {
            format!(
                "{what}. The file tools refuse what a rule denies, and so do commands such as cat that name it, but \
                 another command can still read it"
            )
        });
        hidden.chain(lost).chain(readable).collect()
    }
}

fn unreadable(error: Error) -> Error {
    error.about("the project's rules cannot be read")
}

/// Runs `work` on the pool, with the records and the settings.
pub async fn with_records<T: Send + 'static>(
    hub: &Hub,
    setup: &Setup,
    work: impl FnOnce(&Records, &Setup) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (records, setup) = (hub.records.clone(), setup.clone());
    service::blocking(move || work(&records, &setup)).await
}

/// Brings `setup.rights` up to date. If this fails after the records were read, they hold the recorded rules, and
/// nothing that the project's files would add.
pub async fn resolve(owner: Owner<'_>, setup: &mut Setup) -> Result<Resolution> {
    let load = |records: &Records, setup: &Setup| {
        Ok((
            records.remembered(setup.project())?,
            records.trust(setup.project()),
            SeenRules::load(records, setup)?,
        ))
    };
    let (records, agent_files) =
        tokio::join!(with_records(owner.hub, setup, load), owner.hub.servers.agent_files());
    let (remembered, trust, mut seen) = records.map_err(unreadable)?;
    let last_rules =
        Vec::from_iter(setup.rights.grants.inherited.iter().filter(|grant| grant.rule().is_some()).cloned());
    let read = async {
        // The first read takes the project's files to give what they gave last time.
        let is_of_project = |grant: &&Grant| grant.hidden().is_none() && !remembered.contains(grant);
        let last = Vec::from_iter(setup.rights.grants.inherited.iter().filter(is_of_project).cloned());
        set_inherited(owner, setup, &remembered, &seen, last);
        for _ in 0..MAX_READS {
            let sandbox = owner.project(setup);
            let outline = sandbox.outline().await?;
            let mut project = read_project(owner.hub, &sandbox, setup, &trust).await?;
            let mut given = trusted_grants(&sandbox, &mut project).await?;
            given.extend(project.user_permissions.iter().cloned().map(Grant::Rule));
            let project = Arc::new(project);
            if seen.add(&project) {
                let project = project.clone();
                let add = move |records: &Records, setup: &Setup| {
                    SeenRules::update(records, setup, |seen| _ = seen.add(&project))
                };
                seen = with_records(owner.hub, setup, add).await?;
            }
            set_inherited(owner, setup, &remembered, &seen, given);
            if setup.rights.granted() == sandbox.spec.grants {
                return Ok((project, outline));
            }
        }
        Err(Error::failed("they keep changing"))
    };
    let read = read.await.inspect_err(|_| set_inherited(owner, setup, &remembered, &seen, last_rules));
    let (project, outline) = read.map_err(unreadable)?;
    let name = &setup.config().agent;
    let agent = match (project.agent(name), &agent_files) {
        (Some(agent), _) => Ok(agent),
        (None, Ok(files)) => {
            agents::load(files, name).await.map_err(|error| agents::or_unknown(error, name, &project))
        }
        (None, Err(error)) => Err(agents::or_unknown(error.clone(), name, &project)),
    };
    if let Ok(agent) = &agent {
        let mut own = Restrictions::new(&agent.hooks, &agent.denied).limited_to(&agent.patterns);
        own.add(&seen.restrictions(name));
        own.add(&project.user_guards());
        setup.rights.own = own;
    }
    Ok(Resolution { project, trust, seen, agent, agent_files, outline })
}

/// Sets what a session takes from outside itself. `given` is what the project's trusted files grant, and the
/// rules in the user's own files.
fn set_inherited(owner: Owner, setup: &mut Setup, remembered: &[Grant], seen: &SeenRules, given: Vec<Grant>) {
    let rules = seen.hidden(&setup.config().agent, &owner.hub.servers.home, None);
    let (of_agent, of_project): (Vec<_>, Vec<_>) = rules.into_iter().partition(|rule| rule.is_of_agent);
    let grants = &mut setup.rights.grants;
    let missing = Vec::from_iter(
        of_agent.into_iter().map(|rule| rule.grant).filter(|grant| !grants.of_agent.contains(grant)),
    );
    grants.of_agent.extend(missing);
    match owner.parent() {
        Some(parent) => setup.rights.inherit(&parent.setup().rights),
        None => {
            let of_project = Vec::from_iter(of_project.into_iter().map(|rule| rule.grant));
            let given = given.into_iter().filter(|grant| !of_project.contains(grant)).collect();
            grants.inherited = [remembered.to_vec(), given, of_project].concat()
        }
    }
}

/// Reads the user's files and the project of `sandbox`, and lets in what is trusted. An agent in `a/` takes the place
/// of theirs.
pub async fn read_project(hub: &Hub, sandbox: &Sandbox, setup: &Setup, trust: &Trust) -> Result<Project> {
    let here = hub.servers.execfs(&config::Exec::Local);
    let (user, project) = tokio::try_join!(here.user::<project::User>(), sandbox.read_project(AUTHORED))?;
    let mut project = user.join(project, setup.project());
    if !project.agents.is_empty() {
        agents::names(&*hub.servers.agent_files().await?).iter().for_each(|name| project.skip_agent(name));
    }
    project.apply_trust(|digest| trust.contains_key(digest));
    Ok(project)
}

/// Reads the project as a session with these settings sees it, and changes no rights.
pub async fn project_now(owner: Owner<'_>, setup: &Setup) -> Result<Project> {
    let trust = with_records(owner.hub, setup, |records, setup| Ok(records.trust(setup.project()))).await?;
    read_project(owner.hub, &owner.project(setup), setup, &trust).await
}

/// Returns the rights that the project's trusted files grant. A line that cannot be had is named, and costs no other.
async fn trusted_grants(sandbox: &Sandbox, project: &mut Project) -> Result<Vec<Grant>> {
    let mut trusted = Vec::new();
    for claim in &project.claims {
        let Item::Grants(lines) = &claim.item else { continue };
        let grants = Vec::from_iter(lines.iter().map(|(_, grant)| grant.clone()));
        for ((number, written), vetted) in lines.iter().zip(sandbox.vet(&grants).await?) {
            match vetted {
                // The user's hooks name their scripts through any links, which a sandbox has only if a grant does too.
                Ok(Grant::Read(_)) if project::is_users(&claim.name) => {
                    trusted.extend(claim.is_trusted.then(|| written.clone()))
                }
                Ok(grant) => trusted.extend(claim.is_trusted.then_some(grant)),
                Err(error) => project.sources.push(Source::new(
                    &claim.name,
                    Status::Failed,
                    format!("line {number}: {error}"),
                )),
            }
        }
    }
    Ok(trusted)
}

/// Returns `grant` as a session with these settings should keep it, or why it cannot be had.
pub async fn vet(owner: Owner<'_>, setup: &Setup, grant: &Grant) -> Result<Grant> {
    if grant.rule().is_some() {
        return Ok(grant.clone());
    }
    let Grant::Hide(pattern) = grant else {
        let vetted = owner.commands(setup).vet(std::slice::from_ref(grant)).await?.pop();
        return vetted.ok_or_else(|| Error::failed("execfs did not vet the grant"))?;
    };
    let anchors = Anchors { home: &owner.hub.servers.home, cwd: &setup.place.cwd, root: setup.place.root() };
    anchors.vet(pattern, setup.copy_and_original().as_ref()).map(Grant::Hide).map_err(Error::invalid)
}

/// Resolves the rights that the session would have now, and records nothing in its journal.
pub async fn preview(hub: &Hub, session: &Session) -> (Setup, Result<Resolution>) {
    let mut setup = Setup::clone(&session.setup());
    let resolution = resolve(Owner::of(hub, session), &mut setup).await;
    if let Ok(resolution) = &resolution {
        project_servers::adopt(hub, session, &resolution.project, &resolution.trust).await;
    }
    (setup, resolution)
}

/// Returns the cached project, and loads it on first use. One that cannot be read adds nothing, and a turn says why.
pub async fn cached_project(hub: &Hub, session: &Session) -> Arc<Project> {
    let cached = session.project.lock().clone();
    match cached {
        Some(project) => project,
        None => preview(hub, session).await.1.map(|resolution| resolution.project).unwrap_or_default(),
    }
}

/// Brings the session's rights up to date. Whatever reads the project or runs a command for it comes after this.
pub async fn refresh(hub: &Hub, session: &Arc<Session>) -> Result<Resolution> {
    let alone = session.configuring.lock().await;
    session.require_trustworthy()?;
    let mut setup = Setup::clone(&session.setup());
    let resolution = resolve(Owner::of(hub, session), &mut setup).await;
    if setup != *session.setup() {
        record(hub, session, setup).await?;
    }
    drop(alone);
    let resolution = resolution?;
    report_missing_variables(session, &resolution.outline)?;
    project_servers::adopt(hub, session, &resolution.project, &resolution.trust).await;
    Ok(resolution)
}

/// Names in `chat` the variables that commands should get and do not, unless they have been named already.
fn report_missing_variables(session: &Session, Outline { missing, .. }: &Outline) -> Result<()> {
    let named = std::mem::replace(&mut *session.missing_variables.lock(), missing.clone());
    if missing.is_subset(&named) {
        return Ok(());
    }
    let names = Vec::from_iter(missing.iter().map(|name| text::escaped(name))).join(", ");
    session.record(&Event::notice(format!(
        "these variables have no value, so commands lack them: {names}. Values are kept only in memory. Set them and \
         run ollie --session with this session's id, or grant env NAME=VALUE"
    )))
}

/// Records `setup`, passes its rights down to the session's descendants, and tells their running commands. The caller
/// holds the session's `configuring` lock.
pub async fn record(hub: &Hub, session: &Arc<Session>, setup: Setup) -> Result<()> {
    let mut changed = Vec::new();
    let has_other_servers = views::servers(&setup.rights) != views::servers(&session.setup().rights);
    let mut first = Some(setup);
    for member in hub.registry.family(session) {
        let old = member.setup();
        let is_first = first.is_some();
        let mut new = first.take().unwrap_or_else(|| Setup::clone(&old));
        Owner::of(hub, &member).parent().inspect(|parent| new.rights.inherit(&parent.setup().rights));
        // New settings end the doubt about damaged ones, so only a write to the session itself may record them.
        if is_first || new != *old && member.require_trustworthy().is_ok() {
            let has_other_grants = new.rights.granted() != old.rights.granted();
            member.record(&Event::Configured(new.into()))?;
            changed.extend(has_other_grants.then_some(member));
        }
    }
    if has_other_servers {
        views::announce(&hub.servers).await;
    }
    changed.retain(|member| member.look(|state| state.is_working() || state.running().len() > 0));
    try_join_all(changed.iter().map(|member| announce(hub, member))).await?;
    // A power cut must not bring back rights that were taken away.
    session.sync().await
}

/// Tells execfs what the session's running commands may reach now.
async fn announce(hub: &Hub, session: &Session) -> Result<()> {
    sandbox::of_commands(hub, session)
        .rule(&Ruling { edition: sandbox::next_edition(), ..Ruling::default() })
        .await
}
