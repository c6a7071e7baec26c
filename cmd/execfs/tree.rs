//! The files of execfs.

use std::sync::{Arc, LazyLock};

use job::{Excerpt, Site, Survey};
use ninep::{Directory, Error, Result, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::{self, Host};
use crate::place;
use crate::run::Run;
use crate::site::{self, Terms};

static ROWS: LazyLock<Vec<Row<Host>>> = LazyLock::new(|| {
    vec![
        Row::new("resolve", "write a path as JSON, read the place that it names")
            .query(|host, query| answer(host, query, place::resolve)),
        Row::new("survey", "write a site as JSON, read what its commands may do")
            .query(|host, query| answer(host, query, survey)),
        Row::new("read", "write a site and a name as JSON, read the start of that file")
            .query(|host, query| answer(host, query, read)),
        Row::new("run", "write a job as JSON, read its output; closing kills it").dialogue(Run::open),
        Row::new("ctl", "forget OWNER: remove its TMPDIR; discard OWNER: remove its checkpoints")
            .control(ctl),
        Row::new(".help", "these files, a line each").text(|_| ninep::help::<Host>("")),
    ]
});

impl Directory for Host {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

fn survey(host: &Host, site: Site) -> Result<Survey> {
    Ok(Terms::new(host, &site)?.survey())
}

fn read(host: &Host, excerpt: Excerpt) -> Result<String> {
    if site::lacks(&excerpt.site, &excerpt.name) {
        return Ok(String::new());
    }
    Terms::new(host, &excerpt.site)?.read(&excerpt.name)
}

async fn ctl(host: Arc<Host>, commands: String) -> Result<()> {
    let doomed = |line| match text::first_word(line) {
        (verb, owner) if verb.eq_ignore_ascii_case("forget") => host.tmp_dir(owner),
        (verb, owner) if verb.eq_ignore_ascii_case("discard") => host.checkpoint_dir(owner),
        _ => {
            let line = text::abridged(line, 80);
            Err(Error::invalid(format!("unknown command {line:?}; use forget OWNER or discard OWNER")))
        }
    };
    let dirs = commands.lines().map(doomed).collect::<Result<Vec<_>>>()?;
    off_loop(move || Ok(dirs.iter().try_for_each(|dir| host::remove_tree(dir))?)).await
}

async fn answer<Query: DeserializeOwned + Send + 'static, Answer: Serialize + Send + 'static>(
    host: Arc<Host>,
    query: String,
    work: fn(&Host, Query) -> Result<Answer>,
) -> Result<String> {
    let query = parse(query.as_bytes())?;
    let answer = off_loop(move || work(&host, query)).await?;
    Ok(serde_json::to_string(&answer).map_err(Error::failed)? + "\n")
}

pub fn parse<T: DeserializeOwned>(query: &[u8]) -> Result<T> {
    let refuse = |cause| Error::invalid(text::abridged(&format!("bad JSON: {cause}"), 400));
    serde_json::from_slice(query.strip_prefix("\u{feff}".as_bytes()).unwrap_or(query)).map_err(refuse)
}

/// Any path may lead into the mount, whose answer may depend on a command that execfs is relaying.
pub async fn off_loop<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
}
