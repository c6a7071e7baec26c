//! The files of projectfs. Each answers in JSON, and all their work is done on the pool.

use std::sync::{Arc, LazyLock};

use job::projectfs::{
    ARCHIVE, AUTHORED, CHANGED, CHECKPOINT, CLOSED, CONTROLS, GATHER, LOOK, MASKED, MASKS, REST,
};
use ninep::{Directory, Error, Result, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::hide::Hidden;
use crate::server::Server;
use crate::{authored, checkpoints};

static ROWS: LazyLock<Vec<Row<Server>>> = LazyLock::new(|| {
    vec![
        status(AUTHORED, "the instructions, skills, agents, hooks and rules of the project", authored::load),
        status(CONTROLS, "a digest of each file that decides what git runs", |server| Ok(server.controls())),
        status(MASKS, "the mounts that enforce hide on the next command", |server| {
            Hidden::now(server).masks()
        }),
        status(MASKED, "the files and directories that hide covers now", |server| {
            Hidden::now(server).masked()
        }),
        status(CLOSED, "what commands cannot see or change", |server| Ok(Hidden::now(server).closed())),
        query(LOOK, "write directories, read the branch and their instructions", authored::look),
        query(GATHER, "write a path and a pattern, read the files that match", authored::gather),
        query(CHECKPOINT, "write an owner and an order, read the report", checkpoints::obey),
        Row::new(REST, "write an owner, read an archive of the work that no patch can hold").request(
            |server, owner| async move { Ok(checkpoints::rest(server, service::parse_json(&owner)?)) },
        ),
        Row::new(CHANGED, "write an owner, read an archive of its other files and of git's state").request(
            |server, owner| async move { Ok(checkpoints::changed(server, service::parse_json(&owner)?)) },
        ),
        Row::new(ARCHIVE, "write what to leave out, read the project as it goes to another machine").request(
            |server, sending| async move { Ok(checkpoints::archive(server, service::parse_json(&sending)?)) },
        ),
    ]
});

impl Directory for Server {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

fn status<T: Serialize + 'static>(
    name: &'static str,
    about: &'static str,
    work: fn(&Server) -> anyhow::Result<T>,
) -> Row<Server> {
    Row::new(name, about).status(move |server| answer(server, work)).unmeasured()
}

fn query<Q: DeserializeOwned + 'static, T: Serialize + 'static>(
    name: &'static str,
    about: &'static str,
    work: fn(&Server, Q) -> anyhow::Result<T>,
) -> Row<Server> {
    Row::new(name, about)
        .query(move |server, query| answer(server, move |server| work(server, service::parse_json(&query)?)))
}

async fn answer<T: Serialize>(
    server: Arc<Server>,
    work: impl FnOnce(&Server) -> anyhow::Result<T> + Send + 'static,
) -> Result<String> {
    let refusal = |error: anyhow::Error| {
        let errno = if error.to_string() == store::UNOPENED { libc::EBUSY } else { libc::EINVAL };
        Error::new(errno, format!("{error:#}"))
    };
    service::blocking(move || job::json::line(&work(&server).map_err(refusal)?)).await
}
