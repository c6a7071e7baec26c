//! Starting the servers on a person's behalf.

use anyhow::Result;
use client::servers;
use ninep::NodeRef;
use settings::Settings;

use crate::output::note;

/// The root of the namespace, which is started if need be.
pub fn reach(settings: &Settings) -> Result<NodeRef> {
    if let Some(cause) = servers::start(settings)? {
        note(&format!("running without a mount, so tools have no $OLLIE: {cause}"));
    }
    Ok(servers::root(settings))
}
