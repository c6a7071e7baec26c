//! `proc/` and `proc/N/`.

use std::future::ready;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Directory, Error, NodeRef, Qid, Result, Row, Stat, Use};

use super::session::{Seat, later};
use crate::procs;
use crate::session::Inner;

pub fn node(seat: Arc<Seat>) -> NodeRef {
    Arc::new(Procs(seat)).into_node()
}

struct Procs(Arc<Seat>);

impl Procs {
    fn all(&self) -> Vec<Proc> {
        let proc = |it: &crate::store::Proc| Proc { seat: self.0.clone(), number: it.number };
        self.0.session.summary(|it| it.procs.iter().map(proc).collect())
    }
}

#[async_trait]
impl Directory for Procs {
    fn rows() -> &'static [Row<Self>] {
        &[]
    }

    fn name(&self) -> String {
        "proc".into()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, (&self.0.session.key, "proc"))
    }

    fn allow(&self, _file: &str, _how: Use) -> Result<()> {
        self.0.allow("proc", Use::See)
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(self.all().iter().map(Proc::entry).collect())
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let proc = self.all().into_iter().find(|proc| proc.name() == name);
        Ok(Arc::new(proc.ok_or_else(|| Error::not_found(name))?).into_node())
    }
}

pub struct Proc {
    seat: Arc<Seat>,
    number: u32,
}

static ROWS: LazyLock<Vec<Row<Proc>>> = LazyLock::new(|| {
    let row = Row::<Proc>::new;
    vec![
        row("cmd", "the command").status(|it| {
            ready(procs::command(&it.seat.session, it.number).map(|it| text::plain(&it) + "\n"))
        }),
        row("status", "running, or exit N")
            .text(|it| it.ending(&it.seat.session.lock()).unwrap_or("running\n".into())),
        row("out", "its output").log(|it| it.seat.session.path(&procs::output_name(it.number))),
        row("wait", "waits until it ends, then gives its status")
            .stream(|it| later(async move { Ok(it.wait().await) })),
        row("ctl", "kill").control(ctl),
    ]
});

impl Proc {
    fn ending(&self, inner: &Inner) -> Option<String> {
        let proc = inner.store.summary.procs.iter().find(|proc| proc.number == self.number);
        let code = proc.and_then(|proc| proc.code).unwrap_or(procs::KILLED);
        (!inner.running.contains_key(&self.number)).then(|| format!("exit {code}\n"))
    }

    async fn wait(&self) -> String {
        self.seat.session.until(|inner| self.ending(inner)).await
    }
}

impl Directory for Proc {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        self.number.to_string()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, (&self.seat.session.key, self.number))
    }

    fn allow(&self, _file: &str, how: Use) -> Result<()> {
        self.seat.allow("proc", how)
    }
}

async fn ctl(proc: Arc<Proc>, commands: String) -> Result<()> {
    if let Some(unknown) = commands.lines().find(|line| !line.eq_ignore_ascii_case("kill")) {
        let unknown = text::abridged(unknown, 80);
        return Err(Error::invalid(format!("unknown command {unknown:?}; the only one is kill")));
    }
    proc.seat.session.lock().running.get(&proc.number).inspect(|kill| kill.cancel());
    proc.wait().await;
    Ok(())
}
