//! One command, from its job to its exit status.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use enclosure::{Kind, Plan, Report, Streams, in_memory};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture, Shared};
use job::projectfs::{MASKS, Masks};
use job::{Job, Output, Rules, json};
use ninep::{Error, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::sync::mpsc;

use crate::bounds::{Bounds, Mode};
use crate::breach;
use crate::confinement::Gathered;
use crate::enclosures::Occupied;
use crate::git_watch::Watch;
use crate::handle::Handle;
use crate::late_masks::LateMasks;
use crate::resolved::Resolved;
use crate::script::Invocation;
use crate::terminal::{self, Keyboard};

/// How long a command waits to learn whether the mount answers.
const MOUNT_WAIT: Duration = Duration::from_secs(2);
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
    /// Only a job with a terminal has one. All its output comes on `stdout`.
    pub keyboard: Option<Keyboard>,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    /// What execfs has to say, and to ask.
    pub notes: mpsc::Receiver<Output>,
    pub exit: Exit,
    /// Dropping this, or dying, tells the warden to kill the command, with SIGTERM first.
    pub lifeline: OwnedWriteHalf,
}

impl Command {
    pub async fn start(handle: &Arc<Handle>, job: Arc<Job>) -> Result<Self> {
        let spec = &handle.spec;
        let (invocation, script) = Invocation::of(&job)?;
        let (view, found) = tokio::join!(live_view(handle), resolve(handle));
        let (resolved, mut masks) = found?;
        let plan = {
            let (handle, resolved, job) = (handle.clone(), resolved.clone(), job.clone());
            service::blocking(move || {
                let Handle { machine, spec, overlays, .. } = &*handle;
                let (overlays, faults) =
                    overlays.lend(machine, spec, resolved.bounds.as_ref(), &mut masks)?;
                let late_masks = LateMasks::new(&handle, &resolved, &masks);
                let gathered = Gathered { view, masks, overlays };
                let mut plan = crate::plan::plan(machine, spec, &resolved, &job, invocation, gathered)?;
                let roots = crate::plan::prepare_for_logins(machine, &resolved, &mut plan.env);
                let trust = roots.map(|roots| machine.trusts.install(&roots)).transpose();
                let trust =
                    trust.map_err(|error| Error::failed(error).about(machine.trusts.dir.display()))?;
                let watch = watch_git(&handle, &resolved, &job, &plan);
                Ok((plan, trust, faults, watch, late_masks))
            })
        };
        let (plan, trust, faults, watch, late_masks) = plan.await?;
        let mut terminal_socket = None;
        let (stdin, feed) = match job.stdin.as_str() {
            _ if job.terminal.is_some() => {
                let (ours, theirs) = job::handover::pair()?;
                terminal_socket = Some(ours);
                (theirs, None)
            }
            _ if job.interactive => io::pipe().and_then(|(read, write)| {
                Ok((read.into(), Some(pipe::Sender::from_owned_fd(write.into())?)))
            })?,
            "" => (File::open("/dev/null")?.into(), None),
            text => (in_memory(text)?, None),
        };
        let (mut stdout, out) = output()?;
        let (stderr, err) = output()?;
        // Commands that need no enclosure of their own share one.
        let kind = resolved.bounds.as_ref().and_then(Bounds::enclosure);
        let occupied =
            handle.enter(if kind.is_some() { &spec.owner } else { "" }, kind.unwrap_or(Kind::Bare))?;
        let (noter, notes) = mpsc::channel(2 * MAX_NOTES + faults.len());
        faults.into_iter().for_each(|fault| drop(noter.try_send(Output::Note(fault))));
        if let Some(trust) = trust {
            occupied.gates.proxy.set_trust(trust);
            let of_profile = resolved.profile.extras.iter().filter(|grant| !spec.grants.contains(grant));
            occupied.gates.set_profile(of_profile.cloned().collect());
            occupied.gates.set_rules(&Rules { grants: spec.grants.clone(), edition: job.edition });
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
        let (control, masker) = control.map_err(|error| Error::from(error).about("the enclosure is gone"))?;
        let (reports, lifeline) = control.into_split();
        // A task, so that the enclosure is let go even if nobody reads.
        let followed = tokio::spawn(async move {
            let note = |text| drop(noter.try_send(Output::Note(text)));
            let masking =
                OptionFuture::from(late_masks.map(|late| late.keep_up(&occupied.enclosure, masker, note)));
            let ended = tokio::select! {
                ended = follow(reports, &plan.program, &resolved.name, &occupied, &noter) => ended,
                Some(never) = masking => match never {},
            };
            if let Some(watch) = watch {
                finish_watch(watch, matches!(ended, Ok(KILLED)), &occupied, &noter).await;
            }
            occupied.publish();
            tokio::spawn(occupied.leave());
            ended
        });
        let exit = followed.map(|ended| ended.map_err(Error::failed)?).boxed().shared();
        let mut keyboard = None;
        if let Some(socket) = terminal_socket {
            let Ok(near) = enclosure::receive_terminal(socket).await else {
                drop(lifeline);
                return Err(exit.await.err().unwrap_or_else(|| Error::failed("cannot make a terminal")));
            };
            let (keys, display) = terminal::split(near)?;
            (keyboard, stdout) = (Some(keys), display);
        }
        Ok(Self { stdin: feed, keyboard, stdout, stderr, notes, exit, lifeline })
    }
}

/// Returns the sandbox as it is now, and the mounts that hide what it hides.
async fn resolve(handle: &Arc<Handle>) -> Result<(Arc<Resolved>, Masks)> {
    let resolved = handle.resolved(|_, resolved| Ok(resolved.clone())).await?;
    let masks = match resolved.cannot_hide() {
        // A person has seen an elevated command, and approved it.
        _ if resolved.hidden.is_empty() || handle.machine.serves_elevated => Masks::default(),
        Some(_) if resolved.strictly_hidden.is_empty() => Masks::default(),
        Some(cause) => return Err(Error::new(libc::EOPNOTSUPP, cause)),
        None => json::parse(&handle.projectfs(MASKS).await?.files.read(MASKS).await?)?,
    };
    Ok((resolved, masks))
}

/// Returns the sandbox's view, unless it is missing or the mount has hung. The command then runs without it.
async fn live_view(handle: &Handle) -> Option<PathBuf> {
    let view = handle.spec.view.clone()?;
    let probe = tokio::task::spawn_blocking(move || view.exists().then_some(view));
    tokio::time::timeout(MOUNT_WAIT, probe).await.ok()?.ok()?
}

/// Starts to watch git's hooks and config, if nothing else keeps the command from them. This blocks.
fn watch_git(handle: &Handle, resolved: &Resolved, job: &Job, plan: &Plan) -> Option<Watch> {
    let Handle { machine, spec, .. } = handle;
    if machine.serves_elevated {
        return Some(machine.baselines.approve());
    }
    // An MCP server lasts as long as its session, and the user must be able to change them meanwhile.
    resolved.bounds.as_ref().filter(|bounds| bounds.mode == Mode::Fallback && !job.interactive)?;
    Some(machine.baselines.watch(&spec.place, plan.confinement.clone()?))
}

/// Tells what the watch has set aside. Nobody may be reading a command that was killed, so the next one tells it.
async fn finish_watch(watch: Watch, was_killed: bool, occupied: &Occupied, noter: &mpsc::Sender<Output>) {
    let report = service::blocking(move || Ok(watch.finish())).await;
    let report =
        report.unwrap_or_else(|error| Some(format!("git's hooks and config could not be checked: {error}")));
    let mut untold = occupied.untold.lock();
    untold.extend(report);
    if !untold.is_empty() {
        tell(noter, untold.join("\n"));
    }
    if !was_killed {
        untold.clear();
    }
}

/// Says `text` to the model and to the person.
fn tell(noter: &mpsc::Sender<Output>, text: String) {
    noter.try_send(Output::Stderr(format!("\n{text}\n").into())).ok();
    noter.try_send(Output::Note(text)).ok();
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
    noter: &mpsc::Sender<Output>,
) -> Result<i32> {
    let mut reports = BufReader::new(reports).lines();
    let mut waits = tokio::task::JoinSet::new();
    let mut noted = 0;
    loop {
        let line = tokio::select! {
            line = reports.next_line() => line.ok().flatten(),
            Some(Ok(number)) = waits.join_next() => {
                occupied.publish().into_iter().for_each(|fault| drop(noter.try_send(Output::Note(fault))));
                if let Some(Ok(url)) = occupied.port(number).filter(|_| noted < MAX_NOTES).map(|port| occupied.url(port)) {
                    noted += 1;
                    noter.try_send(Output::Note(format!("port {number} is open at {url}"))).ok();
                }
                continue;
            }
        };
        match line.and_then(|line| serde_json::from_str(&line).ok()) {
            Some(Report::Listening(number)) => {
                // If this fails, it is tried again and told once the server has lasted.
                occupied.publish();
                waits.spawn(tokio::time::sleep(LASTING).map(move |()| number));
            }
            Some(Report::Over(limit)) => tell(noter, breach::explain(limit, profile)),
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
