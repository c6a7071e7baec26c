//! The files of netfs.

use std::sync::{Arc, LazyLock};

use futures_util::{StreamExt, stream};
use ninep::{Directory, Error, Flow, Result, Row};
use rights::Grant;

use crate::command::{Command, parse};
use crate::state::State;
use crate::tls::Tls;

static ROWS: LazyLock<Vec<Row<State>>> = LazyLock::new(|| {
    let row = Row::<State>::new;
    vec![
        row("ctl", "allow HOST... or grant GRANT...: these and no others; refuse or approve what waits")
            .control(ctl)
            .limit(1 << 20),
        row("hosts", "the hosts that are allowed").text(|state| hosts(&state.access.grants.borrow())),
        row("ask", "blocks; the host, grant or change that each request waits for").stream(ask),
        row("trust", "write the key and the roots for logins, as JSON").control(trust).limit(32 << 20),
        row("help", "").also(&[".help"]).text(|_| ninep::help::<State>("")),
    ]
});

impl Directory for State {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

fn hosts(grants: &[Grant]) -> String {
    let line = |grant: &Grant| match grant {
        Grant::Host(host) => Some(format!("{host}\n")),
        Grant::Login(login) => Some(format!("{}\n", login.host())),
        _ => None,
    };
    grants.iter().filter_map(line).collect()
}

async fn ctl(state: Arc<State>, commands: String) -> Result<()> {
    for command in commands.lines().map(parse).collect::<Result<Vec<_>, _>>().map_err(Error::invalid)? {
        match command {
            Command::Grant(grants) => drop(state.access.grants.send_replace(grants)),
            Command::Answer(name, answer) => state.access.answer(&name, answer),
        }
    }
    Ok(())
}

async fn ask(state: Arc<State>) -> Result<Flow> {
    let lines = stream::try_unfold(state.access.questions.subscribe(), |mut questions| async {
        let wish = questions.recv().await.map_err(Error::failed)?;
        Ok(Some((format!("{wish}\n").into(), questions)))
    });
    Ok(lines.boxed())
}

async fn trust(state: Arc<State>, json: String) -> Result<()> {
    // The parser's own message could quote the key.
    let trust = serde_json::from_str(&json).map_err(|_| Error::invalid("expected key and roots, as JSON"))?;
    *state.tls.lock() = Some(Tls::new(trust).map_err(Error::invalid)?.into());
    Ok(())
}
