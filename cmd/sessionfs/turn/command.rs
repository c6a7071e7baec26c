//! One command in a session's sandbox, run to its end or to its time limit.

use std::collections::BTreeMap;
use std::time::Duration;

use job::{Exec, Job, Output, Running, Site};
use ninep::Result;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use crate::procs::{KILLED, Spool};
use crate::session::Session;

/// How much of the start of the output is kept.
const HEAD: usize = 1 << 20;
/// How long to wait for word that a killed command is gone, which a hung link never brings.
const LAST_WORD: Duration = Duration::from_secs(2);

/// Its tools' `$OLLIE`, if they have one.
pub fn view(session: &Session) -> Option<String> {
    let mount = session.hub.mount.as_ref().filter(|_| session.setup().get("exec").is_empty())?;
    Some(format!("{}/.view/{}", mount.display(), session.key))
}

/// Where its commands run, as of now.
pub fn site(session: &Session) -> Site {
    let (setup, view) = (session.setup(), view(session));
    let mut env = BTreeMap::from([("OLLIE_SESSION_ID".into(), session.name())]);
    env.extend(setup.cfg.get("path").map(|path| ("PATH".into(), path.clone())));
    env.extend(view.clone().map(|view| ("OLLIE".into(), view)));
    let (place, profile) = (setup.place.clone(), setup.get("sandbox").into());
    Site {
        owner: session.key.clone(),
        place,
        profile,
        grants: view.into_iter().map(Into::into).collect(),
        checkpoints: false,
        env,
    }
}

pub async fn kill(running: Running) {
    timeout(LAST_WORD, running.kill()).await.ok();
}

pub struct Finished {
    /// Both of its outputs, as they came.
    pub output: Vec<u8>,
    pub code: i32,
    /// What went wrong, if anything did.
    pub trouble: Option<String>,
}

/// Runs commands, and keeps those whose wait was dropped so that their end can be awaited.
#[derive(Default)]
pub struct Runner(Mutex<Vec<Running>>);

struct Leash<'a>(Option<Running>, &'a Runner);

impl Drop for Leash<'_> {
    fn drop(&mut self) {
        self.1.0.lock().extend(self.0.take());
    }
}

impl Runner {
    pub async fn run(&self, session: &Session, job: &Job, limit: Duration) -> Result<Finished> {
        self.run_on(&session.hub.exec(session.setup().get("exec")), job, limit).await
    }

    pub async fn run_on(&self, exec: &Exec, job: &Job, limit: Duration) -> Result<Finished> {
        let (deadline, mut leash) = (Instant::now() + limit, Leash(None, self));
        let running = leash.0.insert(exec.run(job).await?);
        let (mut spool, mut output) = (Spool::new(HEAD), Vec::new());
        let (code, trouble) = loop {
            match timeout_at(deadline, running.next()).await {
                Ok(Ok(Output::Stdout(data) | Output::Stderr(data))) if Instant::now() < deadline => {
                    output.extend_from_slice(spool.push(&data));
                }
                Ok(Ok(Output::Exit(code))) => break (code, (code != 0).then(|| format!("exit {code}"))),
                Ok(Err(error)) => break (KILLED, Some(super::describe(&error))),
                _ => break (KILLED, Some(format!("timed out after {} s", limit.as_secs()))),
            }
        };
        if let Some(running) = leash.0.take().filter(|_| code == KILLED) {
            kill(running).await;
        }
        output.extend(spool.finish());
        Ok(Finished { output, code, trouble })
    }

    /// Returns once every command that was cut short is gone.
    pub async fn tidy(self) {
        futures_util::future::join_all(self.0.into_inner().into_iter().map(kill)).await;
    }
}
