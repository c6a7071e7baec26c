//! An approved command, which execfs runs unconfined.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use job::elevation::{DENIED, Reply, Request};
use job::{Execfs, Job, Output, Place, SandboxSpec};
use settings::Settings;

use crate::setuid;

const SCRIPT: &str = "#!/bin/sh\nexec /bin/bash -c -- \"$1\" bash 3<&-\n";
const LONGEST: u64 = 24 * 3600;
/// As timeout(1) has it.
const TIMED_OUT: i32 = 124;
/// How much is kept of the start, and again of the end, of each output.
const KEPT: usize = 256 << 10;
/// What `git push`, `sudo -A` or `systemctl --user` need beyond a tool's environment.
const PASSED: [&str; 7] = [
    "SSH_AUTH_SOCK",
    "SUDO_ASKPASS",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// Returns what the person must know before approving `request`, if it will see the original at the project's path.
/// Showing the workspace there takes a user namespace, so a command that becomes root is taken out of it.
pub async fn settle_workspace(
    exec: &Execfs,
    place: &Place,
    request: &mut Request,
) -> ninep::Result<Option<String>> {
    let Some([_, original]) = request.workspace.clone() else { return Ok(None) };
    let original = original.display();
    if let Some(program) = setuid::program_in(&request.cmd) {
        request.workspace = None;
        return Ok(Some(format!(
            "because of {program} it runs without the workspace's mounts, so {original} is the original, and large \
             ignored directories are missing"
        )));
    }
    let is_at_project = exec.sandbox(spec(place.clone(), request)).outline().await?.is_at_project;
    Ok((!is_at_project)
        .then(|| format!("the workspace cannot be mounted here, so {original} is the original")))
}

fn spec(place: Place, request: &Request) -> SandboxSpec {
    // An owner of its own, so that its TMPDIR is no agent's.
    SandboxSpec { workspace: request.workspace.clone(), ..SandboxSpec::new("elevated", place, "none") }
}

/// Dropping this kills the command.
pub async fn run(exec: &Execfs, settings: &Settings, place: Place, request: Request) -> Reply {
    let env = environment(settings, place.root());
    let sandbox = exec.sandbox(SandboxSpec { env, ..spec(place, &request) });
    let job = Job { script: SCRIPT.into(), args: vec![request.cmd], is_guard: true, ..Job::default() };
    let seconds = request.timeout.filter(|seconds| *seconds > 0).unwrap_or(LONGEST).min(LONGEST);
    let mut stdout = Ends::default();
    let mut stderr = Ends::default();
    let finish = async {
        let mut running = sandbox.run(&job).await?;
        loop {
            match running.next().await? {
                Output::Stdout(data) => stdout.push(&data),
                Output::Stderr(data) => stderr.push(&data),
                Output::Note(_) | Output::Ask(_) => {}
                Output::Exit(code) => return ninep::Result::Ok(code),
            }
        }
    };
    let (exit_code, note) = match tokio::time::timeout(Duration::from_secs(seconds), finish).await {
        Ok(Ok(code)) => (code, String::new()),
        Ok(Err::<_, ninep::Error>(error)) => (DENIED, format!("elevated: {error}\n")),
        Err(_) => (TIMED_OUT, format!("elevated: timed out after {seconds} s\n")),
    };
    Reply { stdout: stdout.text(), stderr: stderr.text() + &note, exit_code }
}

pub fn environment(settings: &Settings, cwd: &Path) -> BTreeMap<String, String> {
    let passed = PASSED.into_iter().filter_map(|name| Some((name.into(), settings.get(name)?.into())));
    // With `.` or the project's `.venv/bin` on PATH, the agent would decide what an approved `ls` means.
    let is_project = !settings.home().starts_with(cwd);
    let is_safe = |dir: &&str| dir.starts_with('/') && !(is_project && Path::new(dir).starts_with(cwd));
    let dirs: Vec<_> = settings.get("PATH").unwrap_or_default().split(':').filter(is_safe).collect();
    let path = if dirs.is_empty() { "/usr/bin:/bin".into() } else { dirs.join(":") };
    passed.chain([("PATH".into(), path)]).collect()
}

/// The start and the end of an output.
#[derive(Default)]
struct Ends {
    head: Vec<u8>,
    left_out: usize,
    tail: VecDeque<u8>,
}

impl Ends {
    fn push(&mut self, data: &[u8]) {
        let (head, tail) = data.split_at(data.len().min(KEPT - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.left_out += self.tail.drain(..self.tail.len().saturating_sub(KEPT)).len();
    }

    fn text(mut self) -> String {
        if self.left_out > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
