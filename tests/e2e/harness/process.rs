//! A script that a test started.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;

/// Only a hang takes this long, however busy the machine is.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Whether `condition` came to hold in time.
pub fn within(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

/// Waits until `condition` holds, and fails the test, naming `what`, if it never does.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(within(PATIENCE, condition), "waited in vain for {what}");
}

/// Whether a process still runs. A zombie does not, once its threads are gone too.
pub fn alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status"))
        .is_ok_and(|status| !(status.contains("State:\tZ") && status.contains("Threads:\t1\n")))
}

/// How a script ended. As in a shell, death by a signal is `code` 128 plus its number.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// It leads a process group of its own, which is killed when the test ends.
#[derive(Clone)]
pub struct Process {
    pub pid: i32,
    pub(super) script: String,
    files: PathBuf,
    patience: Duration,
}

impl Process {
    /// Output goes to files, as a pipe would be held open by whatever the script leaves running.
    pub(super) fn start(mut command: Command, script: &str, files: &Path, patience: Duration) -> Self {
        let file = |extension| fs::File::create(files.with_extension(extension)).unwrap();
        command.stdin(Stdio::null()).stdout(file("out")).stderr(file("err")).process_group(0);
        let pid = command.spawn().map(|child| child.id() as i32).unwrap();
        Self { pid, script: script.to_owned(), files: files.to_owned(), patience }
    }

    fn printed(&self, extension: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.files.with_extension(extension)).unwrap()).into_owned()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.printed("out")
    }

    pub fn stderr(&self) -> String {
        self.printed("err")
    }

    /// It stays a zombie until [`Process::end`], so that its pid cannot become a stranger's.
    fn code(&self) -> Option<i32> {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        match waitid(Id::Pid(Pid::from_raw(self.pid)), flags).unwrap() {
            WaitStatus::Exited(_, code) => Some(code),
            WaitStatus::Signaled(_, signal, _) => Some(128 + signal as i32),
            _ => None,
        }
    }

    pub fn running(&self) -> bool {
        self.code().is_none()
    }

    /// Signals its whole group, as a terminal does.
    pub fn signal(&self, signal: Signal) {
        killpg(Pid::from_raw(self.pid), signal).unwrap();
    }

    /// Ctrl-C.
    pub fn interrupt(&self) {
        self.signal(Signal::SIGINT);
    }

    /// Waits until it has printed `text`.
    #[track_caller]
    pub fn shows(&self, text: &str) {
        let shown = within(self.patience, || self.stdout().contains(text));
        assert!(shown, "never printed {text:?}: {}", self.report());
    }

    #[track_caller]
    pub fn wait(&self) -> Output {
        assert!(within(self.patience, || !self.running()), "never ended: {}", self.report());
        Output { code: self.code().unwrap(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Waits for it to succeed, and gives what it printed.
    #[track_caller]
    pub fn finish(&self) -> String {
        let output = self.wait();
        assert!(output.code == 0, "exit {}: {}", output.code, self.report());
        output.stdout
    }

    pub(super) fn report(&self) -> String {
        let [stdout, stderr] = [self.stdout(), self.stderr()].map(|text| text::abridged(&text, 4000));
        format!("{}\n--- stdout\n{stdout}--- stderr\n{stderr}", self.script)
    }

    pub(super) fn end(&self) {
        let _ = killpg(Pid::from_raw(self.pid), Signal::SIGKILL);
        if within(Duration::from_secs(5), || !self.running()) {
            let _ = waitpid(Pid::from_raw(self.pid), None);
        }
    }
}
