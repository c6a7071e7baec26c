//! What a bind script's words mean on this machine.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use namespace::Host;
use ninep::{Error, Link, NodeRef, Result};
use parking_lot::Mutex;
use settings::Settings;

const MAX_SCRIPT: usize = 1 << 20;

/// Holds one connection to each server, however often and in whatever names it is mounted.
pub struct Machine {
    pub settings: Settings,
    links: Mutex<HashMap<PathBuf, Arc<Link>>>,
}

impl Machine {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), links: Mutex::default() }
    }

    /// The directory `aname` of `server`, as `uname` sees it.
    pub fn attach_as(&self, server: &str, uname: &str, aname: &str) -> NodeRef {
        let mut links = self.links.lock();
        links.entry(self.settings.socket(server)).or_insert_with_key(|at| Link::unix(at)).attach(uname, aname)
    }
}

impl Host for Machine {
    fn attach(&self, server: &str, aname: &str) -> NodeRef {
        self.attach_as(server, self.settings.get("USER").unwrap_or("none"), aname)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.settings.get(name).map(str::to_owned)
    }

    fn read(&self, script: &Path) -> Result<String> {
        let mut bytes = Vec::new();
        File::open(script)?.take(MAX_SCRIPT as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_SCRIPT {
            return Err(Error::too_large(format!("a script holds {MAX_SCRIPT} bytes")));
        }
        Ok(text::typed(&bytes))
    }
}
