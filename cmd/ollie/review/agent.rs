//! `ollie review`: the `review` agent reads uncommitted work, a branch or a commit.
//!
//! Git runs in the session's sandbox, so the agent is shown nothing that `hide` keeps from it.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use client::{Session, Wanted};
use config::Key;
use ninep::Files;
use settings::Settings;

use crate::output::note;
use crate::run::{self, Manner};
use crate::start::{self, Which};

/// The options that make git print a plain patch, whatever its config says.
const PLAIN_PATCH: &str = "--no-color --no-ext-diff --no-textconv --find-renames --stat --patch";

pub enum Change {
    Uncommitted,
    /// All that differs from where the work left this branch, committed or not.
    Since(String),
    Commit(String),
}

impl Change {
    pub fn named(base: Option<String>, commit: Option<String>) -> Result<Self> {
        match (base, commit) {
            (Some(_), Some(_)) => bail!("--base and --commit each name a change; give only one of them"),
            (Some(base), None) => Ok(Self::Since(base)),
            (None, Some(commit)) => Ok(Self::Commit(commit)),
            (None, None) => Ok(Self::Uncommitted),
        }
    }

    fn description(&self) -> String {
        match self {
            Self::Uncommitted => "the uncommitted change".into(),
            Self::Since(base) => format!("the change since {}", text::escaped(base)),
            Self::Commit(commit) => format!("the commit {}", text::escaped(commit)),
        }
    }

    /// Returns the command that prints it.
    async fn command(&self, session: &Session) -> Result<String> {
        shell(session, "git rev-parse --git-dir")
            .await?
            .map_err(|cause| anyhow::anyhow!("review needs a git repository, and git says: {cause}"))?;
        let from = match self {
            Self::Commit(name) => {
                let id = commit_id(session, name).await?;
                return Ok(format!("git show {PLAIN_PATCH} --first-parent -m {id}"));
            }
            Self::Since(base) => {
                let id = commit_id(session, base).await?;
                let base = text::escaped(base);
                let common = shell(session, &format!("git merge-base {id} HEAD")).await?.ok().with_context(|| {
                    format!("{base} and HEAD have no commit in common; in a shallow clone, run git fetch --unshallow")
                })?;
                last_line(&common)
            }
            // Before the first commit, everything is compared with the empty tree.
            Self::Uncommitted => {
                let head = "git rev-parse --quiet --verify HEAD || git hash-object -t tree /dev/null";
                last_line(&shell(session, head).await?.map_err(anyhow::Error::msg)?)
            }
        };
        Ok(format!(
            "cd \"$(git rev-parse --show-toplevel)\" && git diff {PLAIN_PATCH} {from} -- && \
             git ls-files -z --others --exclude-standard | while IFS= read -rd '' file; do \
             git diff --no-color --no-ext-diff --no-textconv --no-index -- /dev/null \"$file\" || true; done"
        ))
    }
}

/// Git may print warnings before its answer.
fn last_line(output: &str) -> String {
    output.lines().last().unwrap_or_default().into()
}

async fn commit_id(session: &Session, name: &str) -> Result<String> {
    let revision = format!("{name}^{{commit}}");
    let command = format!("git rev-parse --quiet --verify --end-of-options {}", shlex::try_quote(&revision)?);
    let found = shell(session, &command).await?.ok().map(|output| last_line(&output));
    found.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())).with_context(|| {
        format!("git knows no branch or commit called {name:?}; git branch --all and git log list them")
    })
}

/// Runs `command` in the session's sandbox. Returns its output, as an error if it failed.
async fn shell(session: &Session, command: &str) -> Result<Result<String, String>> {
    let answer = session.dir.ask("shell", command.to_owned()).await?;
    let (_, output) = answer.split_once('\n').context("the session's shell gave no answer")?;
    let (output, exit) = output.rsplit_once("[exit ").context("the session's shell gave no exit status")?;
    let output = output.trim().to_owned();
    Ok(if exit.trim_end() == "0]" { Ok(output) } else { Err(text::plain(&output)) })
}

/// Puts the change into the session's context, and tells whether there is any.
async fn present(session: &Session, change: &Change) -> Result<bool> {
    let command = change.command(session).await?;
    // The model is to see the change, and not the commands that found it.
    session.ctl("clear").await?;
    let patch = shell(session, &command).await?;
    Ok(!patch
        .map_err(|cause| anyhow::anyhow!("git cannot show {}: {cause}", change.description()))?
        .is_empty())
}

/// `focus` is what the person wants looked at most, and may be empty.
pub async fn run(
    settings: &Settings,
    wanted: &Wanted,
    change: Change,
    focus: &str,
    json: bool,
    keep: bool,
) -> Result<ExitCode> {
    ensure!(
        wanted.given(Key::Workspace) != Some("own"),
        "review changes no file, so it needs no workspace; leave that option out"
    );
    let mut wanted = wanted.clone();
    if wanted.given(Key::Agent).is_none() {
        wanted.pairs.insert(0, (Key::Agent.to_string(), "review".into()));
    }
    let session = Session::create(start::reach(settings)?, &wanted).await?;
    let signalled = crate::signals::signalled()?;
    let mut stays = false;
    let reviewed = async {
        let has_change = tokio::select! {
            has_change = present(&session, &change) => has_change?,
            signal = signalled => return Ok(ExitCode::from(128 + signal as u8)),
        };
        if !has_change {
            note(&match &change {
                Change::Since(base) => {
                    format!("there is nothing to review: nothing has changed since {base}")
                }
                _ => {
                    "there is nothing to review: all is committed. Try --commit HEAD, or --base BRANCH".into()
                }
            });
            return Ok(ExitCode::SUCCESS);
        }
        let prompt = format!(
            "Review {}\n\nThe command above has printed it. If part of its output was left out, read that part \
             with git.\n\n{focus}",
            change.description()
        );
        stays = keep;
        let manner = Manner { json, keep, attach: &[], schema: None };
        run::run(settings, &wanted.only_variables(), Which::Named(&session.id), prompt.trim_end(), manner)
            .await
    };
    let reviewed = reviewed.await;
    if !stays && let Err(error) = session.ctl("kill").await {
        note(&format!("session {} is left behind: {error}", session.name().await));
    }
    reviewed
}
