//! `diff`, `changes`, `undo` and `redo`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::Exec;
use job::Sandbox;
use ninep::{Error, Result};
use session::{
    Checkpoint, Direction, Effect, Event, Mark, Picked, Reader, Return, Selection, Setup, Step, Trail,
};
use store::order::{Crossing, Order, Report};
use store::{Parts, Side};

use super::checkpoint;
use crate::hub::Hub;
use crate::live::Session;
use crate::sandbox::Owner;

/// Returns the offset of the checkpoint of the last turn that changed files.
pub async fn last_change(hub: &Arc<Hub>, session: &Arc<Session>) -> Result<Option<u64>> {
    checkpoint::settle(hub, session).await?;
    let tells = |mark: &Mark| match mark.effect {
        _ if mark.step != Step::Turn => None,
        Effect::Changed { at, paths: 1.. } | Effect::Uncovered { at } => Some(Some(at)),
        Effect::Open { at } if mark.has_lingered => Some(Some(at)),
        Effect::Unrecorded => Some(None),
        _ => None,
    };
    Ok(session.replay(Reader::trail).await?.done.iter().rev().find_map(tells).flatten())
}

/// The diff of the checkpoint whose event is at `offset`, or why there is none.
pub async fn diff_at(hub: &Hub, session: &Session, offset: u64) -> Result<String> {
    match checkpoint::at(session, offset) {
        Ok(checkpoint) => {
            require_machine(hub, &checkpoint).await?;
            let sandbox = Owner::of(hub, session).checkpoint(&session.setup(), &checkpoint);
            Ok(sandbox.order(Order::Diff { number: checkpoint.number }).await?.text)
        }
        Err(error) if error.errno == libc::EINVAL => Ok(format!("{}\n", error.cause())),
        Err(error) => Err(error),
    }
}

/// All that the session has done. In a workspace, that is all since it began or last merged.
pub async fn changes(hub: &Arc<Hub>, session: &Arc<Session>) -> Result<String> {
    let is_workspace = session.setup().workspace.is_some();
    if !is_workspace && session.summary(|summary| summary.checkpoints.execs.is_empty()) {
        return Ok(String::new());
    }
    Ok(order_whole(hub, session, Order::Changes { is_workspace }).await?.text)
}

/// Returns the sandbox for orders about the whole tree that the session works in.
pub async fn whole(hub: &Arc<Hub>, session: &Arc<Session>) -> Result<Arc<Sandbox>> {
    checkpoint::settle(hub, session).await?;
    Ok(Owner::of(hub, session).whole(&session.setup()))
}

pub async fn order_whole(hub: &Arc<Hub>, session: &Arc<Session>, order: Order) -> Result<Report> {
    whole(hub, session).await?.order(order).await
}

/// After an undo, keeps the work of detached children from being merged later, and names the jobs that still run.
fn disown_jobs(session: &Session) -> Result<()> {
    let children = std::mem::take(&mut *session.finished_children.lock());
    let unmerged = children
        .iter()
        .map(|child| format!("the work of {} is not merged, and stays in its workspace", child.short_name()));
    let running = session.look(|state| Vec::from_iter(state.running()));
    let running = running.iter().map(|number| format!("proc/{number} still runs, and undo does not stop it"));
    unmerged.chain(running).try_for_each(|notice| session.record(&Event::notice(notice)))
}

/// Does `work`, which writes files for `command`. The session works meanwhile, so prompts wait. It goes
/// through with that even if it is stopped, or if the caller does not wait.
pub async fn restoring<T: Send + 'static>(
    hub: &Arc<Hub>,
    session: &Arc<Session>,
    command: &'static str,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let awaited = session.look(|state| state.jobs().find(|job| job.kind.is_awaited()).map(|job| job.number));
    if let Some(number) = awaited {
        return Err(Error::busy(format!(
            "cannot {command}: proc/{number} still runs in the background, and may change files. Wait for it, or write \
kill to proc/{number}/ctl"
        )));
    }
    session.begin_command(command)?;
    let hub = hub.clone();
    let session = session.clone();
    let done = tokio::spawn(async move {
        let done = async {
            checkpoint::settle(&hub, &session).await?;
            let outcome = work.await?;
            if command == Direction::Undo.verb() {
                disown_jobs(&session)?;
            }
            session.sync().await.map(|()| outcome)
        };
        let done = done.await;
        hub.finish_work(&session, Ok(None));
        done
    });
    done.await.map_err(Error::failed)?.map_err(|error| error.about(format!("cannot {command}")))
}

/// An `undo` or a `redo`, with its arguments.
#[derive(Clone)]
pub struct Travel {
    pub direction: Direction,
    selection: Selection,
    /// The whole command, as it must be repeated if it is cut short.
    line: String,
}

const FORCE: &str = "force";
const CONVERSATION: &str = "conversation";

impl Travel {
    pub fn whole(direction: Direction) -> Self {
        Self { direction, selection: Selection::default(), line: direction.verb().into() }
    }

    pub fn parse(direction: Direction, arguments: &str) -> Result<Self> {
        let verb = direction.verb();
        let selection = Selection::parse(arguments, &[FORCE, CONVERSATION])
            .map_err(|cause| Error::invalid(format!("cannot {verb}: {cause}")))?;
        if selection.has(CONVERSATION) && (selection.has(FORCE) || !selection.paths.is_empty()) {
            return Err(Error::invalid(format!(
                "{verb} conversation leaves the files alone, so it takes no path and no force. A file of that name \
                 is ./conversation"
            )));
        }
        Ok(Self { direction, selection, line: format!("{verb} {}", arguments.trim()).trim_end().into() })
    }

    /// Tells whether it is of some files only, and so crosses no turn.
    pub fn is_partial(&self) -> bool {
        !self.selection.paths.is_empty()
    }

    /// Returns what takes it back, once it is done.
    pub fn reverse(&self) -> Self {
        let mut reverse = Self::whole(self.direction.reverse());
        // A plain redo reverses any undo exactly.
        if self.direction == Direction::Redo {
            reverse.selection = self.selection.clone();
        }
        reverse
    }
}

/// Returns what takes it back.
pub async fn travel(hub: &Arc<Hub>, session: &Arc<Session>, travel: Travel) -> Result<Travel> {
    let (verb, reverse) = (travel.direction.verb(), travel.reverse());
    let trip = Trip { hub: hub.clone(), session: session.clone(), travel };
    restoring(hub, session, verb, trip.make()).await.map(|()| reverse)
}

/// Why the trail has no turn in that direction.
pub fn nothing_to_cross(setup: &Setup, direction: Direction) -> Error {
    Error::invalid(match direction {
        Direction::Undo if !setup.config().has_checkpoints => {
            "checkpoints are off, and no earlier turn can be undone"
        }
        Direction::Undo => "no earlier turn can be undone",
        Direction::Redo => "nothing was undone since the last prompt",
    })
}

/// A [`Travel`] in one session.
struct Trip {
    hub: Arc<Hub>,
    session: Arc<Session>,
    travel: Travel,
}

impl Trip {
    async fn make(self) -> Result<()> {
        let trail = self.session.replay(Reader::trail).await?;
        let Travel { direction, selection, .. } = &self.travel;
        if self.travel.is_partial() {
            return self.pick(&trail).await;
        }
        let keeps_files = selection.has(CONVERSATION);
        let last = trail.undos.last().filter(|_| *direction == Direction::Redo && !keeps_files);
        if let Some(undo) = last.filter(|undo| !undo.is_whole)
            && let Some(mark) = trail.done.iter().chain(&trail.undone).find(|mark| mark.seq == undo.of)
        {
            let report = self.cross(mark, undo.earlier.clone(), Vec::new()).await?;
            return self.tell(mark, Vec::new(), report.unwrap_or_default());
        }
        let mark =
            trail.next(*direction).ok_or_else(|| nothing_to_cross(&self.session.setup(), *direction))?;
        let point = mark.other_side.clone();
        let messages =
            self.session.replay(move |reader| reader.history_at(&point)).await?.messages().to_vec();
        let taken_back = match last {
            _ if keeps_files || !self.has_checkpoint(mark, &trail)? => mark.taken_back.clone(),
            Some(undo) => undo.earlier.clone(),
            None => Parts::all(),
        };
        let keeps_files = taken_back == mark.taken_back;
        let paths = self.cross(mark, taken_back, Vec::new()).await?.unwrap_or_default().paths;
        let done = Return { paths, messages, step: mark.step, keeps_files };
        let event = if *direction == Direction::Undo { Event::Undone(done) } else { Event::Redone(done) };
        self.session.record_return(&event, mark.other_side.clone())
    }

    /// An undo passes a turn that has no checkpoint if that leads to one that has, and is refused otherwise, since it
    /// could bring no file back.
    fn has_checkpoint(&self, mark: &Mark, trail: &Trail) -> Result<bool> {
        let reason = match mark.effect {
            Effect::Uncovered { at } => checkpoint::at(&self.session, at).err().map(|error| error.cause()),
            Effect::Unrecorded => {
                Some("the turn has no checkpoint, as checkpoints are off or were then".into())
            }
            _ => None,
        };
        let Some(reason) = reason else { return Ok(true) };
        if self.travel.direction == Direction::Undo {
            if trail.done.iter().all(|mark| record_of(mark).is_none()) {
                return Err(Error::invalid(format!(
                    "{reason}. `undo conversation` takes back only what was said"
                )));
            }
            self.session
                .record(&Event::notice(format!("whatever that turn changed stays, since {reason}")))?;
        }
        Ok(false)
    }

    /// Restores the named paths by the newest checkpoint that has changed them.
    async fn pick(&self, trail: &Trail) -> Result<()> {
        let Travel { direction, selection, .. } = &self.travel;
        let setup = self.session.setup();
        let places = tops(&setup);
        let mut outside = selection.below(&setup.place.cwd, &places).err();
        for mark in trail.newest(*direction) {
            let Some(at) = record_of(mark) else { continue };
            let top = checkpoint::at(&self.session, at)?.place.cwd;
            let tops: &[&Path] = if places.contains(&&*top) { &places } else { &[&top] };
            let Ok(files) = selection.below(&setup.place.cwd, tops) else { continue };
            outside = None;
            let mut all = files.clone();
            let with = |all: &[PathBuf]| mark.taken_back.with(all, *direction == Direction::Undo);
            while let Some(report) = self.cross(mark, with(&all), files.clone()).await? {
                if report.companions.is_empty() {
                    return self.tell(mark, all, report);
                }
                all.extend(report.companions);
            }
        }
        let named = text::abridged(&names(&selection.paths), 1000);
        Err(Error::invalid(outside.unwrap_or_else(|| match direction {
            Direction::Undo => {
                format!(
                    "there is no change to {named} left to undo; {} what has changed",
                    text::advice::lists("changes")
                )
            }
            Direction::Redo => format!("no change to {named} was undone"),
        })))
    }

    /// Restores files until those of `mark` that are taken back are `taken_back`. Returns `None` if the mark has no such
    /// files. If the report has companions, nothing was restored.
    async fn cross(&self, mark: &Mark, taken_back: Parts, named: Vec<PathBuf>) -> Result<Option<Report>> {
        let Self { hub, session, travel } = self;
        let Some(at) = record_of(mark).filter(|_| taken_back != mark.taken_back) else { return Ok(None) };
        let checkpoint = checkpoint::at(session, at)?;
        require_machine(hub, &checkpoint).await?;
        require_writable(session)?;
        let crossing = Crossing {
            number: checkpoint.number,
            to: if travel.direction == Direction::Undo { Side::Before } else { Side::After },
            undone: [mark.taken_back.clone(), taken_back],
            named,
            is_forced: travel.selection.has(FORCE),
            keeps_copies: mark.had_overdue && travel.direction == Direction::Undo,
            elders: checkpoint::elders(hub, session),
        };
        let prepared = checkpoint::order(hub, session, &checkpoint, Order::Prepare(crossing.clone())).await?;
        if !prepared.has_more {
            return Ok(Some(prepared).filter(|prepared| !prepared.companions.is_empty()));
        }
        session.record(&Event::Restoring { command: travel.line.clone(), checkpoint: None })?;
        carry_out(hub, session, &checkpoint, crossing).await.map(Some)
    }

    /// Records an undo or a redo of some files. The model is told, since the context still says otherwise.
    fn tell(&self, mark: &Mark, files: Vec<PathBuf>, report: Report) -> Result<()> {
        let direction = self.travel.direction;
        let mut text = match (direction, names(&files).as_str()) {
            (Direction::Undo, named) => format!("The user has taken back the last changes to {named}."),
            (Direction::Redo, "") => {
                "The user has brought back the changes that were last taken back.".into()
            }
            (Direction::Redo, named) => format!("The user has brought back the changes to {named}."),
        };
        if !report.text.is_empty() {
            text += &format!(" These are the exceptions:\n{}", report.text);
        }
        let picked = Picked { of: mark.seq, files, paths: report.paths };
        let event = if direction == Direction::Undo {
            Event::FilesUndone(picked)
        } else {
            Event::FilesRedone(picked)
        };
        self.session.record(&event)?;
        self.session.record(&Event::Context { source: direction.verb().into(), text })
    }
}

/// Returns the offset of the checkpoint in which `mark` has changed something.
fn record_of(mark: &Mark) -> Option<u64> {
    if let Effect::Changed { at, .. } | Effect::Merged { at } = mark.effect { Some(at) } else { None }
}

/// Returns the places of the session's tree, by any of which a person may name a file in it.
pub fn tops(setup: &Setup) -> Vec<&Path> {
    [setup.bound.root()].into_iter().chain(setup.copied_from.iter().map(PathBuf::as_path)).collect()
}

pub fn names(paths: &[PathBuf]) -> String {
    let name = |path: &PathBuf| match &*path.to_string_lossy() {
        "" => "the whole project".into(),
        path => text::escaped(path),
    };
    Vec::from_iter(paths.iter().map(name)).join(", ")
}

/// Fails if `checkpoint` is in the store of a machine that has gone.
async fn require_machine(hub: &Hub, checkpoint: &Checkpoint) -> Result<()> {
    if checkpoint.exec == Exec::Local || hub.servers.is_posted(&checkpoint.exec).await {
        return Ok(());
    }
    Err(Error::invalid(
        "that turn was taken on another machine, which has its checkpoint, so it cannot be undone or shown here. \
         `undo conversation` takes back only what was said",
    ))
}

pub fn require_writable(session: &Session) -> Result<()> {
    if session.setup().rights.is_writable {
        Ok(())
    } else {
        Err(Error::denied("the session's sandbox cannot write the cwd"))
    }
}

/// Carries out a merge, an update or a revert, which `undo` can take back from here on. Its caller records the event that ends it.
pub async fn restore(
    hub: &Hub,
    session: &Session,
    checkpoint: &Checkpoint,
    to: Side,
    command: &str,
) -> Result<Report> {
    session.record(&Event::Restoring { command: command.into(), checkpoint: Some(checkpoint.clone()) })?;
    let crossing =
        Crossing { elders: checkpoint::elders(hub, session), ..Crossing::whole(checkpoint.number, to) };
    carry_out(hub, session, checkpoint, crossing).await
}

async fn carry_out(
    hub: &Hub,
    session: &Session,
    checkpoint: &Checkpoint,
    crossing: Crossing,
) -> Result<Report> {
    let restored = checkpoint::order(hub, session, checkpoint, Order::Cross(crossing)).await;
    if let Err(error) = &restored {
        session.close_restore(&error.cause())?;
    }
    restored
}
