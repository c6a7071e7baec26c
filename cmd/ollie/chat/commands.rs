//! What an entered line does. A slash command is a key of `cfg`, a file to show, or else a verb of `ctl`.

use anyhow::Result;
use client::trust::Asked;
use client::{Session, form};
use config::Key;
use ninep::{Files, NodeRef};

use super::screen::{Line, Tone, toned};
use super::transcript;

const SHOWN: &[&str] = &[
    "diff",
    "changes",
    "sources",
    "cfg",
    "state",
    "usage",
    "cost",
    "ctxsz",
    "models",
    "mcp",
    "plan",
    "env",
    "systemprompt",
];

const HELP: &str = "\
Enter sends, and during a turn steers it. Ctrl-J starts a new line. Up recalls.
Ctrl-C stops the turn. Ctrl-D or /quit leaves; the session stays.
/queue TEXT  a prompt for after this turn
/trust       what the project asks to be allowed
/grant LINE  host NAME, port N, read PATH, write PATH, hide PATH or drop LINE";

/// The name and argument, if `line` is a command. A path or a paste that starts with a slash is not.
pub fn parse(line: &str) -> Option<(String, &str)> {
    let (name, argument) = text::first_word(line.strip_prefix('/')?);
    let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c));
    (is_word && (name == "queue" || !argument.contains('\n'))).then(|| (name.to_lowercase(), argument))
}

pub async fn enter(root: NodeRef, session: Session, line: String) -> Result<Vec<Line>> {
    let Some((name, argument)) = parse(&line) else {
        session.dir.write("prompt", line).await?;
        return Ok(Vec::new());
    };
    match (&*name, argument, Key::named(&name).ok()) {
        ("help", ..) => return Ok(toned(Tone::Plain, &help(&root, &session).await?)),
        ("queue", "", _) => anyhow::bail!("/queue needs a prompt"),
        ("queue", ..) => session.dir.write("enqueue", argument.to_owned()).await?,
        (_, "", Some(key)) => {
            let cfg = session.dir.read("cfg").await?;
            let line = cfg.lines().find(|line| line.split('=').next() == Some(key.name()));
            return Ok(toned(Tone::Plain, line.unwrap_or_default()));
        }
        (_, "", _) if SHOWN.contains(&&*name) => return show(&session, &name).await,
        ("fork", ..) => {
            session.ctl(&format!("fork {argument}")).await?;
            let copy =
                shlex::try_quote(text::unquote(argument.split(" workspace=").next().unwrap_or_default()))?;
            return Ok(toned(Tone::Faint, &format!("to chat in the copy: ollie attach {copy}")));
        }
        ("grant" | "grants", "", _) => return show(&session, "grants").await,
        ("grant", ..) => session.grant(&[argument.to_owned()]).await?,
        ("cfg", ..) => session.dir.write("cfg", argument.to_owned()).await?,
        (_, _, Some(key)) if !key.is_live() => {
            session.dir.write("cfg", form(&[(key.to_string(), text::unquote(argument).into())])?).await?;
        }
        ("trust", "revoke", _) => session.dir.write("trust", "revoke").await?,
        ("trust", ..) => return trust(&session, argument).await,
        _ if !verbs(&root).await?.iter().any(|verb| text::first_word(verb).0 == name)
            && session.command(&line).await? =>
        {
            return Ok(Vec::new());
        }
        _ => session.ctl(&format!("{name} {argument}")).await?,
    }
    Ok(toned(Tone::Faint, "ok"))
}

/// The digest ties the yes to what was shown.
async fn trust(session: &Session, digest: &str) -> Result<Vec<Line>> {
    let asked = Asked::read(session).await?;
    match asked.digest() {
        None => Ok(toned(Tone::Faint, "nothing here needs trust")),
        Some(now) if now.get(..6) == Some(digest) => {
            asked.allow(session).await.map(|()| toned(Tone::Faint, "trusted"))
        }
        Some(now) => Ok([
            toned(Tone::Plain, &asked.shown()),
            toned(Tone::Alert, &format!("To allow all of this: /trust {now:.6}")),
        ]
        .concat()),
    }
}

async fn show(session: &Session, file: &str) -> Result<Vec<Line>> {
    Ok(match &*session.dir.read(file).await? {
        "" => toned(Tone::Faint, &format!("{file} is empty")),
        text if file == "diff" => transcript::diff(text),
        text => toned(Tone::Plain, text),
    })
}

/// The verbs are the server's own, so the list cannot fall behind it.
async fn verbs(root: &NodeRef) -> Result<Vec<String>> {
    let files = root.read("help").await?;
    let verbs = files.lines().map(text::first_word).find(|(path, _)| *path == "session/ID/ctl");
    Ok(verbs.map_or("", |(_, verbs)| verbs).split(", ").map(Into::into).collect())
}

async fn help(root: &NodeRef, session: &Session) -> Result<String> {
    let verbs = verbs(root).await?;
    let verbs: Vec<_> = verbs.iter().map(String::as_str).collect();
    let own: String = session
        .dir
        .read("command")
        .await?
        .lines()
        .map(|line| format!("  /{:.76}\n", line.replace('\t', " ")))
        .collect();
    let keys: String = Key::ALL.iter().map(|key| format!("  /{:<17} {}\n", key.name(), key.help())).collect();
    let list = |names: &[&str]| {
        let rows = names.chunks(5).map(|row| format!("  /{}\n", row.join("  /")));
        rows.collect::<String>()
    };
    let [verbs, shown] = [&verbs, SHOWN].map(list);
    Ok(format!(
        "{HELP}\nWrite to ctl:\n{verbs}Show:\n{shown}Show, or set with a value:\n{keys}{}",
        if own.is_empty() { own } else { format!("Send:\n{own}") }
    ))
}
