//! A session's directory, and the files in it that give a line at a time.

use std::fs::File;
use std::future::ready;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use config::{Exec, Key};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use llm::Choice;
use ninep::{Access, Files, Flow, NodeRef};
use rights::Grant;
use rights::hide::{self, Anchors};
use session::{Event, Listing, Outcome, Status};
use store::order::Work;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::variables::Variables;

const MAX_ATTACHED: u64 = 32 << 20;

pub type Lines = BoxStream<'static, Result<String>>;

/// What a person has asked of a session.
#[derive(Clone, Default)]
pub struct Wanted {
    /// Keys of `cfg`, and its name.
    pub pairs: Vec<(String, String)>,
    pub grants: Vec<String>,
    /// What is to end the system prompt.
    pub system: Option<String>,
    /// These replace the session's variables.
    pub variables: Option<Variables>,
}

#[derive(Clone)]
pub struct Session {
    /// Follows a rename, as `id` does not.
    pub dir: NodeRef,
    pub id: String,
}

impl Wanted {
    /// Returns what asks for no change but to have the same variables.
    pub fn only_variables(&self) -> Self {
        Self { variables: self.variables.clone(), ..Self::default() }
    }

    /// Returns the value that it gives `key`.
    pub fn given(&self, key: Key) -> Option<&str> {
        self.pairs.iter().rfind(|(name, _)| Key::named(name) == Ok(key)).map(|(_, value)| &**value)
    }

    /// Returns its model, if that may name a backend too.
    fn model_with_backend(&self) -> Option<&str> {
        self.given(Key::Model).filter(|name| name.contains('/') && self.given(Key::Backend).is_none())
    }

    /// Returns its variables as sessionfs takes them. A `path` that it gives wins over `PATH`.
    fn line_of_variables(&self) -> Result<Option<String>> {
        let Some(Variables { mut values, .. }) = self.variables.clone() else { return Ok(None) };
        values.retain(|name, _| name != "PATH" || self.given(Key::Path).is_none());
        Ok(Some(serde_json::to_string(&values)? + "\n"))
    }

    /// The directory that it names, or else the caller's.
    pub fn dir(&self) -> &Path {
        Path::new(self.given(Key::Cwd).unwrap_or("."))
    }
}

impl Session {
    /// A new session with the caller's directory and PATH, unless `pairs` say otherwise.
    pub async fn create(root: NodeRef, wanted: &Wanted) -> Result<Self> {
        let given = |key| wanted.given(key);
        let mut all = wanted.pairs.clone();
        if given(Key::Cwd).is_none() {
            all.push((Key::Cwd.to_string(), ".".into()));
        }
        if given(Key::Path).is_none() && Exec::named(given(Key::Exec).unwrap_or_default()) == Exec::Local {
            all.push((Key::Path.to_string(), std::env::var("PATH").unwrap_or_default()));
        }
        // What is hidden is not to be copied into a workspace. The other grants are for paths in it.
        let (mut hides, grants): (Vec<_>, _) = wanted
            .grants
            .iter()
            .cloned()
            .partition(|line| matches!(line.parse(), Ok(Grant::Hide(_) | Grant::WeakHide)));
        // The acceptance goes first, or a `hide` that needs it would be refused.
        hides.sort_by_key(|line| line.parse() != Ok(Grant::WeakHide));
        let waits =
            |(key, _): &mut (String, String)| !hides.is_empty() && Key::named(key) == Ok(Key::Workspace);
        let later = Vec::from_iter(all.extract_if(.., waits));
        let query = wanted.line_of_variables()?.unwrap_or_default() + &form(&all)?;
        // The id is short, so it comes in one piece.
        let id = async { root.request("session/new", query).await?.try_next().await };
        let id = id.await.context("cannot make a session")?.unwrap_or_default();
        let session = Self::open(root.clone(), text::typed(&id).trim_end_matches('\n')).await?;
        let furnished = async {
            // Only now is its backend known, which may come from its agent.
            if let Some(name) = wanted.model_with_backend() {
                session.choose_model(&root, name).await?;
            }
            session.grant(&hides).await?;
            session.configure(&later).await?;
            session.furnish(&Wanted { grants, variables: None, ..wanted.clone() }).await
        };
        if let Err(refusal) = furnished.await {
            session.ctl("discard").await?;
            return Err(refusal);
        }
        Ok(session)
    }

    /// The session with this whole id or short name, brought back if it was killed.
    pub async fn find(root: NodeRef, id: &str) -> Result<Self> {
        let all = sessions(&root).await?;
        match all.clone().walk(id).await {
            Err(error) if error.errno == libc::ENOENT => {
                let id = all.ask("new", form(&[("restore".into(), id.into())])?).await?;
                Ok(Self::open(root, id.trim_end_matches('\n')).await?)
            }
            dir => Ok(Self { dir: dir?, id: id.to_owned() }),
        }
    }

    /// The same, with what is `wanted` set. If it was on a machine that has gone, it is back in its workspace.
    pub async fn resume(root: NodeRef, id: &str, wanted: &Wanted) -> Result<Self> {
        let session = Self::find(root.clone(), id).await?;
        let names_machine = wanted.pairs.iter().any(|(key, _)| Key::named(key) == Ok(Key::Exec));
        if !names_machine && session.status().await?.listing.home.is_some() {
            match session.dir.write("away", "return").await {
                // Its machine is still there.
                Err(error) if error.errno == libc::EBUSY => {}
                returned => returned?,
            }
        }
        let mut pairs = wanted.pairs.clone();
        let model = wanted.model_with_backend();
        pairs.retain(|(key, _)| model.is_none() || Key::named(key) != Ok(Key::Model));
        session.configure(&pairs).await?;
        if let Some(name) = model {
            session.choose_model(&root, name).await?;
        }
        session.furnish(wanted).await.map(|()| session)
    }

    /// Sets its model to `name`, which may be `BACKEND/MODEL`.
    pub async fn choose_model(&self, root: &NodeRef, name: &str) -> Result<()> {
        let present = self.status().await?.listing.backend;
        // An agent's view may have no backends, and one that is down lists no models.
        let backends = root.read("backends").await.unwrap_or_default();
        let models_of =
            |backend| async move { root.ask("backend.models", backend).await.unwrap_or_default() };
        let Choice { backend, model, .. } = Choice::named(name, &present, &backends, models_of).await;
        self.set_model(&backend, &model).await
    }

    pub async fn set_model(&self, backend: &str, model: &str) -> Result<()> {
        let is_elsewhere = self.status().await?.listing.backend != backend;
        let pairs = is_elsewhere.then_some((Key::Backend, backend)).into_iter().chain([(Key::Model, model)]);
        self.configure(&Vec::from_iter(pairs.map(|(key, value)| (key.to_string(), value.into())))).await
    }

    async fn configure(&self, pairs: &[(String, String)]) -> Result<()> {
        if !pairs.is_empty() {
            self.dir.write("cfg", form(pairs)?).await?;
        }
        Ok(())
    }

    /// Writes what `cfg` does not take.
    async fn furnish(&self, wanted: &Wanted) -> Result<()> {
        if let Some(line) = wanted.line_of_variables()? {
            self.dir.write("variables", line).await.context("cannot set the session's variables")?;
        }
        if let Some(text) = &wanted.system {
            self.dir.write("system", text.clone()).await?;
        }
        self.grant(&wanted.grants).await
    }

    pub async fn status(&self) -> Result<Status> {
        serde_json::from_str(&self.dir.read("status").await?).context("status")
    }

    /// Returns what people call it, or its id if it no longer answers.
    pub async fn name(&self) -> String {
        self.status().await.map_or_else(|_| self.id.clone(), |status| status.listing.name)
    }

    pub async fn work(&self) -> Result<Work> {
        serde_json::from_str(&self.dir.read("work").await?).context("work")
    }

    pub async fn open(root: NodeRef, id: &str) -> ninep::Result<Self> {
        match root.clone().walk_path("session", &[id]).await {
            Ok(dir) => Ok(Self { dir, id: id.to_owned() }),
            Err(error) => sessions(&root).await.and(Err(error)),
        }
    }

    pub async fn ctl(&self, command: &str) -> ninep::Result<()> {
        self.dir.write("ctl", command.to_owned()).await
    }

    /// Gives it a task by awaiting `send`, and has its questions wait even while no front end is open. If that fails,
    /// a session that `is_new` is discarded.
    pub async fn start_task<T>(&self, is_new: bool, send: impl Future<Output = Result<T>>) -> Result<T> {
        let started = async {
            self.ctl("detach").await?;
            send.await
        };
        let started = started.await;
        if started.is_err() && is_new {
            self.ctl("discard").await?;
        }
        started
    }

    /// Until the result is dropped, a program waits for this session, so its questions expire unless a chat shows them.
    pub async fn limit_questions(&self) -> Result<Flow> {
        Ok(self.dir.follow("unattended").await?)
    }

    /// Sends `line` if it is `/NAME ARGUMENTS` for a command or a skill, and says whether it was.
    pub async fn command(&self, line: &str) -> Result<bool> {
        let Some(line) = command_in(line) else { return Ok(false) };
        match self.dir.write("command", line.to_owned()).await {
            Err(error) if error.errno == libc::ENOENT => Ok(false),
            sent => Ok(sent.map(|()| true)?),
        }
    }

    /// Writes lines to `grants`, all or none.
    pub async fn grant(&self, lines: &[String]) -> Result<()> {
        ensure!(!lines.iter().any(|line| line.contains(['\n', '\r'])), "a grant is one line");
        if lines.iter().any(|line| line.to_lowercase().contains("env ")) {
            let variables = Variables::of_caller();
            lines.iter().try_for_each(|line| variables.check(line))?;
        }
        if !lines.is_empty() {
            self.dir.write("grants", lines.join("\n") + "\n").await.context("cannot grant")?;
        }
        Ok(())
    }

    /// Puts a file in `in/`, to go with the next prompt. A name that is taken there gets a number.
    pub async fn attach(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let inbox = self.dir.at("in").await?;
        let taken = inbox.clone().list().await?;
        let free =
            text::numbered(name).find(|name| taken.iter().all(|it| it.name != *name)).unwrap_or_default();
        let (_, file) = inbox.create(&free, 0o600, Access::WRITE).await?;
        file.write(0, bytes.into()).await?;
        Ok(file.close().await?)
    }

    /// Does the same for a file of this machine, unless one of the session's grants hides it.
    pub async fn attach_file(&self, path: &Path) -> Result<()> {
        let attached = async {
            ensure!(!self.hides(path).await?, "it is hidden from this session");
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_ATTACHED + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MAX_ATTACHED, "it is over {} MB", MAX_ATTACHED >> 20);
            self.attach(&path.file_name().unwrap_or_default().to_string_lossy(), bytes).await
        };
        attached.await.with_context(|| format!("cannot attach {}", path.display()))
    }

    /// Tells whether one of the session's grants hides `path`, a file of this machine.
    pub async fn hides(&self, path: &Path) -> Result<bool> {
        let grants = self.dir.read("grants").await?;
        let Listing { dir, project, .. } = self.status().await?.listing;
        let grants = Vec::from_iter(grants.lines().flat_map(str::parse::<Grant>));
        let home = std::env::home_dir().unwrap_or_default();
        let anchors = Anchors { home: &home, cwd: &dir, root: &project };
        let globs = hide::globs(&anchors.expand(grants.iter().filter_map(Grant::hidden), &[&dir], None))?;
        // A pipe, such as /dev/stdin, has no real path.
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        let dirs = real.ancestors().take_while(|dir| dir.starts_with(&project) && *dir != project);
        let places = rights::Places { cwd: dir, root: project.clone(), home, workspace: None };
        let denied = grants.iter().filter_map(|grant| grant.rule()?.denied());
        let denied = hide::globs(&Vec::from_iter(denied.flat_map(|pattern| pattern.read_globs(&places))))?;
        let is_denied =
            real.ancestors().chain(std::path::absolute(path)?.ancestors()).any(|path| denied.is_match(path));
        Ok(is_denied || dirs.chain([&*real]).any(|path| globs.is_match(path)))
    }

    /// The lines of `events`, as they come.
    pub async fn events(&self) -> Result<Lines> {
        Ok(lines(self.dir.follow("events").await?))
    }

    /// The events that it has by now, without the first `seen`.
    pub async fn events_since(&self, seen: u64) -> Result<Vec<Event>> {
        let count = self.status().await?.events;
        let lines = self.events().await?.take(count as usize).skip(seen as usize);
        lines.map_ok(|line| event(&line)).try_collect().await
    }

    /// What its commands print from now until it is idle. The events tell of whatever breaks this.
    pub fn output(&self) -> BoxStream<'static, Vec<u8>> {
        let dir = self.dir.clone();
        let pieces = async move { dir.follow("output").await }.try_flatten_stream();
        pieces.take_while(|piece| ready(piece.is_ok())).map(|piece| piece.unwrap_or_default().into()).boxed()
    }

    /// Why the session could not record its last turn, which no event can tell.
    pub async fn fault(&self) -> Option<String> {
        let fault = self.dir.read("fault").await.ok()?;
        (!fault.is_empty()).then(|| fault.trim_end().to_owned())
    }
}

/// Returns what follows the slash of `/NAME ARGUMENTS`. A line that starts with a path is no command.
pub fn command_in(line: &str) -> Option<&str> {
    line.strip_prefix('/').filter(|rest| !text::first_word(rest).0.contains('/'))
}

pub(crate) fn lines(flow: Flow) -> Lines {
    FramedRead::new(StreamReader::new(flow.map_err(std::io::Error::other)), LinesCodec::new())
        .err_into()
        .boxed()
}

/// A union lacks the names of a server that is down, which must not pass for the lack of a session.
pub(crate) async fn sessions(root: &NodeRef) -> ninep::Result<NodeRef> {
    root.at("session").await.map_err(|error| match error.errno {
        libc::ENOENT => ninep::Error::new(libc::ENOTCONN, "sessionfs does not answer"),
        _ => error,
    })
}

/// `pairs` as `cfg` takes them. A relative `cwd` is the caller's.
pub fn form(pairs: &[(String, String)]) -> Result<String> {
    let line = |(key, value): &(String, String)| {
        let mut value = value.clone();
        if Key::named(key) == Ok(Key::Cwd) && !value.is_empty() && !value.starts_with('~') {
            let dir = std::path::absolute(&value).context("cannot find the current directory")?;
            value = dir.to_str().context("the directory's name is not UTF-8")?.to_owned();
        }
        let line = text::pair(key, &value);
        let reads_back = text::pairs(&line).is_ok_and(|found| found == [(key.clone(), value.clone())]);
        ensure!(reads_back, "{key} cannot be {}", text::escaped(&value));
        Ok(line + "\n")
    };
    pairs.iter().map(line).collect()
}

/// A line of `events`. An end whose outcome a later release added still ends the turn.
pub fn event(line: &str) -> Event {
    serde_json::from_str(line).unwrap_or_else(|_| {
        let fields: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
        match (fields["type"].as_str(), fields["text"].as_str()) {
            (Some("end"), Some(text)) => Event::End { outcome: Outcome::Failed, text: text.into() },
            _ => Event::Unknown,
        }
    })
}

/// Whether `error` is that a server went away, and may come back.
pub fn is_lost_link(error: &anyhow::Error) -> bool {
    // A stream's error comes inside that of its reader.
    let inner = error.downcast_ref().and_then(|it| match it {
        LinesCodecError::Io(error) => error.get_ref()?.downcast_ref::<ninep::Error>(),
        LinesCodecError::MaxLineLengthExceeded => None,
    });
    inner.or(error.downcast_ref()).is_some_and(|it| it.errno == libc::ENOTCONN)
}
