//! The scripts of `rc/launch`, and one run of such a script.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use settings::{Settings, is_model_key, shipped};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

/// How much of the end of a launcher's errors is kept.
const MAX_SAID: usize = 2000;
/// How long a launcher has to end once its input has closed, and again once it is told to.
const PARTING: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Launcher {
    name: String,
    /// The program and all its arguments.
    words: Vec<std::ffi::OsString>,
}

impl Launcher {
    /// `line` is a launcher's name and its arguments, quoted as in a shell.
    pub fn find(settings: &Settings, line: &str) -> Result<Self> {
        let given = shlex::split(line).context("--on has an open quote")?;
        let (name, arguments) = given.split_first().context("--on needs a launcher, such as kubernetes")?;
        ensure!(!name.contains('/') && !name.starts_with('.'), "a launcher goes by its name, not by a path");
        let dir = settings.config_dir().join("launch");
        let mut words = match shipped::rc(&format!("launch/{name}")) {
            _ if fs::symlink_metadata(dir.join(name)).is_ok() => vec![dir.join(name).into()],
            Some(script) => ["bash", "-c", script, name].map(Into::into).into(),
            None => bail!(
                "there is no launcher {name:?}; use kubernetes, ssh, docker or a program in {}",
                settings.abbreviate(&dir)
            ),
        };
        words.extend(arguments.iter().map(Into::into));
        Ok(Self { name: name.clone(), words })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// It gets a process group of its own, so that it outlives a Ctrl-C or a kill of ollie's, and clears up.
    pub(crate) fn run(
        &self,
        name: &str,
        image: Option<&str>,
        deadline: Duration,
    ) -> Result<(Running, ChildStdin, ChildStdout)> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (variable, _) in std::env::vars_os().filter(|(it, _)| is_model_key(&it.to_string_lossy())) {
            command.env_remove(variable);
        }
        command.env("OLLIE_NAME", name).env("OLLIE_IMAGE", image.unwrap_or_default());
        command.env("OLLIE_DEADLINE", deadline.as_secs().max(1).to_string());
        let mut child = command.spawn().with_context(|| format!("cannot run the launcher {}", self.name))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), mut errors) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
        let said = Arc::<Mutex<Vec<u8>>>::default();
        let heard = said.clone();
        let listener = tokio::spawn(async move {
            let mut piece = [0; 1024];
            while let Ok(count @ 1..) = errors.read(&mut piece).await {
                let mut heard = heard.lock();
                heard.extend(&piece[..count]);
                let surplus = heard.len().saturating_sub(MAX_SAID);
                heard.drain(..surplus);
            }
        });
        Ok((Running { child, said, listener }, input, output))
    }
}

pub struct Running {
    child: Child,
    said: Arc<Mutex<Vec<u8>>>,
    listener: JoinHandle<()>,
}

impl Running {
    /// The end of its standard error.
    pub fn said(&self) -> String {
        text::plain(&text::typed(&self.said.lock())).trim().to_owned()
    }

    /// Waits for it, once its input has been closed.
    pub async fn end(&mut self) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if timeout(PARTING, self.child.wait()).await.is_err() {
                self.signal(signal);
            }
        }
        // What it left running, such as a shared ssh connection, may hold the pipe for ever.
        timeout(Duration::from_millis(500), &mut self.listener).await.ok();
    }

    fn signal(&self, signal: Signal) {
        if let Some(id) = self.child.id() {
            killpg(Pid::from_raw(id as i32), signal).ok();
        }
    }
}

impl Drop for Running {
    /// One that still waits for its machine is not reading, and would not notice that its input has closed.
    fn drop(&mut self) {
        self.signal(Signal::SIGTERM);
    }
}
