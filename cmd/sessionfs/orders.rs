//! Where a session's orders to `ollie-tool checkpoint` go.

use std::path::PathBuf;

use config::Exec;
use job::{Place, Rules, Site};
use ninep::{Flow, Result};
use session::{Checkpoint, Setup};
use store::order::{Order, Report};

use crate::hub::Hub;
use crate::live::Session;
use crate::site;

/// Whose records an order is about, and in which directory.
pub struct Target {
    pub site: Site,
    exec: Exec,
}

impl Target {
    /// For the session `key`, which may not exist yet.
    pub fn new(hub: &Hub, key: &str, setup: &Setup, place: &Place) -> Result<Self> {
        let grants = hub.grants_of(key, setup)?;
        // The agent's directory may lie as far below the top here as it does there.
        let below = setup.bound.cwd.strip_prefix(setup.bound.root()).unwrap_or("".as_ref());
        let site = Site {
            owner: key.into(),
            place: place.clone(),
            profile: setup.config().sandbox.clone(),
            checkpoints: true,
            project: Some(setup.project().into()),
            workspace: site::workspace(setup),
            rules: Rules { grants, edition: 0 },
            given: vec![place.cwd.join(below), place.cwd.clone()],
            ..Site::default()
        };
        Ok(Self { site, exec: setup.config().exec.clone() })
    }

    pub fn of(hub: &Hub, session: &Session, checkpoint: &Checkpoint) -> Result<Self> {
        let Self { site, .. } = Self::new(hub, &session.key, &session.setup(), &checkpoint.place)?;
        Ok(Self {
            site: Site { project: Some(checkpoint.project().into()), ..site },
            exec: checkpoint.exec.clone(),
        })
    }

    /// With the right to write `dir` too.
    pub fn with(mut self, dir: PathBuf) -> Self {
        self.site.grants.push(dir);
        self
    }

    pub async fn order(&self, hub: &Hub, order: Order) -> Result<Report> {
        hub.servers.execfs(&self.exec).order(&self.site, order).await
    }

    pub async fn rest(&self, hub: &Hub) -> Result<Flow> {
        hub.servers.execfs(&self.exec).rest(&self.site).await
    }
}
