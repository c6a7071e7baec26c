//! Commands that have a directory under `proc/`: detached ones, and those whose output was too long
//! to show whole.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;

use agent::Event;
use job::{Output, Running};
use ninep::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::session::Session;

/// The exit code of a command that was killed or lost.
pub const KILLED: i32 = 137;
const MAX_RUNNING: usize = 16;
/// How much of the start of a detached command's output is kept, and how much of any command's end.
const HEAD: usize = 8 << 20;
const TAIL: usize = 64 << 10;

/// Bounds a command's output to its head and its tail.
pub struct Spool {
    room: usize,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Spool {
    pub fn new(head: usize) -> Self {
        Self { room: head, tail: VecDeque::new(), dropped: 0 }
    }

    /// Gives back the part of `data` that belongs to the head.
    pub fn push<'a>(&mut self, data: &'a [u8]) -> &'a [u8] {
        let (head, rest) = data.split_at(self.room.min(data.len()));
        self.room -= head.len();
        self.tail.extend(rest);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(TAIL)).len();
        head
    }

    /// What follows the head.
    pub fn finish(self) -> Vec<u8> {
        let gap =
            if self.dropped > 0 { format!("\n[{} bytes not kept]\n", self.dropped) } else { String::new() };
        gap.bytes().chain(self.tail).collect()
    }
}

pub fn output_name(number: u32) -> String {
    format!("out.{number}")
}

/// Gives a command its number, and the file for its output.
fn enrol(session: &Session, command: &str) -> Result<(u32, File)> {
    let mut inner = session.lock();
    let number = inner.store.summary.procs.last().map_or(1, |last| last.number + 1);
    let file = File::create(inner.store.dir.join(output_name(number)))?;
    inner.record(&Event::Spawned { number, command: command.to_owned() })?;
    Ok((number, file))
}

/// Also deletes the output of the command that this one pushes out of `proc/`.
fn conclude(session: &Session, number: u32, code: i32) -> Result<()> {
    let mut inner = session.lock();
    let before = inner.store.summary.procs.clone();
    inner.running.remove(&number);
    inner.record(&Event::Exited { number, code })?;
    for gone in before.iter().filter(|old| inner.store.summary.procs.iter().all(|it| it.number != old.number))
    {
        fs::remove_file(inner.store.dir.join(output_name(gone.number)))?;
    }
    Ok(())
}

/// Keeps the output of a command that has ended, and gives its number.
pub fn keep(session: &Session, command: &str, output: &[u8], code: i32) -> Result<u32> {
    let (number, mut file) = enrol(session, command)?;
    conclude(session, number, code)?;
    file.write_all(output)?;
    Ok(number)
}

pub fn may_detach(session: &Session) -> Result<()> {
    if session.lock().running.len() >= MAX_RUNNING {
        return Err(Error::busy(format!("{MAX_RUNNING} detached commands are running; kill one first")));
    }
    Ok(())
}

/// Lets a command run on until it ends or is killed, and gives its number.
pub fn detach(session: &Arc<Session>, command: &str, running: Running) -> Result<u32> {
    let (number, file) = enrol(session, command)?;
    let (session, kill) = (session.clone(), CancellationToken::new());
    session.lock().running.insert(number, kill.clone());
    tokio::spawn(async move { conclude(&session, number, watch(running, file, kill).await) });
    Ok(number)
}

/// A full disk loses output, and leaves the command running.
async fn watch(mut running: Running, mut file: File, kill: CancellationToken) -> i32 {
    let mut spool = Spool::new(HEAD);
    let code = loop {
        match kill.run_until_cancelled(running.next()).await {
            Some(Ok(Output::Stdout(data) | Output::Stderr(data))) => drop(file.write_all(spool.push(&data))),
            Some(Ok(Output::Exit(code))) => break code,
            Some(Err(error)) => {
                file.write_all(spool.push(format!("{error}\n").as_bytes())).ok();
                break KILLED;
            }
            None => {
                crate::turn::kill(running).await;
                break KILLED;
            }
        }
    };
    file.write_all(&spool.finish()).ok();
    code
}

/// What the command numbered `number` was.
pub fn command(session: &Session, number: u32) -> Result<String> {
    let inner = session.lock();
    let proc = inner.store.summary.procs.iter().find(|it| it.number == number);
    match proc.map(|it| inner.store.event_at(it.spawned)).transpose()? {
        Some(Event::Spawned { command, .. }) => Ok(command),
        _ => Err(Error::not_found(number)),
    }
}
