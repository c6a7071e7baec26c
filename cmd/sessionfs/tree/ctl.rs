//! A session's `ctl`. A write does all of its commands or none.
//!
//! Each is first checked against a forecast of what the earlier ones will have done. If one fails all the
//! same, those before it are taken back.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use config::{Edit, Key};
use ninep::{Error, Result};
use session::{Direction, Lane, Outcome, Prompt, Reader, Setup};

use super::dir::SessionDir;
use crate::configure::{self, Proposal};
use crate::live::{Chore, PLAN_FILE, Session, State};
use crate::relation::Relation;
use crate::runner::undo::{self, Travel};
use crate::runner::{merge, revert};
use crate::{fork, lifecycle, registry};

pub const HELP: &str = "stop, background, detach, kill, discard, clear, compact [TEXT], go, approve, save, undo [force|conversation] [PATH...], redo [force|conversation] [PATH...], revert [last] PATH..., merge [squash] [PATH...], update, rn NAME, fork NAME [workspace=own], cwd PATH, sandbox NAME";

enum Command {
    Stop,
    Background,
    Detach,
    Kill,
    Discard,
    Chore(Chore),
    Go,
    Approve,
    Save,
    Travel(Travel),
    Revert(session::Selection),
    Rename(String),
    Merge(merge::Request),
    /// With whether it has a workspace, if that is said.
    Fork(String, Option<bool>),
    Set(Edit),
}

impl Command {
    fn parse(line: &str) -> Result<Self> {
        let (verb, rest) = text::first_word(line);
        let verb = verb.to_lowercase();
        // These two take free text, in which a # is no comment.
        let rest = if ["compact", "rn"].contains(&&*verb) {
            rest
        } else {
            text::first_word(text::uncommented_path(line)).1
        };
        let argument = text::unquote(rest);
        let live_key = Key::named(&verb).ok().filter(|key| key.is_live());
        let (command, takes) = match (verb.as_str(), live_key) {
            (_, Some(key)) => (Self::Set(Edit::one(key, argument).map_err(Error::invalid)?), Some("a value")),
            ("stop", _) => (Self::Stop, None),
            ("background", _) => (Self::Background, None),
            ("detach", _) => (Self::Detach, None),
            ("kill", _) => (Self::Kill, None),
            ("discard", _) => (Self::Discard, None),
            ("clear", _) => (Self::Chore(Chore::Clear), None),
            ("compact", _) => return Ok(Self::Chore(Chore::Compact(argument.into()))),
            ("go", _) => (Self::Go, None),
            ("approve", _) => (Self::Approve, None),
            ("save", _) => (Self::Save, None),
            ("undo", _) => return Travel::parse(Direction::Undo, rest).map(Self::Travel),
            ("redo", _) => return Travel::parse(Direction::Redo, rest).map(Self::Travel),
            ("revert", _) => return revert::parse(rest).map(Self::Revert),
            ("rn", _) => (Self::Rename(argument.into()), Some("a name")),
            ("merge", _) => return merge::Request::merge(rest).map(Self::Merge),
            ("update", _) => (Self::Merge(merge::Request::Update), None),
            ("fork", _) => (Self::fork(rest)?, Some("a name")),
            _ => {
                let verb = text::abridged(&verb, 80);
                return Err(Error::invalid(format!("unknown command {verb:?}; the commands are {HELP}")));
            }
        };
        match (takes, argument) {
            (Some(what), "") => Err(Error::invalid(format!("{verb} needs {what}"))),
            (None, "") | (Some(_), _) => Ok(command),
            (None, _) => Err(Error::invalid(format!("{verb} takes no argument"))),
        }
    }

    fn fork(words: &str) -> Result<Self> {
        let (name, last) = words.rsplit_once([' ', '\t']).unwrap_or(("", words));
        if !last.to_lowercase().starts_with("workspace=") {
            return Ok(Self::Fork(text::unquote(words).into(), None));
        }
        let edit = Edit::parse(last).map_err(Error::invalid)?;
        Ok(Self::Fork(text::unquote(name).into(), Some(edit.get(Key::Workspace) == Some("own"))))
    }

    /// Gives the way back, if there is one.
    async fn run(self, dir: &SessionDir) -> Result<Option<Reversal>> {
        let SessionDir { session, caller } = dir;
        dir.require_control("control")?;
        match self {
            Self::Stop => dir.hub().registry.stop(session).await,
            Self::Background => {
                backgrounds(dir)?.iter().for_each(|member| member.background.send_replace(()))
            }
            Self::Detach => {
                session.record(&session::Event::Detached)?;
                dir.hub().attendance.announce();
            }
            Self::Kill => lifecycle::kill(dir.hub(), session).await?,
            Self::Discard => lifecycle::discard(dir.hub(), session).await?,
            Self::Chore(chore) => session.soon(chore)?,
            Self::Go => session.go()?,
            Self::Approve => approve(dir).await?,
            Self::Save => return save(dir).await.map(|path| Some(Reversal::Delete(path))),
            Self::Travel(travel) => {
                return Ok(Some(Reversal::Travel(undo::travel(dir.hub(), session, travel).await?)));
            }
            Self::Revert(selection) => {
                revert::run(dir.hub(), session, selection).await?;
                return Ok(Some(Reversal::Travel(Travel::whole(Direction::Undo))));
            }
            Self::Rename(name) => {
                let old = session.name();
                return dir.hub().registry.rename(session, &name).map(|()| Some(Reversal::Rename(old)));
            }
            Self::Merge(request) => {
                merge::run(dir.hub(), session, request).await?;
                return Ok(Some(Reversal::Travel(Travel::whole(Direction::Undo))));
            }
            Self::Fork(name, has_workspace) => {
                return fork::fork(caller, session, &name, has_workspace)
                    .await
                    .map(|fork| Some(Reversal::Unmake(fork)));
            }
            Self::Set(edit) => {
                let old = session.summary(|summary| summary.doubt().is_none().then(|| summary.setup.clone()));
                configure::configure_live(caller, session, &edit).await?;
                return Ok(old.map(Reversal::Set));
            }
        }
        Ok(None)
    }
}

enum Reversal {
    Delete(PathBuf),
    Travel(Travel),
    Rename(String),
    Unmake(Arc<Session>),
    Set(Arc<Setup>),
}

impl Reversal {
    async fn run(self, dir: &SessionDir) -> Result<()> {
        let hub = dir.hub();
        match self {
            Self::Delete(path) => Ok(std::fs::remove_file(path)?),
            Self::Travel(travel) => undo::travel(hub, &dir.session, travel).await.map(drop),
            Self::Rename(name) => hub.registry.rename(&dir.session, &name),
            Self::Unmake(fork) => lifecycle::unmake(hub, &fork).await,
            Self::Set(setup) => {
                let _alone = dir.session.configuring.lock().await;
                Proposal { setup: Setup::clone(&setup), notices: Vec::new() }
                    .apply(hub, &dir.session)
                    .await
                    .map(drop)
            }
        }
    }
}

/// The session as the commands so far will leave it.
struct Forecast<'a> {
    dir: &'a SessionDir,
    name: String,
    forks: BTreeSet<String>,
    setup: Arc<Setup>,
    /// Whether it may begin work, or else why not.
    idle: Result<()>,
    is_killed: bool,
    is_cleared: bool,
    /// How many turns it will have undone, less those that it will have redone.
    steps_back: isize,
    /// It will have undone or redone some files of a turn.
    has_picked: bool,
}

impl<'a> Forecast<'a> {
    fn new(dir: &'a SessionDir) -> Self {
        Self {
            dir,
            name: dir.session.name(),
            forks: BTreeSet::new(),
            setup: dir.session.setup(),
            idle: dir.session.look(State::require_idle),
            is_killed: false,
            is_cleared: false,
            steps_back: 0,
            has_picked: false,
        }
    }

    async fn check(&mut self, command: &Command) -> Result<()> {
        let SessionDir { session, caller } = self.dir;
        let busy_after = |verb| Err(Error::busy(format!("the session will be working after {verb}")));
        if self.is_killed {
            return Err(Error::invalid("no command can follow kill or discard"));
        }
        match command {
            Command::Stop => self.idle = Ok(()),
            Command::Background => drop(backgrounds(self.dir)?),
            Command::Detach => self.dir.require(&[], "detach")?,
            Command::Kill => self.is_killed = true,
            Command::Discard => {
                self.dir.require(&[], "discard")?;
                self.is_killed = true;
            }
            // An agent can only ask during its turn, so for it a chore waits until the turn allows.
            Command::Chore(_) if caller.relation(session) == Some(Relation::Own) => {}
            Command::Chore(chore) => {
                self.idle.clone()?;
                self.is_cleared = true;
                if *chore != Chore::Clear {
                    self.idle = busy_after("compact");
                }
            }
            Command::Go => {
                self.dir.require(&[Relation::Child], "start the queue of")?;
                if session.look(State::has_work_for_go)? {
                    self.idle = busy_after("go");
                }
            }
            Command::Approve => {
                self.dir.require(&[], "approve the plan of")?;
                self.idle.clone()?;
                self.idle = busy_after("approve");
            }
            Command::Save => self.dir.require(&[], "save a transcript of")?,
            Command::Travel(travel) => self.travel(travel).await?,
            Command::Revert(_) => {
                self.begin_restore("revert", "revert the files of")?;
                self.has_picked = true;
            }
            Command::Rename(name) => {
                self.require_free(name)?;
                self.name.clone_from(name);
            }
            Command::Merge(request) => {
                self.dir.require(&[Relation::Child], request.verb())?;
                let origin = merge::workspace_of(&self.setup)?.origin.cwd;
                if caller.agent.as_ref().is_some_and(|agent| !origin.starts_with(agent.setup().bound.root()))
                {
                    return Err(Error::denied("an agent merges only a copy of its own directory"));
                }
                self.idle.clone()?;
            }
            Command::Fork(name, _) => {
                self.require_free(name)?;
                if [&self.name, &session.key].contains(&name) {
                    return Err(registry::in_use(name));
                }
                self.forks.insert(name.clone());
                fork::check(caller, &self.setup, self.forks.len())?;
            }
            Command::Set(edit) => {
                self.setup = Arc::new(configure::propose(caller, session, &self.setup, edit).await?.setup)
            }
        }
        Ok(())
    }

    /// Refuses a name that any other session has, or will have.
    fn require_free(&self, name: &str) -> Result<()> {
        self.dir.hub().registry.check_name(name, Some(&self.dir.session))?;
        if self.forks.contains(name) { Err(registry::in_use(name)) } else { Ok(()) }
    }

    /// Checks what any command needs that takes files back. `doing` describes it in a refusal.
    fn begin_restore(&self, verb: &str, doing: &str) -> Result<()> {
        self.dir.require(&[], doing)?;
        self.idle.clone()?;
        if self.is_cleared {
            return Err(Error::invalid(format!(
                "{verb} may fail, so it cannot follow clear or compact in one write"
            )));
        }
        Ok(())
    }

    async fn travel(&mut self, travel: &Travel) -> Result<()> {
        let direction = travel.direction;
        let verb = direction.verb();
        self.begin_restore(verb, &format!("{verb} a turn of"))?;
        self.steps_back += if direction == Direction::Undo { 1 } else { -1 };
        // Only the checkpoints know what an undo of some files will find.
        self.has_picked |= travel.is_partial();
        let trail = self.dir.session.replay(Reader::trail).await?;
        if self.has_picked
            || (-(trail.undos.len() as isize)..=trail.done.len() as isize).contains(&self.steps_back)
        {
            return Ok(());
        }
        Err(undo::nothing_to_cross(&self.setup, direction).about(format!("cannot {verb}")))
    }
}

pub async fn run(dir: SessionDir, text: String) -> Result<()> {
    let commands = text.lines().map(Command::parse).collect::<Result<Vec<_>>>()?;
    let mut forecast = Forecast::new(&dir);
    for command in &commands {
        forecast.check(command).await?;
    }
    let mut reversals = Vec::new();
    for command in commands {
        match command.run(&dir).await {
            Ok(reversal) => reversals.extend(reversal),
            Err(error) => {
                for reversal in reversals.into_iter().rev() {
                    let stuck = |failure: Error| {
                        failure.about(format!("{error}; and an earlier command cannot be taken back"))
                    };
                    reversal.run(&dir).await.map_err(stuck)?;
                }
                return Err(error);
            }
        }
    }
    Ok(())
}

/// Returns those of the session and its descendants that wait for a command which can go to the background.
fn backgrounds(dir: &SessionDir) -> Result<Vec<Arc<Session>>> {
    let mut family = dir.hub().registry.family(&dir.session);
    family.retain(|member| member.background.receiver_count() > 0);
    if family.is_empty() {
        return Err(Error::invalid("the model is waiting for no command that could go to the background"));
    }
    Ok(family)
}

/// Has the default agent, in the default sandbox, carry out the plan.
async fn approve(SessionDir { session, caller }: &SessionDir) -> Result<()> {
    let file = session.path(PLAN_FILE);
    let plan = service::blocking(move || {
        Ok(std::fs::File::open(file).and_then(text::read_typed).unwrap_or_default())
    })
    .await?;
    // With no mount, the planner has nowhere to save it.
    let plan = match session.look(State::last_end)? {
        Some((Outcome::Done, answer))
            if plan.trim().is_empty() && session.setup().config().agent == "plan" =>
        {
            answer
        }
        _ => plan,
    };
    if plan.trim().is_empty() {
        return Err(Error::invalid("there is no plan to approve"));
    }
    configure::configure(caller, session, &Edit::parse("agent= sandbox=").map_err(Error::invalid)?).await?;
    let text = format!("I approve this plan. Carry it out.\n\n{}", plan.trim());
    session.submit(Prompt { text, ..Prompt::default() }, Lane::Steer)
}

/// Copies `chat` to `tr/`, and says where that is on disk.
pub async fn save(dir: &SessionDir) -> Result<PathBuf> {
    let chat = dir.session.path("chat");
    let transcripts = dir.hub().transcripts.clone();
    let setup = dir.session.setup();
    let saved = service::blocking(move || Ok(transcripts.save(&chat, setup.project())?)).await;
    saved.map_err(|error| error.about("cannot save the transcript"))
}
