//! The files of netfs.

use std::sync::{Arc, LazyLock};

use futures_util::{StreamExt, stream};
use ninep::{Directory, Error, Flow, Result, Row};
use rights::Host;

use crate::hosts::{Hosts, not_granted};

static ROWS: LazyLock<Vec<Row<Hosts>>> = LazyLock::new(|| {
    let row = Row::<Hosts>::new;
    vec![
        row("ctl", "allow HOST...: these hosts and no others; refuse HOST [CAUSE]: fail what waits for it")
            .control(ctl),
        row("hosts", "the hosts that are allowed")
            .text(|hosts| hosts.allowed.borrow().iter().map(|host| format!("{host}\n")).collect()),
        row("ask", "blocks; the host of each connection that waits for allow or refuse").stream(ask),
        row("help", "").also(&[".help"]).text(|_| ninep::help::<Hosts>("")),
    ]
});

impl Directory for Hosts {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

enum Command {
    Allow(Vec<Host>),
    Refuse(Host, String),
}

fn parse(line: &str) -> Result<Command, String> {
    let (verb, rest) = text::first_word(line);
    match &*verb.to_lowercase() {
        "allow" => rest.split_whitespace().map(str::parse).collect::<Result<_, _>>().map(Command::Allow),
        "refuse" => {
            let (host, cause) = text::first_word(rest);
            let host = host.parse()?;
            let cause = if cause.is_empty() { not_granted(&host) } else { cause.into() };
            Ok(Command::Refuse(host, cause))
        }
        _ => Err(format!("unknown command {:?}; use allow or refuse", text::abridged(line, 80))),
    }
}

async fn ctl(hosts: Arc<Hosts>, commands: String) -> Result<()> {
    for command in commands.lines().map(parse).collect::<Result<Vec<_>, _>>().map_err(Error::invalid)? {
        match command {
            Command::Allow(allowed) => drop(hosts.allowed.send_replace(allowed)),
            Command::Refuse(host, cause) => hosts.refuse(&host, cause),
        }
    }
    Ok(())
}

async fn ask(hosts: Arc<Hosts>) -> Result<Flow> {
    let lines = stream::try_unfold(hosts.questions.subscribe(), |mut questions| async {
        let host = questions.recv().await.map_err(Error::failed)?;
        Ok(Some((format!("{host}\n").into(), questions)))
    });
    Ok(lines.boxed())
}
