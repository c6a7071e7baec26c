//! Where a session's commands run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use config::Exec;
use job::{Rules, Site, Survey};
use ninep::Result;
use session::Setup;

use crate::hub::Hub;
use crate::live::Session;
use crate::servers::Servers;

/// Its tools' `$OLLIE`, if they have one.
pub fn view(servers: &Servers, session: &Session) -> Option<String> {
    let mount = servers.mount.as_ref().filter(|_| session.setup().config().exec == Exec::Local)?;
    Some(format!("{}/.view/{}", mount.display(), session.key))
}

/// A session's grants, as execfs takes them.
pub fn rules(hub: &Hub, session: &Session) -> Result<Rules> {
    static EDITION: AtomicI64 = AtomicI64::new(0);
    // It goes on rising when sessionfs restarts, and when the clock is set back.
    EDITION.fetch_max(jiff::Timestamp::now().as_microsecond(), Relaxed);
    Ok(Rules { grants: hub.grants(session)?, edition: EDITION.fetch_add(1, Relaxed) })
}

/// In a workspace, what a `PATH` names in the project is the copy's.
fn in_copy(list: &str, setup: &Setup) -> String {
    let moved = |dir: &str| {
        let below = setup.copied_from.iter().find_map(|root| Path::new(dir).strip_prefix(root).ok());
        below.map_or(dir.to_owned(), |below| setup.bound.root().join(below).display().to_string())
    };
    list.split(':').map(moved).collect::<Vec<_>>().join(":")
}

/// As in [`Site`].
pub fn workspace(setup: &Setup) -> Option<[PathBuf; 2]> {
    setup.copied_from.first().map(|original| [setup.bound.root().into(), original.clone()])
}

/// As of now.
pub fn site(hub: &Hub, session: &Session) -> Result<Site> {
    let setup = session.setup();
    let view = view(&hub.servers, session);
    let mut env = BTreeMap::from([("OLLIE_SESSION_ID".into(), session.name())]);
    env.extend(setup.config().path.as_ref().map(|path| ("PATH".into(), in_copy(path, &setup))));
    env.extend(view.clone().map(|view| ("OLLIE".into(), view)));
    let elders = session
        .parent
        .iter()
        .filter_map(|key| hub.registry.by_key(key))
        .flat_map(|it| hub.registry.lineage(&it));
    Ok(Site {
        owner: session.key.clone(),
        place: setup.place.clone(),
        profile: setup.config().sandbox.clone(),
        workspace: workspace(&setup),
        grants: view.into_iter().map(Into::into).collect(),
        env,
        rules: rules(hub, session)?,
        given: elders
            .map(|elder| elder.setup())
            .chain([setup.clone()])
            .map(|it| it.bound.cwd.clone())
            .collect(),
        ..Site::default()
    })
}

/// What its commands may do, the view apart: to look at that is to ask muxfs.
pub async fn survey(hub: &Hub, session: &Session) -> Result<Survey> {
    let site = Site { grants: Vec::new(), ..site(hub, session)? };
    hub.servers.execfs(&session.setup().config().exec).survey(&site).await
}
