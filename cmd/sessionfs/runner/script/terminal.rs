//! The model's two calls for terminals: `shell` with `tty`, and `shell_input`.

use std::time::Duration;

use agent::ToolResult;
use ninep::{Error, Result};
use serde_json::Value;
use session::ProcKind;
use tokio::time::Instant;

use super::Scripts;
use crate::live::{Terminal, WINDOW};
use crate::runner::command::Unfinished;
use crate::runner::exchange::{self, Exchange};
use crate::runner::procs;
use crate::sandbox::Sandboxed;

/// How long `shell` waits for a program's first output.
const FIRST_SECONDS: u64 = 10;

/// These say what kind of terminal there is, and that nothing is to be paged.
const VARIABLES: [(&str, &str); 11] = [
    ("TERM", "xterm-256color"),
    // The screen has no alternate character set, so boxes must be drawn in Unicode.
    ("NCURSES_NO_UTF8_ACS", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("PSQL_PAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("BAT_PAGER", "cat"),
    ("AWS_PAGER", ""),
    // No other variable turns off the pager that is built into gdb.
    ("INSIDE_EMACS", "ollie"),
];

impl Scripts<'_> {
    /// Starts `job` on a terminal, and returns what it shows first. It is killed after `limit`, if there is one.
    pub(super) async fn open_terminal(
        &self,
        command: &str,
        mut job: Sandboxed,
        limit: Option<Duration>,
    ) -> Result<ToolResult> {
        let session = self.session();
        procs::may_detach(session)?;
        job.job.terminal = Some(WINDOW);
        job.job.env.extend(VARIABLES.map(|(name, value)| (name.into(), value.into())));
        let running = job.start().await?;
        let terminal = Some(Terminal::new(running.stdin(), session.setup().rights.clone()));
        let deadline = limit.map(|limit| Instant::now() + limit);
        let unfinished = Unfinished { terminal, deadline, ..Unfinished::new(self.hub(), session, running) };
        let number = self.detach(command, ProcKind::Command, unfinished, ())?;
        self.exchange(number, "", Some(FIRST_SECONDS)).await
    }

    pub(super) async fn shell_input(&self, arguments: &Value) -> Result<ToolResult> {
        let number =
            exchange::job_of(arguments).ok_or_else(|| Error::invalid("proc is the number of a job"))?;
        let seconds = arguments["seconds"].as_i64().map(|seconds| seconds.max(0).unsigned_abs());
        self.exchange(number, arguments["text"].as_str().unwrap_or_default(), seconds).await
    }

    async fn exchange(&self, number: u32, text: &str, seconds: Option<u64>) -> Result<ToolResult> {
        let setup = self.session().setup();
        let exchange = Exchange { number, text, seconds, rights: Some(&setup.rights), limit: self.shown };
        let mut answer = exchange.make(self.session()).await?;
        if answer.output.is_cut {
            answer.notes.push(self.more_advice(Some(number)));
        }
        let is_error = answer.code.is_some_and(|code| code != 0);
        Ok(ToolResult { output: answer.text(number), is_error, images: Vec::new() })
    }
}
