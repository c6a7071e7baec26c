//! What is known of a job beside its output file: how far that has been read, and its terminal if it has one.

use std::sync::Arc;

use bytes::Bytes;
use job::{Control, Stdin, Window};
use ninep::{Error, Result};
use parking_lot::Mutex;
use rights::Rights;
use screen::{Line, Screen};
use tokio::sync::{Semaphore, watch};

/// The size of a terminal while no person has taken it over.
pub const WINDOW: Window = Window { rows: 40, columns: 160 };
/// The most keys in one write, which must fit in one 9P message.
const MAX_KEYS: usize = 32 << 10;

#[derive(Default)]
pub struct Console {
    pub terminal: Option<Terminal>,
    /// For a job with no terminal, how many bytes of its output `exchange` has given.
    pub given: Mutex<u64>,
    /// It is sent to at each piece of output, and holds whether the output has ended.
    pub changes: watch::Sender<bool>,
}

pub struct Terminal {
    pub screen: Mutex<Screen>,
    /// Text that a change of size has scrolled away, and that the output file lacks so far.
    pub scrolled: Mutex<String>,
    /// What agents have typed since their last Enter. A person's keys are never kept.
    pub line: Mutex<Line>,
    /// A person who has taken the terminal over holds its one permit.
    pub takeover: Arc<Semaphore>,
    /// Those with which the program was started, and which whoever types there can use.
    rights: Rights,
    job: Stdin,
}

impl Terminal {
    pub fn new(job: Stdin, rights: Rights) -> Self {
        let screen = Screen::new(WINDOW.rows, WINDOW.columns).into();
        let (scrolled, line) = Default::default();
        Self { screen, scrolled, line, takeover: Semaphore::new(1).into(), rights, job }
    }

    pub async fn press(&self, keys: &[u8]) -> Result<()> {
        for keys in keys.chunks(MAX_KEYS) {
            self.job.control(Control::Keys(Bytes::copy_from_slice(keys))).await?;
        }
        Ok(())
    }

    pub fn is_taken_over(&self) -> bool {
        self.takeover.available_permits() == 0
    }

    /// Fails unless an agent that has `rights` may type here now.
    pub fn admit_agent(&self, rights: &Rights) -> Result<()> {
        if self.is_taken_over() {
            return Err(Error::busy("the user has taken over this terminal; wait until they give it back"));
        }
        if !self.rights.is_within(rights) || self.rights.is_writable && !rights.is_writable {
            return Err(Error::denied("this job was started with rights that you lack now; start it again"));
        }
        Ok(())
    }
}

impl Console {
    pub fn terminal(&self) -> Result<&Terminal> {
        let none = || Error::invalid("this job has no terminal; only one that shell started with tty has");
        self.terminal.as_ref().ok_or_else(none)
    }

    /// Returns the terminal of a job that still runs.
    pub fn keyboard(&self) -> Result<&Terminal> {
        if self.has_ended() { Err(Error::invalid("this job has ended")) } else { self.terminal() }
    }

    pub fn has_ended(&self) -> bool {
        *self.changes.borrow()
    }

    pub async fn resize(&self, window: Window) -> Result<()> {
        let terminal = self.keyboard()?;
        let scrolled = terminal.screen.lock().resize(window.rows, window.columns);
        terminal.scrolled.lock().push_str(&scrolled);
        self.changes.send_modify(|_| ());
        terminal.job.control(Control::Size(window)).await
    }
}
