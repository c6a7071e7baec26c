//! What all sessions share.

use std::path::PathBuf;
use std::sync::Arc;

use ninep::Notes;
use settings::Settings;
use tokio::sync::mpsc;

use crate::live::Assignment;
use crate::registry::Registry;
use crate::servers::Servers;
use crate::transcripts::Transcripts;

pub struct Hub {
    pub servers: Servers,
    pub registry: Registry,
    pub transcripts: Transcripts,
    pub notes: Notes,
}

impl Hub {
    /// Loads the stored sessions. The receiver gets each piece of work that any session begins.
    pub fn open(
        settings: Settings,
        mount: Option<PathBuf>,
    ) -> anyhow::Result<(Arc<Self>, mpsc::UnboundedReceiver<Assignment>)> {
        let (runner, assignments) = mpsc::unbounded_channel();
        let notes = Notes::default();
        let registry = Registry::open(&settings, runner, &notes)?;
        let transcripts = Transcripts::open(&settings)?;
        Ok((
            Arc::new(Self { servers: Servers::new(settings, mount), registry, transcripts, notes }),
            assignments,
        ))
    }
}
