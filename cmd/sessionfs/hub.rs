//! What all sessions share.

use std::path::PathBuf;
use std::sync::Arc;

use ninep::Notes;
use rights::Grant;
use session::Setup;
use settings::Settings;
use tokio::sync::mpsc;

use crate::live::{Assignment, Session};
use crate::projects::Projects;
use crate::registry::Registry;
use crate::servers::Servers;
use crate::transcripts::Transcripts;

pub struct Hub {
    pub servers: Servers,
    pub registry: Registry,
    pub transcripts: Transcripts,
    pub projects: Projects,
    pub notes: Arc<Notes>,
    /// Held from the planning of a merge to its end, so that the next one plans on its result.
    pub merging: tokio::sync::Mutex<()>,
}

impl Hub {
    /// Loads the stored sessions. The receiver gets each piece of work that any session begins.
    pub fn open(
        settings: Settings,
        mount: Option<PathBuf>,
    ) -> anyhow::Result<(Arc<Self>, mpsc::UnboundedReceiver<Assignment>)> {
        let (runner, assignments) = mpsc::unbounded_channel();
        let notes = Arc::new(Notes::default());
        let registry = Registry::open(&settings, runner, notes.clone())?;
        let transcripts = Transcripts::open(&settings)?;
        Ok((
            Arc::new(Self {
                projects: Projects::open(&settings),
                servers: Servers::new(settings, mount),
                registry,
                transcripts,
                notes,
                merging: Default::default(),
            }),
            assignments,
        ))
    }

    /// All of a session's extra rights, as of now.
    pub fn grants(&self, session: &Session) -> ninep::Result<Vec<Grant>> {
        self.grants_with(session, &session.setup())
    }

    /// The same for the session `key`, which may not exist yet.
    pub fn grants_of(&self, key: &str, setup: &Setup) -> ninep::Result<Vec<Grant>> {
        match self.registry.by_key(key) {
            Some(session) => self.grants_with(&session, setup),
            None => Ok(setup.grants.resolve(&self.projects.remembered(setup.project())?, setup.writable)),
        }
    }

    /// The same, if it had this setup.
    pub fn grants_with(&self, session: &Session, setup: &Setup) -> ninep::Result<Vec<Grant>> {
        Ok(setup.grants.resolve(&self.inherited(session, setup)?, setup.writable))
    }

    /// Those that come from its parent, or else from its project.
    pub fn inherited(&self, session: &Session, setup: &Setup) -> ninep::Result<Vec<Grant>> {
        Ok(match session.parent.as_ref().and_then(|key| self.registry.by_key(key)) {
            Some(parent) => self.grants(&parent)?,
            None => {
                let brought = session.project.lock().as_ref().map(|it| it.grants.clone());
                [self.projects.remembered(setup.project())?, brought.unwrap_or_default()].concat()
            }
        })
    }
}
