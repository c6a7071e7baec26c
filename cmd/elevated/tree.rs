//! The files of elevated.

use std::sync::{Arc, LazyLock};

use futures_util::{StreamExt, stream};
use ninep::{Directory, Error, Flow, NodeRef, Result, Row};
use service::Principal;

use crate::desk::{Case, Desk, Verdict};

/// Only a person is served, so not even a view that mounts elevated lets an agent approve.
pub fn attach(desk: &Arc<Desk>, who: &Principal) -> Result<NodeRef> {
    if let Principal::Agent { .. } = who {
        return Err(Error::denied("elevate/ is for people, not agents"));
    }
    Ok(Arc::new(Root(desk.clone())).into_node())
}

struct Root(Arc<Desk>);

static ROOT: LazyLock<Vec<Row<Root>>> = LazyLock::new(|| {
    vec![
        Row::<Root>::new("elevate", "").mount(|root| root.0.clone().into_node()),
        Row::new(".help", "these files, a line each").text(|_| ninep::help::<Desk>("elevate/")),
    ]
});

static ELEVATE: LazyLock<Vec<Row<Desk>>> = LazyLock::new(|| {
    let row = Row::<Desk>::new;
    vec![
        row("pending", "commands that ask to leave the sandbox: id, session, cwd, command")
            .text(|desk| desk.pending.borrow().iter().map(|case| case.line()).collect()),
        row("wait", "the same, then each new request as it comes").stream(wait),
        row("ctl", "approve ID, deny ID [REASON]").control(ctl),
        row("log", "every request, and what became of it").log(|desk| desk.log_path.clone()),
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

impl Directory for Desk {
    fn rows() -> &'static [Row<Self>] {
        &ELEVATE
    }

    fn name(&self) -> String {
        "elevate".into()
    }

    /// Whatever changes `pending` is logged.
    fn modified(&self, _file: &str) -> Option<u32> {
        self.log_path.metadata().and_then(|log| log.modified()).ok().map(ninep::seconds)
    }
}

/// A slow reader skips the requests that were settled meanwhile, so it costs no memory.
async fn wait(desk: Arc<Desk>) -> Result<Flow> {
    let next = move |seen: u64| {
        let mut pending = desk.pending.subscribe();
        async move {
            let is_new = |case: &&Arc<Case>| case.number > seen;
            let cases = pending.wait_for(|cases| cases.iter().any(|case| is_new(&case))).await.ok()?;
            cases.iter().find(is_new).map(|case| (Ok(case.line().into()), case.number))
        }
    };
    Ok(stream::unfold(0, next).boxed())
}

async fn ctl(desk: Arc<Desk>, commands: String) -> Result<()> {
    let mut verdicts: Vec<(Arc<Case>, Verdict)> = Vec::new();
    for line in commands.lines() {
        let (verb, rest) = text::first_word(line);
        let (id, reason) = text::first_word(rest);
        let verdict = match (verb.to_lowercase().as_str(), id, reason) {
            (_, "", _) => None,
            ("approve", _, "") => Some(Verdict::Approved),
            ("deny", ..) => Some(Verdict::Denied(text::unquote(reason).into())),
            _ => None,
        };
        let usage = || format!("expected approve ID or deny ID [REASON], not {:?}", text::abridged(line, 80));
        let verdict = verdict.ok_or_else(|| Error::invalid(usage()))?;
        let case = desk.find(text::unquote(id))?;
        if verdicts.iter().any(|(earlier, _)| earlier.id == case.id) {
            return Err(Error::invalid(format!("{} is answered twice", case.id)));
        }
        verdicts.push((case, verdict));
    }
    verdicts.into_iter().for_each(|(case, verdict)| desk.decide(&case, verdict, "ctl"));
    Ok(())
}
