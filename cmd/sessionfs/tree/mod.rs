//! The files of sessionfs. Each directory knows who attached, and shows and allows only what they may have.

mod ctl;
mod follow;
mod new;
mod peer;
mod plan;
mod proc;
mod session;

use std::future::ready;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Directory, Error, NodeRef, Result, Row, Stat};

use crate::hub::Hub;
use crate::rights::Who;
use crate::setup::AgentFile;
use crate::views;
use session::Seat;

/// The root as `user` sees it: an agent if the name starts with `session=KEY`, and otherwise a person.
pub fn attach(hub: &Arc<Hub>, user: &str) -> Result<NodeRef> {
    let who = match text::first_word(user).0.strip_prefix("session=") {
        Some(key) => Who::Agent(hub.by_key(key).ok_or_else(|| Error::not_found(format!("session {key}")))?),
        None => Who::Person,
    };
    Ok(Arc::new(Root(Arc::new(Sessions { hub: hub.clone(), who }))).into_node())
}

struct Root(Arc<Sessions>);

static ROOT: LazyLock<Vec<Row<Root>>> = LazyLock::new(|| {
    let row = Row::<Root>::new;
    vec![
        row("agents", "the agents' names").status(agents).costly(),
        row("session", "a directory for each session").mount(|root| root.0.clone().into_node()),
        row("tr", "saved transcripts").mount(|root| root.0.hub.transcripts.files.clone()),
        row(".terms", "").query(|root, key| ready(views::terms(&root.0.hub, &root.0.who, &key))).limit(4096),
        row(".help", "").text(|_| help()),
        row(".errors", "").status(errors),
    ]
});

impl Directory for Root {
    fn rows() -> &'static [Row<Self>] {
        &ROOT
    }

    fn name(&self) -> String {
        "/".into()
    }
}

fn help() -> String {
    use ninep::help;
    [
        help::<Root>(""),
        help::<Sessions>("session/"),
        help::<Seat>("session/ID/"),
        help::<proc::Proc>("session/ID/proc/N/"),
    ]
    .concat()
}

async fn agents(root: Arc<Root>) -> Result<String> {
    let agents = AgentFile::survey(&root.0.hub).await?;
    Ok(agents.into_iter().filter(|(_, loaded)| loaded.is_ok()).map(|(name, _)| name + "\n").collect())
}

/// What went wrong with no write to refuse, and the agent files that do not load now.
async fn errors(root: Arc<Root>) -> Result<String> {
    let Sessions { hub, who } = &*root.0;
    let broken = ninep::Notes::default();
    for (name, loaded) in AgentFile::survey(hub).await.unwrap_or_default() {
        loaded.unwrap_or_else(|error| broken.note(&format!("a/{name}.json"), error));
    }
    Ok(if who.agent().is_none() { hub.notes.text() } else { String::new() } + &broken.text())
}

/// `session/`.
struct Sessions {
    hub: Arc<Hub>,
    who: Who,
}

static SESSIONS: LazyLock<Vec<Row<Sessions>>> = LazyLock::new(|| {
    let row = Row::<Sessions>::new;
    vec![
        row("new", "write key=value pairs to make a session, then read its id").dialogue(new::open),
        row("idx", "each session's id, state, cwd, backend and model").text(index),
    ]
});

impl Sessions {
    fn seats(&self) -> impl Iterator<Item = Seat> {
        let visible = self.hub.all().into_iter().filter(|session| self.who.sees(session));
        visible.map(|session| Seat { session, who: self.who.clone() })
    }
}

fn index(sessions: &Sessions) -> String {
    let line = |seat: Seat| {
        let inner = seat.session.lock();
        let (name, setup) = (&inner.store.summary.name, &inner.store.summary.setup);
        let [cwd, backend, model] = ["cwd", "backend", "model"].map(|key| setup.get(key));
        format!("{name}\t{}\t{cwd}\t{backend}\t{model}\n", inner.state())
    };
    sessions.seats().map(line).collect()
}

#[async_trait]
impl Directory for Sessions {
    fn rows() -> &'static [Row<Self>] {
        &SESSIONS
    }

    fn name(&self) -> String {
        "session".into()
    }

    fn gate(&self) -> Option<&ninep::Gate> {
        Some(&self.hub.gate)
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(self.seats().map(|seat| seat.entry()).collect())
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let session = self.hub.by_name(name).filter(|session| self.who.sees(session));
        let session = session.ok_or_else(|| Error::not_found(name))?;
        Ok(Arc::new(Seat { session, who: self.who.clone() }).into_node())
    }

    async fn mkdir(self: Arc<Self>, _name: &str, _mode: u32) -> Result<NodeRef> {
        Err(Error::denied("to make a session, write name=NAME to session/new"))
    }
}
