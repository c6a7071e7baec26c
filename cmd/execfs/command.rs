//! One command, from its job to its exit status.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use enclosure::{Kind, Plan, Report, Streams, in_memory};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use job::{Grant, Job, Output};
use ninep::{Error, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::sync::mpsc;

use crate::breach;
use crate::enclosures::Occupied;
use crate::machine::Machine;
use crate::script::Invocation;
use crate::site::Setting;

/// A test's server comes and goes. One that lasts this long is worth a person's notice.
const LASTING: Duration = Duration::from_secs(1);
/// The most ports that one command is noted for.
const MAX_NOTES: usize = 8;
const KILLED: i32 = 128 + libc::SIGKILL;

/// The exit code, once the command and all that it started are gone, or why it never started.
pub type Exit = Shared<BoxFuture<'static, Result<i32>>>;

pub struct Command {
    /// Only an interactive job has one.
    pub stdin: Option<pipe::Sender>,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    /// What execfs has to say, and to ask.
    pub notes: mpsc::Receiver<Output>,
    pub exit: Exit,
    /// Dropping this, or dying, tells the warden to kill the command. A byte has it send SIGTERM.
    pub lifeline: OwnedWriteHalf,
}

impl Command {
    pub async fn start(machine: &Arc<Machine>, job: Arc<Job>) -> Result<Self> {
        let planned = {
            let machine = machine.clone();
            let job = job.clone();
            service::blocking(move || plan(&machine, &job))
        };
        let Planned { plan, script, owner, kind, gates, profile } = planned.await?;
        let (stdin, feed) = match job.stdin.as_str() {
            _ if job.interactive => io::pipe().and_then(|(read, write)| {
                Ok((read.into(), Some(pipe::Sender::from_owned_fd(write.into())?)))
            })?,
            "" => (File::open("/dev/null")?.into(), None),
            text => (in_memory(text)?, None),
        };
        let (stdout, out) = output()?;
        let (stderr, err) = output()?;
        let occupied = machine.enclosures.enter(&owner, kind)?;
        let (noter, notes) = mpsc::channel(2 * MAX_NOTES);
        if let Some(of_profile) = gates {
            occupied.gates.set_profile(of_profile);
            occupied.gates.set_rules(&job.site.rules);
            occupied
                .open_gates()
                .await
                .into_iter()
                .for_each(|fault| drop(noter.try_send(Output::Note(fault))));
            if job.answers {
                occupied.gates.add_asker(&noter);
            }
        }
        let control =
            occupied.enclosure.run(&plan, Streams { stdin, stdout: out, stderr: err, script }).await;
        let (reports, lifeline) =
            control.map_err(|error| Error::from(error).about("the enclosure is gone"))?.into_split();
        // A task, so that the enclosure is let go even if nobody reads.
        let followed = tokio::spawn(async move {
            let ended = follow(reports, &plan.program, &profile, &occupied, noter).await;
            tokio::spawn(occupied.leave());
            ended
        });
        let exit = followed.map(|ended| ended.map_err(Error::failed)?).boxed().shared();
        Ok(Self { stdin: feed, stdout, stderr, notes, exit, lifeline })
    }
}

struct Planned {
    plan: Plan,
    script: OwnedFd,
    /// Of its enclosure.
    owner: String,
    kind: Kind,
    /// What its profile opens, unless it has no use for gates.
    gates: Option<Vec<Grant>>,
    /// Its name.
    profile: String,
}

fn plan(machine: &Machine, job: &Job) -> Result<Planned> {
    let setting = Setting::new(machine, &job.site)?;
    let Invocation { program, name, args, script } = Invocation::of(job, &machine.tool)?;
    let (owner, kind) = setting.enclosure();
    let gates = setting
        .bounds
        .as_ref()
        .filter(|it| it.has_gates(machine))
        .map(|it| it.extras.iter().filter(|it| !job.site.rules.grants.contains(it)).cloned().collect());
    let profile = setting.name.to_owned();
    let mut env = setting.env.clone();
    let confinement = setting.into_confinement(&mut env)?;
    let plan = Plan {
        program,
        name,
        args,
        env,
        cwd: job.site.place.cwd.clone(),
        file_limit: machine.file_limit,
        confinement,
    };
    Ok(Planned { plan, script, owner, kind, gates, profile })
}

/// Our end of a pipe, and the command's.
fn output() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (read, write) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(read.into())?, write.into()))
}

async fn follow(
    reports: OwnedReadHalf,
    program: &str,
    profile: &str,
    occupied: &Arc<Occupied>,
    noter: mpsc::Sender<Output>,
) -> Result<i32> {
    let mut reports = BufReader::new(reports).lines();
    let mut waits = tokio::task::JoinSet::new();
    let mut noted = 0;
    loop {
        let line = tokio::select! {
            line = reports.next_line() => line.ok().flatten(),
            Some(Ok(number)) = waits.join_next() => {
                if let Some(Ok(url)) = occupied.port(number).filter(|_| noted < MAX_NOTES).map(|port| occupied.url(port)) {
                    noted += 1;
                    noter.try_send(Output::Note(format!("port {number} is open at {url}"))).ok();
                }
                continue;
            }
        };
        match line.and_then(|line| serde_json::from_str(&line).ok()) {
            Some(Report::Listening(number)) => {
                drop(waits.spawn(tokio::time::sleep(LASTING).map(move |()| number)))
            }
            Some(Report::Over(limit)) => {
                let text = breach::explain(limit, profile);
                noter.try_send(Output::Stderr(format!("\n{text}\n").into())).ok();
                noter.try_send(Output::Note(text)).ok();
            }
            Some(Report::Exit(code)) => return Ok(code),
            Some(Report::Failed { errno: None, cause }) => return Err(Error::failed(cause)),
            Some(Report::Failed { errno: Some(libc::E2BIG), .. }) => {
                return Err(Error::too_large(
                    "Linux takes at most 128 KB in one argument; use a file or stdin",
                ));
            }
            Some(Report::Failed { errno: Some(errno), .. }) => {
                return Err(Error::new(errno, format!("cannot run {:?}", text::abridged(program, 200))));
            }
            // The warden was killed, and its holder kills the rest.
            None => return Ok(KILLED),
        }
    }
}
