//! Asking the person about commands that want to leave the sandbox.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use ninep::{Files, Flow, NodeRef};

use super::editor::Editor;
use super::screen::{Line, Tone, rows, toned};
use crate::session::Session;

/// How long a question must stand, with no key pressed, before keys count as its answer.
const QUIET: Duration = Duration::from_secs(1);
/// `elevate/wait` does not report answers given elsewhere, so `pending` is read again this often.
const RECHECK: Duration = Duration::from_millis(300);
const RETRY: &str = "Your sandbox now has the network. Run the command again without elevated.";

/// A line of `elevate/pending`, whose fields are already escaped.
#[derive(Clone)]
pub struct Request {
    pub id: String,
    session: String,
    cwd: String,
    command: String,
}

async fn pending(root: &NodeRef) -> Result<Vec<Request>> {
    let request = |line: &str| {
        let mut fields = line.splitn(4, '\t').map(str::to_owned);
        Some(Request {
            id: fields.next()?,
            session: fields.next()?,
            cwd: fields.next()?,
            command: fields.next()?,
        })
    };
    Ok(root.read("elevate/pending").await?.lines().filter_map(request).collect())
}

/// The waiting requests of `session` and its descendants, whenever they may have changed.
pub fn watch(root: NodeRef, session: Session) -> BoxStream<'static, Vec<Request>> {
    let next = move |(mut arrivals, had_any): (Option<Flow>, bool)| {
        let (root, session) = (root.clone(), session.clone());
        async move {
            let found = async {
                let flow = match &mut arrivals {
                    Some(flow) => flow,
                    None => arrivals.insert(root.follow("elevate/wait").await?),
                };
                tokio::select! {
                    arrived = flow.try_next() => ensure!(arrived?.is_some(), "elevate/wait ended"),
                    () = tokio::time::sleep(RECHECK), if had_any => {}
                }
                of_family(&root, &session).await
            };
            let Ok(requests) = found.await else {
                // elevated is restarting, or another program has its place.
                tokio::time::sleep(RECHECK).await;
                return Some((Vec::new(), (None, false)));
            };
            let has_any = !requests.is_empty();
            Some((requests, (arrivals, has_any)))
        }
    };
    stream::unfold((None, false), next).boxed()
}

async fn of_family(root: &NodeRef, session: &Session) -> Result<Vec<Request>> {
    let (own, mut found) = (session.dir.stat().await?.name, Vec::new());
    for request in pending(root).await? {
        let mut name = request.session.clone();
        while !name.is_empty() && name != own {
            let parent = root.read(&format!("session/{name}/parent")).await.unwrap_or_default();
            name = parent.trim_end_matches('\n').to_owned();
        }
        found.extend((name == own).then_some(request));
    }
    Ok(found)
}

pub enum Answer {
    Yes,
    No(String),
    Network,
}

impl Answer {
    /// A yes is that word alone, so that no sentence meant for the model can be one.
    pub fn parse(line: &str) -> Option<Self> {
        let (word, rest) = text::first_word(line);
        match (word.to_lowercase().trim_end_matches(','), rest) {
            ("y" | "yes", "") => Some(Self::Yes),
            ("net", "") => Some(Self::Network),
            ("n" | "no", reason) => Some(Self::No(reason.replace('\n', " "))),
            _ => None,
        }
    }

    pub async fn give(self, root: NodeRef, Request { id, session, .. }: Request) -> Result<Vec<Line>> {
        let (verdict, said) = match self {
            Self::Yes => (format!("approve {id}"), "approved"),
            Self::No(reason) => (format!("deny {id} {reason}"), "denied"),
            Self::Network => {
                ensure!(pending(&root).await?.iter().any(|it| it.id == id), "the request no longer waits");
                Session::open(root.clone(), &session).await?.ctl("sandbox net").await?;
                (format!("deny {id} {RETRY}"), "the sandbox is now net")
            }
        };
        root.write("elevate/ctl", verdict).await?;
        Ok(super::transcript::notice(said))
    }
}

pub struct Question {
    pub request: Request,
    /// Apart from the draft, so that nothing typed earlier is in it.
    pub editor: Editor,
    pub is_armed: bool,
    pub is_shown: bool,
    quiet_since: Instant,
}

impl Question {
    pub fn new(request: Request) -> Self {
        let editor = Editor::default();
        Self { request, editor, is_armed: false, is_shown: false, quiet_since: Instant::now() }
    }

    pub fn disturb(&mut self) {
        self.quiet_since = Instant::now();
    }

    pub fn arm_if_quiet(&mut self) {
        self.is_armed |= self.is_shown && self.quiet_since.elapsed() >= QUIET;
    }

    pub fn lines(&self, (columns, height): (usize, usize)) -> Vec<Line> {
        let Request { session, cwd, command, .. } = &self.request;
        let mut lines = toned(
            Tone::Alert,
            &format!("\nSession {session} asks to run this outside the sandbox,\nin {cwd}:"),
        );
        lines.push((Tone::Strong, format!("  {command}")));
        let choices = [
            "  y           run it, with all your rights",
            "  n [REASON]  refuse",
            "  net         just give it the network: switch the session to sandbox net",
        ];
        lines.extend(toned(Tone::Alert, &choices.join("\n")));
        let taken: usize = lines.iter().map(|(_, text)| rows(text, columns).len()).sum();
        if taken + 2 > height {
            lines.push((Tone::Bad, format!("This takes {taken} rows. Scroll up, and read all of it.")));
        }
        lines
    }
}
