//! `/fg`: a job's terminal shown on the person's own, through the job's files `tty` and `ctl`.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use client::{Session, jobs};
use job::Window;
use ninep::{Access, Files, Handle, NodeRef};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::output::print;
use crate::tui::screen;

/// Ctrl-], which gives the terminal back.
const GIVE_BACK: u8 = 0x1d;
const BAR: &str = "Ctrl-] gives it back. ollie does not record hidden typing; the program can.";
pub const WARNING: &str = "ollie does not record what you type with echo off, but the program can, and may show it \
                           to the model.";

/// Switches to the alternate screen.
const ENTER: &str = "\x1b[?1049h\x1b[H\x1b[J";
/// Ends every mode that a drawing can set, and leaves the alternate screen.
const LEAVE: &str = "\x1b[m\x1b[0 q\x1b>\x1b[?1l\x1b[?2004l\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1005l\
                     \x1b[?1006l\x1b[?25h\x1b[?1049l";
/// The most bytes in one read of the drawings.
const CHUNK: usize = 32 << 10;
/// A pause of this length ends what the person was typing when the job ended.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Foreground {
    pub number: u32,
    dir: NodeRef,
}

impl Foreground {
    /// Finds the job that `argument` names. With none, that is the newest job that runs and has a screen.
    pub async fn find(session: &Session, argument: &str) -> Result<Self> {
        let number = match jobs::numbered(argument) {
            None if argument.is_empty() => newest(session).await?,
            Some(("", number)) => number,
            _ => bail!("/fg takes the number of a job; /jobs lists them"),
        };
        let dir = session.dir.at(&format!("proc/{number}")).await;
        Ok(Self {
            number,
            dir: dir.ok().with_context(|| format!("there is no job {number}; /jobs lists them"))?,
        })
    }

    /// Passes keys to the job and draws its screen, until the person gives it back or it ends. The terminal must be
    /// in raw mode. Returns the text that the job then shows, and its status.
    pub async fn run(&self) -> Result<(String, String)> {
        let tty = self.dir.open_at("tty", Access::BOTH).await?;
        let relayed = async {
            // A write of no keys takes the terminal, or says why that cannot be.
            tty.write(0, Default::default()).await?;
            let _alternate = AlternateScreen::enter()?;
            self.relay(&*tty).await
        };
        let relayed = relayed.await;
        tty.close().await?;
        relayed?;
        Ok(tokio::try_join!(self.dir.read("screen"), self.dir.read("status"))?)
    }

    async fn relay(&self, tty: &dyn Handle) -> Result<()> {
        let mut keyboard = Keyboard::open()?;
        let mut resized = signal(SignalKind::window_change())?;
        self.fit().await?;
        let display = async {
            let mut pending = Vec::new();
            while let piece = tty.read(0, CHUNK).await?
                && !piece.is_empty()
            {
                pending.extend_from_slice(&piece);
                // A large drawing comes in pieces, which may end inside a character or a control code.
                if let Ok(codes) = str::from_utf8(&pending) {
                    print(&format!("{codes}{}", if piece.len() < CHUNK { bar() } else { String::new() }))?;
                    pending.clear();
                }
            }
            anyhow::Ok(())
        };
        // Keys queue here, so that Ctrl-] works while the program is not reading.
        let (queue, mut queued) = mpsc::unbounded_channel::<Vec<u8>>();
        let typist = async {
            while let Some(keys) = queued.recv().await {
                // This fails once the job has closed its terminal, and the display then ends with the job.
                tty.write(0, keys.into()).await.ok();
            }
        };
        tokio::pin!(display, typist);
        let mut is_in_line = false;
        loop {
            tokio::select! {
                keys = keyboard.read() => {
                    let keys = keys?;
                    let end = keys.iter().position(|&key| key == GIVE_BACK);
                    is_in_line = keys.last().is_some_and(|key| !key.is_ascii_control());
                    queue.send(keys[..end.unwrap_or(keys.len())].to_vec())?;
                    if end.is_some() {
                        drop(queue);
                        timeout(PAUSE, typist).await.ok();
                        return Ok(());
                    }
                }
                () = &mut typist => {}
                // This fails only if the job has just ended.
                _ = resized.recv() => drop(self.fit().await),
                shown = &mut display => {
                    if is_in_line {
                        keyboard.discard_line().await;
                    }
                    return shown;
                }
            }
        }
    }

    /// Gives the job the whole window but for the row of the bar.
    async fn fit(&self) -> Result<()> {
        let (columns, rows) = screen::size();
        let [rows, columns] = [rows - 1, columns + 1]
            .map(|length| length.clamp(Window::SMALLEST.into(), Window::LARGEST.into()));
        Ok(self.dir.write("ctl", format!("size {rows} {columns}")).await?)
    }
}

async fn newest(session: &Session) -> Result<u32> {
    let jobs = session.dir.at("proc").await?.list().await?;
    let mut numbers = Vec::from_iter(jobs.iter().filter_map(|job| job.name.parse::<u32>().ok()));
    numbers.sort();
    for number in numbers.into_iter().rev() {
        let dir = session.dir.at(&format!("proc/{number}")).await?;
        if dir.read("status").await? == "running\n" && !dir.read("screen").await?.is_empty() {
            return Ok(number);
        }
    }
    bail!("no job shows a terminal; /jobs lists the jobs, and /fg N takes one")
}

/// Returns the control codes that draw the last row, and leave the cursor where it was.
fn bar() -> String {
    let (columns, rows) = screen::size();
    format!("\x1b7\x1b[{rows};1H\x1b[0;7m{BAR:columns$.columns$}\x1b8")
}

struct AlternateScreen;

impl AlternateScreen {
    fn enter() -> io::Result<Self> {
        print(ENTER).map(|()| Self)
    }
}

impl Drop for AlternateScreen {
    fn drop(&mut self) {
        // A terminal that is gone needs no restoring.
        print(LEAVE).ok();
    }
}

/// The person's terminal, opened anew so that a read of it can be given up.
struct Keyboard(pipe::Receiver);

impl Keyboard {
    fn open() -> io::Result<Self> {
        let terminal = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty")?;
        pipe::Receiver::from_file_unchecked(terminal).map(Self)
    }

    async fn read(&mut self) -> Result<Vec<u8>> {
        let mut keys = [0; 1024];
        let count = self.0.read(&mut keys).await?;
        ensure!(count > 0, "the terminal is gone");
        Ok(keys[..count].to_vec())
    }

    /// Drops the rest of a line. It may be a password, which must not become a prompt because its program gave up.
    async fn discard_line(&mut self) {
        let (_, rows) = screen::size();
        print(&format!("\x1b[{rows};1H\x1b[0;7m\x1b[KThe job has ended. Enter goes back.")).ok();
        while let Ok(Ok(keys)) = timeout(PAUSE, self.read()).await
            && !keys.iter().any(|key| [b'\r', b'\n', GIVE_BACK].contains(key))
        {}
    }
}
