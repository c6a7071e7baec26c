//! A session's `ctl`. Every command of a write is checked before the first one runs.

use std::sync::Arc;

use ninep::{Directory, Error, Result, Use};

use super::session::Seat;
use crate::rights::Tie;
use crate::setup::{self, Wishes};
use crate::transcripts;
use crate::turn::undo::{self, Direction};
use crate::turn::{self, Work};

pub const HELP: &str =
    "stop, kill, clear, compact, go, save, undo, redo, rn NAME, fork NAME, cwd PATH, sandbox NAME";

enum Command {
    Stop,
    Kill,
    Clear,
    Compact,
    Go,
    Save,
    Travel(Direction),
    Rename(String),
    Fork(String),
    Set(Wishes),
}

impl Command {
    fn parse(line: &str) -> Result<Self> {
        let (verb, rest) = text::first_word(line);
        let (verb, argument) = (verb.to_lowercase(), text::unquote(rest));
        let (command, takes) = match verb.as_str() {
            "stop" => (Self::Stop, None),
            "kill" => (Self::Kill, None),
            "clear" => (Self::Clear, None),
            "compact" => (Self::Compact, None),
            "go" => (Self::Go, None),
            "save" => (Self::Save, None),
            "undo" => (Self::Travel(Direction::Undo), None),
            "redo" => (Self::Travel(Direction::Redo), None),
            "rn" => (Self::Rename(argument.into()), Some("a name")),
            "fork" => (Self::Fork(argument.into()), Some("a name")),
            "cwd" => (Self::Set(Wishes::one("cwd", argument)?), Some("a path")),
            "sandbox" => (Self::Set(Wishes::one("sandbox", argument)?), Some("a profile's name")),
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

    /// `stopped` says that an earlier command of this write will have left the session idle.
    async fn check(&self, Seat { session, who }: &Seat, stopped: bool) -> Result<()> {
        match self {
            // An agent can only ask during its turn, so for it these wait until the turn allows.
            Self::Clear | Self::Compact if stopped || who.tie(session) == Tie::Own => Ok(()),
            Self::Clear | Self::Compact => session.lock().require_idle(),
            Self::Save => who.require(session, &[], "save a transcript of"),
            Self::Travel(direction) => {
                who.require(session, &[], &format!("{} a turn of", direction.verb()))?;
                if stopped { Ok(()) } else { session.lock().require_idle() }
            }
            Self::Go => who.require(session, &[Tie::Child], "start the queue of"),
            Self::Rename(name) => session.hub.check_name(name, Some(session)),
            Self::Fork(name) => session.hub.check_fork(session, who, name),
            Self::Set(wishes) => setup::draft(session, who, wishes, false).await.map(drop),
            Self::Stop | Self::Kill => Ok(()),
        }
    }

    async fn run(self, seat: &Arc<Seat>) -> Result<()> {
        let Seat { session, who } = &**seat;
        match self {
            Self::Stop => {
                session.stop().await;
                Ok(())
            }
            Self::Kill => session.hub.kill(session).await,
            Self::Clear => turn::soon(session, Work::Clear),
            Self::Compact => turn::soon(session, Work::Compact),
            Self::Go => session.go(),
            Self::Travel(direction) => undo::travel(session, direction).await,
            Self::Save => save(seat.clone()).await,
            Self::Rename(name) => session.hub.rename(session, &name),
            Self::Fork(name) => session.hub.fork(session, who, &name).await,
            Self::Set(wishes) => setup::draft(session, who, &wishes, false).await?.apply(session),
        }
    }
}

pub async fn run(seat: Arc<Seat>, text: String) -> Result<()> {
    let commands = text.lines().map(Command::parse).collect::<Result<Vec<_>>>()?;
    let mut stopped = false;
    for command in &commands {
        command.check(&seat, stopped).await?;
        stopped |= matches!(command, Command::Stop);
    }
    for command in commands {
        seat.allow("ctl", Use::Write)?;
        command.run(&seat).await?;
    }
    Ok(())
}

pub async fn save(seat: Arc<Seat>) -> Result<()> {
    let (chat, dir) = (seat.session.path("chat"), seat.session.hub.transcripts.dir.clone());
    let saved =
        tokio::task::spawn_blocking(move || transcripts::save(&chat, &dir)).await.map_err(Error::failed)?;
    saved.map_err(|error| Error::from(error).about("cannot save the transcript"))
}
