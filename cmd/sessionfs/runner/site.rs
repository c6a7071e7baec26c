//! Where a session's commands run.

use std::collections::BTreeMap;

use config::Exec;
use job::{Site, Survey};

use crate::live::Session;
use crate::servers::Servers;

/// Its tools' `$OLLIE`, if they have one.
pub fn view(servers: &Servers, session: &Session) -> Option<String> {
    let mount = servers.mount.as_ref().filter(|_| session.setup().config().exec == Exec::Local)?;
    Some(format!("{}/.view/{}", mount.display(), session.key))
}

/// As of now.
pub fn site(servers: &Servers, session: &Session) -> Site {
    let setup = session.setup();
    let view = view(servers, session);
    let mut env = BTreeMap::from([("OLLIE_SESSION_ID".into(), session.name())]);
    env.extend(setup.config().path.clone().map(|path| ("PATH".into(), path)));
    env.extend(view.clone().map(|view| ("OLLIE".into(), view)));
    Site {
        owner: session.key.clone(),
        place: setup.place.clone(),
        profile: setup.config().sandbox.clone(),
        grants: view.into_iter().map(Into::into).collect(),
        checkpoints: false,
        env,
    }
}

/// What its commands may do, the view apart: to look at that is to ask muxfs.
pub async fn survey(servers: &Servers, session: &Session) -> ninep::Result<Survey> {
    let site = Site { grants: Vec::new(), ..site(servers, session) };
    servers.execfs(&session.setup().config().exec).survey(&site).await
}
