//! The requests that wait for a person, and the log of what became of each.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use ninep::{Error, Result};
use settings::Settings;
use tokio::sync::{SetOnce, watch};

const MAX_PENDING: usize = 32;
/// 62 random bits: unlike a counter, they need no file to outlive a restart, and a typo names nothing.
const ID_LENGTH: usize = 12;

#[derive(Clone)]
pub enum Verdict {
    Approved,
    /// With the reason, which may be empty.
    Denied(String),
    Expired,
    Withdrawn,
}

/// A request as a person sees it, every field already [`shown`].
pub struct Case {
    pub id: String,
    /// Its place in the order of arrival.
    pub number: u64,
    pub session: String,
    pub cwd: String,
    pub command: String,
    pub verdict: SetOnce<Verdict>,
}

impl Case {
    pub fn line(&self) -> String {
        format!("{}\t{}\t{}\t{}\n", self.id, self.session, self.cwd, self.command)
    }
}

pub struct Desk {
    pub settings: Settings,
    pub patience: Duration,
    pub pending: watch::Sender<Vec<Arc<Case>>>,
    pub log_path: PathBuf,
    log: File,
    arrivals: AtomicU64,
}

impl Desk {
    pub fn open(settings: Settings) -> anyhow::Result<Self> {
        let dir = settings.state_dir().join("elevate");
        settings::make_private_dir(&dir)?;
        let log_path = dir.join("log");
        let log = OpenOptions::new().append(true).create(true).mode(0o600).open(&log_path);
        let log = log.with_context(|| format!("cannot open {}", log_path.display()))?;
        let patience = settings.elevate_wait()?;
        let pending = watch::Sender::default();
        Ok(Self { settings, patience, pending, log_path, log, arrivals: AtomicU64::new(1) })
    }

    pub fn admit(&self, session: &str, cwd: &str, command: &str) -> Result<Arc<Case>> {
        if self.pending.borrow().len() >= MAX_PENDING {
            return Err(Error::busy(format!("{MAX_PENDING} requests are waiting already")));
        }
        let case = Arc::new(Case {
            id: (0..ID_LENGTH).map(|_| fastrand::digit(36)).collect(),
            number: self.arrivals.fetch_add(1, Ordering::Relaxed),
            session: shown(session),
            cwd: shown(cwd),
            command: shown(command),
            verdict: SetOnce::new(),
        });
        self.record(&case, "asked", &format!("{}\t{}\t{}", case.session, case.cwd, case.command))?;
        self.pending.send_modify(|pending| pending.push(case.clone()));
        Ok(case)
    }

    pub fn find(&self, id: &str) -> Result<Arc<Case>> {
        let found = self.pending.borrow().iter().find(|case| case.id.eq_ignore_ascii_case(id)).cloned();
        found.ok_or_else(|| Error::not_found(format!("no request {:?} is waiting", text::abridged(id, 80))))
    }

    /// The first verdict stands. `by` says where it came from. An approval that cannot be logged is a denial.
    pub fn decide(&self, case: &Case, verdict: Verdict, by: &str) {
        if case.verdict.initialized() {
            return;
        }
        let logged = match &verdict {
            Verdict::Approved => self.record(case, "approved", by),
            Verdict::Denied(reason) => self.record(case, "denied", &format!("{by}\t{}", shown(reason))),
            Verdict::Expired => self.record(case, "expired", by),
            Verdict::Withdrawn => self.record(case, "withdrawn", by),
        };
        case.verdict.set(logged.map_or_else(|error| Verdict::Denied(error.to_string()), |()| verdict)).ok();
        self.pending.send_modify(|pending| pending.retain(|other| other.id != case.id));
    }

    pub fn record(&self, case: &Case, event: &str, detail: &str) -> Result<()> {
        let line = format!("{:.0}\t{}\t{event}\t{detail}\n", jiff::Timestamp::now(), case.id);
        (&self.log).write_all(line.as_bytes()).map_err(|error| Error::from(error).about("elevate/log"))
    }
}

/// `text` on one line. This goes beyond `text::escaped`, to combining marks and odd spaces, because here a
/// character that passes unseen matters more than one that reads badly.
fn shown(text: &str) -> String {
    let blank = |c| matches!(c, '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}');
    let spell = |c: char| match c {
        '"' | '\'' => c.to_string(),
        _ if blank(c) => c.escape_unicode().to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(spell).collect()
}
