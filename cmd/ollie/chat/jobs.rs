//! Reading and stopping what a session has running in the background.

use anyhow::{Context, Result, ensure};
use client::Session;
use client::jobs::{Entry, Job, all};
use ninep::{Files, NodeRef};

use super::transcript;
use crate::tui::paint::{ACTION, FAINT, Line, PLAIN, clipped, line, toned};
use crate::tui::screen;

/// How many lines of its output `/jobs N` shows.
const LAST_LINES: usize = 30;
const BRIEF_WIDTH: usize = 45;

/// Returns the start of `text` on one line, short enough to stand in a sentence.
fn brief(text: &str) -> String {
    clipped(line(PLAIN, &Vec::from_iter(text.split_whitespace()).join(" ")), BRIEF_WIDTH).to_string()
}

/// Describes each job and subagent that is at work, such as `proc/1 (npm run dev)`.
pub async fn at_work(root: &NodeRef, session: &Session) -> Result<Vec<String>> {
    let working = all(root, session).await?.into_iter().filter(Entry::is_at_work);
    Ok(working.map(|entry| format!("{} ({})", entry.name, brief(&entry.what))).collect())
}

pub async fn list(root: &NodeRef, session: &Session) -> Result<Vec<Line>> {
    let entries = all(root, session).await?;
    let Some(first) = entries.first() else { return Ok(toned(FAINT, "nothing runs in the background")) };
    let first = first.name.trim_start_matches("proc/");
    let width = |cell: fn(&Entry) -> &String| {
        entries.iter().map(|entry| cell(entry).chars().count()).max().unwrap_or(0)
    };
    let (names, states, columns) =
        (width(|entry| &entry.name), width(|entry| &entry.state), screen::size().0);
    let row = |Entry { name, state, what }: &Entry| {
        clipped(line(PLAIN, &format!("{name:names$}    {state:states$}    {what}")), columns)
    };
    let hint = line(FAINT, &format!("/jobs {first} reads one, and /stop {first} stops it."));
    Ok(entries.iter().map(row).chain([hint]).collect())
}

/// Answers `/jobs JOB` and `/jobs JOB all`.
pub async fn read(root: &NodeRef, session: &Session, argument: &str) -> Result<Vec<Line>> {
    let (word, rest) = text::first_word(argument);
    ensure!(matches!(rest, "" | "all"), "/jobs takes one job, and then all for the whole of its output");
    let (heading, output) = match find(root, session, word).await? {
        Job::Command { name, dir } => {
            let (command, status, shown) =
                tokio::try_join!(dir.read("cmd"), dir.read("status"), dir.read("screen"))?;
            let output = if shown.is_empty() || rest == "all" { dir.read("out").await? } else { shown };
            (format!("{name}, {}: {}", status.trim(), command.trim()), output)
        }
        Job::Child(child) => {
            let listing = child.status().await?.listing;
            (format!("{}, {}: {}", listing.name, listing.state, listing.title), child.dir.read("chat").await?)
        }
    };
    let mut lines = transcript::indented(PLAIN, &output);
    if lines.is_empty() {
        lines = toned(FAINT, "  It has printed nothing.");
    } else if lines.len() > LAST_LINES + 1 && rest.is_empty() {
        let earlier = lines.len() - LAST_LINES;
        lines.splice(..earlier, [line(FAINT, &format!("  … {earlier} earlier lines (/jobs {word} all)"))]);
    }
    Ok([toned(ACTION, &heading), lines].concat())
}

/// Stops the jobs that `argument` names, or `all`. If one is unknown, none is stopped.
pub async fn stop(root: &NodeRef, session: &Session, argument: &str) -> Result<Vec<Line>> {
    let words = if argument.eq_ignore_ascii_case("all") {
        let working = all(root, session).await?.into_iter().filter(Entry::is_at_work);
        Vec::from_iter(working.map(|entry| entry.name))
    } else {
        argument.split([' ', ',']).filter(|word| !word.is_empty()).map(String::from).collect()
    };
    ensure!(!words.is_empty(), "there is no job to stop; /jobs lists them");
    let mut jobs = Vec::new();
    for word in &words {
        jobs.push(find(root, session, word).await?);
    }
    let mut lines = Vec::new();
    for job in jobs {
        lines.push(line(FAINT, &stop_one(job).await?));
    }
    Ok(lines)
}

async fn find(root: &NodeRef, session: &Session, word: &str) -> Result<Job> {
    let found = Job::find(root, session, word).await?;
    found.with_context(|| format!("there is no job {}; /jobs lists them", brief(word)))
}

/// Stops a job, and says what came of that.
async fn stop_one(job: Job) -> Result<String> {
    match job {
        Job::Command { name, dir } => {
            let (command, status) = tokio::try_join!(dir.read("cmd"), dir.read("status"))?;
            if status.trim() != "running" {
                return Ok(format!("{name} has already ended, with {}", status.trim()));
            }
            dir.write("ctl", "kill").await?;
            Ok(format!("stopped {name} ({})", brief(&command)))
        }
        Job::Child(child) => {
            child.ctl("stop").await?;
            Ok(format!("stopped {}", child.name().await))
        }
    }
}
